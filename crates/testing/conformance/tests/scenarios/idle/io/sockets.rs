//! A wrapper around a runtime's own TCP socket, on loopback.

use std::io::{self, IoSlice};
use std::net::TcpListener;

use conformance::{Executor, Run, on_executors};
use futures::StreamExt;
use futures::future::join;
use smol::Async;
use tickwheel::ElapsedKind::{Idle, Total};
use tickwheel::idle;

use super::super::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, close, split, wrap};
use super::{EXECUTORS, TcpStream};
use crate::idle::io::assert_timed_out;

on_executors![
    EXECUTORS;
    a_healthy_peer_outlasts_the_window,
    a_silent_peer_is_cut_and_no_byte_is_lost,
    a_trickling_peer_is_cut_by_the_total,
    a_peer_that_never_reads_is_cut_and_gets_every_byte_written,
    an_upload_in_one_task_keeps_a_read_in_another_alive,
    a_download_in_one_task_keeps_a_write_in_another_alive,
    both_halves_are_cut_when_nothing_moves,
    vectored_writes_flush_and_close_reach_the_peer,
    buffered_lines_are_read_under_limits_that_change,
];

/// The far end is async-io's on every runtime.
struct Peer(Async<std::net::TcpStream>);

async fn connect() -> (TcpStream, Peer) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap())
        .await
        .unwrap();
    let (far, _) = listener.accept().unwrap();
    near.set_nodelay(true).unwrap();
    far.set_nodelay(true).unwrap();
    (near, Peer(Async::new(far).unwrap()))
}

impl Peer {
    async fn send(&self, bytes: &[u8]) {
        futures::AsyncWriteExt::write_all(&mut &self.0, bytes)
            .await
            .unwrap();
    }

    /// Sends the bytes from 1 to `count`, 100 ms apart.
    async fn trickle(&self, t: &Run, count: u8) {
        let mut numbers = t.chunks(count.into(), 100);
        while let Some(n) = numbers.next().await {
            self.send(&[n as u8]).await;
        }
    }

    async fn receive_all(&self) -> Vec<u8> {
        let mut received = Vec::new();
        futures::AsyncReadExt::read_to_end(&mut &self.0, &mut received)
            .await
            .unwrap();
        received
    }
}

/// Writes until that fails, and says how much was written.
async fn flood(io: &mut (impl AsyncWriteExt + Unpin)) -> (usize, io::Result<()>) {
    let (block, mut written) = (vec![0; 1 << 16], 0);
    loop {
        match io.write(&block).await {
            Ok(count) => written += count,
            Err(error) => return (written, Err(error)),
        }
    }
}

async fn a_healthy_peer_outlasts_the_window(t: &Run) {
    let (socket, peer) = connect().await;
    let (mut io, mut received) = (wrap(idle(t.ms(250)), socket), Vec::new());
    let serve = async move { peer.trickle(t, 7).await };
    join(io.read_to_end(&mut received), serve).await.0.unwrap();
    assert_eq!(received, [1, 2, 3, 4, 5, 6, 7]);
}

async fn a_silent_peer_is_cut_and_no_byte_is_lost(t: &Run) {
    let (socket, peer) = connect().await;
    let (mut io, mut received) = (wrap(idle(t.ms(250)), socket), Vec::new());
    let (outcome, ()) = join(io.read_to_end(&mut received), peer.trickle(t, 2)).await;
    assert_timed_out(t, outcome, Idle, 450);

    peer.send(&[3]).await;
    drop(peer);
    io.into_inner().read_to_end(&mut received).await.unwrap();
    assert_eq!(received, [1, 2, 3]);
}

async fn a_trickling_peer_is_cut_by_the_total(t: &Run) {
    let (socket, peer) = connect().await;
    let (mut io, mut received) = (wrap(idle(t.ms(250)).total(t.ms(550)), socket), Vec::new());
    let read = async { assert_timed_out(t, io.read_to_end(&mut received).await, Total, 550) };
    join(read, async move { peer.trickle(t, 7).await }).await;

    io.get_mut().read_to_end(&mut received).await.unwrap();
    assert_eq!(received, [1, 2, 3, 4, 5, 6, 7]);
}

async fn a_peer_that_never_reads_is_cut_and_gets_every_byte_written(t: &Run) {
    let (socket, peer) = connect().await;
    let mut io = wrap(idle(t.ms(150)), socket);
    let (written, outcome) = flood(&mut io).await;
    assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::TimedOut);
    t.assert_has_come(t.at(150));
    drop(io);
    assert_eq!(peer.receive_all().await.len(), written);
}

async fn an_upload_in_one_task_keeps_a_read_in_another_alive(t: &Run) {
    let (socket, _peer) = connect().await;
    let (mut reader, mut writer) = split(wrap(idle(t.ms(250)), socket));
    let reading = t.spawn(async move { reader.read(&mut [0]).await });
    let mut chunks = t.chunks(5, 100);
    let writing = t.spawn(async move {
        while chunks.next().await.is_some() {
            writer.write_all(b"x").await.unwrap();
        }
    });
    assert_timed_out(t, join(reading, writing).await.0, Idle, 750);
}

async fn a_download_in_one_task_keeps_a_write_in_another_alive(t: &Run) {
    let (socket, peer) = connect().await;
    let (mut reader, mut writer) = split(wrap(idle(t.ms(250)), socket));
    let writing = t.spawn(async move { flood(&mut writer).await.1 });
    let reading = t.spawn(async move { reader.read_exact(&mut [0; 5]).await.is_ok() });
    assert!(join(reading, peer.trickle(t, 5)).await.0);
    assert_timed_out(t, writing.await, Idle, 750);
}

async fn both_halves_are_cut_when_nothing_moves(t: &Run) {
    let (socket, _peer) = connect().await;
    let (mut reader, mut writer) = split(wrap(idle(t.ms(150)), socket));
    let reading = t.spawn(async move { reader.read(&mut [0]).await.map(drop) });
    let writing = t.spawn(async move { flood(&mut writer).await.1 });
    for half in [reading, writing] {
        assert_eq!(half.await.unwrap_err().kind(), io::ErrorKind::TimedOut);
        t.assert_has_come(t.at(150));
    }
}

async fn vectored_writes_flush_and_close_reach_the_peer(t: &Run) {
    let (socket, peer) = connect().await;
    let mut io = wrap(idle(t.ms(250)), socket);
    let bufs = [IoSlice::new(b"ab"), IoSlice::new(b"cd")];
    let written = io.write_vectored(&bufs).await.unwrap();
    io.write_all(&b"abcd"[written..]).await.unwrap();
    io.flush().await.unwrap();
    close(&mut io).await.unwrap();
    // Closing async-std's socket only flushes it.
    let _still_open = (EXECUTORS[0] != Executor::AsyncStd).then_some(io);
    assert_eq!(peer.receive_all().await, b"abcd");
}

async fn buffered_lines_are_read_under_limits_that_change(t: &Run) {
    let (socket, peer) = connect().await;
    let (mut io, mut text) = (
        wrap(idle(t.ms(600_000)), BufReader::new(socket)),
        Vec::new(),
    );
    peer.send(b"one\ntw").await;
    io.read_until(b'\n', &mut text).await.unwrap();
    io.watchdog_mut().set_window(t.ms(150));
    assert_timed_out(t, io.read_until(b'\n', &mut text).await, Idle, 150);

    io.watchdog_mut().set_window(None);
    peer.send(b"o\n").await;
    io.read_until(b'\n', &mut text).await.unwrap();
    assert_eq!(text, b"one\ntwo\n");
}
