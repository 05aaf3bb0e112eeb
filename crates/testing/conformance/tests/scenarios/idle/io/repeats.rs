//! What a wrapper can give again and again: the end of a stream, errors, and an empty flush.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll};

use conformance::{Run, on_every_executor};
use futures::future::join;
use futures::{FutureExt, StreamExt};
use tickwheel::ElapsedKind::Idle;
use tickwheel::{idle, timeout};

use super::wrappers::{connect, read_one};
use super::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, IdleIo, close, split, wrap};
use crate::idle::io::assert_timed_out;
use crate::idle::io::pipe::{Pipe, pipe};

on_every_executor![
    a_peer_that_has_half_closed_and_stopped_reading_is_cut,
    an_error_that_is_read_again_is_no_progress,
    a_flush_that_is_ready_does_not_keep_a_close_waiting,
    the_end_counts_once_when_it_comes,
    the_end_of_a_buffered_reader_counts_once,
    bytes_that_follow_an_end_count_again,
    a_loop_over_the_errors_of_a_total_gives_up_its_thread,
];

/// A write that the peer never takes, in a task whose every poll first does `read`.
async fn write_beside<T>(
    io: &mut IdleIo<T>,
    read: impl Fn(&mut IdleIo<T>, &mut Context<'_>) -> bool,
) -> io::Result<usize>
where
    IdleIo<T>: AsyncWriteExt + Unpin,
{
    let mut polls = 0;
    let both = poll_fn(|cx| {
        polls += 1;
        assert!(polls < 10, "it spins");
        assert!(read(io, cx));
        pin!(io.write(b"x")).poll(cx)
    });
    both.await
}

async fn a_peer_that_has_half_closed_and_stopped_reading_is_cut(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(100)));
    peer.end_with(Ok(()));
    let read_the_end = |io: &mut IdleIo<Pipe>, cx: &mut Context<'_>| {
        matches!(pin!(io.read(&mut [0])).poll(cx), Poll::Ready(Ok(0)))
    };
    assert_timed_out(t, write_beside(&mut io, read_the_end).await, Idle, 100);
}

async fn an_error_that_is_read_again_is_no_progress(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(100)));
    peer.end_with(Err(io::ErrorKind::ConnectionReset));
    let read_the_error = |io: &mut IdleIo<Pipe>, cx: &mut Context<'_>| {
        matches!(pin!(read_one(io)).poll(cx), Poll::Ready(Err(_)))
    };
    assert_timed_out(t, write_beside(&mut io, read_the_error).await, Idle, 100);
}

/// A framed writer closes so: at each poll it flushes first.
async fn a_flush_that_is_ready_does_not_keep_a_close_waiting(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(100)));
    peer.flush_at_once();
    let flush_and_close = poll_fn(|cx| {
        assert!(pin!(io.flush()).poll(cx).is_ready());
        pin!(close(&mut io)).poll(cx)
    });
    let outcome = timeout(t.ms(1_000), flush_and_close).await;
    assert_timed_out(t, outcome.expect("the window never ended"), Idle, 100);
}

async fn the_end_counts_once_when_it_comes(t: &Run) {
    let (io, peer) = connect(idle(t.ms(250)));
    peer.end_with(Ok(()));
    let (mut reader, mut writer) = split(io);
    let mut looks = t.chunks(u64::MAX, 100);
    let _looking = t.spawn(async move {
        while looks.next().await.is_some() {
            assert_eq!(reader.read(&mut [0]).await.unwrap(), 0);
        }
    });
    assert_timed_out(t, writer.write(b"x").await, Idle, 350);
}

async fn the_end_of_a_buffered_reader_counts_once(t: &Run) {
    let (pipe, peer) = pipe();
    let mut io = wrap(idle(t.ms(300)), BufReader::new(pipe));
    peer.end_with(Ok(()));
    for ms in [100, 200] {
        assert!(io.write(b"x").now_or_never().is_none());
        t.until(ms).await;
        assert_eq!(io.fill_buf().await.unwrap(), b"");
    }
    assert_timed_out(t, io.write(b"x").await, Idle, 400);
}

async fn bytes_that_follow_an_end_count_again(t: &Run) {
    let (mut io, peer) = connect(idle(t.ms(250)));
    peer.end_with(Ok(()));
    assert_eq!(io.read(&mut [0]).await.unwrap(), 0);
    let (mut reader, mut writer) = split(io);
    let late_byte = async {
        t.until(100).await;
        peer.send(b"x");
        read_one(&mut reader).await.unwrap()
    };
    assert_timed_out(t, join(writer.write(b"x"), late_byte).await.0, Idle, 350);
}

async fn a_loop_over_the_errors_of_a_total_gives_up_its_thread(t: &Run) {
    let mut io = wrap(idle(None).total_at(t.at(0)), BufReader::new(pipe().0));
    macro_rules! assert_a_block_ends_a_loop_of {
        ($operation:expr) => {
            let errors = async {
                for _ in 0..1_000 {
                    assert_eq!(
                        $operation.await.unwrap_err().kind(),
                        io::ErrorKind::TimedOut
                    );
                    t.burn(1);
                }
            };
            let outcome = timeout(t.ms(10), errors).await;
            assert!(outcome.is_err(), "{}", stringify!($operation));
        };
    }
    assert_a_block_ends_a_loop_of!(read_one(&mut io));
    assert_a_block_ends_a_loop_of!(io.fill_buf());
    assert_a_block_ends_a_loop_of!(io.write(b"x"));
    assert_a_block_ends_a_loop_of!(io.flush());
}
