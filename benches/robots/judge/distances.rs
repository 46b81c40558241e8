//! Is a distance that of the thing at the spot or in the box, and is its point where that thing is?

use glam::{DAffine3, DVec2, DVec3};
use serde_json::{Value, json};

use super::pictures::Shown;
use super::{Judge, point_of};
use crate::design::DEPTH_RANGE_M;
use crate::optics::{CODE_SIDE, Optics};
use crate::world::{Surface, World};

/// A distance is right within this share of itself, and this many metres.
const SHARE: f64 = 0.04;
const METRES: f64 = 0.03;
/// A spot is no finer than a pixel, so the truth is that of any ray this near to it.
const SPOT_PIXELS: f64 = 0.6;
/// No picture shows a thing that is thinner than this, so none is asked about.
const THINNEST_PIXELS: f64 = 2.0;
const SPOTS: usize = 5;

/// What is asked about, in the frame's pixels.
#[derive(Clone, Copy)]
enum Target {
    Spot(DVec2),
    /// A box around one thing.
    Box {
        low: DVec2,
        high: DVec2,
        thing: usize,
    },
}

impl<'a> Judge<'a> {
    pub(super) async fn ask_for_distances(&mut self, mut shown: Shown<'a>) {
        let design = &self.robot.scenario.design;
        if shown.camera.depth.is_none() && design.lidar.is_none() {
            return;
        }
        for count in 0..=SPOTS {
            let Some(target) = self.choose_target(&shown, count) else { continue };
            let Some((output, result)) = self.call("measure_distance", arguments(&shown, target)).await else {
                continue;
            };
            // As a model would, it goes on in the newer picture that a result offers.
            if result["try_again_with_image"].is_string() {
                match self.judge_picture(shown.index, &output.content.artifact.images[1], &output.evidence[1]) {
                    Some(newer) => shown = newer,
                    None => return,
                }
            } else {
                self.judge_distance(&shown, target, &result);
            }
        }
    }

    /// Some spots anywhere, then some on the middle of a thing, and last a box around one.
    fn choose_target(&mut self, shown: &Shown<'_>, count: usize) -> Option<Target> {
        let world = &self.robot.scenario.world;
        let pixel_of =
            |point: DVec3| shown.optics.pixel(shown.lens.inverse().transform_point3(point), f64::from(CODE_SIDE) + 2.0);
        let visible = |(index, thing): (usize, &crate::world::Thing)| {
            let pixel =
                pixel_of(thing.centre()).filter(|&pixel| shown.surface_at(world, pixel).thing == Some(index))?;
            Some((index, pixel))
        };
        let things: Vec<_> = world.things.iter().enumerate().filter_map(visible).collect();
        let target = if count < 3 || (things.is_empty() && count < SPOTS) {
            let (width, height) = shown.optics.size;
            Target::Spot(DVec2::new(
                self.random.within(6.0..f64::from(width) - 7.0),
                self.random.within(6.0..f64::from(height) - 7.0),
            ))
        } else if count < SPOTS {
            Target::Spot(self.random.pick(&things).1)
        } else {
            let (thing, centre) = (!things.is_empty()).then(|| self.random.pick(&things))?;
            // The box spans the part of the thing that is in the picture, and is a little loose, as a model's is.
            let (width, height) = shown.optics.size;
            let pixels = (0..width * height).map(|at| DVec2::new((at % width).into(), (at / width).into()));
            let on_it = pixels.filter(|&pixel| shown.surface_at(world, pixel).thing == Some(thing));
            let (low, high) = on_it.fold((centre, centre), |(low, high), pixel| (low.min(pixel), high.max(pixel)));
            let slack = (high - low) * self.random.within(0.0..0.15) + 0.5;
            let last = DVec2::new(width.into(), height.into()) - 1.0;
            Target::Box { low: (low - slack).max(DVec2::ONE), high: (high + slack).min(last - 1.0), thing }
        };
        let surface = shown.surface_at(world, target.centre());
        let is_meant = match target {
            Target::Spot(_) => true,
            Target::Box { thing, .. } => surface.thing == Some(thing),
        };
        let pixels = surface
            .thing
            .map_or(f64::INFINITY, |index| world.things[index].thickness() / surface.distance * shown.optics.focal);
        (is_meant && pixels >= THINNEST_PIXELS).then_some(target)
    }

    fn judge_distance(&mut self, shown: &Shown<'_>, target: Target, result: &Value) {
        let scenario = &self.robot.scenario;
        let world = &scenario.world;
        let centre = target.centre();
        let is_clear = self.is_sound() && matches!(target, Target::Spot(_)) && self.is_seen_clearly(shown, centre);
        self.score.clear_spots += usize::from(is_clear);
        let Some(range) = result["range_m"].as_f64() else {
            if is_clear && self.is_verbose {
                println!("  that spot was seen clearly");
            }
            return self.refusal(false, String::new);
        };
        self.score.measured_spots += usize::from(is_clear);

        let truths: Vec<_> = match target {
            Target::Spot(spot) => {
                grid(spot - SPOT_PIXELS, spot + SPOT_PIXELS, 5).map(|pixel| shown.surface_at(world, pixel)).collect()
            }
            Target::Box { low, high, thing } => {
                let surfaces = grid(low, high, 21).map(|pixel| shown.surface_at(world, pixel));
                surfaces.filter(|surface| surface.thing == Some(thing)).collect()
            }
        };
        let truth = shown.surface_at(world, centre);
        let is_right = truths.iter().any(|truth| (truth.distance - range).abs() <= truth.distance * SHARE + METRES);
        // A lidar cannot know of a thing that lies wholly outside its view, and gives what is behind it.
        if !is_right
            && result["source"] == "/points"
            && !self.is_in_lidars_view(shown.point_at(centre, truth.distance), shown.seconds, 0.0)
        {
            self.score.outside_lidars_view += 1;
            return;
        }
        let asked = || format!("{} of {} gave {result}", arguments(shown, target), shown.camera.name);
        self.verdict(is_right, || format!("{}, and the truth is {:.3} m", asked(), truth.distance));

        let in_room = shown.point_at(centre, range);
        let flip = if scenario.design.is_inverted { DVec3::new(1.0, -1.0, -1.0) } else { DVec3::ONE };
        let on_robot = world.robot_at(shown.seconds).inverse().transform_point3(in_room) * flip;
        for (field, truth) in [("point_robot_m", on_robot), ("point_map_m", in_room)] {
            match point_of(&result[field]) {
                Some(point) => {
                    let allowed = super::POSE_M + range * super::POSE_DEG.to_radians();
                    self.verdict(point.distance(truth) <= allowed, || {
                        format!("{}, and {field} is {truth:.3}", asked())
                    });
                }
                None => self.refusal(true, asked),
            }
        }
    }

    /// Whether the spot is well inside one face, which a range sensor has in full view.
    fn is_seen_clearly(&self, shown: &Shown<'_>, spot: DVec2) -> bool {
        let world = &self.robot.scenario.world;
        let surface = shown.surface_at(world, spot);
        let point = shown.point_at(spot, surface.distance);
        let is_flat_within = |pixels: f64| {
            grid(spot - pixels, spot + pixels, 9).all(|pixel| shown.surface_at(world, pixel).is_same_face(&surface))
        };
        // From `from`, the face must fill a cone around the point, not at a grazing angle, and nothing may hide the
        // ray.
        let is_clear_from = |from: DVec3, cone: f64| {
            let direction = (point - from).normalize();
            let (across, up) = direction.any_orthonormal_pair();
            let around = |towards: DVec3| {
                grid(DVec2::splat(-cone), DVec2::splat(cone), 9)
                    .map(move |offset| towards + across * offset.x + up * offset.y)
            };
            let is_unhidden = |share: f64| {
                let on_ray = shown.point_at(spot, 0.5 + (surface.distance - 0.5) * share * share);
                let is_before = |seen: Surface| seen.is_same_face(&surface) || seen.distance > from.distance(on_ray);
                around((on_ray - from).normalize()).all(|ray| is_before(world.look(from, ray, shown.seconds)))
            };
            direction[surface.axis].abs() > 0.25
                && around(direction).all(|ray| world.look(from, ray, shown.seconds).is_same_face(&surface))
                && (0..12).all(|step| is_unhidden(f64::from(step) / 12.0))
        };

        if let (Some(depth), Some((mount, optics))) = (&shown.camera.depth, shown.camera.depth_view()) {
            let lens: DAffine3 = world.robot_at(shown.seconds + depth.offset_s) * mount;
            let is_in_view = |optics: Optics| optics.pixel(lens.inverse().transform_point3(point), 4.0).is_some();
            return surface.distance < DEPTH_RANGE_M * 0.8
                && is_flat_within(3.0)
                && is_in_view(optics)
                && is_clear_from(lens.translation, 4.0 / optics.focal);
        }
        let log = self.robot.log.lock();
        let nearest =
            log.clouds.iter().min_by(|a, b| (a.0 - shown.seconds).abs().total_cmp(&(b.0 - shown.seconds).abs()));
        let (Some(lidar), Some((seconds, returns))) = (&self.robot.scenario.design.lidar, nearest) else {
            return false;
        };
        let is_on_spot = |hit: &DVec3| {
            (*hit - shown.lens.translation).angle_between(point - shown.lens.translation) < 0.35f64.to_radians()
        };
        let cone = lidar.ring_gap * 1.5;
        returns.iter().any(is_on_spot)
            && is_flat_within(cone * shown.optics.focal)
            && self.is_in_lidars_view(point, *seconds, cone)
            && is_clear_from((world.robot_at(*seconds) * lidar.mount).translation, cone)
    }

    fn is_in_lidars_view(&self, point: DVec3, seconds: f64, margin: f64) -> bool {
        let scenario = &self.robot.scenario;
        scenario.design.lidar.as_ref().is_some_and(|lidar| {
            let seen = (scenario.world.robot_at(seconds) * lidar.mount).inverse().transform_point3(point);
            seen.normalize().z.asin().abs() < lidar.half_span() - margin
        })
    }
}

impl Target {
    fn centre(self) -> DVec2 {
        match self {
            Self::Spot(spot) => spot,
            Self::Box { low, high, .. } => low.midpoint(high),
        }
    }
}

impl Shown<'_> {
    fn surface_at(&self, world: &World, pixel: DVec2) -> Surface {
        world.look(self.lens.translation, self.lens.transform_vector3(self.optics.ray(pixel)), self.seconds)
    }

    fn point_at(&self, pixel: DVec2, range: f64) -> DVec3 {
        self.lens.transform_point3(self.optics.ray(pixel) * range)
    }
}

fn arguments(shown: &Shown<'_>, target: Target) -> Value {
    let position = |pixel| (shown.upright(pixel) * 10_000.0).round() / 10.0;
    match target {
        Target::Spot(spot) => json!({"image": shown.id, "x": position(spot).x, "y": position(spot).y}),
        Target::Box { low, high, .. } => {
            let (low, high) = (position(low).min(position(high)), position(low).max(position(high)));
            json!({"image": shown.id, "left": low.x, "top": low.y, "right": high.x, "bottom": high.y})
        }
    }
}

/// Evenly spaced points of a rectangle, with its corners.
fn grid(low: DVec2, high: DVec2, side: u32) -> impl Iterator<Item = DVec2> {
    (0..side * side)
        .map(move |at| low + (high - low) * DVec2::new((at % side).into(), (at / side).into()) / f64::from(side - 1))
}
