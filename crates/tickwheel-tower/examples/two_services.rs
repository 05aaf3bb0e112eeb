//! One budget crossing two HTTP services: a client calls `front`, which works and then calls `back`.
//! No handler passes a deadline on; the layers do.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{Request, StatusCode};
use axum::{BoxError, Router, body::Body, routing::get};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tickwheel_tower::{ClientLayer, ServerLayer, gateway_timeout};
use tokio::net::TcpListener;
use tower::{Layer, ServiceExt};

const BUDGET: Duration = Duration::from_secs(2);
const CAP: Duration = Duration::from_secs(30);
const FRONT_WORK: Duration = Duration::from_millis(200);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    tickwheel_tokio::install();
    let back_url = serve(Router::new().route("/{millis}", get(back))).await?;
    let front_app = Router::new().route("/{millis}", get(front));
    let front_url = serve(front_app.with_state(back_url)).await?;

    for (millis, should_finish) in [(100, true), (10_000, false)] {
        println!("client: a job of {millis}ms, with a budget of {BUDGET:?}");
        let start = tickwheel::now();
        let outcome = tickwheel::timeout(BUDGET, fetch(format!("{front_url}/{millis}"))).await;
        // The client's own deadline and the services' come together, so either may be heard first.
        let status = outcome.unwrap_or(Ok(StatusCode::GATEWAY_TIMEOUT))?;
        println!("client: {status} after {:.1?}\n", tickwheel::now() - start);
        if should_finish {
            assert_eq!(status, StatusCode::OK);
        } else {
            assert_eq!(status, StatusCode::GATEWAY_TIMEOUT);
        }
    }
    Ok(())
}

async fn front(State(back_url): State<String>, Path(millis): Path<u64>) -> StatusCode {
    if !has_at_most("front", BUDGET) {
        return StatusCode::INTERNAL_SERVER_ERROR;
    }
    tickwheel::sleep(FRONT_WORK).await;
    let outcome = fetch(format!("{back_url}/{millis}")).await;
    outcome.unwrap_or(StatusCode::BAD_GATEWAY)
}

async fn back(Path(millis): Path<u64>) -> StatusCode {
    if !has_at_most("back", BUDGET - FRONT_WORK) {
        return StatusCode::INTERNAL_SERVER_ERROR;
    }
    tickwheel::sleep(Duration::from_millis(millis)).await;
    StatusCode::OK
}

/// Prints the time that a handler has left, and checks that the budget reached it.
fn has_at_most(service: &str, expected: Duration) -> bool {
    let left = tickwheel::current_deadline().map_or(Duration::MAX, |when| when - tickwheel::now());
    println!("{service:>6}: {left:.1?} left");
    left <= expected
}

/// Serves `app` on loopback until the program ends, and returns its URL.
async fn serve(app: Router) -> std::io::Result<String> {
    let app = app.layer(ServerLayer::new(CAP, gateway_timeout));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}

async fn fetch(url: String) -> Result<StatusCode, BoxError> {
    let client = ClientLayer::new().layer(Client::builder(TokioExecutor::new()).build_http());
    let response = client
        .oneshot(Request::get(url).body(Body::empty())?)
        .await?;
    Ok(response.status())
}
