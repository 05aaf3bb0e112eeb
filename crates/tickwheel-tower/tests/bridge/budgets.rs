//! A budget on its way from one service to the next, through a spawned task, over loopback.

use std::future::pending;
use std::sync::Arc;

use axum::body::Body;
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};
use futures::StreamExt;
use futures::channel::mpsc;
use http::{HeaderMap, Request, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tickwheel::{Deadline, ElapsedKind, budget, timeout};
use tickwheel_tower::{ClientLayer, ServerLayer, gateway_timeout, grpc_timeout};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tower::{Layer, ServiceExt};

use crate::SECOND;

/// Serves `route` under the layer until the test ends, and gives its URL.
async fn serve(route: MethodRouter) -> String {
    tickwheel_tokio::install();
    let route = route.layer(ServerLayer::new(None, gateway_timeout));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/", route)).into_future());
    url
}

async fn call(url: String) -> (StatusCode, String) {
    let client = ClientLayer::new().layer(Client::builder(TokioExecutor::new()).build_http());
    let request = Request::get(url).body(Body::empty()).unwrap();
    let (head, body) = client.oneshot(request).await.unwrap().into_parts();
    let text = String::from_utf8(body.collect().await.unwrap().to_bytes().into());
    (head.status, text.unwrap())
}

#[tokio::test]
async fn a_spawned_task_passes_on_its_handlers_deadline_as_it_stands() {
    let back = serve(get(async |headers: HeaderMap| {
        let asked = headers
            .get(grpc_timeout::NAME)
            .map(|value| grpc_timeout::parse(value).unwrap());
        asked.map_or("none".into(), |limit| limit.as_secs().to_string())
    }));
    let back = back.await;
    let front = serve(get(
        async move |Extension(deadline): Extension<Deadline>| {
            let [plain, before, after] = [(); 3].map(|()| call(back.clone()));
            let budget = budget();
            let plain = tokio::spawn(plain).await.unwrap();
            let before = tokio::spawn(budget.run(before)).await.unwrap().unwrap();
            deadline.reschedule_in(600 * SECOND).unwrap();
            let after = tokio::spawn(budget.run(after)).await.unwrap().unwrap();
            [plain.1, before.1, after.1].join(" ")
        },
    ));

    let (status, seen) = timeout(60 * SECOND, call(front.await)).await.unwrap();
    assert_eq!(status, StatusCode::OK);
    let seen: Vec<Option<u64>> = seen.split(' ').map(|word| word.parse().ok()).collect();
    assert!(
        matches!(seen[..], [None, Some(1..60), Some(540..600)]),
        "{seen:?}"
    );
}

#[tokio::test]
async fn a_handler_that_expires_ends_the_call_in_its_spawned_task() {
    let (arrived, (report, mut reports)) = (Arc::new(Notify::new()), mpsc::unbounded());
    let has_arrived = arrived.clone();
    let back = serve(get(async move || {
        arrived.notify_one();
        pending::<()>().await
    }));
    let back = back.await;
    let front = serve(get(
        async move |Extension(deadline): Extension<Deadline>| {
            let child = budget().run(call(back));
            tokio::spawn(async move { report.unbounded_send(child.await) });
            has_arrived.notified().await;
            deadline.reschedule_in(SECOND / 100).unwrap();
            pending::<()>().await
        },
    ));

    let exchange = async { (call(front.await).await.0, reports.next().await.unwrap()) };
    let (status, child) = timeout(60 * SECOND, exchange).await.expect("the test hung");
    assert_eq!(status, StatusCode::GATEWAY_TIMEOUT);
    assert_eq!(child.unwrap_err().kind(), ElapsedKind::Deadline);
}
