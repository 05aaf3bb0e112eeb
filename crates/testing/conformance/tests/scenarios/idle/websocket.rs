//! A real websocket library over loopback. We ping every 100 ms, and the peer answers five times.

use std::net::{TcpListener, TcpStream};

use async_tungstenite::WebSocketStream;
use async_tungstenite::tungstenite::protocol::Role;
use async_tungstenite::tungstenite::{Error, Message};
use conformance::{Executor, Run, on_executors};
use futures::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use smol::Async;
use tickwheel::{Elapsed, ElapsedKind, idle};

on_executors![
    Executor::REAL;
    limits_on_the_messages_keep_a_peer_that_pongs_and_drop_a_dead_one,
    a_read_window_on_the_socket_keeps_a_peer_that_pongs_and_drops_a_dead_one,
];

const PONGS: usize = 5;

/// Our end of a connection, and the peer's task. When that has died its socket stays open.
fn connect(t: &Run) -> (Async<TcpStream>, impl Send + use<>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let [near, far] = [near, listener.accept().unwrap().0].map(|socket| {
        socket.set_nodelay(true).unwrap();
        Async::new(socket).unwrap()
    });
    let peer = t.spawn(async {
        let mut peer = WebSocketStream::from_raw_socket(far, Role::Client, None).await;
        for _ in 0..PONGS {
            assert!(peer.next().await.unwrap().unwrap().is_ping());
            peer.flush().await.unwrap();
        }
        std::future::pending::<()>().await
    });
    (near, peer)
}

/// Pings from a task of its own, and asserts that the pongs are followed by an expiry.
async fn assert_kept_and_then_dropped<W>(
    t: &Run,
    websocket: W,
    outcome: fn(W::Item) -> Result<Message, Elapsed>,
) where
    W: Stream + Sink<Message, Error = Error> + Send + 'static,
{
    let (sink, received) = websocket.split();
    let pings = t
        .chunks(u64::MAX, 100)
        .map(|_| Ok(Message::Ping("there?".into())));
    let mut pinging = t.spawn(pings.forward(sink));

    let mut received = received.map(outcome);
    for _ in 0..PONGS {
        assert!(received.next().await.unwrap().unwrap().is_pong());
    }
    let elapsed = t.assert_expired(received.next().await.unwrap(), 750);
    assert_eq!(elapsed.kind(), ElapsedKind::Idle);
    assert!((&mut pinging).now_or_never().is_none(), "the pings stopped");
}

async fn limits_on_the_messages_keep_a_peer_that_pongs_and_drop_a_dead_one(t: &Run) {
    let (socket, _peer) = connect(t);
    let websocket = WebSocketStream::from_raw_socket(socket, Role::Server, None).await;
    let websocket = idle(t.ms(250)).stream(websocket);
    assert_kept_and_then_dropped(t, websocket, |item| item.map(Result::unwrap)).await;
}

async fn a_read_window_on_the_socket_keeps_a_peer_that_pongs_and_drops_a_dead_one(t: &Run) {
    let (socket, _peer) = connect(t);
    let socket = idle(t.ms(250)).reads_only().io(socket);
    let websocket = WebSocketStream::from_raw_socket(socket, Role::Server, None).await;
    let expiry = |item: Result<Message, Error>| match item {
        Err(Error::Io(error)) => Err(error.downcast().unwrap()),
        other => Ok(other.unwrap()),
    };
    assert_kept_and_then_dropped(t, websocket, expiry).await;
}
