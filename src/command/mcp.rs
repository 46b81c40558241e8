//! `lookout mcp` runs an [`McpServer`] on standard input and output.
//!
//! An assistant starts this command once and keeps it for days. So it starts without waiting for the node, and keeps
//! running when the node stops or restarts.

use std::sync::Arc;

use futures::FutureExt;

use super::bag_time::moment_in;
use super::connection::EngineConnection;
use super::target::TargetOptions;
use super::terminal;
use crate::bag::Bag;
use crate::client::EngineClient;
use crate::engine::Engine;
use crate::web::mcp::{BagMoment, McpServer};

/// Serves until the assistant closes the connection, or the process is interrupted.
pub fn run(target: &TargetOptions) -> anyhow::Result<()> {
    let connection = EngineConnection::start(target, true, &[])?;
    let output = tokio::fs::File::from_std(terminal::output().try_clone()?);
    let on_bag = connection.bag.clone().zip(connection.engine.clone());
    let moment = on_bag.map(|(bag, engine)| movable_moment(target.clone(), connection.client.name(), bag, engine));
    connection.run(McpServer::new(connection.client.clone(), moment).serve_stdio(output))
}

/// An engine has one moment, so each move starts another.
fn movable_moment(target: TargetOptions, name: String, bag: Arc<Bag>, first: Engine) -> BagMoment {
    let (now, for_moves) = (first.now(), bag.clone());
    let engine_at = move |at| {
        let builder = moment_in(&for_moves, at).and_then(|moment| {
            Ok(Engine::builder_for_bag(target.config(&[])?, for_moves.clone(), moment).pictures_of(&first))
        });
        let name = name.clone();
        let starting = async move {
            let engine = builder?.start().await?;
            let now = engine.now();
            Ok((EngineClient::local(name, engine), now))
        };
        starting.boxed()
    };
    BagMoment::new(bag, now, Box::new(engine_at))
}
