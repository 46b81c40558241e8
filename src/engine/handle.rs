//! [`QueryHandle`], the caller's end of one query.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::{Stream, StreamExt};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use crate::events::{Answer, ErrorCode, EventKind, QueryError, Summary};
use crate::message::Image;

/// A handle to one query. As a [`Stream`], it yields the query's events, of which the last is the answer or the error.
///
/// Dropping the handle does not cancel the query.
pub struct QueryHandle {
    pub(super) id: String,
    pub(super) events: UnboundedReceiver<EventKind>,
    pub(super) cancellation: CancellationToken,
    pub(super) pictures: Arc<Mutex<Vec<Image>>>,
}

impl QueryHandle {
    /// The query's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Ends the query with the error `cancelled`, unless it has ended already.
    pub fn cancel(&self) {
        self.cancellation.cancel();
    }

    /// Waits for the answer or the error, and skips the events before it. The outcome is delivered only once, so do not
    /// call this after the stream has yielded it.
    pub async fn result(mut self) -> Result<Answer, QueryError> {
        self.ending().await
    }

    /// The pictures that the query has used since this was last called, in the order of their evidence.
    pub fn take_pictures(&self) -> Vec<Image> {
        std::mem::take(&mut self.pictures.lock())
    }

    /// Like [`Self::result`], but keeps the handle, so that [`Self::take_pictures`] can be called afterwards.
    pub async fn ending(&mut self) -> Result<Answer, QueryError> {
        loop {
            match self.next().await {
                Some(EventKind::Answer(answer)) => return Ok(answer),
                Some(EventKind::Error(error)) => return Err(error),
                Some(_) => {}
                None => {
                    let message =
                        "the query's result was already taken from this handle, or the runtime has stopped".into();
                    return Err(QueryError { code: ErrorCode::ShuttingDown, message, summary: Summary::default() });
                }
            }
        }
    }
}

impl Stream for QueryHandle {
    type Item = EventKind;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<EventKind>> {
        self.events.poll_recv(context)
    }
}
