use std::future::pending;
use std::time::Duration;

use axum::body::Body;
use axum::routing::get;
use axum::{Extension, Router};
use futures::stream;
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::TokioExecutor;
use tickwheel::{Deadline, current_deadline, idle, now, sleep, timeout};
use tickwheel_tower::{ClientLayer, ServerLayer, gateway_timeout, grpc_timeout};
use tokio::net::TcpListener;
use tower::{BoxError, Layer, ServiceExt};

use crate::{SECOND, time_left};

const CAP: Duration = Duration::from_secs(600);
const SHORT: Duration = Duration::from_millis(100);

/// Serves `route` under the layer, and makes one call to it through the client layer.
async fn fetch(
    route: axum::routing::MethodRouter,
    asked: Option<Duration>,
) -> Result<(StatusCode, String), BoxError> {
    tickwheel_tokio::install();
    let app = Router::new().route("/", route.layer(ServerLayer::new(CAP, gateway_timeout)));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut request = Request::get(format!("http://{}", listener.local_addr()?));
    tokio::spawn(axum::serve(listener, app).into_future());

    if let Some(asked) = asked {
        request = request.header(grpc_timeout::NAME, grpc_timeout::encode(asked));
    }
    let client = ClientLayer::new().layer(Client::builder(TokioExecutor::new()).build_http());
    let exchange = async {
        let response = client.oneshot(request.body(Body::empty())?).await?;
        let (head, body) = response.into_parts();
        let text = String::from_utf8(body.collect().await?.to_bytes().into())?;
        Ok((head.status, text))
    };
    timeout(60 * SECOND, exchange).await.expect("the test hung")
}

/// A body whose one frame comes well after `SHORT`.
fn late_body() -> impl futures::Stream<Item = Result<&'static str, BoxError>> {
    stream::once(async {
        sleep(3 * SHORT).await;
        Ok("late")
    })
}

#[tokio::test]
async fn a_route_sees_the_callers_budget_both_ways() {
    let route = get(async |Extension(deadline): Extension<Deadline>| {
        assert_eq!(deadline.when(), current_deadline());
        time_left().unwrap().as_secs().to_string()
    });
    let (status, seconds) = timeout(30 * SECOND, fetch(route, None))
        .await
        .unwrap()
        .unwrap();
    assert_eq!(status, StatusCode::OK);
    assert!((1..30).contains(&seconds.parse().unwrap()), "{seconds}");
}

#[tokio::test]
async fn a_route_that_overruns_is_a_504() {
    let start = now();
    let answer = fetch(get(pending::<()>), Some(SHORT)).await.unwrap();
    assert_eq!(answer, (StatusCode::GATEWAY_TIMEOUT, String::new()));
    assert!(now() - start >= SHORT);
}

#[tokio::test]
async fn a_streaming_body_outlives_the_block() {
    let route = get(async || Body::from_stream(late_body()));
    let answer = fetch(route, Some(SHORT)).await.unwrap();
    assert_eq!(answer, (StatusCode::OK, "late".into()));
}

#[tokio::test]
async fn a_handler_can_put_its_deadline_on_a_streaming_body() {
    let route = get(async || {
        let frames = idle(None).total_at(current_deadline()).stream(late_body());
        Body::from_stream(futures::StreamExt::map(frames, |frame| frame?))
    });
    assert!(fetch(route, Some(SHORT)).await.is_err());
}

#[tokio::test]
async fn the_clients_own_error_can_be_had_back() {
    let client = ClientLayer::new().layer(Client::builder(TokioExecutor::new()).build_http());
    let without_a_host = Request::new(Body::empty());
    let error = client.oneshot(without_a_host).await.unwrap_err();
    assert!(error.is::<legacy::Error>());
}
