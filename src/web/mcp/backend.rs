//! What an MCP server passes its calls to.

use async_trait::async_trait;
use bytes::Bytes;

use crate::engine::{Engine, Query};
use crate::events::Evidence;
use crate::events::{EventKind, Status};
use crate::tools::ToolDescription;

/// An engine, wherever it runs.
#[async_trait]
pub trait Backend: Send + Sync {
    /// It fails, with the cause, while the engine cannot be reached.
    fn status(&self) -> anyhow::Result<Status>;

    /// The tools that can work now.
    async fn tools(&self) -> Vec<ToolDescription>;

    /// Sees a query through to its ending. The query has an id.
    async fn query(&self, query: Query) -> anyhow::Result<Ending>;

    /// Cancels a query or a watch.
    fn cancel(&self, id: &str);
}

/// How a query ended.
pub struct Ending {
    /// An answer or an error.
    pub event: EventKind,
    /// An answer's pictures, in the order of its evidence.
    pub files: Vec<Bytes>,
}

#[async_trait]
impl Backend for Engine {
    fn status(&self) -> anyhow::Result<Status> {
        Ok(self.status())
    }

    async fn tools(&self) -> Vec<ToolDescription> {
        self.tools("").available()
    }

    async fn query(&self, query: Query) -> anyhow::Result<Ending> {
        let mut handle = self.ask(query.into_request()?);
        let event = handle.ending().await.map_or_else(EventKind::Error, EventKind::Answer);
        let pictures = handle.take_pictures();
        let file_of = |evidence: &Evidence| pictures.iter().find(|image| image.id.as_ref() == Some(&evidence.id));
        let evidence = event.summary().into_iter().flat_map(|summary| &summary.evidence);
        Ok(Ending { files: evidence.filter_map(file_of).map(|image| image.data().clone()).collect(), event })
    }

    fn cancel(&self, id: &str) {
        self.cancel(id);
    }
}
