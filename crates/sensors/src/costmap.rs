//! Keeps Nav2's costmaps current.
//!
//! Nav2 latches a costmap once, at start. After that it sends whole grids only while someone subscribes, or else only
//! the changed rectangles, on `<topic>_updates`. Reading the latched message would therefore give the grid as it was at
//! start-up.
//!
//! So [`Costmaps`] always subscribes to the updates, which costs nothing if there are none. It subscribes to the grid
//! itself while a tool is reading it, or once updates have come. A read gives a [`CostmapReading`].

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::conventions::{costmap_raw_topic, grid_of_updates, grid_updates_topic, is_costmap_name};
use super::{Arrival, Graph, Map, MapUpdate, MessageKind, ReadError, Subscription, Topic};
use crate::clock::{Clock, Time};
use crate::wait;

/// How long a read waits for a new grid or update. Nav2 publishes its global costmap once a second by default.
const GRID_TIMEOUT: Duration = Duration::from_secs(4);
/// A grid counts as current for this long after its publisher last sent a grid or an update.
const CURRENT_FOR: Duration = Duration::from_secs(2);
/// How many updates are kept. A large grid can arrive after updates that were sent later, and these must then be
/// applied to it again.
const UPDATES_KEPT: usize = 16;

/// A grid, and what is known of how current it is.
pub struct CostmapReading {
    /// The grid, with all updates applied.
    pub map: Map,
    /// When the publisher last sent a grid or an update. It is `None` if only the first grid has come, which may have
    /// been latched.
    pub refreshed: Option<Time>,
    /// Whether the publisher has just shown that it is running.
    pub is_current: bool,
    /// Whether the cells outside the updates are still those of the latched grid.
    pub has_latched_cells: bool,
}

/// The grids that change while the robot runs, by topic.
pub struct Costmaps {
    clock: Arc<dyn Clock>,
    grids: Mutex<HashMap<String, CostmapGrid>>,
    changed: Notify,
}

#[derive(Default)]
struct CostmapGrid {
    map: Option<Map>,
    /// Whether `map` began as the first grid of its subscription, which may have been latched.
    began_latched: bool,
    /// The latest updates, each with when it was sent on the publisher's clock.
    updates: VecDeque<(Option<i64>, MapUpdate)>,
    refreshed: Option<Time>,
    /// The grid stays subscribed to until this time, because a tool has read it.
    wanted_until: Option<Time>,
}

impl Graph {
    /// Whether a grid holds Nav2's costs, rather than the probability that a cell is occupied.
    pub fn is_costmap(&self, grid: &Topic) -> bool {
        let raw = self.find(&costmap_raw_topic(&grid.name));
        is_costmap_name(&grid.name) || raw.is_ok_and(|raw| raw.kind == "nav2_msgs/msg/Costmap")
    }

    /// Whether a grid must be read from `Costmaps`, as its latched message may be out of date.
    pub fn is_changing_grid(&self, grid: &Topic) -> bool {
        self.is_costmap(grid) || updates_of(&grid.name, self).is_some()
    }
}

fn updates_of(grid: &str, graph: &Graph) -> Option<Subscription> {
    graph.subscription(&grid_updates_topic(grid), MessageKind::MapUpdate)
}

impl Costmaps {
    pub(crate) fn new(clock: Arc<dyn Clock>) -> Self {
        Self { clock, grids: Mutex::default(), changed: Notify::new() }
    }

    /// Waits for the publisher to send something new, and returns the grid as it then stands.
    pub async fn read(&self, topic: &Topic) -> Result<CostmapReading, ReadError> {
        self.grids.lock().entry(topic.name.clone()).or_default().wanted_until =
            Some(self.clock.now() + GRID_TIMEOUT * 2);
        let is_current = || self.grids.lock().get(&topic.name).is_some_and(|grid| grid.is_current(self.clock.now()));
        let is_current = wait::until(is_current, &self.changed, GRID_TIMEOUT, &*self.clock).await;

        let grids = self.grids.lock();
        let silent = || ReadError::Silent { topic: topic.name.clone(), waited: GRID_TIMEOUT };
        let grid = grids.get(&topic.name).ok_or_else(silent)?;
        let map = grid.map.clone().ok_or_else(silent)?;
        Ok(CostmapReading { map, refreshed: grid.refreshed, is_current, has_latched_cells: grid.began_latched })
    }

    /// The topics of grids and updates to subscribe to at present. A grid that is not subscribed to is dropped.
    pub(super) fn subscriptions(&self, graph: &Graph) -> Vec<Subscription> {
        let now = self.clock.now();
        let mut grids = self.grids.lock();
        // A costmap's layers have topics too. They are followed only once a tool has read them.
        let is_main = |topic: &&Topic| graph.is_own(topic) && !topic.name.ends_with("_layer");
        for topic in graph.topics().filter(is_main).filter(|topic| updates_of(&topic.name, graph).is_some()) {
            grids.entry(topic.name.clone()).or_default();
        }
        grids.retain(|topic, _| graph.subscription(topic, MessageKind::Map).is_some());

        let mut wanted = Vec::new();
        for (topic, grid) in grids.iter_mut() {
            wanted.extend(updates_of(topic, graph));
            if !grid.updates.is_empty() || grid.wanted_until.is_some_and(|until| until > now) {
                wanted.extend(graph.subscription(topic, MessageKind::Map));
            } else {
                *grid = CostmapGrid::default();
            }
        }
        wanted
    }

    pub(super) fn receive_grid(&self, topic: &str, mut map: Map, arrival: Arrival) {
        if let Some(grid) = self.grids.lock().get_mut(topic) {
            for (sent_ns, update) in &grid.updates {
                let is_newer_than_grid =
                    sent_ns.is_some_and(|update_ns| arrival.sent_ns.is_none_or(|grid_ns| update_ns > grid_ns));
                if is_newer_than_grid {
                    map.apply(update);
                }
            }
            grid.began_latched = grid.map.is_none();
            grid.map = Some(map);
            if !grid.began_latched {
                grid.refreshed = Some(arrival.time);
            }
        }
        self.changed.notify_waiters();
    }

    pub(super) fn receive_update(&self, topic: &str, update: MapUpdate, arrival: Arrival) {
        if let Some(grid) = self.grids.lock().get_mut(grid_of_updates(topic)) {
            if let Some(map) = &mut grid.map {
                map.apply(&update);
            }
            if grid.updates.len() == UPDATES_KEPT {
                grid.updates.pop_front();
            }
            grid.updates.push_back((arrival.sent_ns, update));
            grid.refreshed = Some(arrival.time);
        }
        self.changed.notify_waiters();
    }
}

impl CostmapGrid {
    fn is_current(&self, now: Time) -> bool {
        self.map.is_some() && self.refreshed.is_some_and(|time| now.since(time) <= CURRENT_FOR)
    }
}
