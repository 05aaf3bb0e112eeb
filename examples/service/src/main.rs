//! A service on axum and PostgreSQL that leaves no query running. This file starts and stops it.

mod database;
mod error;
mod routes;

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use tickwheel::{Budget, timeout};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::database::Database;

/// How long the requests in flight have to finish after the first signal.
const DRAIN_LIMIT: Duration = Duration::from_secs(3);
/// How long the connections then have to send their last responses.
const CLOSE_LIMIT: Duration = Duration::from_secs(2);

#[tokio::main]
async fn main() -> Result<ExitCode, axum::BoxError> {
    tickwheel_tokio::install();
    let [_, address, database_url] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: service ADDRESS DATABASE_URL".into());
    };
    let database = Database::new(database_url)?;
    routes::create_table(&database).await?;

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut next_signal = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };

    // Every request and every response stream runs under the root's budget.
    let root = Budget::default().child(None);
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    let (stop_accepting, stopped) = oneshot::channel::<()>();
    let server = axum::serve(listener, routes::router(database.clone(), root.budget()))
        .with_graceful_shutdown(async { _ = stopped.await });
    let server = tokio::spawn(server.into_future());

    next_signal().await;
    root.cancel_in(DRAIN_LIMIT);
    drop(stop_accepting);
    let shut_down = async {
        // axum waits for every connection, even one whose peer has stopped reading or writing.
        _ = timeout(DRAIN_LIMIT + CLOSE_LIMIT, server).await;
        database.wait_for_transactions().await;
    };
    tokio::select! {
        () = shut_down => Ok(ExitCode::SUCCESS),
        () = next_signal() => Ok(ExitCode::FAILURE),
    }
}
