//! A handler that cleans up after its caller's time has run out, over real HTTP.
//!
//! The caller calls a front service, whose handler waits in vain and then rolls back at a store.

use std::future::pending;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures::StreamExt;
use futures::channel::mpsc;
use http::{Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tickwheel::{ElapsedKind, Instant, now, timeout, with_grace};
use tickwheel_tower::{ClientLayer, ServerLayer, gateway_timeout, grpc_timeout};
use tokio::net::TcpListener;
use tower::{Layer, ServiceExt};

use crate::{SECOND, time_left};

const CAP: Duration = Duration::from_secs(600);
const ASKED: Duration = Duration::from_millis(100);

/// Serves `app` on loopback until the test ends, and returns its URL.
async fn serve(app: Router) -> String {
    let app = app.layer(ServerLayer::new(CAP, gateway_timeout));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    url
}

async fn call(request: http::request::Builder) -> StatusCode {
    let client = ClientLayer::new().layer(Client::builder(TokioExecutor::new()).build_http());
    let response = client.oneshot(request.body(Body::empty()).unwrap()).await;
    response.unwrap().status()
}

/// Calls `app` with a short `grpc-timeout`, and stays on the line for longer.
async fn call_in_a_hurry(app: Router) -> StatusCode {
    let request = Request::get(serve(app).await);
    let request = request.header(grpc_timeout::NAME, grpc_timeout::encode(ASKED));
    let answer = timeout(60 * SECOND, call(request)).await;
    answer.expect("the test hung")
}

#[tokio::test]
async fn a_handler_rolls_back_through_a_client_after_its_callers_timeout() {
    const GRACE: Duration = Duration::from_secs(30);
    tickwheel_tokio::install();
    let (note, mut rollbacks) = mpsc::unbounded::<(Instant, Option<Duration>)>();
    let roll_back = async move || note.unbounded_send((now(), time_left())).unwrap();
    let store = serve(Router::new().route("/", get(roll_back))).await;
    let handler = async move || {
        let elapsed = with_grace(GRACE, pending::<()>()).await.unwrap_err();
        assert_eq!(elapsed.kind(), ElapsedKind::Deadline);
        assert_eq!(call(Request::get(store)).await, StatusCode::OK);
        StatusCode::CONFLICT
    };

    let start = now();
    let status = call_in_a_hurry(Router::new().route("/", get(handler))).await;
    assert_eq!(status, StatusCode::CONFLICT, "the handler's own answer");
    let (when, left) = rollbacks.next().await.unwrap();
    assert!(when - start >= ASKED);
    // The store was given what remained of the grace, and not of the caller's time or the cap.
    assert!((ASKED..=GRACE).contains(&left.unwrap()), "{left:?}");
}

#[tokio::test]
async fn a_rollback_that_overruns_its_grace_is_a_504() {
    const GRACE: Duration = Duration::from_millis(200);
    tickwheel_tokio::install();
    let (note, mut rollbacks) = mpsc::unbounded();
    let handler = async move || {
        let outcome = with_grace(GRACE, pending::<()>()).await;
        note.unbounded_send(outcome).unwrap();
        pending::<()>().await
    };

    let start = now();
    let status = call_in_a_hurry(Router::new().route("/", get(handler))).await;
    assert_eq!(status, StatusCode::GATEWAY_TIMEOUT);
    assert!(now() - start >= ASKED + GRACE);
    assert!(rollbacks.next().await.unwrap().is_err());
}
