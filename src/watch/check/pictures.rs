//! Makes the pictures of the frames that the monitor has picked.
//!
//! [`prepare`] turns a [`PictureJob`] into [`PreparedPicture`]s straight away, so that no full-size frame stays in
//! memory while it waits for the model. After a yes, a prepared picture can draw the box and locate it on the map.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use glam::{DVec2, DVec3};
use tokio_util::task::AbortOnDropHandle;

use crate::blocking::off_thread;
use crate::events::Mark;
use crate::frame::{Canvas, Frame, FrameError, Pixels, Region};
use crate::message::Image;
use crate::sensors::placement::Placement;
use crate::sensors::{CameraFrame, Transforms};
use crate::tools::{self, Context};
use crate::watch::monitor::{AlertPicture, PictureJob, Viewpoint};

/// An alert waits this long for its place to be measured, and then goes without.
const MEASURE_TIMEOUT: Duration = Duration::from_secs(1);

/// A box is drawn this many pixels outside the thing, so that its line hides none of a small one.
const OUTLINE_GAP: f64 = 4.0;

/// The pictures of one job, by their ids in the monitor's queue. This future can be awaited any number of times.
pub type PendingPictures = Shared<BoxFuture<'static, Arc<HashMap<u64, Result<PreparedPicture, FrameError>>>>>;

/// A picture that is ready for the model, with what is needed to locate a part of it on the map.
#[derive(Clone)]
pub struct PreparedPicture {
    /// The encoded image and its evidence.
    pub picture: AlertPicture,
    /// The part of the upright frame that the picture shows.
    window: Region,
    full_size: (u32, u32),
    /// The frame, with its pixels replaced by the downscaled whole picture to save memory.
    small_frame: CameraFrame,
    placement: Placement,
}

/// Starts making a job's pictures. TF is looked up at once, as its buffer may not reach back to the frame later.
pub fn prepare(
    PictureJob { whole: (id, frame), close_ups }: PictureJob,
    context: Context,
    tf: &Transforms,
) -> PendingPictures {
    let placement = Placement::of(&frame, tf);
    let close_ups: Vec<_> =
        close_ups.into_iter().map(|(id, part)| (id, Placement::of(&part.frame, tf), part)).collect();
    let task = tokio::spawn(async move {
        let whole = PreparedPicture::make(frame, placement, None, &context).await;
        let mut pictures = HashMap::from([(id, whole.clone())]);
        for (id, placement, part) in close_ups {
            let close_up = match &whole {
                Ok(whole) => {
                    PreparedPicture::make(part.frame, placement, Some((part.crop.window, whole)), &context).await
                }
                Err(fault) => Err(fault.clone()),
            };
            pictures.insert(id, close_up);
        }
        Arc::new(pictures)
    });
    AbortOnDropHandle::new(task).map(Result::unwrap_or_default).boxed().shared()
}

impl PreparedPicture {
    /// For a close-up, `part` holds its window and the picture of the whole frame. For a whole frame it is `None`.
    async fn make(
        frame: CameraFrame,
        placement: Placement,
        part: Option<(Region, &Self)>,
        context: &Context,
    ) -> Result<Self, FrameError> {
        let full_size = frame.frame.turn.size(frame.frame.check()?);
        let window = part.map_or(Region::whole(full_size), |(window, _)| window);
        let detail = part.map(|(_, whole)| format!("a close-up of a part of {}", whole.picture.evidence.id));
        let (image, evidence, placement) =
            context.pictures.show_for_later(frame.clone(), placement, window, detail).await?;
        let file = part.map_or(&image, |(_, whole)| &whole.picture.image).data().clone();
        let small = Frame { header: frame.frame.header.clone(), turn: frame.frame.turn, ..Frame::compressed("", file) };
        let small_frame = CameraFrame { frame: Arc::new(small), ..frame };
        Ok(Self { picture: AlertPicture { evidence, image }, window, full_size, small_frame, placement })
    }

    /// Where the camera was on the map and where it pointed, if TF gave a trustworthy answer.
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

    /// Returns a copy with a box drawn on it, and the map position of the thing in the box if that can be measured. The
    /// corners run from 0 to 1 across the picture.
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
        let (drawing, place) =
            futures::join!(drawing, tokio::time::timeout(MEASURE_TIMEOUT, self.measure(corners, context)));
        let place = place.ok().flatten();
        let point = place.as_ref().map(|(_, point)| *point);

        let [top_left, bottom_right] = corners.map(|corner| (corner * 1000.0).round());
        let DVec2 { x, y } = top_left.midpoint(bottom_right);
        let r#box = Some([top_left.x, top_left.y, bottom_right.x, bottom_right.y]);
        let mut picture = self.picture.clone();
        picture.evidence.mark = Some(Mark::new(format!("{label:.80}"), x, y, r#box).at(place, context.robot.places()));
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
        // The camera's calibration applies to the frame as it was published, so restore that size and orientation.
        let (small, full_size) = (self.small_frame.frame.clone(), self.full_size);
        let restored = off_thread(move || {
            let pixels = small.turn.reversed().apply(&pixels_of(&small)?).resize(small.turn.size(full_size));
            Some(Frame { header: small.header.clone(), turn: small.turn, ..pixels.into_frame() })
        });
        let frame = CameraFrame { frame: Arc::new(restored.await?), ..self.small_frame.clone() };
        let [start, end] = self.window.corners();
        let corners_in_frame = corners.map(|corner| start + corner * (end - start));
        tools::place_in_map(frame, self.placement.clone(), corners_in_frame, context).await
    }
}

fn pixels_of(file: &Frame) -> Option<Pixels> {
    Some(file.decode().ok()?.into_picture().0)
}
