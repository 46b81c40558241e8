//! The [`CaptionWriter`] writes the text that tells a model what an image shows, such as
//! "img7: camera /front, 0.1 s old, taken 14:05:09, 640x480".

use std::sync::Arc;
use std::time::Duration;

use super::picture::{Origin, Picture};
use crate::clock::{Clock, Time};
use crate::frame::Legend;
use crate::past::Past;
use crate::sensors::{CameraFrame, Robot};

/// The caption of a frame that is older than this gives the date as well as the time of day.
const AGE_THAT_NEEDS_DATE: Duration = Duration::from_secs(3600);

/// Writes the captions of one query's pictures.
pub(super) struct CaptionWriter {
    pub robot: Arc<Robot>,
    pub clock: Arc<dyn Clock>,
    pub past: Arc<Past>,
}

impl CaptionWriter {
    /// A picture's caption: its id, the `detail`, its source, what its colours mean, and any doubt about it.
    /// With `omits_time`, the caption does not say when the frame was taken or how old it is.
    pub fn write(&self, picture: &Picture, detail: Option<String>, legend: Option<Legend>, omits_time: bool) -> String {
        let source = self.describe_source(picture, omits_time);
        let legend = legend.map(|legend| legend.to_string());
        let warning = picture.doubt.describe().map(|causes| format!("in doubt: {causes}"));
        let parts: Vec<_> = [detail, Some(source), legend, warning].into_iter().flatten().collect();
        format!("{}: {}", picture.id, parts.join(", "))
    }

    fn describe_source(&self, picture: &Picture, omits_time: bool) -> String {
        let (width, height) = picture.shown_size;
        let size = format!("{width}x{height}");
        let describe_camera = |frame: &CameraFrame| {
            let mut parts = vec![format!("camera {}", frame.topic)];
            if !omits_time {
                parts.push(self.describe_time(frame.time));
            }
            parts.push(size.clone());
            if let Some(facing) = picture.origin.facing() {
                parts.push(format!("facing {facing}"));
            }
            if let Some(place) = self.robot.places().name_of(picture.origin.pose().as_ref()) {
                parts.push(format!("robot in {place}"));
            }
            parts.join(", ")
        };
        match &picture.origin {
            Origin::Camera { colour, placement, .. } => {
                let camera = describe_camera(colour);
                let Some(roll) = self.robot.turns.remaining_roll_deg(&colour.topic, placement) else { return camera };
                let direction = if roll > 0.0 { "anticlockwise" } else { "clockwise" };
                format!("{camera}, with the scene rolled {:.0}° {direction}", roll.abs())
            }
            Origin::Memory { colour, about, .. } => match &about.legend {
                Some(legend) => format!("{}, from memory, {legend}", describe_camera(colour)),
                None => format!("{}, from memory", describe_camera(colour)),
            },
            Origin::File { about, .. } => format!("{about}, {size}"),
        }
    }

    fn describe_time(&self, time: Time) -> String {
        let age = self.clock.now().since(time);
        let taken = self.clock.timestamp(time).to_zoned_datetime(jiff::tz::TimeZone::system());
        if is_dated_in_future(time, &*self.clock) {
            return format!("of unknown age, dated {} before the robot's clock was set back", taken.strftime("%F %T"));
        }
        let offset_s = self.past.offset_s(time);
        let needs_date = offset_s.is_some() || age > AGE_THAT_NEEDS_DATE;
        let taken = taken.strftime(if needs_date { "%F %T" } else { "%T" });
        let words = format!("{:.1} s old, taken {taken}", age.as_secs_f64());
        match offset_s {
            Some(offset_s) => format!("{words} ({offset_s:.1} s into the recording)"),
            None => words,
        }
    }
}

/// Whether a frame from the memory seems to be from the future, so that its age is unknown. This happens when the
/// robot's clock has been set back, or the robot has started without the right date.
pub(super) fn is_dated_in_future(time: Time, clock: &dyn Clock) -> bool {
    time.since(clock.now()) > Duration::from_secs(1)
}
