//! The pictures of one query.

use std::sync::Arc;

use anyhow::anyhow;
use glam::DVec2;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::picture::{Origin, Picture, render_region};
use super::{PictureCache, Style, off_thread};
use crate::clock::Clock;
use crate::frame::{FileFormat, Frame, FrameError, Header, Pixels, Region};
use crate::message::Image;
use crate::sensors::{CameraError, CameraFrame, Cameras};
use crate::text::rounded;

/// Makes a query's images, and remembers the frame behind each.
pub struct QueryPictures {
    cache: Arc<PictureCache>,
    cameras: Arc<Cameras>,
    clock: Arc<dyn Clock>,
    style: Style,
    /// Whose earlier pictures can be reached. Without a conversation, none are read or kept.
    conversation: Option<String>,
    /// Those that have yet to go to the model.
    made: Mutex<Vec<Arc<Picture>>>,
    /// Those that went to the model, in the order in which it saw them.
    shown: Mutex<Vec<Arc<Picture>>>,
}

/// A picture that an answer rests on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The picture's id.
    pub id: String,
    /// The topic that it came from; `None` for a photo or a drawing.
    pub camera: Option<String>,
    /// The frame's age when it went to the model.
    pub age_s: Option<f64>,
    /// When the frame was taken.
    #[serde(default)]
    pub time: Option<jiff::Timestamp>,
    /// The stamp of the frame's header.
    pub stamp_ns: i64,
    /// The `frame_id` of the frame's header.
    pub frame_id: String,
    /// What the model was told of it.
    pub caption: String,
    /// Its width and height as sent.
    pub size: (u32, u32),
    /// `png` or `jpeg`.
    pub format: String,
    /// The XXH3-128 of its file, which ties it to a message on `~/evidence`.
    pub digest: String,
}

impl Evidence {
    /// A name under which to save the picture. It is safe even if the evidence came off the network.
    pub fn file_name(&self) -> String {
        let word = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!("{}.{}", word(&self.id), word(&self.format))
    }

    /// Follows an image that was shrunk after it was marked as shown.
    pub(crate) fn describe_file(&mut self, image: &Image) {
        self.size = image.size();
        self.format = image.kind().name().to_owned();
        self.digest = Self::digest_of(image.data());
    }

    /// The digest of a file.
    pub fn digest_of(file: &[u8]) -> String {
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(file))
    }
}

impl QueryPictures {
    pub fn new(
        cache: Arc<PictureCache>,
        cameras: Arc<Cameras>,
        clock: Arc<dyn Clock>,
        style: Style,
        conversation: Option<String>,
    ) -> Self {
        Self { cache, cameras, clock, style, conversation, made: Mutex::default(), shown: Mutex::default() }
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
        let shown = self.show(Origin::Camera { colour: frame.clone(), depth }, None, None, None).await;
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

    pub(super) async fn show(
        &self,
        origin: Origin,
        region: Option<Region>,
        marker: Option<DVec2>,
        detail: Option<String>,
    ) -> Result<Image, FrameError> {
        let id = self.cache.next_id();
        let style = self.style;
        let frame = origin.frame().clone();
        let full_size = frame.check()?;
        let region = region.unwrap_or(Region::whole(full_size));
        let (mut image, legend) = off_thread(move || render_region(&frame, region, marker, style)).await?;

        let source = match &origin {
            Origin::Camera { colour, .. } => {
                format!("camera {}, {:.1} s old", colour.topic, self.cameras.age(colour).as_secs_f64())
            }
            Origin::File { about, .. } => about.clone(),
        };
        let words: Vec<_> =
            [detail, Some(source), legend.map(|legend| legend.to_string())].into_iter().flatten().collect();
        image.caption = format!("{id}: {}", words.join(", "));
        image.id = Some(id.clone());
        self.made.lock().push(Arc::new(Picture { id, origin, region, full_size }));
        Ok(image)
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
        Some(Evidence {
            id: picture.id.clone(),
            camera: from_camera.map(|frame| frame.topic.to_string()),
            age_s: from_camera.map(|frame| rounded(self.cameras.age(frame).as_secs_f64(), 3)),
            time: from_camera.map(|frame| self.clock.timestamp(frame.time)),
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
