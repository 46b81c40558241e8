//! The pictures of picked frames. They are made at once, so that no full frame waits for the model.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use glam::{DVec2, DVec3};
use tokio_util::task::AbortOnDropHandle;

use super::form::CLOSE_UP;
use crate::blocking::off_thread;
use crate::events::Mark;
use crate::frame::{Canvas, Frame, FrameError, Pixels, Region};
use crate::message::Image;
use crate::sensors::placement::Placement;
use crate::sensors::{CameraFrame, Transforms};
use crate::text::rounded;
use crate::tools::{self, Context};
use crate::watch::monitor::{AlertPicture, Order, Viewpoint};

/// An alert waits this long for its place to be measured, and then goes without.
const MEASURING: Duration = Duration::from_secs(1);

/// A box is drawn this many pixels outside the thing, so that its line hides none of a small one.
const OUTLINE_GAP: f64 = 4.0;

/// The pictures of one order, by the ids of their shots. It can be awaited any number of times.
pub type PendingPictures = Shared<BoxFuture<'static, Arc<HashMap<u64, Result<Prepared, FrameError>>>>>;

/// A picture that is ready for the model, with what it takes to find a part of it on the map.
#[derive(Clone)]
pub struct Prepared {
    pub picture: AlertPicture,
    /// The part of the upright frame that it shows.
    window: Region,
    full_size: (u32, u32),
    /// Its frame, with a small copy of the whole picture in the place of the pixels.
    stand_in: CameraFrame,
    placement: Placement,
}

/// Starts to make an order's pictures. TF is asked now, as it may not reach back to the frame later.
pub fn prepare(Order { whole: (id, frame), close_ups }: Order, context: Context, tf: &Transforms) -> PendingPictures {
    let placement = Placement::of(&frame, tf);
    let close_ups: Vec<_> =
        close_ups.into_iter().map(|(id, part)| (id, Placement::of(&part.frame, tf), part)).collect();
    let task = tokio::spawn(async move {
        let whole = Prepared::make(frame, placement, None, &context).await;
        let mut pictures = HashMap::from([(id, whole.clone())]);
        for (id, placement, part) in close_ups {
            let close_up = match &whole {
                Ok(whole) => Prepared::make(part.frame, placement, Some((part.cut.window, whole)), &context).await,
                Err(fault) => Err(fault.clone()),
            };
            pictures.insert(id, close_up);
        }
        Arc::new(pictures)
    });
    AbortOnDropHandle::new(task).map(Result::unwrap_or_default).boxed().shared()
}

impl Prepared {
    /// `part` is the window of a close-up, with the whole picture that it goes with.
    async fn make(
        frame: CameraFrame,
        placement: Placement,
        part: Option<(Region, &Self)>,
        context: &Context,
    ) -> Result<Self, FrameError> {
        let full_size = frame.frame.turn.size(frame.frame.check()?);
        let window = part.map_or(Region::whole(full_size), |(window, _)| window);
        let detail = part.map(|(_, whole)| format!("{CLOSE_UP} {}", whole.picture.evidence.id));
        let (image, evidence, placement) =
            context.pictures.show_for_later(frame.clone(), placement, window, detail).await?;
        let file = part.map_or(&image, |(_, whole)| &whole.picture.image).data().clone();
        let small = Frame { header: frame.frame.header.clone(), turn: frame.frame.turn, ..Frame::compressed("", file) };
        let stand_in = CameraFrame { frame: Arc::new(small), ..frame };
        Ok(Self { picture: AlertPicture { evidence, image }, window, full_size, stand_in, placement })
    }

    pub fn viewpoint(&self) -> Option<Viewpoint> {
        let (_, robot) = self.placement.in_map.as_ref()?.trusted()?;
        let camera = *robot * *self.placement.on_robot.as_ref()?.trusted()?;
        Some(Viewpoint { position: camera.translation, direction: camera.z_axis })
    }

    /// The corners of a region of the frame, from 0 to 1 across this picture.
    pub fn corners_of(&self, region: Region) -> [DVec2; 2] {
        let [start, end] = self.window.corners();
        region.corners().map(|corner| (corner - start) / (end - start))
    }

    /// A copy with a box drawn on it, and where the thing in the box is in the map. The corners run from 0 to 1.
    pub async fn marked(&self, corners: [DVec2; 2], label: &str, context: &Context) -> (AlertPicture, Option<DVec3>) {
        let image = self.picture.image.clone();
        let drawing = off_thread(move || {
            let pixels = pixels_of(&Frame::compressed("", image.data().clone()))?;
            let size = DVec2::new(pixels.size().0.into(), pixels.size().1.into());
            let [top_left, bottom_right] = [corners[0] * size - OUTLINE_GAP, corners[1] * size + OUTLINE_GAP]
                .map(|corner| (corner.x as i32, corner.y as i32));
            let mut canvas = Canvas::over(&pixels);
            canvas.frame(top_left, bottom_right);
            Some(Image::encode(&canvas.finish(), image.kind()))
        });
        let (drawing, place) = futures::join!(drawing, tokio::time::timeout(MEASURING, self.measure(corners, context)));
        let (frame, point) = place.ok().flatten().unzip();

        let [top_left, bottom_right] = corners.map(|corner| (corner * 1000.0).round());
        let DVec2 { x, y } = top_left.midpoint(bottom_right);
        let r#box = Some([top_left.x, top_left.y, bottom_right.x, bottom_right.y]);
        let point_m = point.map(|point| point.to_array().map(|metres| rounded(metres, 3)));
        let mut picture = self.picture.clone();
        picture.evidence.mark = Some(Mark { label: format!("{label:.80}"), x, y, r#box, point_m, frame });
        if let Some(image) = drawing {
            picture.evidence.id = context.pictures.next_id();
            picture.evidence.describe_file(&image);
            picture.image = image;
        }
        (picture, point)
    }

    async fn measure(&self, corners: [DVec2; 2], context: &Context) -> Option<(String, DVec3)> {
        if !tools::can_measure(context) {
            return None;
        }
        // The camera's calibration is for the frame as it was published, so the small copy
        // is given that size and that way up.
        let (small, full_size) = (self.stand_in.frame.clone(), self.full_size);
        let restored = off_thread(move || {
            let pixels = small.turn.reversed().apply(&pixels_of(&small)?).resize(small.turn.size(full_size));
            Some(Frame { header: small.header.clone(), turn: small.turn, ..pixels.into_frame() })
        });
        let frame = CameraFrame { frame: Arc::new(restored.await?), ..self.stand_in.clone() };
        let [start, end] = self.window.corners();
        tools::place_in_map(
            frame,
            self.placement.clone(),
            corners.map(|corner| start + corner * (end - start)),
            context,
        )
        .await
    }
}

fn pixels_of(file: &Frame) -> Option<Pixels> {
    Some(file.decode().ok()?.into_picture().0)
}
