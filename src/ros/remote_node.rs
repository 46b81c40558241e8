//! [`RemoteNode`], the client's [`Transport`] to a node at the other end of its topics.
//!
//! Waiting on ROS blocks, so a [`ListenerThread`] does that, and passes all that it hears to every open inbox.
//! Publishing needs no thread.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use parking_lot::Mutex;

use super::find_nodes::how_to_start;
use super::remote_topics::{NodeInputs, NodeOutputs, connect};
use crate::client::{CLOSE_TIMEOUT, Inbox, Incoming, MAX_SILENCE, RemoteState, Transport};
use crate::events::{EventKind, Status};
use crate::progress::NOTICE;
use crate::sensors::DISCOVERY_TIME;
use crate::tools::ToolDescription;

/// The longest that the listening thread blocks.
const SPIN: Duration = Duration::from_millis(50);

/// Which node to speak to.
#[derive(Clone)]
pub struct RemoteOptions {
    /// The node's full name.
    pub name: String,
    /// Whether to use the only node on the domain if there is no node of that name.
    pub falls_back_to_only_node: bool,
    /// Whether to receive the pictures, which are most of the traffic.
    pub wants_pictures: bool,
}

pub struct RemoteNode {
    link: Arc<Mutex<NodeLink>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// What the listening thread shares with the callers.
#[derive(Default)]
struct NodeLink {
    remote: RemoteState,
    /// `None` once the link is closed.
    inputs: Option<Arc<NodeInputs>>,
    /// The ids of the queries that have been sent, and have neither ended nor been cancelled.
    running: HashSet<String>,
    /// The queries and watches that we have cancelled, each with when, until the node confirms that they have ended.
    cancelled: HashMap<String, Instant>,
    /// Once this is set, no further query is sent.
    is_closing: bool,
}

/// The listening thread's own state.
struct ListenerThread {
    link: Arc<Mutex<NodeLink>>,
    outputs: NodeOutputs,
    wants_pictures: bool,
    /// For how long we have listened without hearing a status.
    silence: Duration,
    /// When we last saw no node on the domain. If one then appears and stays alone for [`DISCOVERY_TIME`], we use it.
    /// It is `None` once a node has been chosen.
    no_node_at: Option<Instant>,
}

impl RemoteNode {
    /// Starts looking for the node.
    pub fn connect(
        RemoteOptions { name, falls_back_to_only_node, wants_pictures }: RemoteOptions,
    ) -> anyhow::Result<Self> {
        let (inputs, outputs) = connect(&name, wants_pictures)?;
        let remote = RemoteState::new(name);
        let link = Arc::new(Mutex::new(NodeLink { remote, inputs: Some(Arc::new(inputs)), ..NodeLink::default() }));
        let no_node_at = falls_back_to_only_node.then(Instant::now);
        let listening =
            ListenerThread { link: link.clone(), outputs, wants_pictures, silence: Duration::ZERO, no_node_at };
        let thread = std::thread::Builder::new().name("listening".into()).spawn(|| listening.run())?;
        Ok(Self { link, thread: Mutex::new(Some(thread)) })
    }

    /// Publishing can block, so it is done on a clone, without the lock.
    fn inputs(&self) -> anyhow::Result<Arc<NodeInputs>> {
        self.link.lock().inputs.clone().context("the link to the node has been closed")
    }
}

impl Transport for RemoteNode {
    fn name(&self) -> String {
        self.link.lock().remote.name.clone()
    }

    fn status(&self) -> anyhow::Result<Option<Status>> {
        let has_subscribers = self.inputs()?.has_subscribers();
        Ok(self.link.lock().remote.status()?.filter(|_| has_subscribers))
    }

    fn advice_if_absent(&self) -> String {
        let mut others = self.inputs().map(|inputs| inputs.running_nodes()).unwrap_or_default();
        others.retain(|other| *other != self.name());
        if others.is_empty() {
            return how_to_start();
        }
        format!("choose one that is running with --node: {}", others.join(", "))
    }

    fn tools(&self) -> Option<Vec<ToolDescription>> {
        None
    }

    fn send(&self, id: &str, json: &str) -> anyhow::Result<Inbox> {
        // The inbox is opened first, so that it misses no event.
        let inbox = self.listen();
        let mut link = self.link.lock();
        ensure!(!link.is_closing, "the link to the node is closing");
        link.running.insert(id.to_owned());
        drop(link);
        self.inputs()?.ask(json)?;
        Ok(inbox)
    }

    fn listen(&self) -> Inbox {
        self.link.lock().remote.open_inbox()
    }

    fn cancel(&self, id: &str) {
        let mut link = self.link.lock();
        link.running.remove(id);
        link.cancelled.insert(id.to_owned(), Instant::now());
        drop(link);
        if let Err(error) = self.inputs().and_then(|inputs| inputs.cancel(id)) {
            tracing::debug!("cannot cancel {id}: {error:#}");
        }
    }

    fn renew(&self, id: &str) -> anyhow::Result<()> {
        self.inputs()?.renew(id)
    }

    /// This also waits for the listener thread.
    /// If that were still inside the middleware at exit, the process would crash.
    fn close(&self) {
        let running = {
            let mut link = self.link.lock();
            link.is_closing = true;
            link.running.clone()
        };
        for id in running {
            self.cancel(&id);
        }
        if let Some(thread) = self.thread.lock().take() {
            // A panic in it has been printed already.
            let _ = thread.join();
        }
        self.link.lock().inputs = None;
    }
}

impl Drop for RemoteNode {
    fn drop(&mut self) {
        self.close();
    }
}

/// However the thread ends, even in a panic, those who wait on it must find out.
impl Drop for ListenerThread {
    fn drop(&mut self) {
        let mut link = self.link.lock();
        link.is_closing = true;
        link.remote.close();
    }
}

impl ListenerThread {
    fn run(mut self) {
        while !self.link.lock().is_finished() {
            if let Err(error) = self.listen().and_then(|()| self.choose_only_node()) {
                self.link.lock().remote.fail(&format!("{error:#}"));
                // The fault may last, and must not make us spin.
                std::thread::sleep(SPIN);
            }
        }
    }

    /// Listens for a moment, and passes on what it hears.
    fn listen(&mut self) -> anyhow::Result<()> {
        let started = Instant::now();
        let heard = self.outputs.receive(SPIN)?;
        // Time for which this process was itself paused is not the node's silence.
        self.silence += started.elapsed().min(SPIN * 2);

        let mut link = self.link.lock();
        for incoming in heard {
            match &incoming {
                Incoming::Status(_) => self.silence = Duration::ZERO,
                Incoming::Event(event) if event.kind.is_final() => {
                    link.running.remove(&event.id);
                    // An answer confirms nothing: it may be a watch's acknowledgement, after which the watch goes on.
                    if !matches!(event.kind, EventKind::Answer(_)) {
                        link.cancelled.remove(&event.id);
                    }
                }
                _ => {}
            }
            link.remote.hear(&incoming);
        }
        if self.silence > MAX_SILENCE {
            link.remote.lose();
        }
        Ok(())
    }

    /// Switches to the only node on the domain, if the user has named none. Once a node has been found, or several have
    /// been seen, no other is ever taken: it would be another robot.
    fn choose_only_node(&mut self) -> anyhow::Result<()> {
        let Some(no_node_at) = self.no_node_at else { return Ok(()) };
        let wanted = self.link.lock().remote.name.clone();
        match self.outputs.running_nodes().as_slice() {
            [] => self.no_node_at = Some(Instant::now()),
            [only] if *only != wanted && no_node_at.elapsed() < DISCOVERY_TIME => {}
            [only] if *only != wanted => {
                self.no_node_at = None;
                tracing::info!(target: NOTICE, "using {only}, the only node on this domain");
                let (inputs, outputs) = connect(only, self.wants_pictures).inspect_err(|error| {
                    self.link.lock().remote.refusal = Some(format!("cannot connect to {only}: {error:#}"));
                })?;
                self.outputs = outputs;
                let mut link = self.link.lock();
                link.remote.name.clone_from(only);
                link.inputs = Some(Arc::new(inputs));
            }
            _ => self.no_node_at = None,
        }
        Ok(())
    }
}

impl NodeLink {
    /// Whether the thread may end. A message that is published just before the process exits may never leave it, so
    /// the thread stays until the node has confirmed each cancellation.
    fn is_finished(&mut self) -> bool {
        self.cancelled.retain(|_, time| time.elapsed() < CLOSE_TIMEOUT);
        self.is_closing && self.running.is_empty() && self.cancelled.is_empty()
    }
}
