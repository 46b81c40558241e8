//! Turns the `data` of a `sensor_msgs/Image` into a PNG of at most 1024 pixels a side.
//!
//! ```sh
//! cargo run -p lookout-frame --example to_png -- bayer_rggb8 1920 1080 frame.bin frame.png
//! ```

use std::error::Error;

use lookout_frame::{FileFormat, Frame, RawLayout};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [encoding, width, height, input, output] = arguments.as_slice() else {
        return Err("give an encoding, a width, a height, the file to read and the file to write".into());
    };
    let data = std::fs::read(input)?;
    let (width, height) = (width.parse()?, height.parse()?);
    let step = u32::try_from(data.len())?.checked_div(height).unwrap_or(0);
    let layout = RawLayout { width, height, step, encoding: encoding.clone(), big_endian: false };

    // Depth and heat are drawn in false colours, which the legend explains.
    let (pixels, legend) = Frame::raw(layout, data).decode()?.into_picture();
    std::fs::write(output, pixels.fit(1024).encode(FileFormat::Png))?;
    if let Some(legend) = legend {
        println!("{legend}");
    }
    Ok(())
}
