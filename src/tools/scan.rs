//! [`GetScan`], the tool that says what is around the robot. It reads each laser [`Scanner`], and merges those that
//! look along the floor into one view from above.

use anyhow::ensure;
use futures::future::join_all;
use glam::DAffine3;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::topics::provenance;
use super::{Context, Tool, off_thread};
use crate::doubt::{Check, Doubt};
use crate::frame::Header;
use crate::message::Content;
use crate::ranging::cross_check::{Witness, check_scan};
use crate::sensors::placement::{body_to_flu, check_mount};
use crate::sensors::surroundings::{MountedScan, analyse};
use crate::sensors::{MessageKind, Pose, Reading, Scan, Topic, Transforms};

/// What the colours of a picture from above mean.
pub const LEGEND: &str = "black obstacle, red ring nearest, white free, grey unknown";
const MAX_SCANNERS: usize = 8;

/// The `get_scan` tool.
pub struct GetScan;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScanArguments {
    /// Default all scanners
    topic: Option<String>,
}

/// One scanner's latest scan.
struct Scanner<'a> {
    topic: &'a str,
    reading: Reading<Scan>,
    /// Where the scanner is on the robot, or why that is unknown.
    mount: anyhow::Result<DAffine3>,
    doubt: Doubt,
}

impl Tool for GetScan {
    const NAME: &str = "get_scan";
    const DESCRIPTION: &str = "The laser scans from above, the nearest obstacle in each 90° quarter (ahead, left, right, behind), \
                               and the nearest in a 0.6 m path straight ahead and behind.";
    const OBSERVES: bool = true;
    const READ_ONLY: bool = true;
    type Arguments = ScanArguments;

    fn available(&self, context: &Context) -> bool {
        !context.robot.graph().scans().is_empty()
    }

    async fn call(&self, arguments: ScanArguments, context: &Context) -> anyhow::Result<Content> {
        let graph = context.robot.graph();
        let all = graph.scans();
        let named = arguments.topic.filter(|name| !name.trim().is_empty());
        let main = graph.of_kind(MessageKind::Scan, named.as_deref())?;
        let topics: Vec<_> =
            if named.is_some() { vec![main] } else { all.iter().copied().take(MAX_SCANNERS).collect() };

        // The reasons why scanners that should be in the result are not.
        let mut missing = Vec::new();
        let mut scanners = Vec::new();
        for read in join_all(topics.iter().map(|topic| Scanner::read(topic, context))).await {
            match read {
                Ok(scanner) if named.is_none() && scanner.is_on_other_robot(context) => {}
                Ok(scanner) => scanners.push(scanner),
                Err(error) => missing.push(format!("{error:#}")),
            }
        }
        ensure!(!scanners.is_empty() || missing.is_empty(), missing.join("; "));
        ensure!(!scanners.is_empty(), "TF puts every scanner on another robot; name one to read it regardless");
        if named.is_none() && all.len() > MAX_SCANNERS {
            missing.push(format!("only {MAX_SCANNERS} of {} scanners are read at once", all.len()));
        }

        let (placed, others): (Vec<_>, Vec<_>) = scanners.into_iter().partition(Scanner::looks_along_floor);
        let is_on_robot = !placed.is_empty();
        let mut others = others.into_iter();
        // If no scanner is both placed by TF and level, the first one is shown alone, in its own frame.
        let used = if is_on_robot { placed } else { others.next().into_iter().collect() };
        for scanner in others {
            if let Err(error) = scanner.mount {
                missing.push(format!("{} is not placed: {error}", scanner.topic));
            }
        }

        let mut result = describe_sources(&used, &all, context);
        let mut doubt = Check::Coverage.doubt_if(!missing.is_empty(), || {
            format!("a scanner is missing, so there may be more obstacles: {}", missing.join("; "))
        });
        for scanner in &used {
            doubt.add(&scanner.doubt);
            doubt.add(&scanner.check_against_depth(context).await);
        }
        let header = used[0].reading.message.header.clone();
        let topics = used.iter().map(|scanner| scanner.topic).collect::<Vec<_>>().join(" and ");
        let unknown_sides = (!is_on_robot).then(|| used[0].describe_unknown_sides());
        let mount = |scanner: &Scanner<'_>| match scanner.mount {
            Ok(mount) if is_on_robot => mount,
            _ => DAffine3::IDENTITY,
        };
        let scans: Vec<_> =
            used.iter().map(|scanner| MountedScan::new(scanner.reading.message.clone(), mount(scanner))).collect();
        let (obstacles, pixels) = off_thread(move || analyse(&scans)).await;

        let centre = if let Some(cause) = unknown_sides {
            result["frame"] = json!(header.frame_id);
            result["robot_sides"] = json!(cause);
            obstacles.describe_unmounted(&mut result);
            "scanner"
        } else {
            result["frame"] = json!(context.robot.transforms.robot_frame());
            obstacles.describe(&mut result);
            "robot"
        };
        let about = format!("scan {topics} from above, the {centre} facing up; blue arrow {centre}, {LEGEND}");
        let drawing = context.pictures.show_drawing(pixels, header, about).await?;
        Ok(Content::from(result.to_string()).with_image(drawing).with_doubt(&doubt))
    }
}

impl<'a> Scanner<'a> {
    async fn read(topic: &'a Topic, context: &Context) -> anyhow::Result<Self> {
        let mut doubt = Doubt::default();
        let reading = context.robot.read_scan(topic).await?.inherit(&mut doubt);
        let mount = context.robot.transforms.wait_for(|tf| mount_of(&reading.message.header, tf)).await;
        let mount = mount.map(|pose| pose.inherit(&mut doubt));
        Ok(Self { topic: &topic.name, reading, mount, doubt })
    }

    fn is_on_other_robot(&self, context: &Context) -> bool {
        context.robot.transforms.is_on_other_robot(&self.reading.message.header.frame_id)
    }

    fn looks_along_floor(&self) -> bool {
        self.mount.as_ref().is_ok_and(|&mount| MountedScan::is_level(mount))
    }

    /// Says why we cannot tell which side of the robot an obstacle is on.
    fn describe_unknown_sides(&self) -> String {
        match &self.mount {
            Ok(_) => "unknown, as the scanner is tilted, and does not look along the floor".into(),
            Err(error) => format!("unknown, as the scanner may be turned on the robot: {error}"),
        }
    }

    /// Cross-checks the scan against the depth cameras, unless it is already in doubt.
    async fn check_against_depth(&self, context: &Context) -> Doubt {
        match self.reading.time {
            Some(time) if self.doubt.is_empty() => {
                check_scan(Witness::of_scan(self.topic, &self.reading.message, time), context.past.sensors()).await
            }
            _ => Doubt::default(),
        }
    }
}

/// Which scanners a result is from, which it is not from, and the age of the oldest scan.
fn describe_sources(used: &[Scanner<'_>], all: &[&Topic], context: &Context) -> Value {
    let oldest =
        used.iter().map(|scanner| &scanner.reading).min_by_key(|reading| reading.time).unwrap_or(&used[0].reading);
    let mut result = provenance(used[0].topic, oldest, context);
    if used.len() > 1 {
        result["merged_with"] = used[1..].iter().map(|scanner| scanner.topic).collect();
    }
    let is_used = |topic: &&&Topic| used.iter().any(|scanner| scanner.topic == topic.name);
    let unused: Vec<_> =
        all.iter().filter(|topic| !is_used(topic)).map(|topic| &topic.name).take(MAX_SCANNERS).collect();
    if !unused.is_empty() {
        result["scanners_not_included"] = json!(unused);
    }
    result
}

/// The transform from a scanner's frame into the robot's, with x forward, y left and z up.
fn mount_of(scan: &Header, tf: &Transforms) -> anyhow::Result<Pose> {
    let robot = tf.robot_frame();
    let pose = if scan.frame_id == robot {
        Pose::new(DAffine3::IDENTITY, None, Doubt::default())
    } else {
        ensure!(!tf.is_empty(), "there is no TF");
        check_mount(&scan.frame_id, tf.lookup(&scan.frame_id, &robot)?)
    };
    Ok(pose.map(|mount| body_to_flu(tf) * mount))
}
