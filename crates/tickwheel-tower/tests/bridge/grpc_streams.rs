//! A tonic client's streams, from a server that keeps gRPC's rule: `grpc-timeout` limits the whole call.
//!
//! tonic's own server times only the response's head, so this one adds the rest, with tokio's timer.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use http::Uri;
use http::uri::PathAndQuery;
use tickwheel::{detach, now, timeout};
use tickwheel_tower::grpc_timeout;
use tokio::time::{Instant, sleep_until};
use tonic::body::Body;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Request, Response, Status, Streaming};
use tower::service_fn;

use crate::SECOND;
use crate::with_tonic::{EmptyCodec, channel};

const LIMIT: Duration = Duration::from_secs(2);
/// One comes each second, so the stream outlasts the limit.
const MESSAGES: u32 = 4;

/// Starts a server that lasts as long as the test's runtime.
fn serve(answers: bool) -> Uri {
    tickwheel_tokio::install();
    let service = service_fn(move |request: http::Request<Body>| async move {
        let start = Instant::now();
        let asked = request.headers().get(grpc_timeout::NAME);
        let end = asked.map(|value| start + grpc_timeout::parse(value).unwrap());
        let message = move |n| async move {
            let due = start + n * SECOND;
            if let Some(end) = end.filter(|&end| end < due) {
                sleep_until(end).await;
                return Err(Status::deadline_exceeded("the call's time is up"));
            }
            sleep_until(due).await;
            Ok(())
        };
        let method = service_fn(move |_: Request<()>| async move {
            if !answers {
                pending::<()>().await;
            }
            Ok(Response::new(stream::iter(1..=MESSAGES).then(message)))
        });
        let mut server = tonic::server::Grpc::new(EmptyCodec);
        Ok::<_, Infallible>(server.server_streaming(method, request).await)
    });
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let uri = format!("http://{}", incoming.local_addr().unwrap());
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    uri.parse().unwrap()
}

/// What a generated client's streaming method does.
async fn subscribe(server: Uri) -> Streaming<()> {
    let mut client = channel(server);
    client.ready().await.unwrap();
    let path = PathAndQuery::from_static("/test.Feed/Subscribe");
    let response = client.server_streaming(Request::new(()), path, EmptyCodec);
    response.await.unwrap().into_inner()
}

#[tokio::test]
async fn the_block_that_opens_a_stream_limits_all_of_it() {
    let messages = timeout(LIMIT, subscribe(serve(true))).await.unwrap();
    let status = messages.try_collect::<Vec<()>>().await.unwrap_err();
    assert_eq!(status.code(), Code::DeadlineExceeded);
}

#[tokio::test]
async fn with_detach_the_stream_outlasts_that_block_and_those_around_it() {
    let opening = timeout(LIMIT, detach(subscribe(serve(true))));
    let messages = timeout(LIMIT, opening).await.unwrap().unwrap();
    let received: Vec<()> = messages.try_collect().await.unwrap();
    assert_eq!(received.len(), MESSAGES as usize);
}

#[tokio::test]
async fn with_detach_the_block_still_ends_an_opening_that_hangs() {
    let (server, start) = (serve(false), now());
    assert!(timeout(LIMIT, detach(subscribe(server))).await.is_err());
    assert!(now() - start >= LIMIT);
}
