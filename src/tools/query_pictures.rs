//! The pictures of one query.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use glam::DVec2;
use parking_lot::Mutex;

use super::picture::{Annotation, HeldFrame, Origin, Picture, render_region};
use super::{Coordinates, Evidence, Mark, PictureCache, Style, off_thread};
use crate::clock::{Clock, Time};
use crate::frame::{Frame, FrameError, Header, Pixels, Region, size_to_fit};
use crate::message::{Content, Image};
use crate::past::memory::KeyframeRecord;
use crate::past::{Past, PastFrame};
use crate::sensors::placement::Placement;
use crate::sensors::{CameraError, CameraFrame, Cameras, Robot, SensorInput};
use crate::text::rounded;

/// One picture is often followed by another. For this long no frame is skipped, so that the next need not wait for one.
const EVERY_FRAME_FOR: Duration = Duration::from_secs(5);

/// Makes a query's images, and remembers the frame behind each.
pub struct QueryPictures {
    cache: Arc<PictureCache>,
    cameras: Arc<Cameras>,
    robot: Arc<Robot>,
    clock: Arc<dyn Clock>,
    style: Style,
    past: Arc<Past>,
    /// Whose earlier pictures can be reached. Without a conversation, none are read or kept.
    conversation: Option<String>,
    /// Those that have yet to go to the model.
    made: Mutex<Vec<Picture>>,
    /// Those that went to the model, in the order in which it saw them.
    shown: Mutex<Vec<Arc<Picture>>>,
}

/// Which part of a frame a picture shows, and how. The default is all of it, as it is.
#[derive(Default)]
struct PictureCrop {
    region: Option<Region>,
    annotation: Option<Annotation>,
    /// Goes first in the caption.
    detail: Option<String>,
    searched_for: Option<String>,
    /// Whether it goes to the model only later, so that its caption must not give an age.
    is_for_later: bool,
}

impl QueryPictures {
    pub fn new(
        cache: Arc<PictureCache>,
        sensors: &SensorInput,
        past: Arc<Past>,
        style: Style,
        conversation: Option<String>,
    ) -> Self {
        let SensorInput { cameras, robot, clock, .. } = sensors.clone();
        Self {
            cache,
            cameras,
            robot,
            clock,
            style,
            past,
            conversation,
            made: Mutex::default(),
            shown: Mutex::default(),
        }
    }

    /// The current picture of a camera. If its newest frame does not decode, an earlier one serves
    /// for as long as that is not stale.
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

    /// The same, with what TF said of the frame earlier.
    pub async fn show_placed(&self, frame: CameraFrame, placement: Placement) -> Result<Image, FrameError> {
        let shown = self
            .show(Origin::of_camera(frame.clone(), Box::new(placement), &self.cameras), PictureCrop::default())
            .await;
        shown.inspect_err(|fault| self.cameras.discard(&frame, fault))
    }

    /// A picture of a region of a frame, for a watch.
    /// It comes with its evidence, and with all that TF has said of the frame.
    pub(crate) async fn show_for_later(
        &self,
        frame: CameraFrame,
        placement: Placement,
        region: Region,
        detail: Option<String>,
    ) -> Result<(Image, Evidence, Placement), FrameError> {
        let placement = placement.caught_up(&frame, &self.robot.transforms).await;
        let origin = Origin::of_camera(frame, Box::new(placement.clone()), &self.cameras);
        let image = self
            .show(origin, PictureCrop { region: Some(region), detail, is_for_later: true, ..PictureCrop::default() })
            .await?;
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
        let origin = match frame {
            PastFrame::Whole(frame, placement) => Origin::of_camera(frame, placement, &self.cameras),
            PastFrame::Stored(colour, about) => Origin::Memory { colour, about, pose: record.pose.clone() },
        };
        self.show(origin, PictureCrop { searched_for, ..PictureCrop::default() }).await
    }

    /// A picture of a held frame, with a ring on a spot that runs from 0 to 1 across and down.
    pub(crate) async fn show_spot(
        &self,
        held: HeldFrame,
        spot: DVec2,
        coordinates: Coordinates,
    ) -> anyhow::Result<Image> {
        ensure!(spot.cmpge(DVec2::ZERO).all() && spot.cmple(DVec2::ONE).all(), "it lies outside the picture");
        let frame = held.0.frame();
        let size = frame.turn.size(frame.check()?);
        let told = (spot * coordinates.extent(size_to_fit(size, self.style.max_side))).round();
        let DVec2 { x, y } = (spot * 1000.0).round();
        let mark = Mark { label: "operator".into(), x, y, r#box: None, point_m: None, frame: None };
        let ring = Annotation::ring(spot * DVec2::new(size.0.into(), size.1.into()));
        let view = PictureCrop {
            annotation: Some(Annotation { mark: Some(mark), ..ring }),
            detail: Some(format!("the operator points at the ring, at x {} and y {}", told.x, told.y)),
            ..PictureCrop::default()
        };
        Ok(self.show(held.0, view).await?)
    }

    /// A picture of the operator's photo, scaled like a camera's. The caption says what it is.
    pub async fn show_photo(&self, image: Image) -> Result<Image, FrameError> {
        self.show_image(image, true).await
    }

    /// The same of a tool's own image, which may be a chart or a sample of one colour.
    pub async fn show_file(&self, image: Image) -> Result<Image, FrameError> {
        self.show_image(image, false).await
    }

    async fn show_image(&self, image: Image, is_photo: bool) -> Result<Image, FrameError> {
        let frame = Arc::new(Frame::compressed(image.kind().name(), image.data().clone()));
        let about = if image.caption.is_empty() { "a picture".into() } else { image.caption };
        self.show(Origin::File { frame, about, is_photo }, PictureCrop::default()).await
    }

    /// A picture of something that lookout has drawn or put together.
    pub async fn show_drawing(&self, pixels: Pixels, header: Header, about: String) -> Result<Image, FrameError> {
        let frame = Arc::new(Frame { header, ..pixels.into_frame() });
        self.show(Origin::File { frame, about, is_photo: false }, PictureCrop::default()).await
    }

    /// A region of an earlier picture's frame. `detail` says what it is.
    pub(super) async fn show_part(
        &self,
        picture: &Picture,
        region: Region,
        annotation: Option<Annotation>,
        detail: String,
    ) -> Result<Image, FrameError> {
        self.show(
            picture.origin.clone(),
            PictureCrop { region: Some(region), annotation, detail: Some(detail), ..PictureCrop::default() },
        )
        .await
    }

    async fn show(&self, mut origin: Origin, view: PictureCrop) -> Result<Image, FrameError> {
        let PictureCrop { region, annotation, detail, searched_for, is_for_later } = view;
        let id = self.cache.next_id();
        let style = self.style;
        let frame = origin.frame().clone();
        let full_size = frame.turn.size(frame.check()?);
        let mark = annotation.as_ref().and_then(|annotation| annotation.mark.clone());
        let region = region.unwrap_or(Region::whole(full_size));
        let subject = origin.lit_subject();
        let render = off_thread(move || {
            let rendering = render_region(&frame, region, annotation.as_ref(), style)?;
            Ok::<_, FrameError>((rendering.check(&frame, subject.as_deref()), rendering.image, rendering.legend))
        });
        let (by_pixels, mut image, legend) = futures::join!(render, origin.place(&self.robot.transforms)).0?;
        let doubt = by_pixels.and(&origin.doubt());

        let source = self.describe(&origin, image.size(), is_for_later);
        let warning = doubt.describe().map(|causes| format!("in doubt: {causes}"));
        let words: Vec<_> =
            [detail, Some(source), legend.map(|legend| legend.to_string()), warning].into_iter().flatten().collect();
        image.caption = format!("{id}: {}", words.join(", "));
        image.id = Some(id.clone());
        self.made.lock().push(Picture {
            id,
            origin,
            region,
            full_size,
            shown_size: image.size(),
            mark,
            searched_for,
            doubt,
        });
        Ok(image)
    }

    fn describe(&self, origin: &Origin, (width, height): (u32, u32), is_for_later: bool) -> String {
        let frame = match origin {
            Origin::Camera { colour, .. } | Origin::Memory { colour, .. } => colour,
            Origin::File { about, .. } => return format!("{about}, {width}x{height}"),
        };
        let time = if is_for_later { String::new() } else { format!("{}, ", self.describe_time(frame.time)) };
        let mut words = format!("camera {}, {time}{width}x{height}", frame.topic);
        words.extend(origin.facing().map(|facing| format!(", facing {facing}")));
        match origin {
            Origin::Camera { placement, .. } => {
                words.extend(self.robot.turns.remaining_roll_deg(&frame.topic, placement).map(|roll| {
                    let way = if roll > 0.0 { "anticlockwise" } else { "clockwise" };
                    format!(", with the scene rolled {:.0}° {way}", roll.abs())
                }));
            }
            Origin::Memory { about, .. } => {
                words += ", from memory";
                words.extend(about.legend.as_ref().map(|legend| format!(", {legend}")));
            }
            Origin::File { .. } => {}
        }
        words
    }

    fn describe_time(&self, time: Time) -> String {
        let age = self.clock.now().since(time);
        let taken = self.clock.timestamp(time).to_zoned_datetime(jiff::tz::TimeZone::system());
        if self.is_dated_ahead(time) {
            return format!("of unknown age, dated {} before the robot's clock was set back", taken.strftime("%F %T"));
        }
        let offset_s = self.past.offset_s(time);
        let needs_date = offset_s.is_some() || age > Duration::from_secs(3600);
        let words = format!(
            "{:.1} s old, taken {}",
            age.as_secs_f64(),
            taken.strftime(if needs_date { "%F %T" } else { "%T" })
        );
        match offset_s {
            Some(offset_s) => format!("{words} ({offset_s:.1} s into the recording)"),
            None => words,
        }
    }

    /// Whether a frame from the memory seems to be from the future, as after a start without the right date.
    pub(super) fn is_dated_ahead(&self, time: Time) -> bool {
        time.since(self.clock.now()) > Duration::from_secs(1)
    }

    /// Calls that ran side by side took their ids as they got there. This deals the same ids out in the calls' order.
    pub(super) fn number_in_order(&self, results: &mut [&mut Content]) {
        let taken: Vec<_> =
            results.iter().flat_map(|content| &content.artifact.images).filter_map(|image| image.id.clone()).collect();
        let mut sorted = taken.clone();
        sorted.sort_by_key(|id| (id.len(), id.clone()));
        if sorted == taken {
            return;
        }
        let new_id =
            |word: &str| taken.iter().position(|id| id == word).map_or(word.to_owned(), |index| sorted[index].clone());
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
        self.made.lock().iter_mut().for_each(|picture| picture.id = new_id(&picture.id));
    }

    /// Notes that an image goes to the model, and returns its evidence. It returns `None` if the
    /// image has gone before, or was not made here.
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
                .filter(|frame| !self.is_dated_ahead(frame.time))
                .map(|frame| rounded(self.cameras.age(frame).as_secs_f64(), 3)),
            time: from_camera.map(|frame| self.clock.timestamp(frame.time)),
            facing: picture.origin.facing(),
            pose: picture.origin.pose(),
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
        // Small models write the number alone, or with a space before it.
        let meant = format!("img{}", id.to_lowercase().trim_start_matches("img").trim_start_matches([' ', '_']));
        pictures.iter().find(|picture| picture.id == meant).cloned().ok_or_else(|| {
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
