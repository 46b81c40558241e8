//! The node's end of direct connections. [`serve_client`] serves one, and [`serve_socket`] accepts them on the socket.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::future::Either;
use futures::stream::{self, SelectAll};
use futures::{StreamExt, TryStreamExt};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixListener;
use tokio::sync::Semaphore;

use super::address::Duplex;
use super::frames;
use super::socket::{SOCKET_FILE, SocketPath, is_listening};
use super::wire::{ClientMessage, MAX_CLIENT_FRAME, NodeMessage, PROTOCOL};
use crate::client::{Incoming, LocalEngine, Transport};
use crate::storage::private_file;

const MAX_CLIENTS: usize = 64;
/// How often the node checks that it still has its socket, and tries to get it if not.
const SOCKET_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// One permit for each client, over the socket and the page together.
static CLIENTS: Semaphore = Semaphore::const_new(MAX_CLIENTS);
/// The memory for all messages that are being received, with one permit per byte.
static INCOMING_BYTES: Semaphore = Semaphore::const_new(4 * MAX_CLIENT_FRAME);

/// A message may have been written only in part, so nothing more can be sent.
#[derive(Debug, thiserror::Error)]
#[error("cannot write to the client")]
struct WriteFailed;

/// Accepts clients on the socket in a data folder, and never returns.
///
/// While the socket cannot be had, as when the disk is read-only, the command reaches the node over DDS instead.
pub async fn serve_socket(folder: PathBuf, engine: LocalEngine) {
    let mut has_warned = false;
    loop {
        match bind(&folder) {
            Ok(Some(listener)) => accept_clients(&listener, &folder, &engine).await,
            // Another node of this name has it. That conflict is reported elsewhere.
            Ok(None) => {}
            Err(_) if has_warned => {}
            Err(error) => {
                tracing::info!("`lookout` will be slower to connect, as {} has no socket: {error}", folder.display());
                has_warned = true;
            }
        }
        tokio::time::sleep(SOCKET_CHECK_INTERVAL).await;
    }
}

/// Takes over the folder's socket, unless a node is still behind it.
fn bind(folder: &Path) -> io::Result<Option<UnixListener>> {
    private_file::create_folder(folder)?;
    if is_listening(folder) {
        return Ok(None);
    }
    let path = SocketPath::in_folder(folder)?;
    // If a file is there and cannot be removed, binding says so.
    let _ = std::fs::remove_file(&path);
    let listener = UnixListener::bind(&path)?;
    std::fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    Ok(Some(listener))
}

/// Returns when accepting fails, or when someone has deleted the socket's file.
async fn accept_clients(listener: &UnixListener, folder: &Path, engine: &LocalEngine) {
    let own_user = rustix::process::geteuid().as_raw();
    while folder.join(SOCKET_FILE).exists() {
        let Ok(accepted) = tokio::time::timeout(SOCKET_CHECK_INTERVAL, listener.accept()).await else { continue };
        let Ok((stream, _)) = accepted else { return };
        // The file's mode keeps other users out too, but it is set only after the socket has opened.
        if stream.peer_cred().is_ok_and(|peer| [own_user, 0].contains(&peer.uid())) {
            tokio::spawn(serve_client(stream, engine.clone(), || true));
        }
    }
}

/// Serves a client until it leaves, and then cancels its unfinished queries. `is_admitted` is asked before each message
/// in either direction, so that access can be taken away from a client that is already connected.
pub async fn serve_client(stream: impl Duplex, engine: LocalEngine, is_admitted: impl Fn() -> bool) {
    let (reader, mut writer) = tokio::io::split(stream);
    if let Err(error) = converse(reader, &mut writer, &engine, is_admitted).await
        && !error.is::<WriteFailed>()
    {
        // If the client has gone, nobody is left to tell.
        let _ = send(&mut writer, NodeMessage::Refusal(format!("{error:#}"))).await;
    }
}

/// One message is handled at a time. So while a client does not read, we take no more queries from it.
async fn converse(
    reader: impl AsyncRead + Unpin,
    writer: &mut (impl AsyncWrite + Unpin),
    engine: &LocalEngine,
    is_admitted: impl Fn() -> bool,
) -> anyhow::Result<()> {
    let Ok(_permit) = CLIENTS.try_acquire() else { bail!("it has {MAX_CLIENTS} commands connected already") };
    let mut sends_pictures = false;
    // As a stream, a message that is half read is not lost when a report comes first.
    let mut messages = std::pin::pin!(stream::try_unfold(reader, receive));
    // Dropping a query's inbox cancels the query.
    let mut inboxes = SelectAll::from_iter([engine.listen()]);
    send(writer, NodeMessage::Greeting { name: engine.name() }).await?;
    loop {
        let next = tokio::select! {
            message = messages.try_next() => Either::Left(message?),
            Some(report) = inboxes.next() => Either::Right(report?),
        };
        ensure!(is_admitted(), "the link has been replaced; `lookout link` on the robot prints the new one");
        match next {
            Either::Left(None) => return Ok(()),
            Either::Left(Some(message)) => match message {
                ClientMessage::Greeting { protocol, wants_pictures } => {
                    ensure!(protocol == PROTOCOL, "it speaks {PROTOCOL}; use one version of lookout at both ends");
                    sends_pictures = wants_pictures;
                }
                ClientMessage::Query { id, query } => inboxes.push(engine.send(&id, query.get())?),
                ClientMessage::Cancel(id) => engine.cancel(&id),
                ClientMessage::Renew(id) => engine.renew(&id)?,
                // A new listener begins with the current status.
                ClientMessage::GetStatus => inboxes.push(engine.listen().take(1).boxed()),
            },
            Either::Right(Incoming::Picture(_)) if !sends_pictures => {}
            Either::Right(report) => send(writer, NodeMessage::Report(report)).await?,
        }
    }
}

/// The client's next message, unless it has closed its half of the connection.
async fn receive<R: AsyncRead + Unpin>(mut reader: R) -> anyhow::Result<Option<(ClientMessage, R)>> {
    let Some(length) = frames::read_length(&mut reader, MAX_CLIENT_FRAME).await? else { return Ok(None) };
    let _permits = INCOMING_BYTES.try_acquire_many(length).ok().context("too many large uploads are under way")?;
    let frame = frames::read_bytes(&mut reader, length).await?;
    Ok(Some((serde_json::from_slice(&frame)?, reader)))
}

async fn send(writer: &mut (impl AsyncWrite + Unpin), message: NodeMessage) -> anyhow::Result<()> {
    frames::write(writer, message.encode()?).await.context(WriteFailed)
}
