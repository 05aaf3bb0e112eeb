//! `Activity::busy` on a hyper connection, whose idle window must not run while a request is in flight.

use std::convert::Infallible;
use std::time::Duration;

use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tickwheel::{Elapsed, ElapsedKind, ManualClock, idle, now, sleep, timeout};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::SECOND;

const WINDOW: Duration = SECOND;
/// The handler takes this long for the response's head, and as long again for each chunk.
const SLOW: Duration = Duration::from_millis(1_200);
const CHUNKS: u32 = 2;
const RESPONSE_TIME: Duration = SLOW.saturating_mul(1 + CHUNKS);

const REQUEST: &[u8] = b"GET / HTTP/1.1\r\n\r\n";
const WHOLE_BODY: &str = "\r\n\r\n1\r\nx\r\n1\r\nx\r\n0\r\n\r\n";

async fn handle(_: Request<Incoming>) -> Response<impl Body<Data = Bytes, Error = Infallible>> {
    sleep(SLOW).await;
    let chunks = stream::iter(0..CHUNKS).then(async |_| {
        sleep(SLOW).await;
        Ok(Frame::data(Bytes::from("x")))
    });
    Response::new(StreamBody::new(chunks))
}

/// The README's recipe.
async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin) -> Result<hyper::Result<()>, Elapsed> {
    let connection = idle(WINDOW).scope(|activity| {
        let service = service_fn(move |request| {
            let busy = activity.busy();
            async move {
                // `map_err` keeps the body's length known, which `map_frame` would not.
                let keep_busy = move |error| {
                    let _owned_by_the_closure = &busy;
                    error
                };
                Ok::<_, Infallible>(handle(request).await.map(|body| body.map_err(keep_busy)))
            }
        });
        http1::Builder::new().serve_connection(TokioIo::new(socket), service)
    });
    connection.await
}

/// Sends a request after each pause, and then waits for the server to close the connection as idle.
/// Gives the number of whole responses, and the time that it all took.
async fn converse<S>((mut near, far): (S, S), pauses: &[Duration]) -> (usize, Duration)
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let start = now();
    let client = async {
        for pause in pauses {
            sleep(*pause).await;
            near.write_all(REQUEST).await.unwrap();
        }
        let mut text = String::new();
        near.read_to_string(&mut text).await.unwrap();
        text.matches(WHOLE_BODY).count()
    };
    let both = timeout(60 * SECOND, async { futures::join!(serve(far), client) });
    let (served, responses) = both.await.expect("the connection stayed open");
    assert_eq!(served.unwrap_err().kind(), ElapsedKind::Idle);
    (responses, now() - start)
}

fn in_virtual_time(pauses: &[Duration]) -> (usize, Duration) {
    ManualClock::new().block_on(converse(tokio::io::duplex(1024), pauses))
}

#[test]
fn a_connection_with_no_request_closes_after_one_window() {
    assert_eq!(in_virtual_time(&[]), (0, WINDOW));
}

#[test]
fn a_slow_head_and_a_slow_body_survive() {
    let outcome = in_virtual_time(&[Duration::ZERO]);
    assert_eq!(outcome, (1, RESPONSE_TIME + WINDOW));
}

#[test]
fn it_closes_one_window_after_the_last_response() {
    let gap = WINDOW * 9 / 10;
    let outcome = in_virtual_time(&[gap, RESPONSE_TIME + gap]);
    assert_eq!(outcome, (2, 2 * (gap + RESPONSE_TIME) + WINDOW));
}

#[tokio::test]
async fn a_slow_request_survives_over_loopback() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap());
    let sockets = (near.await.unwrap(), listener.accept().await.unwrap().0);
    let conversation = converse(sockets, &[Duration::ZERO]);
    let (responses, took) = tickwheel_tokio::timer().with_current(conversation).await;
    assert_eq!(responses, 1);
    assert!(took >= RESPONSE_TIME + WINDOW, "{took:?}");
}
