//! [`Canvas`] draws shapes and labels: markers on camera pictures, and the top views of scans and maps.

use std::convert::Infallible;

use embedded_graphics::mono_font::{MonoTextStyleBuilder, ascii::FONT_10X20};
use embedded_graphics::pixelcolor::Rgb888;
use embedded_graphics::prelude::*;
use embedded_graphics::primitives::{Circle, Line, PrimitiveStyle, Rectangle, Triangle};
use embedded_graphics::text::{Baseline, Text};

use super::Pixels;

/// Red, green and blue.
pub type Colour = [u8; 3];

/// A picture being drawn on. Points are `(x, y)` in pixels, and may lie outside it.
pub struct Canvas {
    size: Size,
    pixels: Vec<Colour>,
}

impl Canvas {
    /// A canvas whose every pixel is coloured by `paint(x, y)`.
    pub fn from_fn(width: u32, height: u32, paint: impl Fn(u32, u32) -> Colour) -> Self {
        let mut pixels = Vec::with_capacity(width as usize * height as usize);
        for y in 0..height {
            pixels.extend((0..width).map(|x| paint(x, y)));
        }
        Self { size: Size::new(width, height), pixels }
    }

    /// A canvas that starts as a copy of `pixels`.
    pub fn over(pixels: &Pixels) -> Self {
        let (width, height) = pixels.size();
        Self { size: Size::new(width, height), pixels: pixels.rgb().as_chunks().0.to_vec() }
    }

    /// Colours one pixel.
    pub fn point(&mut self, at: (i32, i32), colour: Colour) {
        self.add(&Pixel(at.into(), rgb(colour)));
    }

    /// Draws a straight line.
    pub fn line(&mut self, from: (i32, i32), to: (i32, i32), width: u32, colour: Colour) {
        self.add(&Line::new(from.into(), to.into()).into_styled(PrimitiveStyle::with_stroke(rgb(colour), width)));
    }

    /// Draws the outline of a circle.
    pub fn ring(&mut self, centre: (i32, i32), radius: u32, width: u32, colour: Colour) {
        let style = PrimitiveStyle::with_stroke(rgb(colour), width);
        self.add(&Circle::with_center(centre.into(), radius * 2 + 1).into_styled(style));
    }

    /// Fills a circle.
    pub fn dot(&mut self, centre: (i32, i32), radius: u32, colour: Colour) {
        let style = PrimitiveStyle::with_fill(rgb(colour));
        self.add(&Circle::with_center(centre.into(), radius * 2 + 1).into_styled(style));
    }

    /// Fills a triangle.
    pub fn triangle(&mut self, [a, b, c]: [(i32, i32); 3], colour: Colour) {
        self.add(&Triangle::new(a.into(), b.into(), c.into()).into_styled(PrimitiveStyle::with_fill(rgb(colour))));
    }

    /// Writes black on white, 10 by 20 pixels to a letter, from the top left corner `at`.
    pub fn label(&mut self, at: (i32, i32), text: &str) {
        let font = MonoTextStyleBuilder::new().font(&FONT_10X20);
        let style = font.text_color(Rgb888::BLACK).background_color(Rgb888::WHITE).build();
        self.add(&Text::with_baseline(text, at.into(), style, Baseline::Top));
    }

    /// Rings a spot so that it shows on any background, and leaves the spot itself visible.
    pub fn marker(&mut self, centre: (i32, i32)) {
        self.ring(centre, 12, 7, [255, 255, 255]);
        self.ring(centre, 12, 3, [255, 0, 255]);
    }

    /// Outlines a box in magenta on white, like [`Self::marker`], so that it shows on any background.
    pub fn frame(&mut self, top_left: (i32, i32), bottom_right: (i32, i32)) {
        let outline = Rectangle::with_corners(top_left.into(), bottom_right.into());
        self.add(&outline.into_styled(PrimitiveStyle::with_stroke(Rgb888::WHITE, 7)));
        self.add(&outline.into_styled(PrimitiveStyle::with_stroke(Rgb888::MAGENTA, 3)));
    }

    /// Writes a label above a marker at this point, or below the marker if there is no room above. The label is shifted
    /// sideways to keep it inside the canvas.
    pub fn label_above(&mut self, (x, y): (i32, i32), text: &str) {
        let max_left = self.size.width as i32 - 10 * text.chars().count() as i32;
        self.label((x.min(max_left).max(0), if y >= 38 { y - 38 } else { y + 18 }), text);
    }

    /// The finished picture.
    pub fn finish(self) -> Pixels {
        Pixels::new(self.size.width, self.size.height, self.pixels.into_flattened().into())
    }

    fn add(&mut self, shape: &impl Drawable<Color = Rgb888>) {
        let Ok(_) = shape.draw(self);
    }
}

fn rgb([red, green, blue]: Colour) -> Rgb888 {
    Rgb888::new(red, green, blue)
}

impl OriginDimensions for Canvas {
    fn size(&self) -> Size {
        self.size
    }
}

impl DrawTarget for Canvas {
    type Color = Rgb888;
    type Error = Infallible;

    fn draw_iter<I: IntoIterator<Item = Pixel<Rgb888>>>(&mut self, pixels: I) -> Result<(), Infallible> {
        let bounds = self.bounding_box();
        for Pixel(at, colour) in pixels.into_iter().filter(|pixel| bounds.contains(pixel.0)) {
            self.pixels[at.y as usize * self.size.width as usize + at.x as usize] =
                [colour.r(), colour.g(), colour.b()];
        }
        Ok(())
    }
}
