//! A window for one direction.

use conformance::{Run, on_every_executor};
use futures::future::join;
use tickwheel::ElapsedKind::{Idle, Total};
use tickwheel::idle;

use super::wrappers::{connect, every_100_ms, read_one};
use super::{AsyncReadExt, AsyncWriteExt, close, split, wrap};
use crate::idle::io::assert_timed_out;

on_every_executor![
    our_own_writes_do_not_keep_a_window_for_reads_open,
    reads_do_not_keep_a_window_for_writes_open,
    progress_in_its_own_direction_keeps_the_window_open,
    the_other_direction_may_wait_past_the_window_but_not_the_total,
    two_wrappers_give_each_direction_a_window_of_its_own,
];

async fn our_own_writes_do_not_keep_a_window_for_reads_open(t: &Run) {
    let (io, peer) = connect(idle(t.ms(250)).reads_only());
    let _peer = every_100_ms(t, u64::MAX, &peer, |peer| peer.make_room(1));
    let (mut reader, mut writer) = split(io);
    let _pings = t.spawn(async move { writer.write_all(&[0; 100]).await });
    assert_timed_out(t, read_one(&mut reader).await, Idle, 250);
    assert!(!peer.received().is_empty());
}

async fn reads_do_not_keep_a_window_for_writes_open(t: &Run) {
    let (io, peer) = connect(idle(t.ms(250)).reads_only().writes_only());
    let _peer = every_100_ms(t, u64::MAX, &peer, |peer| peer.send(b"x"));
    let (mut reader, mut writer) = split(io);
    let _reading = t.spawn(async move { reader.read_exact(&mut [0; 100]).await.is_ok() });
    assert_timed_out(t, writer.write_all(b"x").await, Idle, 250);
}

async fn progress_in_its_own_direction_keeps_the_window_open(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(200)).reads_only());
    let _peer = every_100_ms(t, 3, &peer, |peer| peer.send(b"x"));
    assert_timed_out(t, io.read_to_end(&mut Vec::new()).await, Idle, 500);
}

async fn the_other_direction_may_wait_past_the_window_but_not_the_total(t: &Run) {
    let limits = idle(t.ms(20)).total(t.ms(200));
    let (mut reads, _peer) = connect(limits.clone().reads_only());
    let (mut closes, _peer) = connect(limits.clone().reads_only());
    let (mut writes, _peer) = connect(limits.writes_only());
    let outward = join(reads.write(b"x"), close(&mut closes));
    let ((written, closed), read) = join(outward, read_one(&mut writes)).await;
    assert_timed_out(t, written, Total, 200);
    assert_timed_out(t, closed, Total, 200);
    assert_timed_out(t, read, Total, 200);
}

async fn two_wrappers_give_each_direction_a_window_of_its_own(t: &Run) {
    let (io, _peer) = connect(idle(t.ms(50)).reads_only());
    let mut io = wrap(idle(t.ms(150)).writes_only(), io);
    assert_timed_out(t, read_one(&mut io).await, Idle, 50);
    assert_timed_out(t, io.write(b"x").await, Idle, 200);
}
