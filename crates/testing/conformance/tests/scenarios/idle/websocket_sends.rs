//! A real websocket over loopback, whose peer stops reading and leaves its socket open.

use std::net::{TcpListener, TcpStream};

use async_tungstenite::WebSocketStream;
use async_tungstenite::tungstenite::protocol::Role;
use async_tungstenite::tungstenite::{Error, Message};
use conformance::{Executor, Run, on_executors};
use futures::{SinkExt, StreamExt};
use smol::Async;
use tickwheel::{Elapsed, ElapsedKind, idle, now};

on_executors![Executor::REAL; a_send_to_a_peer_that_has_stopped_reading_times_out];

/// Together they are far more than a kernel buffers for one connection.
const MOST_MESSAGES: usize = 1_024;
const MESSAGE_BYTES: usize = 256 << 10;

async fn a_send_to_a_peer_that_has_stopped_reading_times_out(t: &Run) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let [near, far] = [near, listener.accept().unwrap().0].map(|it| Async::new(it).unwrap());
    let mut peer = WebSocketStream::from_raw_socket(far, Role::Client, None).await;
    let websocket = WebSocketStream::from_raw_socket(near, Role::Server, None).await;
    let mut websocket = idle(t.ms(250)).sink(websocket);

    websocket.send(Message::text("hello")).await.unwrap();
    let greeting = peer.next().await.unwrap().unwrap();
    peer.send(greeting.clone()).await.unwrap();
    assert_eq!(websocket.next().await.unwrap().unwrap(), greeting);

    let message = Message::binary(vec![0; MESSAGE_BYTES]);
    for _ in 0..MOST_MESSAGES {
        let start = now();
        let error = match websocket.send(message.clone()).await {
            Ok(()) => continue,
            Err(Error::Io(error)) => error,
            Err(other) => panic!("{other}"),
        };
        assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
        let elapsed: Elapsed = error.downcast().unwrap();
        assert_eq!(elapsed.kind(), ElapsedKind::Idle);
        return t.assert_has_come(start + t.ms(250));
    }
    panic!("no send had to wait");
}
