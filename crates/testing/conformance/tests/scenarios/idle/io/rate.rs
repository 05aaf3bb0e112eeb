//! A minimum rate on a reader or writer.

use std::io;

use conformance::{Run, on_every_executor};
use futures::future::{BoxFuture, join};
use futures::{FutureExt, StreamExt};
use tickwheel::ElapsedKind::{Idle, Rate};
use tickwheel::{Direction, idle};

use super::wrappers::connect;
use super::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, split, wrap};
use crate::idle::io::assert_timed_out;
use crate::idle::io::pipe::{Peer, pipe};

on_every_executor![
    a_reader_is_cut_when_the_peer_is_a_window_behind,
    a_buffered_reader_counts_what_is_consumed,
    a_writer_is_cut_when_the_peer_is_a_window_behind,
    a_peer_that_keeps_up_is_cut_only_by_silence_and_saves_up_nothing,
    bytes_that_were_not_waited_for_make_up_a_lag,
    a_slow_reader_uses_none_of_the_window,
    bytes_one_way_make_up_for_a_wait_the_other_way,
    bytes_in_a_direction_that_has_no_window_earn_nothing,
    a_flush_that_had_to_wait_earns_nothing,
    a_rate_error_gives_the_next_read_a_whole_window,
    a_touch_gives_the_next_read_a_whole_window,
    a_stall_of_our_own_is_made_up_by_the_bytes_that_came_meanwhile,
];

/// The minimum rate. Every scale of a run divides it.
const BYTES_PER_MS: usize = 27;

fn limits(t: &Run, window: u64) -> tickwheel::Idle {
    idle(t.ms(window)).min_rate(1_000 * BYTES_PER_MS as u64 / t.ms(1).as_millis() as u64)
}

fn send(peer: &Peer, bytes: usize) {
    peer.send(&vec![0; bytes]);
}

/// Every 100 ms the peer moves the bytes that the next of `worths`, in milliseconds, is worth.
fn pace(t: &Run, peer: &Peer, act: fn(&Peer, usize), worths: &[usize]) -> BoxFuture<'static, ()> {
    let (peer, worths) = (peer.clone(), worths.to_vec());
    let steps = t.chunks(worths.len() as u64, 100);
    let act = move |n| act(&peer, worths[n as usize - 1] * BYTES_PER_MS);
    t.spawn(steps.map(act).collect())
}

/// Reads until that fails.
async fn drain(io: &mut (impl AsyncReadExt + Unpin)) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    while io.read(&mut buffer).await? > 0 {}
    Ok(())
}

async fn a_reader_is_cut_when_the_peer_is_a_window_behind(t: &Run) {
    let (mut io, peer) = connect(limits(t, 400));
    let _peer = pace(t, &peer, send, &[50; 3]);
    assert_timed_out(t, drain(&mut io).await, Rate, 550);
}

async fn a_buffered_reader_counts_what_is_consumed(t: &Run) {
    let (pipe, peer) = pipe();
    let mut io = wrap(limits(t, 400), BufReader::new(pipe));
    let _peer = pace(t, &peer, send, &[50; 3]);
    assert_timed_out(t, io.read_until(b'\n', &mut Vec::new()).await, Rate, 550);
}

async fn a_writer_is_cut_when_the_peer_is_a_window_behind(t: &Run) {
    let (mut io, peer) = connect(limits(t, 400));
    let _peer = pace(t, &peer, Peer::make_room, &[50; 3]);
    assert_timed_out(t, io.write_all(&vec![0; 1 << 16]).await, Rate, 550);
}

async fn a_peer_that_keeps_up_is_cut_only_by_silence_and_saves_up_nothing(t: &Run) {
    let (mut io, peer) = connect(limits(t, 250));
    let _peer = pace(t, &peer, send, &[100, 100, 100, 100, 100, 2_000]);
    assert_timed_out(t, drain(&mut io).await, Idle, 850);
}

async fn bytes_that_were_not_waited_for_make_up_a_lag(t: &Run) {
    let (mut io, peer) = connect(limits(t, 250));
    let _peer = pace(t, &peer, send, &[1_000]);
    io.read_exact(&mut [0]).await.unwrap();
    assert_timed_out(t, drain(&mut io).await, Idle, 350);
}

async fn a_slow_reader_uses_none_of_the_window(t: &Run) {
    let (mut io, peer) = connect(limits(t, 250));
    let _peer = pace(t, &peer, send, &[1]);
    io.read_exact(&mut [0; BYTES_PER_MS]).await.unwrap();
    t.work(300).await;
    assert_timed_out(t, drain(&mut io).await, Rate, 551);
}

async fn bytes_one_way_make_up_for_a_wait_the_other_way(t: &Run) {
    let (io, peer) = connect(limits(t, 400));
    let _peer = pace(t, &peer, Peer::make_room, &[50; 3]);
    let (mut reader, mut writer) = split(io);
    let reading = t.spawn(async move { drain(&mut reader).await });
    let writing = t.spawn(async move { writer.write_all(&vec![0; 1 << 16]).await });
    let (read, written) = join(reading, writing).await;
    assert_timed_out(t, read, Rate, 550);
    assert_timed_out(t, written, Rate, 550);
}

async fn bytes_in_a_direction_that_has_no_window_earn_nothing(t: &Run) {
    let (mut io, peer) = connect(limits(t, 250).reads_only());
    let _peer = pace(t, &peer, send, &[1]);
    io.read_exact(&mut [0; BYTES_PER_MS]).await.unwrap();
    peer.make_room(1 << 16);
    io.write_all(&vec![0; 1 << 16]).await.unwrap();
    assert_timed_out(t, drain(&mut io).await, Rate, 251);
}

async fn a_flush_that_had_to_wait_earns_nothing(t: &Run) {
    let (mut io, peer) = connect(limits(t, 250));
    let acknowledge = t.until(100).map(|()| peer.acknowledge());
    join(io.flush(), acknowledge).await.0.unwrap();
    assert_timed_out(t, drain(&mut io).await, Rate, 250);
}

async fn a_rate_error_gives_the_next_read_a_whole_window(t: &Run) {
    let (mut io, peer) = connect(limits(t, 250));
    let _peer = pace(t, &peer, send, &[1]);
    assert_timed_out(t, drain(&mut io).await, Rate, 251);
    assert_timed_out(t, drain(&mut io).await, Idle, 501);
}

async fn a_touch_gives_the_next_read_a_whole_window(t: &Run) {
    let (mut io, peer) = connect(limits(t, 250));
    let _peer = pace(t, &peer, send, &[1]);
    io.read_exact(&mut [0; BYTES_PER_MS]).await.unwrap();
    io.watchdog_mut().touch(Direction::Read);
    assert_timed_out(t, drain(&mut io).await, Idle, 350);
}

async fn a_stall_of_our_own_is_made_up_by_the_bytes_that_came_meanwhile(t: &Run) {
    let (mut io, peer) = connect(limits(t, 200));
    let stall = async {
        t.burn(300);
        send(&peer, 300 * BYTES_PER_MS);
    };
    assert_timed_out(t, join(drain(&mut io), stall).await.0, Idle, 500);
}
