//! A buffer drains only while it is polled, and a sink's wrapper sees nothing until it has drained.

use std::future::pending;
use std::io;

use async_tungstenite::WebSocketStream;
use async_tungstenite::tungstenite::protocol::Role;
use async_tungstenite::tungstenite::{Error, Message};
use conformance::{Executor, Run, in_virtual_time, on_every_executor};
use futures::future::BoxFuture;
use futures::io::BufWriter;
use futures::{AsyncWriteExt, Sink, SinkExt, stream};
use tickwheel::{Elapsed, idle, timeout};
use tokio::io::{AsyncReadExt, DuplexStream, duplex};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

on_every_executor![
    a_pause_of_ours_after_a_dropped_send_is_not_blamed_on_the_peer,
    nor_is_one_after_a_dropped_flush_or_close_of_a_buffered_writer,
    nor_is_one_in_which_the_thread_was_busy,
    a_dead_peer_gets_one_new_window_and_no_more,
    sends_that_are_dropped_and_made_again_at_once_share_one_window,
    a_new_window_does_not_outlast_the_total,
    a_window_that_is_cut_short_is_not_taken_for_a_pause,
];

const MESSAGE: [u8; 64] = [0; 64];

/// A socket that holds four bytes. From `start` on its peer takes them at once.
fn prompt_peer(t: &Run, start: u64) -> (Compat<DuplexStream>, BoxFuture<'static, ()>) {
    let ((near, mut far), start) = (duplex(4), t.until(start));
    let peer = t.spawn(async move {
        start.await;
        far.read_to_end(&mut Vec::new()).await.unwrap();
    });
    (near.compat(), peer)
}

fn dead_peer() -> impl Sink<(), Error = io::Error> + Unpin {
    futures::sink::unfold((), |(), ()| pending::<io::Result<()>>())
}

async fn start_and_drop(operation: impl Future + Unpin) {
    assert!(futures::poll!(operation).is_pending());
}

fn expiry(outcome: io::Result<()>) -> Result<(), Elapsed> {
    outcome.map_err(|error| error.downcast().unwrap())
}

async fn a_pause_of_ours_after_a_dropped_send_is_not_blamed_on_the_peer(t: &Run) {
    let (socket, _peer) = prompt_peer(t, 50);
    let mut sink = idle(t.ms(250)).sink(socket.into_sink());
    start_and_drop(sink.send(MESSAGE)).await;
    t.work(400).await;
    sink.send(MESSAGE).await.unwrap();
}

async fn nor_is_one_after_a_dropped_flush_or_close_of_a_buffered_writer(t: &Run) {
    let (socket, _peer) = prompt_peer(t, 50);
    let mut writer = idle(t.ms(250)).io(BufWriter::new(socket));
    writer.write_all(&MESSAGE).await.unwrap();
    start_and_drop(writer.flush()).await;
    t.work(400).await;
    writer.flush().await.unwrap();

    writer.write_all(&[0; 4_000]).await.unwrap();
    start_and_drop(writer.close()).await;
    t.work(400).await;
    writer.close().await.unwrap();
}

async fn nor_is_one_in_which_the_thread_was_busy(t: &Run) {
    let (socket, _peer) = prompt_peer(t, 450);
    let mut sink = idle(t.ms(250)).sink(socket.into_sink());
    start_and_drop(sink.send(MESSAGE)).await;
    t.burn(400);
    sink.send(MESSAGE).await.unwrap();
}

async fn a_dead_peer_gets_one_new_window_and_no_more(t: &Run) {
    let mut sink = idle(t.ms(200)).sink(dead_peer());
    start_and_drop(sink.send(())).await;
    t.until(350).await;
    assert!(timeout(t.ms(10), sink.send(())).await.is_err());
    t.until(700).await;
    let elapsed = expiry(sink.send(()).await).unwrap_err();
    t.assert_instant(elapsed.when(), 550);
    t.assert_now(700);
}

async fn sends_that_are_dropped_and_made_again_at_once_share_one_window(t: &Run) {
    let mut sink = idle(t.ms(250)).sink(dead_peer());
    let outcome = loop {
        if let Ok(outcome) = timeout(t.ms(100), sink.send(())).await {
            break outcome;
        }
    };
    t.assert_expired(expiry(outcome), 250);
}

async fn a_new_window_does_not_outlast_the_total(t: &Run) {
    let mut sink = idle(t.ms(200)).total(t.ms(450)).sink(dead_peer());
    start_and_drop(sink.send(())).await;
    t.until(350).await;
    t.assert_expired(expiry(sink.send(()).await), 450);
}

async fn a_window_that_is_cut_short_is_not_taken_for_a_pause(t: &Run) {
    let mut sink = idle(t.ms(5_000)).sink(dead_peer());
    start_and_drop(sink.send(())).await;
    t.until(300).await;
    sink.watchdog_mut().set_window(t.ms(100));
    t.assert_instant(expiry(sink.send(()).await).unwrap_err().when(), 100);
    t.assert_now(300);
}

/// The peer takes a message every 5 ms, so it needs ten seconds for all 2,000, and the window is one.
#[test]
fn a_steady_peer_behind_a_large_buffer_survives_a_window_on_the_socket_but_not_on_the_sink() {
    fn steady_peer(t: &Run) -> (Compat<DuplexStream>, BoxFuture<'static, ()>) {
        let ((near, mut far), run) = (duplex(128), t.clone());
        let peer = t.spawn(async move {
            while far.read_exact(&mut [0; 2 + MESSAGE.len()]).await.is_ok() {
                run.work(5).await;
            }
        });
        (near.compat(), peer)
    }

    async fn scenario(t: &Run) {
        let limits = idle(t.ms(1_000));
        let messages = || stream::iter((0..2_000).map(|_| Ok(Message::binary(MESSAGE.to_vec()))));

        let (socket, _peer) = steady_peer(t);
        let websocket = WebSocketStream::from_raw_socket(socket, Role::Server, None).await;
        let outcome = limits.sink(websocket).send_all(&mut messages()).await;
        assert!(matches!(outcome, Err(Error::Io(it)) if it.kind() == io::ErrorKind::TimedOut));

        let (socket, _peer) = steady_peer(t);
        let socket = limits.io(socket);
        let mut websocket = WebSocketStream::from_raw_socket(socket, Role::Server, None).await;
        websocket.send_all(&mut messages()).await.unwrap();
    }
    in_virtual_time(Executor::Manual, |t| Box::pin(scenario(t)));
}
