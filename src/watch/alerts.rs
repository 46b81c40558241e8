//! Turns the monitor's [`PendingAlert`] into an [`Alert`], and reports it.

use super::Dependencies;
use super::monitor::{AlertPicture, PendingAlert};
use crate::clock::Time;
use crate::events::{Alert, Gap, Located, Report};

impl Dependencies {
    /// Reports an alert that is raised at `now`.
    pub(super) fn raise(&self, alert: PendingAlert, now: Time) {
        let PendingAlert { kind, watches, text, cameras, frame_time, gap, picture } = alert;
        let Self { clock, reporter, .. } = self;
        let (ids, mut conditions): (Vec<_>, Vec<_>) = watches.into_iter().unzip();
        tracing::info!("watch {} is {}", format!("{ids:?}").trim_matches(['[', ']']), kind.name());
        // The plain picture was reported when it went to the model. One with a box drawn on it is a new picture.
        if let Some(picture) = &picture
            && picture.evidence.mark.is_some()
        {
            let AlertPicture { evidence, image } = picture.clone();
            reporter.report(&Report::WatchPicture { watch: ids[0].clone(), evidence, image });
        }
        let (evidence, image) = picture.map(|picture| (picture.evidence, picture.image)).unzip();
        let places = self.sensors.robot.places();
        let located = evidence.as_ref().and_then(Located::of);
        let place = located.and_then(|(_, frame, x, y)| places.name_at(places.point(frame, x, y)?));
        let alert = Alert {
            place_of: located.filter(|_| place.is_some()).map(|(located, ..)| located),
            place,
            model: Some(self.model.name_of(&self.settings().watch.model.model)),
            watch: ids[0].clone(),
            watches: ids,
            kind,
            condition: conditions.remove(0),
            text,
            camera: cameras.first().filter(|_| cameras.len() == 1).cloned(),
            cameras,
            frame_time: evidence.as_ref().and_then(|seen| seen.time).or(frame_time.map(|time| clock.timestamp(time))),
            gap: gap.map(|(from, to)| Gap { from: clock.timestamp(from), to: to.map(|to| clock.timestamp(to)) }),
            evidence: evidence.into_iter().collect(),
            time: clock.timestamp(now),
        };
        reporter.report(&Report::Alert(alert, image));
    }
}
