//! A handler that cleans up after its caller's time has run out, over real HTTP.
//!
//! The caller calls a front service, whose handler waits in vain and then rolls back at a store.

use std::future::pending;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures::channel::mpsc;
use futures::{FutureExt, StreamExt};
use http::{Request, Response, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tickwheel::{Elapsed, ElapsedKind, Instant, interruptible, now, timeout};
use tickwheel_tower::{ClientLayer, ServerLayer, gateway_timeout, grpc_timeout};
use tokio::net::TcpListener;
use tower::{Layer, ServiceExt};

use crate::{SECOND, time_left};

const CAP: Duration = Duration::from_secs(600);
const ASKED: Duration = Duration::from_millis(100);

/// Serves `app` on loopback until the test ends, and returns its URL.
async fn serve(
    app: Router,
    on_expiry: impl Fn(Elapsed) -> Response<Body> + Clone + Send + Sync + 'static,
) -> String {
    let app = app.layer(ServerLayer::new(CAP, on_expiry));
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

/// Calls `app` with a short `grpc-timeout`, and stays on the line for longer. Gives the answer, and
/// what the layer's `on_expiry` was called with.
async fn call_in_a_hurry(app: Router) -> (StatusCode, Vec<ElapsedKind>) {
    let (note, expiries) = std::sync::mpsc::channel();
    let on_expiry = move |elapsed: Elapsed| {
        note.send(elapsed.kind()).unwrap();
        gateway_timeout(elapsed)
    };
    let request = Request::get(serve(app, on_expiry).await);
    let request = request.header(grpc_timeout::NAME, grpc_timeout::encode(ASKED));
    let answer = timeout(60 * SECOND, call(request)).await;
    (
        answer.expect("the test hung"),
        expiries.try_iter().collect(),
    )
}

#[tokio::test]
async fn a_handler_rolls_back_through_a_client_and_its_caller_still_gets_a_504() {
    const CLEAN_UP: Duration = Duration::from_secs(30);
    tickwheel_tokio::install();
    let (note, mut rollbacks) = mpsc::unbounded::<(Instant, Option<Duration>)>();
    let roll_back = async move || note.unbounded_send((now(), time_left())).unwrap();
    let store = serve(Router::new().route("/", get(roll_back)), gateway_timeout).await;
    let (note, mut answers) = mpsc::unbounded();
    let handler = async move || {
        let ending = interruptible(pending::<()>()).await.unwrap_err();
        let roll_back = async { note.unbounded_send(call(Request::get(store)).await) };
        ending.clean_up(CLEAN_UP, roll_back).await;
        StatusCode::INTERNAL_SERVER_ERROR
    };

    let start = now();
    let (status, expiries) = call_in_a_hurry(Router::new().route("/", get(handler))).await;
    assert_eq!(status, StatusCode::GATEWAY_TIMEOUT);
    assert_eq!(expiries, [ElapsedKind::Deadline]);
    // The 504 waited for the rollback.
    assert_eq!(answers.next().now_or_never(), Some(Some(StatusCode::OK)));
    let (when, left) = rollbacks.next().await.unwrap();
    assert!(when - start >= ASKED);
    // The store was given what remained of the clean-up's limit, and not of the caller's or the cap.
    assert!((ASKED..=CLEAN_UP).contains(&left.unwrap()), "{left:?}");
}

#[tokio::test]
async fn a_rollback_that_overruns_its_limit_is_a_504() {
    const CLEAN_UP: Duration = Duration::from_millis(200);
    tickwheel_tokio::install();
    let handler = async || {
        let ending = interruptible(pending::<()>()).await.unwrap_err();
        ending.clean_up(CLEAN_UP, pending::<()>()).await;
        StatusCode::INTERNAL_SERVER_ERROR
    };

    let start = now();
    let (status, expiries) = call_in_a_hurry(Router::new().route("/", get(handler))).await;
    assert_eq!(status, StatusCode::GATEWAY_TIMEOUT);
    assert_eq!(expiries, [ElapsedKind::Deadline]);
    assert!(now() - start >= ASKED + CLEAN_UP);
}
