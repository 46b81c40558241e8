//! The pictures of one query.

use std::sync::Arc;

use anyhow::anyhow;
use parking_lot::Mutex;

use super::picture::{Annotation, Origin, Picture, render_region};
use super::{Evidence, PictureCache, Style, off_thread};
use crate::clock::Clock;
use crate::frame::{FileFormat, Frame, FrameError, Header, Pixels, Region};
use crate::message::Image;
use crate::sensors::placement::Placement;
use crate::sensors::{CameraError, CameraFrame, Cameras, Robot, SensorInput};
use crate::text::rounded;

/// Makes a query's images, and remembers the frame behind each.
pub struct QueryPictures {
    cache: Arc<PictureCache>,
    cameras: Arc<Cameras>,
    robot: Arc<Robot>,
    clock: Arc<dyn Clock>,
    style: Style,
    /// Whose earlier pictures can be reached. Without a conversation, none are read or kept.
    conversation: Option<String>,
    /// Those that have yet to go to the model.
    made: Mutex<Vec<Arc<Picture>>>,
    /// Those that went to the model, in the order in which it saw them.
    shown: Mutex<Vec<Arc<Picture>>>,
}

impl QueryPictures {
    pub fn new(
        cache: Arc<PictureCache>,
        sensors: &SensorInput,
        clock: Arc<dyn Clock>,
        style: Style,
        conversation: Option<String>,
    ) -> Self {
        let (cameras, robot) = (sensors.cameras.clone(), sensors.robot.clone());
        Self { cache, cameras, robot, clock, style, conversation, made: Mutex::default(), shown: Mutex::default() }
    }

    /// The current picture of a camera. If its newest frame does not decode, an earlier one serves
    /// for as long as that is not stale.
    pub async fn show_current(&self, camera: Option<&str>) -> Result<Image, CameraError> {
        let mut tries_left = 3;
        loop {
            let frame = self.cameras.current(camera)?;
            tries_left -= 1;
            match self.show_frame(frame.clone()).await {
                Ok(image) => return Ok(image),
                Err(_) if tries_left > 0 => {}
                Err(fault) => {
                    return Err(CameraError::Silent(format!("camera {} has no usable frame, as {fault}", frame.topic)));
                }
            }
        }
    }

    /// A picture of any frame of a camera.
    pub async fn show_frame(&self, frame: CameraFrame) -> Result<Image, FrameError> {
        let depth = self.cameras.depth_for(&frame).and_then(|(_, depth)| depth);
        let placement = Box::new(Placement::of(&frame, &self.robot.transforms));
        let shown = self.show(Origin::Camera { colour: frame.clone(), depth, placement }, None, None, None).await;
        shown.inspect_err(|fault| self.cameras.discard(&frame, fault))
    }

    /// A picture of a photo, scaled like a camera's. The caption says what it is.
    pub async fn show_file(&self, image: Image) -> Result<Image, FrameError> {
        let frame = Arc::new(Frame::compressed(image.kind().name(), image.data().clone()));
        let about = if image.caption.is_empty() { "a picture".into() } else { image.caption };
        self.show(Origin::File { frame, about }, None, None, None).await
    }

    /// A picture of something that lookout has drawn or put together.
    pub async fn show_drawing(&self, pixels: Pixels, header: Header, about: String) -> Result<Image, FrameError> {
        let file = off_thread(move || Image::encode(&pixels, FileFormat::Png)).await;
        let frame = Arc::new(Frame { header, ..Frame::compressed("png", file.data().clone()) });
        self.show(Origin::File { frame, about }, None, None, None).await
    }

    /// A region of an earlier picture's frame. `detail` says what it is.
    pub(super) async fn show_part(
        &self,
        picture: &Picture,
        region: Region,
        annotation: Option<Annotation>,
        detail: String,
    ) -> Result<Image, FrameError> {
        self.show(picture.origin.clone(), Some(region), annotation, Some(detail)).await
    }

    async fn show(
        &self,
        origin: Origin,
        region: Option<Region>,
        annotation: Option<Annotation>,
        detail: Option<String>,
    ) -> Result<Image, FrameError> {
        let id = self.cache.next_id();
        let style = self.style;
        let frame = origin.frame().clone();
        let full_size = frame.turn.size(frame.check()?);
        let mark = annotation.as_ref().and_then(|annotation| annotation.mark.clone());
        let region = region.unwrap_or(Region::whole(full_size));
        let (mut image, legend) = off_thread(move || render_region(&frame, region, annotation.as_ref(), style)).await?;

        let source = match &origin {
            Origin::Camera { colour, placement, .. } => self.describe(colour, placement, image.size()),
            Origin::File { about, .. } => about.clone(),
        };
        let words: Vec<_> =
            [detail, Some(source), legend.map(|legend| legend.to_string())].into_iter().flatten().collect();
        image.caption = format!("{id}: {}", words.join(", "));
        image.id = Some(id.clone());
        self.made.lock().push(Arc::new(Picture { id, origin, region, full_size, mark }));
        Ok(image)
    }

    fn describe(&self, frame: &CameraFrame, placement: &Placement, (width, height): (u32, u32)) -> String {
        let taken = self.clock.timestamp(frame.time).to_zoned_datetime(jiff::tz::TimeZone::system());
        let age = self.cameras.age(frame).as_secs_f64();
        let mut words =
            format!("camera {}, {age:.1} s old, taken {}, {width}x{height}", frame.topic, taken.strftime("%T"));
        if let Some(facing) = placement.facing() {
            words += &format!(", facing {facing}");
        }
        if let Some(roll) = self.robot.turns.remaining_roll_deg(&frame.topic, placement) {
            words += &format!(
                ", with the scene rolled {:.0}° {}",
                roll.abs(),
                if roll > 0.0 { "anticlockwise" } else { "clockwise" }
            );
        }
        words
    }

    /// Notes that an image goes to the model, and returns its evidence. It returns `None` if the
    /// image has gone before, or was not made here.
    pub fn mark_shown(&self, image: &Image) -> Option<Evidence> {
        let picture = {
            let mut made = self.made.lock();
            let index = made.iter().position(|picture| Some(&picture.id) == image.id.as_ref())?;
            made.swap_remove(index)
        };
        self.shown.lock().push(picture.clone());
        let from_camera = picture.origin.camera_frame();
        let header = &picture.origin.frame().header;
        let placement = if let Origin::Camera { placement, .. } = &picture.origin { Some(placement) } else { None };
        Some(Evidence {
            id: picture.id.clone(),
            camera: from_camera.map(|frame| frame.topic.to_string()),
            age_s: from_camera.map(|frame| rounded(self.cameras.age(frame).as_secs_f64(), 3)),
            time: from_camera.map(|frame| self.clock.timestamp(frame.time)),
            facing: placement.and_then(|placement| placement.facing()),
            pose: placement.and_then(|placement| placement.robot_pose()),
            mark: picture.mark.clone(),
            stamp_ns: header.stamp_ns,
            frame_id: header.frame_id.clone(),
            caption: image.caption.clone(),
            size: image.size(),
            format: image.kind().name().to_owned(),
            digest: Evidence::digest_of(image.data()),
        })
    }

    /// Lets go of the frames of images that were made but will not be shown.
    pub fn forget_unshown(&self) {
        self.made.lock().clear();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.made.lock().is_empty() && self.find(None).is_err()
    }

    /// The picture with this id, or else the last one shown.
    pub(super) fn find(&self, id: Option<&str>) -> anyhow::Result<Arc<Picture>> {
        let mut pictures: Vec<_> = self.shown.lock().iter().rev().cloned().collect();
        pictures.extend(self.conversation.iter().flat_map(|conversation| self.cache.pictures(conversation)));
        let Some(id) = id.map(str::trim).filter(|id| !id.is_empty()) else {
            return pictures.into_iter().next().ok_or_else(|| anyhow!("no picture has been shown yet"));
        };
        pictures.iter().find(|picture| picture.id == id).cloned().ok_or_else(|| {
            let ids: Vec<_> = pictures.iter().take(12).map(|picture| picture.id.as_str()).collect();
            anyhow!("the picture {id:?} does not exist or is no longer kept; the latest are: {}", ids.join(", "))
        })
    }
}

/// However the query ends, what the model has seen is kept for the conversation's later questions.
impl Drop for QueryPictures {
    fn drop(&mut self) {
        if let Some(conversation) = &self.conversation {
            self.cache.keep(conversation, std::mem::take(self.shown.get_mut()));
        }
    }
}
