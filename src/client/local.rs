//! [`LocalEngine`], the [`Transport`] to an engine in this process.

use futures::{StreamExt, stream};

use super::{Inbox, Incoming, Transport};
use crate::engine::{Engine, QueryHandle};
use crate::events::{Event, Status};
use crate::tools::ToolDescription;

pub struct LocalEngine {
    pub name: String,
    pub engine: Engine,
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
        let next = async |(mut handle, id): (QueryHandle, String)| {
            let event = Event { id: id.clone(), kind: handle.next().await? };
            let pictures = handle.take_pictures().into_iter().map(|image| Incoming::Picture(image.data().clone()));
            Some((stream::iter(pictures.chain([Incoming::Event(event)])), (handle, id)))
        };
        Ok(stream::unfold((self.engine.ask_text(json), id.to_owned()), next).flatten().map(Ok).boxed())
    }

    /// Only `lookout watch` listens, and only to a node. An engine on a bag raises no alerts.
    fn listen(&self) -> Inbox {
        stream::pending().boxed()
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
