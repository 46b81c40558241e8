//! [`QueryPictures`] makes and tracks the pictures of one query.
//!
//! Each `show_` method renders an [`Image`] with a new id and a caption, and remembers the [`Picture`] behind it. Once
//! the image goes to the model, [`QueryPictures::mark_shown`] gives its [`Evidence`], and tools can find the picture by
//! its id. When the query ends, the pictures that were shown move to the [`PictureCache`].

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use glam::DVec2;
use parking_lot::Mutex;

use super::caption::{CaptionWriter, is_dated_in_future};
use super::picture::{Annotation, HeldFrame, Origin, Picture, render_region};
use super::{Coordinates, Evidence, Mark, PictureCache, Style, off_thread};
use crate::clock::Clock;
use crate::events::FrameOrigin;
use crate::frame::{Frame, FrameError, Header, Pixels, Region, size_to_fit};
use crate::llm::Rescaling;
use crate::message::{Content, Image};
use crate::past::memory::KeyframeRecord;
use crate::past::{Past, PastFrame};
use crate::sensors::placement::Placement;
use crate::sensors::{CameraError, CameraFrame, Cameras, Robot, SensorInput};
use crate::text::rounded;
use crate::time_spec::local_time;

/// How the caption of a picture begins in which the operator has pointed at a spot.
pub const POINTING: &str = "the operator points at the ring";
/// A model that asks for one picture often asks for another. So the source skips no frames for this long, and the next
/// request need not wait for a fresh frame.
const EVERY_FRAME_FOR: Duration = Duration::from_secs(5);

/// Makes a query's images, and remembers the frame behind each.
pub struct QueryPictures {
    cache: Arc<PictureCache>,
    cameras: Arc<Cameras>,
    robot: Arc<Robot>,
    clock: Arc<dyn Clock>,
    style: Style,
    past: Arc<Past>,
    captions: CaptionWriter,
    /// The conversation whose earlier pictures tools can use. Without one, the cache is neither read nor added to.
    conversation: Option<String>,
    /// The pictures that have yet to go to the model.
    made: Mutex<Vec<Picture>>,
    /// The pictures that went to the model, in the order in which it saw them.
    shown: Mutex<Vec<Arc<Picture>>>,
    /// Earlier frames that a tool has told of in words, until they are reported.
    repeated: Mutex<Vec<FrameOrigin>>,
}

/// Which part of a frame a picture shows, and how. The default is the whole frame, with nothing added.
#[derive(Default)]
struct ShowOptions {
    region: Option<Region>,
    annotation: Option<Annotation>,
    /// The text that the caption starts with, after the id.
    detail: Option<String>,
    /// The description that was searched for, if `find` returned the frame.
    searched_for: Option<String>,
    /// Whether the image goes to the model only later, so that its caption must not give an age.
    is_for_later: bool,
}

impl QueryPictures {
    /// Starts a query that has no pictures yet.
    pub fn new(
        cache: Arc<PictureCache>,
        sensors: &SensorInput,
        past: Arc<Past>,
        style: Style,
        conversation: Option<String>,
    ) -> Self {
        let SensorInput { cameras, robot, clock, .. } = sensors.clone();
        let captions = CaptionWriter { robot: robot.clone(), clock: clock.clone(), past: past.clone() };
        Self {
            cache,
            cameras,
            robot,
            clock,
            style,
            past,
            captions,
            conversation,
            made: Mutex::default(),
            shown: Mutex::default(),
            repeated: Mutex::default(),
        }
    }

    /// The current picture of a camera. If its newest frame does not decode, an earlier frame is used,
    /// provided that it is not stale.
    pub async fn show_current(&self, camera: Option<&str>) -> Result<Image, CameraError> {
        self.robot.catch_up(EVERY_FRAME_FOR).await;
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

    /// A picture of a recent frame of a camera.
    pub async fn show_frame(&self, frame: CameraFrame) -> Result<Image, FrameError> {
        self.show_placed(frame, Placement::default()).await
    }

    /// Like [`Self::show_frame`], for a frame whose pose was looked up in TF earlier.
    /// A frame that does not decode is discarded from the camera's history.
    pub async fn show_placed(&self, frame: CameraFrame, placement: Placement) -> Result<Image, FrameError> {
        let origin = Origin::of_camera(frame.clone(), Box::new(placement), &self.cameras);
        let shown = self.show(origin, ShowOptions::default()).await;
        if let Err(fault) = &shown {
            self.cameras.discard(&frame, fault);
        }
        shown
    }

    /// A picture of a region of a frame, which a watch will send to the model later.
    /// It comes with its evidence, and with the frame's placement as updated from TF.
    pub(crate) async fn show_for_later(
        &self,
        frame: CameraFrame,
        placement: Placement,
        region: Region,
        detail: Option<String>,
    ) -> Result<(Image, Evidence, Placement), FrameError> {
        let placement = placement.caught_up(&frame, &self.robot.transforms).await;
        let origin = Origin::of_camera(frame, Box::new(placement.clone()), &self.cameras);
        let options = ShowOptions { region: Some(region), detail, is_for_later: true, ..ShowOptions::default() };
        let image = self.show(origin, options).await?;
        let evidence = self.mark_shown(&image).expect("it was made just now");
        Ok((image, evidence, placement))
    }

    /// An id for a picture that is made elsewhere.
    pub(crate) fn next_id(&self) -> String {
        self.cache.next_id()
    }

    /// A picture of what a search has found.
    pub(super) async fn show_found(
        &self,
        frame: PastFrame,
        record: &KeyframeRecord,
        searched_for: Option<String>,
    ) -> Result<Image, FrameError> {
        self.show(self.origin_of(frame, record), ShowOptions { searched_for, ..ShowOptions::default() }).await
    }

    /// A past picture with a ring at a spot, whose x and y run from 0 to 1.
    pub(super) async fn show_ringed(
        &self,
        frame: PastFrame,
        record: &KeyframeRecord,
        spot: DVec2,
        detail: String,
    ) -> Result<Image, FrameError> {
        let origin = self.origin_of(frame, record);
        let (width, height) = origin.frame().turn.size(origin.frame().check()?);
        let annotation = Some(Annotation::ring(spot * DVec2::new(width.into(), height.into())));
        self.show(origin, ShowOptions { annotation, detail: Some(detail), ..ShowOptions::default() }).await
    }

    fn origin_of(&self, frame: PastFrame, record: &KeyframeRecord) -> Origin {
        match frame {
            PastFrame::Whole(frame, placement) => Origin::of_camera(frame, placement, &self.cameras),
            PastFrame::Stored(colour, about, ranges) => {
                Origin::Memory { colour, about, pose: record.pose.clone(), ranges }
            }
        }
    }

    /// A picture of a file that the journal kept with this evidence.
    pub(crate) async fn show_journalled(&self, file: bytes::Bytes, evidence: &Evidence) -> Result<Image, FrameError> {
        let frame = Arc::new(Frame::compressed(&evidence.format, file));
        let when = evidence.time.map(|time| format!(", taken {}", local_time(time))).unwrap_or_default();
        let about = format!("from the journal{when}, not live");
        let taken = evidence.time.map(|time| (time, evidence.pose.clone()));
        self.show(Origin::File { frame, about, is_photo: false, taken }, ShowOptions::default()).await
    }

    /// A picture of a held frame, with a ring where the operator pointed. The `spot`'s x and y run from 0 to 1.
    pub(crate) async fn show_spot(
        &self,
        held: HeldFrame,
        spot: DVec2,
        coordinates: Coordinates,
        rescaling: Option<Rescaling>,
    ) -> anyhow::Result<Image> {
        ensure!(spot.cmpge(DVec2::ZERO).all() && spot.cmple(DVec2::ONE).all(), "it lies outside the picture");
        let frame = held.0.frame();
        let size = frame.turn.size(frame.check()?);
        let rendered_size = size_to_fit(size, self.style.max_side);
        let sent_size = rescaling.map_or(rendered_size, |rule| rule.size_for(rendered_size));
        let for_model = (spot * coordinates.extent(sent_size)).round();
        let DVec2 { x, y } = (spot * 1000.0).round();
        let mark = Mark::new("operator".into(), x, y, None);
        let ring = Annotation::ring(spot * DVec2::new(size.0.into(), size.1.into()));
        let options = ShowOptions {
            annotation: Some(Annotation { mark: Some(mark), ..ring }),
            detail: Some(format!("{POINTING}, at x {} and y {}", for_model.x, for_model.y)),
            ..ShowOptions::default()
        };
        Ok(self.show(held.0, options).await?)
    }

    /// A picture of the operator's photo, scaled like a camera's. The caption says what it is.
    pub async fn show_photo(&self, image: Image) -> Result<Image, FrameError> {
        self.show_image(image, true).await
    }

    /// A picture of an image that a tool returned. Its light is not checked, as it may be a chart or a colour sample.
    pub async fn show_file(&self, image: Image) -> Result<Image, FrameError> {
        self.show_image(image, false).await
    }

    async fn show_image(&self, image: Image, is_photo: bool) -> Result<Image, FrameError> {
        let frame = Arc::new(Frame::compressed(image.kind().name(), image.data().clone()));
        let about = if image.caption.is_empty() { "a picture".into() } else { image.caption };
        self.show(Origin::File { frame, about, is_photo, taken: None }, ShowOptions::default()).await
    }

    /// A picture of something that lookout has drawn or put together.
    pub async fn show_drawing(&self, pixels: Pixels, header: Header, about: String) -> Result<Image, FrameError> {
        let frame = Arc::new(Frame { header, ..pixels.into_frame() });
        self.show(Origin::File { frame, about, is_photo: false, taken: None }, ShowOptions::default()).await
    }

    /// A region of an earlier picture's frame. `detail` says what it is.
    pub(super) async fn show_part(
        &self,
        picture: &Picture,
        region: Region,
        annotation: Option<Annotation>,
        detail: String,
    ) -> Result<Image, FrameError> {
        let options = ShowOptions { region: Some(region), annotation, detail: Some(detail), ..ShowOptions::default() };
        self.show(picture.origin.clone(), options).await
    }

    /// Renders and captions an image, and remembers its picture. Every `show_` method ends here.
    async fn show(&self, mut origin: Origin, options: ShowOptions) -> Result<Image, FrameError> {
        let ShowOptions { region, annotation, detail, searched_for, is_for_later } = options;
        let id = self.cache.next_id();
        let style = self.style;
        let frame = origin.frame().clone();
        let full_size = frame.turn.size(frame.check()?);
        let mark = annotation.as_ref().and_then(|annotation| annotation.mark.clone());
        let dial_value = annotation.as_ref().and_then(|annotation| Some(annotation.dial.as_ref()?.value));
        let region = region.unwrap_or(Region::whole(full_size));
        let subject = origin.name_in_warnings();
        let render = off_thread(move || {
            let rendering = render_region(&frame, region, annotation.as_ref(), style)?;
            Ok::<_, FrameError>((rendering.check(&frame, subject.as_deref()), rendering.image, rendering.legend))
        });
        // We wait for TF while the image is being rendered, so that the two delays do not add up.
        let (rendered, ()) = futures::join!(render, origin.update_placement(&self.robot.transforms));
        let (pixel_doubt, mut image, legend) = rendered?;
        let doubt = pixel_doubt.and(&origin.doubt());

        let picture =
            Picture { id, origin, region, full_size, shown_size: image.size(), mark, dial_value, searched_for, doubt };
        image.caption = self.captions.write(&picture, detail, legend, is_for_later);
        image.id = Some(picture.id.clone());
        self.made.lock().push(picture);
        Ok(image)
    }

    /// Renumbers the images of tool results, so that their ids rise in the order of the calls. Calls run concurrently,
    /// so they take their ids in no particular order.
    pub(super) fn number_in_order(&self, results: &mut [&mut Content]) {
        let taken: Vec<_> =
            results.iter().flat_map(|content| &content.artifact.images).filter_map(|image| image.id.clone()).collect();
        let mut sorted = taken.clone();
        // Comparing the lengths first puts img9 before img10.
        sorted.sort_by_key(|id| (id.len(), id.clone()));
        if sorted == taken {
            return;
        }
        let new_id = |word: &str| match taken.iter().position(|id| id == word) {
            Some(index) => sorted[index].clone(),
            None => word.to_owned(),
        };
        // Only whole words are replaced, so that img1 does not match the start of img12.
        let rewrite = |text: &str| -> String {
            let pieces = text.as_bytes().chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric());
            pieces.map(|piece| new_id(&String::from_utf8_lossy(piece))).collect()
        };
        for content in results {
            content.text = rewrite(&content.text);
            for image in &mut content.artifact.images {
                image.id = image.id.as_deref().map(new_id);
                image.caption = rewrite(&image.caption);
            }
        }
        for picture in self.made.lock().iter_mut() {
            picture.id = new_id(&picture.id);
        }
    }

    /// Notes that a tool's words tell what these earlier frames showed.
    pub(crate) fn mark_repeated(&self, frames: impl IntoIterator<Item = FrameOrigin>) {
        self.repeated.lock().extend(frames);
    }

    /// The frames that were marked as repeated since the last call.
    pub(crate) fn take_repeated(&self) -> Vec<FrameOrigin> {
        std::mem::take(&mut self.repeated.lock())
    }

    /// Notes that an image goes to the model, and returns its evidence. It returns `None` if the
    /// image has been marked before, or was not made here.
    pub fn mark_shown(&self, image: &Image) -> Option<Evidence> {
        let picture = {
            let mut made = self.made.lock();
            let index = made.iter().position(|picture| Some(&picture.id) == image.id.as_ref())?;
            Arc::new(Picture { shown_size: image.size(), ..made.swap_remove(index) })
        };
        self.shown.lock().push(picture.clone());
        let from_camera = picture.origin.camera_frame();
        let header = &picture.origin.frame().header;
        Some(Evidence {
            id: picture.id.clone(),
            camera: from_camera.map(|frame| frame.topic.to_string()),
            age_s: from_camera
                .filter(|frame| !is_dated_in_future(frame.time, &*self.clock))
                .map(|frame| rounded(self.cameras.age(frame).as_secs_f64(), 3)),
            time: match &picture.origin {
                Origin::File { taken, .. } => taken.as_ref().map(|(time, _)| *time),
                _ => from_camera.map(|frame| self.clock.timestamp(frame.time)),
            },
            facing: picture.origin.facing(),
            pose: picture.origin.pose(),
            place: self.robot.places().name_of(picture.origin.pose().as_ref()),
            dial_value: picture.dial_value,
            doubt: picture.doubt.clone(),
            searched_for: picture.searched_for.clone(),
            offset_s: from_camera.and_then(|frame| self.past.offset_s(frame.time)),
            mark: picture.mark.clone(),
            stamp_ns: header.stamp_ns,
            frame_id: header.frame_id.clone(),
            caption: image.caption.clone(),
            size: image.size(),
            format: image.kind().name().to_owned(),
            digest: Evidence::digest_of(image.data()),
        })
    }

    /// Releases the frames of images that were made but will not be shown.
    pub fn forget_unshown(&self) {
        self.made.lock().clear();
    }

    /// Whether there is no picture at all, in this query or earlier in its conversation.
    pub(super) fn is_empty(&self) -> bool {
        self.made.lock().is_empty() && self.find(None).is_err()
    }

    /// The picture with this id, from this query or its conversation. Without an id, it is the last picture shown.
    pub(super) fn find(&self, id: Option<&str>) -> anyhow::Result<Arc<Picture>> {
        let mut pictures: Vec<_> = self.shown.lock().iter().rev().cloned().collect();
        if let Some(conversation) = &self.conversation {
            pictures.extend(self.cache.pictures(conversation));
        }
        let Some(id) = id.map(str::trim).filter(|id| !id.is_empty()) else {
            return pictures.into_iter().next().ok_or_else(|| anyhow!("no picture has been shown yet"));
        };
        // Small models write the number alone, or with a space before it.
        let meant = format!("img{}", id.to_lowercase().trim_start_matches("img").trim_start_matches([' ', '_']));
        pictures.iter().find(|picture| picture.id == meant).cloned().ok_or_else(|| {
            let ids: Vec<_> = pictures.iter().take(12).map(|picture| picture.id.as_str()).collect();
            let advice =
                if ids.is_empty() { "get a new one".into() } else { format!("the latest are: {}", ids.join(", ")) };
            anyhow!("the picture {id:?} does not exist or is no longer kept; {advice}")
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
