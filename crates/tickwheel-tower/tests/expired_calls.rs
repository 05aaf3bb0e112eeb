//! tonic's own timer on `grpc-timeout` answers `CANCELLED`, and must never beat `ServerLayer`.
//!
//! This is one test in a process of its own, because its first half needs no adapter to be installed.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use futures::{StreamExt, stream};
use http::{Request, Response};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tickwheel_tower::{ServerLayer, grpc_deadline_exceeded, grpc_timeout};
use tokio::runtime::Builder;
use tonic::Code;
use tonic::body::Body;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tower::service_fn;

const CALLS: usize = 500;
const AT_ONCE: usize = 50;
const ASKED: Duration = Duration::from_millis(20);

/// Counts the statuses that a client gets if it has no timer, and so never hangs up.
async fn statuses(cap: Option<Duration>) -> BTreeMap<i32, usize> {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let uri = format!("http://{}/test.Slow/Work", incoming.local_addr().unwrap());
    let never_answers =
        service_fn(|_: Request<Body>| pending::<Result<Response<Body>, Infallible>>());
    let server = Server::builder().layer(ServerLayer::new(cap, grpc_deadline_exceeded));
    tokio::spawn(server.serve_with_incoming(never_answers, incoming.with_nodelay(Some(true))));

    let client = Client::builder(TokioExecutor::new())
        .http2_only(true)
        .build_http();
    let call = |_| {
        let request = Request::post(&uri).header(grpc_timeout::NAME, grpc_timeout::encode(ASKED));
        client.request(request.body(Body::empty()).unwrap())
    };
    let mut responses = stream::iter(0..CALLS).map(call).buffer_unordered(AT_ONCE);
    let mut counts = BTreeMap::new();
    while let Some(response) = responses.next().await {
        let code = Code::from_bytes(response.unwrap().headers()["grpc-status"].as_bytes());
        *counts.entry(code as i32).or_default() += 1;
    }
    counts
}

fn assert_every_call_exceeds_its_deadline(setting: &str) {
    for mut builder in [Builder::new_current_thread(), Builder::new_multi_thread()] {
        let runtime = builder.worker_threads(2).enable_all().build().unwrap();
        // A cap that is just under the header must not lose to tonic's timer either.
        for cap in [None, Some(ASKED - Duration::from_micros(100))] {
            let calls =
                async { tokio::time::timeout(Duration::from_secs(60), statuses(cap)).await };
            assert_eq!(
                runtime.block_on(calls).unwrap(),
                BTreeMap::from([(Code::DeadlineExceeded as i32, CALLS)]),
                "{setting}, {:?}, cap {cap:?}",
                runtime.handle().runtime_flavor()
            );
        }
    }
}

#[test]
fn no_expired_call_is_cancelled() {
    assert_every_call_exceeds_its_deadline("no adapter");
    tickwheel_tokio::install();
    assert_every_call_exceeds_its_deadline("with the adapter");
}
