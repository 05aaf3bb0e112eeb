//! A real hyper server, against peers on blocking sockets that control every byte.

use std::convert::Infallible;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use smol_hyper::rt::FuturesIo;
use tickwheel::Timer;
use tickwheel_hyper::{HyperTimer, IdleBodyExt};

use crate::SECOND;

/// Every limit in these tests. A healthy peer pauses for a twentieth of it.
const LIMIT: Duration = SECOND;
const PAUSE: Duration = Duration::from_millis(50);

/// In bytes a second, for uploads to `/rated`.
const MIN_RATE: u64 = 1_000;

/// Answers with the length of the request's body, or the reason that it was cut.
async fn measure(request: Request<Incoming>) -> Result<Response<String>, Infallible> {
    let limits = match request.uri().path() {
        "/rated" => tickwheel::idle(LIMIT).min_rate(MIN_RATE),
        _ => tickwheel::idle(LIMIT),
    };
    let body = limits.body(request.into_body());
    Ok(Response::new(match body.collect().await {
        Ok(body) => format!("{} bytes", body.to_bytes().len()),
        Err(error) => error.to_string(),
    }))
}

async fn serve_http1(io: impl hyper::rt::Read + hyper::rt::Write + Unpin) -> hyper::Result<()> {
    let mut server = http1::Builder::new();
    server.timer(HyperTimer::new(Timer::current()));
    server.header_read_timeout(LIMIT);
    server.serve_connection(io, service_fn(measure)).await
}

/// Runs `server` on this thread and `client` on another, and gives what each returned.
fn converse<T: Send>(
    server: Server,
    client: impl FnOnce(TcpStream) -> T + Send,
) -> (hyper::Result<()>, T) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    // If the server never acts the client fails and hangs up, which ends the server too.
    near.set_read_timeout(Some(60 * SECOND)).unwrap();
    near.set_nodelay(true).unwrap();
    let (far, _) = listener.accept().unwrap();
    far.set_nonblocking(true).unwrap();
    thread::scope(|scope| {
        let client = scope.spawn(|| client(near));
        (server(far), client.join().unwrap())
    })
}

type Server = fn(TcpStream) -> hyper::Result<()>;

fn tokio_io(socket: TcpStream) -> TokioIo<tokio::net::TcpStream> {
    TokioIo::new(socket.try_into().unwrap())
}

#[tokio::main(flavor = "current_thread")]
async fn http1_on_tokio(socket: TcpStream) -> hyper::Result<()> {
    let serving = serve_http1(tokio_io(socket));
    tickwheel_tokio::timer().with_current(serving).await
}

fn http1_on_smol(socket: TcpStream) -> hyper::Result<()> {
    let serving = serve_http1(FuturesIo::new(smol::Async::new(socket).unwrap()));
    smol::block_on(tickwheel_smol::timer().with_current(serving))
}

fn read_until_closed(mut socket: TcpStream) -> String {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    text
}

/// Promises `promised` bytes and sends `sent` of them, slowly. Gives the response.
fn upload(mut socket: TcpStream, promised: usize, sent: usize) -> String {
    let head = format!("PUT / HTTP/1.1\r\nconnection: close\r\ncontent-length: {promised}\r\n\r\n");
    socket.write_all(head.as_bytes()).unwrap();
    for _ in 0..sent {
        thread::sleep(PAUSE);
        socket.write_all(b"x").unwrap();
    }
    read_until_closed(socket)
}

/// Sends 80 chunks of `size` bytes to `/rated`, over four windows, unless it is answered sooner.
fn rated_upload(mut socket: TcpStream, size: usize) -> String {
    const CHUNKS: usize = 80;
    let length = CHUNKS * size;
    let head =
        format!("PUT /rated HTTP/1.1\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
    socket.write_all(head.as_bytes()).unwrap();
    let mut reader = socket.try_clone().unwrap();
    let response = thread::spawn(move || {
        // A server that hangs up on unread bytes resets the connection, after its response.
        let mut response = Vec::new();
        _ = reader.read_to_end(&mut response);
        String::from_utf8(response).unwrap()
    });
    for _ in 0..CHUNKS {
        thread::sleep(PAUSE);
        if socket.write_all(&vec![b'x'; size]).is_err() {
            break;
        }
    }
    response.join().unwrap()
}

macro_rules! http1_tests {
    ($runtime:ident, $server:ident) => {
        mod $runtime {
            use super::*;

            #[test]
            fn the_header_read_timeout_cuts_a_silent_client() {
                let start = Instant::now();
                let (served, _) = converse($server, read_until_closed);
                assert!(served.unwrap_err().is_timeout());
                assert!(start.elapsed() >= LIMIT);
            }

            #[test]
            fn the_header_read_timeout_starts_again_for_each_request() {
                let start = Instant::now();
                let (served, responses) = converse($server, |mut socket| {
                    for _ in 0..30 {
                        thread::sleep(PAUSE);
                        socket.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
                    }
                    read_until_closed(socket)
                });
                assert_eq!(responses.matches("200 OK").count(), 30);
                assert!(served.unwrap_err().is_timeout());
                assert!(start.elapsed() >= 30 * PAUSE + LIMIT);
            }

            #[test]
            fn a_slow_but_healthy_body_outlives_its_window() {
                let (served, response) = converse($server, |socket| upload(socket, 45, 45));
                assert!(response.ends_with("45 bytes"), "{response}");
                served.unwrap();
            }

            #[test]
            fn a_trickled_body_is_cut_by_the_minimum_rate() {
                let start = Instant::now();
                let (_, response) = converse($server, |socket| rated_upload(socket, 1));
                assert!(response.ends_with("behind the minimum rate"), "{response}");
                assert!(start.elapsed() >= LIMIT);
            }

            #[test]
            fn a_slow_but_steady_body_keeps_to_the_rate_for_many_windows() {
                let (served, response) = converse($server, |socket| rated_upload(socket, 200));
                assert!(response.ends_with("16000 bytes"), "{response}");
                served.unwrap();
            }

            #[test]
            fn a_stalled_body_is_cut() {
                let start = Instant::now();
                let (_, response) = converse($server, |socket| upload(socket, 45, 5));
                assert!(response.ends_with("no activity for 1s"), "{response}");
                assert!(start.elapsed() >= 5 * PAUSE + LIMIT);
            }
        }
    };
}

http1_tests!(on_tokio, http1_on_tokio);
http1_tests!(on_smol, http1_on_smol);

#[tokio::main(flavor = "current_thread")]
async fn http2_on_tokio(socket: TcpStream) -> hyper::Result<()> {
    let mut server = http2::Builder::new(TokioExecutor::new());
    server.timer(HyperTimer::new(tickwheel_tokio::timer()));
    server.keep_alive_interval(PAUSE).keep_alive_timeout(LIMIT);
    let connection = server.serve_connection(tokio_io(socket), service_fn(measure));
    connection.await
}

/// Reads HTTP/2 frames up to the next ping and gives the answer to it; `None` if the server hangs up.
fn next_pong(socket: &mut TcpStream) -> Option<Vec<u8>> {
    const PING: u8 = 6;
    const ACK: u8 = 1;
    loop {
        let mut head = [0; 9];
        socket.read_exact(&mut head).ok()?;
        let mut payload = vec![0; u32::from_be_bytes([0, head[0], head[1], head[2]]) as usize];
        socket.read_exact(&mut payload).ok()?;
        if head[3] == PING {
            head[4] = ACK;
            return Some([&head[..], &payload].concat());
        }
    }
}

#[test]
fn http2_keep_alive_keeps_a_peer_that_answers_and_cuts_one_that_stops() {
    const PREFACE_AND_SETTINGS: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    let start = Instant::now();
    let (served, ()) = converse(http2_on_tokio, |mut socket| {
        socket.write_all(PREFACE_AND_SETTINGS).unwrap();
        for _ in 0..30 {
            let pong = next_pong(&mut socket).expect("a peer that answers is kept");
            socket.write_all(&pong).unwrap();
        }
        assert!(next_pong(&mut socket).is_some());
        assert_eq!(next_pong(&mut socket), None);
    });
    assert!(served.unwrap_err().is_timeout());
    assert!(start.elapsed() >= 31 * PAUSE + LIMIT);
}
