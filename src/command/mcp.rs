//! `lookout mcp`. It outlives the node, as an assistant starts it once and keeps it for days.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use crate::engine::Query;
use crate::events::{EventKind, Incoming, Status, new_id};
use crate::tools::ToolDescription;
use crate::web::mcp::{Backend, Ending, McpServer};
use anyhow::{Context, anyhow};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::{oneshot, watch};

use crate::command::connection::{GRACE, describe_absence};
use crate::command::delivery::{Delivery, Pictures};
use crate::command::target::TargetOptions;
use crate::command::terminal;
use crate::command::transport::{self, Transport};

pub fn run(target: &TargetOptions) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    if let Some(bag) = target.open_bag()? {
        let engine = runtime.block_on(target.engine_for(bag, &[])?.start())?;
        return serve(runtime, Arc::new(engine));
    }
    let (node, relay) = RemoteNode::connect(target)?;
    // The scope waits for the relay, which ends once the node has been dropped. A thread that is
    // still inside the middleware when the process exits crashes it.
    std::thread::scope(|scope| {
        scope.spawn(|| relay.run());
        serve(runtime, Arc::new(node))
    })
}

fn serve(runtime: Runtime, backend: Arc<dyn Backend>) -> anyhow::Result<()> {
    let output = tokio::fs::File::from_std(terminal::output().try_clone()?);
    let outcome = runtime.block_on(McpServer::new(backend).serve_stdio(output));
    // Neither a read of standard input nor work on a bag may keep the command from ending.
    runtime.shutdown_background();
    outcome
}

/// A node, reached through a thread that owns the transport.
struct RemoteNode {
    commands: Sender<Command>,
    /// The node's last status, or why there is none.
    status: watch::Receiver<Result<Status, String>>,
    patience: Duration,
    /// Asked for again only when the node's status names others.
    tools: Mutex<(String, Vec<ToolDescription>)>,
}

enum Command {
    Ask(Box<Query>, oneshot::Sender<anyhow::Result<Ending>>),
    Cancel(String),
}

/// A query that has been sent.
struct Pending {
    reply: oneshot::Sender<anyhow::Result<Ending>>,
    delivery: Delivery,
    /// With the time at which it came.
    ending: Option<(EventKind, Instant)>,
}

impl RemoteNode {
    /// The relay must be run on a thread of its own.
    fn connect(target: &TargetOptions) -> anyhow::Result<(Self, Relay)> {
        let (commands, commands_for_relay) = channel();
        let (status_for_relay, status) = watch::channel(Err("the node has not been found yet".into()));
        let relay = Relay {
            transport: transport::to_node(target, true)?,
            commands: commands_for_relay,
            status: status_for_relay,
            pending: HashMap::new(),
            pictures: Pictures::default(),
        };
        let patience = Duration::from_secs(target.wait_s.into());
        Ok((Self { commands, status, patience, tools: Mutex::default() }, relay))
    }

    async fn wait_for_node(&self) -> anyhow::Result<Status> {
        let _ = tokio::time::timeout(self.patience, self.status.clone().wait_for(Result::is_ok)).await;
        self.status()
    }
}

#[async_trait]
impl Backend for RemoteNode {
    fn status(&self) -> anyhow::Result<Status> {
        self.status.borrow().clone().map_err(|cause| anyhow!(cause))
    }

    async fn tools(&self) -> Vec<ToolDescription> {
        let Ok(status) = self.wait_for_node().await else { return Vec::new() };
        let version = format!("{} {:?}", status.run, status.tools);
        if self.tools.lock().0 != version {
            let listed = self.query(Query { id: Some(new_id()), tools: Some(true), ..Query::default() }).await;
            if let Ok(Ending { event: EventKind::Answer(answer), .. }) = listed {
                *self.tools.lock() =
                    (version, serde_json::from_value(answer.json.unwrap_or_default()).unwrap_or_default());
            }
        }
        self.tools.lock().1.clone()
    }

    async fn query(&self, query: Query) -> anyhow::Result<Ending> {
        self.wait_for_node().await?;
        let (reply, ending) = oneshot::channel();
        self.commands.send(Command::Ask(Box::new(query), reply)).ok().context("the link to the node has stopped")?;
        ending.await?
    }

    fn cancel(&self, id: &str) {
        // It fails only if the link has stopped, and the query with it.
        let _ = self.commands.send(Command::Cancel(id.to_owned()));
    }
}

struct Relay {
    transport: Box<dyn Transport>,
    commands: Receiver<Command>,
    status: watch::Sender<Result<Status, String>>,
    /// By id.
    pending: HashMap<String, Pending>,
    /// Those that have come since the oldest pending query was sent.
    pictures: Pictures,
}

impl Relay {
    /// Runs until the [`RemoteNode`] has been dropped.
    fn run(mut self) {
        while !self.status.is_closed() {
            self.step();
        }
        // Unfinished calls have just been cancelled. A message that is published just before the
        // process exits may never leave it, so this waits briefly for their endings.
        let started = Instant::now();
        while !self.pending.is_empty() && started.elapsed() < GRACE {
            self.step();
        }
    }

    fn step(&mut self) {
        let outcome = self.exchange().map_err(|error| format!("{error:#}"));
        if let Err(cause) = &outcome {
            self.pending.drain().for_each(|(_, pending)| _ = pending.reply.send(Err(anyhow!(cause.clone()))));
        }
        let absence = || {
            let advice = describe_absence(&*self.transport);
            format!("{} is not running, or cannot be reached; {advice}", self.transport.name())
        };
        self.status.send_modify(|status| *status = outcome.and_then(|()| self.transport.status().ok_or_else(absence)));
    }

    fn exchange(&mut self) -> anyhow::Result<()> {
        for command in self.commands.try_iter() {
            match command {
                Command::Cancel(id) => self.transport.cancel(&id)?,
                Command::Ask(query, reply) => {
                    let id = query.id.clone().unwrap_or_default();
                    self.pending.insert(id.clone(), Pending { reply, delivery: Delivery::new(&id), ending: None });
                    self.transport.ask(&serde_json::to_string(&query)?)?;
                }
            }
        }
        self.transport.listen()?.into_iter().for_each(|incoming| self.take(incoming));
        for (id, pending) in std::mem::take(&mut self.pending) {
            match pending.outcome(&self.pictures).transpose() {
                Some(outcome) => _ = pending.reply.send(outcome),
                None => _ = self.pending.insert(id, pending),
            }
        }
        let oldest = self.pending.values().map(|pending| pending.delivery.sent).min();
        self.pictures.drop_before(oldest.unwrap_or_else(Instant::now));
        Ok(())
    }

    fn take(&mut self, incoming: Incoming) {
        self.pending.values_mut().for_each(|pending| pending.delivery.note(&incoming));
        match incoming {
            Incoming::Evidence(file) => self.pictures.add(file),
            Incoming::Event(event) if event.kind.is_final() => {
                let Some(pending) = self.pending.get_mut(&event.id) else { return };
                pending.ending = Some((event.kind, Instant::now()));
            }
            _ => {}
        }
    }
}

impl Pending {
    /// `None` while it is worth waiting.
    fn outcome(&self, pictures: &Pictures) -> anyhow::Result<Option<Ending>> {
        let Some((event, ended)) = &self.ending else { return self.delivery.check().map(|()| None) };
        let evidence = if let EventKind::Answer(answer) = event { &answer.summary.evidence[..] } else { &[] };
        let files: Option<_> =
            evidence.iter().map(|picture| pictures.file_of(picture, *ended)).collect::<Result<_, _>>()?;
        Ok(files.map(|files| Ending { event: event.clone(), files }))
    }
}
