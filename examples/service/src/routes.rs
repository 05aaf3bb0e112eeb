//! The handlers. `pg_sleep` stands for a slow query, and the path says how many seconds it takes.

use std::future::ready;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{BoxError, Router};
use futures_util::{FutureExt, StreamExt, stream};
use tickwheel::{Budget, sleep};
use tickwheel_tower::{ServerLayer, gateway_timeout};
use tokio::sync::mpsc;
use tokio_postgres::Client;

use crate::database::Database;
use crate::error::Failure;

const REQUEST_LIMIT: Duration = Duration::from_secs(60);
const EXPORT_LIMIT: Duration = Duration::from_secs(600);
const HEDGE_AFTER: Duration = Duration::from_millis(200);

#[derive(Clone)]
struct App {
    database: Database,
    root: Budget,
}

pub fn router(database: Database, root: Budget) -> Router {
    Router::new()
        .route("/order/{seconds}", post(order))
        .route("/fan-out/{seconds}/{other_seconds}", get(fan_out))
        .route("/hedge/{seconds}/{other_seconds}/{rest}", get(hedge))
        .route("/export/{rows}/{seconds_each}", get(export))
        .layer(ServerLayer::new(REQUEST_LIMIT, gateway_timeout))
        .layer(from_fn_with_state(root.clone(), under_the_root))
        .with_state(App { database, root })
}

/// axum spawns a task for each connection, so a block around `axum::serve` would enclose no handler.
async fn under_the_root(
    State(root): State<Budget>,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    Ok(root.run(next.run(request)).await?)
}

pub async fn create_table(database: &Database) -> Result<(), BoxError> {
    let sql = "CREATE TABLE IF NOT EXISTS orders (id serial)";
    let create =
        database.transaction(|client| async { Ok(client.batch_execute(sql).await?) }.boxed());
    create.await
}

async fn slow_query(client: &Client, seconds: f64) -> Result<(), BoxError> {
    client.execute("SELECT pg_sleep($1)", &[&seconds]).await?;
    Ok(())
}

async fn look_up(app: &App, seconds: f64) -> Result<(), BoxError> {
    let lookup = app
        .database
        .transaction(move |client| slow_query(client, seconds).boxed());
    lookup.await
}

async fn order(State(app): State<App>, Path(seconds): Path<f64>) -> Result<(), Failure> {
    let order = app.database.transaction(move |client| {
        Box::pin(async move {
            client
                .batch_execute("INSERT INTO orders DEFAULT VALUES")
                .await?;
            slow_query(client, seconds).await
        })
    });
    Ok(order.await?)
}

/// If one lookup fails, `try_join!` drops the other.
async fn fan_out(State(app): State<App>, Path((a, b)): Path<(f64, f64)>) -> Result<(), Failure> {
    tokio::try_join!(look_up(&app, a), look_up(&app, b))?;
    Ok(())
}

/// Starts a second lookup if the first is slow. `select!` drops the loser, whose query stops at once,
/// though the request goes on with other work for `rest` seconds.
async fn hedge(
    State(app): State<App>,
    Path((a, b, rest)): Path<(f64, f64, u64)>,
) -> Result<(), Failure> {
    tokio::select! {
        first = look_up(&app, a) => first?,
        second = sleep(HEDGE_AFTER).then(|()| look_up(&app, b)) => second?,
    }
    sleep(Duration::from_secs(rest)).await;
    Ok(())
}

/// Streams rows from one transaction. The body ends in an error unless they were all sent.
async fn export(State(app): State<App>, Path((rows, seconds)): Path<(u32, f64)>) -> Body {
    let (sender, mut receiver) = mpsc::channel(16);
    // The request's block ends with the response's head, so the body needs a budget of its own.
    let budget = app.root.child(EXPORT_LIMIT).budget();
    let export = async move {
        let transaction = app.database.transaction(move |client| {
            Box::pin(async move {
                for row in 1..=rows {
                    slow_query(client, seconds).await?;
                    sender.send(format!("row {row}\n")).await?;
                }
                Ok(())
            })
        });
        budget.run(transaction).await?
    };
    // The channel closes however the export ends, so only its outcome can say that it was cut.
    let lines = stream::poll_fn(move |cx| receiver.poll_recv(cx)).map(Ok);
    let failure = stream::once(export).filter_map(|outcome| ready(outcome.err().map(Err)));
    Body::from_stream(stream::select(lines, failure))
}
