//! [`LocalEngine`], the [`Transport`] to an engine in this process.

use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, stream};

use super::{Inbox, Incoming, Transport};
use crate::engine::{Engine, QueryHandle};
use crate::events::{Event, Status};
use crate::tools::ToolDescription;

const STATUS_INTERVAL: Duration = Duration::from_secs(1);

/// An engine, with the name of its node or its bag.
#[derive(Clone)]
pub struct LocalEngine {
    pub name: String,
    pub engine: Engine,
}

/// Cancels a query when its inbox is dropped, unless it has ended.
struct CancelOnDrop(QueryHandle);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Transport for LocalEngine {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn status(&self) -> anyhow::Result<Option<Status>> {
        Ok(Some(self.engine.status()))
    }

    fn advice_if_absent(&self) -> String {
        String::new()
    }

    fn tools(&self) -> Option<Vec<ToolDescription>> {
        Some(self.engine.tools("").available())
    }

    fn send(&self, id: &str, json: &str) -> anyhow::Result<Inbox> {
        // Each event comes after the pictures that the query has used until then.
        let next = async |(mut query, id): (CancelOnDrop, String)| {
            let event = Event { id: id.clone(), kind: query.0.next().await? };
            let pictures = query.0.take_pictures().into_iter().map(|image| Incoming::Picture(image.data().clone()));
            Some((stream::iter(pictures.chain([Incoming::Event(event)])), (query, id)))
        };
        Ok(stream::unfold((CancelOnDrop(self.engine.ask_trusted_text(json)), id.to_owned()), next)
            .flatten()
            .map(Ok)
            .boxed())
    }

    /// The first status comes at once.
    fn listen(&self) -> Inbox {
        let engine = self.engine.clone();
        let pauses = stream::repeat(()).then(|()| tokio::time::sleep(STATUS_INTERVAL));
        let statuses = stream::iter([()]).chain(pauses).map(move |()| Ok(Incoming::Status(engine.status())));
        let alerts = stream::unfold(self.engine.alerts(), async |mut alerts| {
            let alert = alerts.recv().await.context("alerts were lost, as they were not read in time");
            Some((alert.map(|alert| Incoming::Alert((*alert).clone())), alerts))
        });
        stream::select(statuses, alerts).boxed()
    }

    fn cancel(&self, id: &str) {
        self.engine.cancel(id);
    }

    fn renew(&self, id: &str) -> anyhow::Result<()> {
        self.engine.renew_watch(id);
        Ok(())
    }

    fn close(&self) {}
}
