//! A wrapper around a connection in memory.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::pin;
use std::sync::{Arc, Mutex};

use conformance::{Run, on_every_executor};
use futures::future::{BoxFuture, join};
use futures::{FutureExt, StreamExt};
use tickwheel::ElapsedKind::{Idle, Total};
use tickwheel::{Watchdog, idle};

use super::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, IdleIo, close, split, wrap};
use crate::idle::io::assert_timed_out;
use crate::idle::io::pipe::{Peer, Pipe, pipe};

on_every_executor![
    a_silent_peer_is_cut_one_window_after_its_last_byte,
    a_total_cuts_a_peer_that_trickles_forever,
    a_total_cuts_reads_that_are_always_ready_and_loses_no_byte,
    a_slow_reader_is_not_blamed_on_the_peer,
    a_read_can_be_tried_again_after_an_idle_error,
    the_end_and_the_errors_of_the_peer_pass_through,
    a_write_that_the_peer_stops_taking_is_cut,
    a_vectored_write_stays_vectored_and_is_limited,
    a_flush_and_a_close_are_limited,
    a_flush_that_had_to_wait_is_progress,
    a_flush_with_nothing_to_do_is_no_progress,
    after_the_total_only_a_close_works,
    buffered_reads_are_limited_and_keep_a_partial_line,
    bytes_in_the_buffer_survive_the_total,
    looking_at_the_same_buffered_bytes_is_no_progress,
    an_upload_keeps_a_waiting_read_alive,
    a_download_keeps_a_waiting_write_alive,
    both_halves_are_woken_by_one_expiry,
    a_shorter_window_applies_to_a_wait_that_has_begun,
    a_longer_window_applies_to_a_wait_that_has_begun,
    a_window_can_be_added_to_a_wait_that_has_begun,
    a_total_can_be_added_to_a_wait_that_has_begun,
    a_total_that_was_reached_can_be_extended,
];

pub(super) fn connect(limits: tickwheel::Idle) -> (IdleIo<Pipe>, Peer) {
    let (pipe, peer) = pipe();
    (wrap(limits, pipe), peer)
}

/// In a task of its own, the peer acts `count` times, 100 ms apart.
pub(super) fn every_100_ms(
    t: &Run,
    count: u64,
    peer: &Peer,
    act: fn(&Peer),
) -> BoxFuture<'static, usize> {
    let peer = peer.clone();
    t.spawn(t.chunks(count, 100).map(move |_| act(&peer)).count())
}

pub(super) async fn read_one(io: &mut (impl AsyncReadExt + Unpin)) -> io::Result<u8> {
    let mut byte = [0];
    io.read_exact(&mut byte).await?;
    Ok(byte[0])
}

async fn a_silent_peer_is_cut_one_window_after_its_last_byte(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(200)));
    let _peer = every_100_ms(t, 3, &peer, |peer| peer.send(b"x"));
    let mut received = Vec::new();
    assert_timed_out(t, io.read_to_end(&mut received).await, Idle, 500);
    assert_eq!(received, b"xxx");
}

async fn a_total_cuts_a_peer_that_trickles_forever(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(200)).total(t.ms(1_000)));
    let _peer = every_100_ms(t, u64::MAX, &peer, |peer| peer.send(b"x"));
    let error = io.read_to_end(&mut Vec::new()).await.unwrap_err();
    let text = format!("total limit of {:?} reached", t.ms(1_000));
    assert_eq!(error.to_string(), text);
    assert_timed_out::<()>(t, Err(error), Total, 1_000);
}

async fn a_total_cuts_reads_that_are_always_ready_and_loses_no_byte(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(50)).total(t.ms(100)));
    peer.send(&Vec::from_iter(0..=255));
    let mut next = 0;
    let outcome = loop {
        match read_one(&mut io).await {
            Ok(byte) => assert_eq!(byte, next),
            error => break error,
        }
        next += 1;
        t.burn(10);
    };
    assert_timed_out(t, outcome, Total, 100);
    assert_eq!(read_one(io.get_mut()).await.unwrap(), next);
}

async fn a_slow_reader_is_not_blamed_on_the_peer(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(200)));
    for byte in 0..3 {
        let prompt_answer = t.work(10).map(|()| peer.send(&[byte]));
        assert_eq!(
            join(read_one(&mut io), prompt_answer).await.0.unwrap(),
            byte
        );
        t.work(250).await;
    }
}

async fn a_read_can_be_tried_again_after_an_idle_error(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(50)));
    assert_timed_out(t, read_one(&mut io).await, Idle, 50);
    assert_timed_out(t, read_one(&mut io).await, Idle, 100);
    peer.send(&[7]);
    assert_eq!(read_one(&mut io).await.unwrap(), 7);
}

async fn the_end_and_the_errors_of_the_peer_pass_through(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(200)));
    peer.end_with(Ok(()));
    assert_eq!(io.read(&mut [0]).await.unwrap(), 0);
    peer.end_with(Err(io::ErrorKind::ConnectionReset));
    let error = read_one(&mut io).await.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
}

async fn a_write_that_the_peer_stops_taking_is_cut(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(200)));
    let _peer = every_100_ms(t, 3, &peer, |peer| peer.make_room(1));
    assert_timed_out(t, io.write_all(b"abcdef").await, Idle, 500);
    assert_eq!(peer.received(), b"abc");
}

async fn a_vectored_write_stays_vectored_and_is_limited(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(50)));
    let bufs = [IoSlice::new(b"ab"), IoSlice::new(b"cd")];
    peer.make_room(4);
    assert_eq!(io.write_vectored(&bufs).await.unwrap(), 4);
    assert_timed_out(t, io.write_vectored(&bufs).await, Idle, 50);
    assert_eq!(peer.received(), b"abcd");
}

async fn a_flush_and_a_close_are_limited(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(50)));
    assert_timed_out(t, io.flush().await, Idle, 50);
    assert_timed_out(t, close(&mut io).await, Idle, 100);
    peer.acknowledge();
    io.flush().await.unwrap();
    assert!(!peer.saw_close());
    close(&mut io).await.unwrap();
    assert!(peer.saw_close());
}

async fn a_flush_that_had_to_wait_is_progress(t: &Run) {
    let (io, peer) = connect(idle(t.ms(200)));
    let _peer = every_100_ms(t, 1, &peer, Peer::acknowledge);
    let (mut reader, mut writer) = split(io);
    let (read, flushed) = join(read_one(&mut reader), writer.flush()).await;
    flushed.unwrap();
    assert_timed_out(t, read, Idle, 300);
}

/// What comes of waiting for `operation`, while `meanwhile` is done every 50 ms.
macro_rules! outcome_despite {
    ($t:ident, $operation:expr, $meanwhile:expr) => {{
        let distraction = async {
            for _ in 0..200 {
                $t.work(50).await;
                $meanwhile;
            }
            panic!("it was kept alive");
        };
        smol::future::or($operation, distraction).await
    }};
}

async fn a_flush_with_nothing_to_do_is_no_progress(t: &Run) {
    let (io, peer) = connect(idle(t.ms(200)));
    peer.acknowledge();
    let (mut reader, mut writer) = split(io);
    let read = outcome_despite!(t, read_one(&mut reader), writer.flush().await.unwrap());
    assert_timed_out(t, read, Idle, 200);
}

async fn after_the_total_only_a_close_works(t: &Run) {
    let (mut io, peer) = connect(idle(None).total(t.ms(50)));
    peer.make_room(10);
    peer.acknowledge();
    assert_timed_out(t, read_one(&mut io).await, Total, 50);
    assert_timed_out(t, io.write(b"x").await, Total, 50);
    assert_timed_out(t, io.write_vectored(&[IoSlice::new(b"x")]).await, Total, 50);
    assert_timed_out(t, io.flush().await, Total, 50);
    close(&mut io).await.unwrap();
    assert!(peer.saw_close() && peer.received().is_empty());
}

async fn buffered_reads_are_limited_and_keep_a_partial_line(t: &Run) {
    let (pipe, peer) = pipe();
    let mut io = wrap(idle(t.ms(200)), BufReader::new(pipe));
    let _peer = every_100_ms(t, 3, &peer, |peer| peer.send(b"x"));
    let mut line = Vec::new();
    assert_timed_out(t, io.read_until(b'\n', &mut line).await, Idle, 500);
    peer.send(b"y\nz");
    io.read_until(b'\n', &mut line).await.unwrap();
    assert_eq!(line, b"xxxy\n");
}

async fn bytes_in_the_buffer_survive_the_total(t: &Run) {
    let (pipe, peer) = pipe();
    let mut io = wrap(idle(None).total(t.ms(150)), BufReader::new(pipe));
    peer.send(b"abc");
    assert_eq!(io.fill_buf().await.unwrap(), b"abc");
    t.work(150).await;
    assert_timed_out(t, io.fill_buf().await, Total, 150);
    assert_eq!(io.get_ref().buffer(), b"abc");
}

async fn looking_at_the_same_buffered_bytes_is_no_progress(t: &Run) {
    let (pipe, peer) = pipe();
    let mut io = wrap(idle(t.ms(200)), BufReader::new(pipe));
    peer.send(b"a\nb");
    assert!(io.write(b"x").now_or_never().is_none());
    t.until(50).await;
    io.read_until(b'\n', &mut Vec::new()).await.unwrap();
    assert!(io.write(b"x").now_or_never().is_none());
    t.until(150).await;
    assert_eq!(io.fill_buf().await.unwrap(), b"b");
    assert_timed_out(t, io.write(b"x").await, Idle, 250);
}

async fn an_upload_keeps_a_waiting_read_alive(t: &Run) {
    let (io, peer) = connect(idle(t.ms(200)));
    let _peer = every_100_ms(t, 5, &peer, |peer| peer.make_room(1));
    let (mut reader, mut writer) = split(io);
    let reading = t.spawn(async move { read_one(&mut reader).await });
    writer.write_all(b"abcde").await.unwrap();
    assert_timed_out(t, reading.await, Idle, 700);
}

async fn a_download_keeps_a_waiting_write_alive(t: &Run) {
    let (io, peer) = connect(idle(t.ms(200)));
    let _peer = every_100_ms(t, 5, &peer, |peer| peer.send(b"x"));
    let (mut reader, mut writer) = split(io);
    let writing = t.spawn(async move { writer.write_all(b"x").await });
    reader.read_exact(&mut [0; 5]).await.unwrap();
    assert_timed_out(t, writing.await, Idle, 700);
}

async fn both_halves_are_woken_by_one_expiry(t: &Run) {
    let (io, _peer) = connect(idle(None).total(t.ms(100)));
    let (mut reader, mut writer) = split(io);
    let reading = t.spawn(async move { read_one(&mut reader).await });
    let writing = t.spawn(async move { writer.write_all(b"x").await });
    assert_timed_out(t, reading.await, Total, 100);
    assert_timed_out(t, writing.await, Total, 100);
}

/// A read that waits in one task, while another changes its limits at 50 ms.
async fn changed_while_waiting(
    t: &Run,
    window: Option<u64>,
    change: impl FnOnce(&mut Watchdog),
) -> io::Result<u8> {
    let (io, _peer) = connect(idle(window.map(|ms| t.ms(ms))));
    let shared = Arc::new(Mutex::new(io));
    let io = shared.clone();
    let reading = t.spawn(poll_fn(move |cx| {
        pin!(read_one(&mut *io.lock().unwrap())).poll(cx)
    }));
    t.until(50).await;
    change(shared.lock().unwrap().watchdog_mut());
    reading.await
}

async fn a_shorter_window_applies_to_a_wait_that_has_begun(t: &Run) {
    let read = changed_while_waiting(t, Some(600_000), |limits| limits.set_window(t.ms(100)));
    assert_timed_out(t, read.await, Idle, 100);
}

async fn a_longer_window_applies_to_a_wait_that_has_begun(t: &Run) {
    let read = changed_while_waiting(t, Some(150), |limits| limits.set_window(t.ms(250)));
    assert_timed_out(t, read.await, Idle, 250);
}

async fn a_window_can_be_added_to_a_wait_that_has_begun(t: &Run) {
    let read = changed_while_waiting(t, None, |limits| limits.set_window(t.ms(100)));
    assert_timed_out(t, read.await, Idle, 150);
}

async fn a_total_can_be_added_to_a_wait_that_has_begun(t: &Run) {
    let read = changed_while_waiting(t, None, |limits| limits.set_total(t.ms(100)));
    assert_timed_out(t, read.await, Total, 150);
}

async fn a_total_that_was_reached_can_be_extended(t: &Run) {
    let (mut io, peer) = connect(idle(None).total_at(t.at(0)));
    peer.send(&[7]);
    assert_timed_out(t, read_one(&mut io).await, Total, 0);
    io.watchdog_mut().set_total_at(t.at(150));
    assert_eq!(read_one(&mut io).await.unwrap(), 7);
    assert_timed_out(t, read_one(&mut io).await, Total, 150);
}
