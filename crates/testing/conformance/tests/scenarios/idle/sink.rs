//! Idle limits on a sink.

use std::fmt::Debug;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use conformance::{Run, on_every_executor, panic_message};
use futures::channel::mpsc;
use futures::future::join_all;
use futures::stream::{self, FusedStream};
use futures::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use tickwheel::ElapsedKind::{self, Idle, Total};
use tickwheel::{Elapsed, idle, timeout};

on_every_executor![
    a_send_is_cut_one_window_after_the_peer_last_took_one,
    a_wait_for_room_a_flush_and_a_close_are_each_limited,
    a_step_that_is_ready_does_not_restart_the_wait_of_another,
    a_flush_that_ends_unseen_between_two_sends_is_progress,
    a_slow_producer_is_not_blamed_on_the_peer,
    a_minimum_rate_does_not_add_up_the_waits,
    a_total_cuts_a_peer_that_keeps_taking,
    after_the_total_only_a_close_works,
    the_errors_of_the_sink_pass_through,
    receiving_passes_through_and_is_not_limited,
    receiving_does_not_keep_a_send_alive,
];

/// Asserts that `outcome` is a `TimedOut` from the limit `kind`, at `ms`.
#[track_caller]
fn assert_timed_out(t: &Run, outcome: io::Result<impl Debug>, kind: ElapsedKind, ms: u64) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::TimedOut, "{error}");
    let elapsed: Elapsed = error.downcast().unwrap();
    assert_eq!(t.assert_expired(Err::<(), _>(elapsed), ms).kind(), kind);
}

/// A sink whose peer takes `count` items, 100 ms apart, and then no more.
fn taking(t: &Run, count: u64) -> impl Sink<u64, Error = io::Error> + Unpin + use<> {
    let t = t.clone();
    futures::sink::unfold(1, move |n, _| {
        let when = if n <= count { 100 * n } else { 3_600_000 };
        t.until(when).map(move |()| Ok(n + 1))
    })
}

/// A sink that never gets anywhere, and gives the items of a stream.
struct Stuck<S>(S);

impl<S> Sink<u64> for Stuck<S> {
    type Error = io::Error;

    fn poll_ready(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Pending
    }

    fn start_send(self: Pin<&mut Self>, _: u64) -> io::Result<()> {
        panic!("it was never ready")
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Pending
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Pending
    }
}

impl<S: Stream + Unpin> Stream for Stuck<S> {
    type Item = S::Item;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<S::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

async fn a_send_is_cut_one_window_after_the_peer_last_took_one(t: &Run) {
    let mut sink = idle(t.ms(250)).sink(taking(t, 4));
    for n in 0..4 {
        sink.send(n).await.unwrap();
    }
    assert_timed_out(t, sink.send(4).await, Idle, 650);
}

async fn a_wait_for_room_a_flush_and_a_close_are_each_limited(t: &Run) {
    let mut sink = idle(t.ms(100)).writes_only().sink(Stuck(()));
    assert_timed_out(t, sink.feed(0).await, Idle, 100);
    assert_timed_out(t, sink.flush().await, Idle, 200);
    assert_timed_out(t, sink.close().await, Idle, 300);
}

/// Only its step of this number waits: 0 is `poll_ready`, 1 is the flush and 2 is the close.
struct StuckAt(usize);

impl StuckAt {
    fn poll(&self, step: usize) -> Poll<io::Result<()>> {
        if step == self.0 {
            Poll::Pending
        } else {
            Poll::Ready(Ok(()))
        }
    }
}

impl Sink<u64> for StuckAt {
    type Error = io::Error;

    fn poll_ready(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(0)
    }

    fn start_send(self: Pin<&mut Self>, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(1)
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll(2)
    }
}

/// `forward`, `buffer` and hand-written loops all poll several steps at each wake.
async fn a_step_that_is_ready_does_not_restart_the_wait_of_another(t: &Run) {
    let stuck_at = async |step| {
        let mut sink = idle(t.ms(100)).sink(StuckAt(step));
        let all_steps = poll_fn(|cx| {
            _ = sink.poll_ready_unpin(cx)?;
            _ = sink.poll_flush_unpin(cx)?;
            _ = sink.poll_close_unpin(cx)?;
            Poll::<io::Result<()>>::Pending
        });
        let outcome = timeout(t.ms(1_000), all_steps).await;
        assert_timed_out(t, outcome.expect("the window never ended"), Idle, 100);
    };
    join_all((0..3).map(stuck_at)).await;
}

/// Each item comes just as the peer has taken the last, so `forward` never polls a flush that is ready.
async fn a_flush_that_ends_unseen_between_two_sends_is_progress(t: &Run) {
    let items = stream::once(async { 0 }).chain(t.chunks(7, 100));
    let sink = idle(t.ms(350)).sink(taking(t, 8));
    items.map(Ok).forward(sink).await.unwrap();
}

async fn a_slow_producer_is_not_blamed_on_the_peer(t: &Run) {
    let mut sink = idle(t.ms(250)).sink(taking(t, 1));
    sink.send(0).await.unwrap();
    t.until(500).await;
    assert_timed_out(t, sink.send(1).await, Idle, 750);
}

async fn a_minimum_rate_does_not_add_up_the_waits(t: &Run) {
    let mut sink = idle(t.ms(250)).min_rate(1_000).sink(taking(t, 6));
    sink.send_all(&mut stream::iter(0..6).map(Ok))
        .await
        .unwrap();
    t.assert_now(600);
}

async fn a_total_cuts_a_peer_that_keeps_taking(t: &Run) {
    let mut sink = idle(t.ms(250)).total(t.ms(450)).sink(taking(t, 20));
    let outcome = sink.send_all(&mut stream::iter(0..20).map(Ok)).await;
    assert_timed_out(t, outcome, Total, 450);
}

async fn after_the_total_only_a_close_works(t: &Run) {
    let (sender, received) = mpsc::unbounded();
    let limits = idle(None).total(t.ms(150));
    let mut sink = limits.sink(sender.sink_map_err(io::Error::other));
    sink.send(1).await.unwrap();
    tickwheel::sleep_until(sink.watchdog().total_deadline()).await;
    assert_timed_out(t, sink.feed(2).await, Total, 150);
    assert_timed_out(t, sink.flush().await, Total, 150);
    sink.close().await.unwrap();
    assert_eq!(received.collect::<Vec<_>>().await, [1]);
}

async fn the_errors_of_the_sink_pass_through(t: &Run) {
    let (sender, _) = mpsc::unbounded();
    let sender = sender.sink_map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe));
    let outcome = idle(t.ms(100)).sink(sender).send(0).await;
    assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
}

async fn receiving_passes_through_and_is_not_limited(t: &Run) {
    let mut both = idle(t.ms(20)).total(t.ms(50)).sink(t.chunks(2, 100).fuse());
    assert_eq!(both.size_hint(), (2, Some(2)));
    assert!(!both.is_terminated());
    assert_eq!(both.by_ref().collect::<Vec<_>>().await, [1, 2]);
    assert!(both.is_terminated());
}

async fn receiving_does_not_keep_a_send_alive(t: &Run) {
    let (mut sink, received) = idle(t.ms(250)).sink(Stuck(t.chunks(20, 100))).split();
    let _receiving = t.spawn(received.count());
    assert_timed_out(t, sink.send(0).await, Idle, 250);
}

const WINDOW: Duration = Duration::from_secs(1);

#[test]
fn a_window_for_writes_on_a_stream_panics_and_names_the_remedy() {
    let message = panic_message(|| idle(WINDOW).writes_only().stream(stream::empty::<()>()));
    assert!(message.contains("`writes_only()`") && message.contains("use `sink`"));
}

#[test]
fn a_window_for_reads_on_a_sink_panics_and_names_the_remedy() {
    let message = panic_message(|| idle(WINDOW).reads_only().sink(Stuck(())));
    assert!(message.contains("`reads_only()`") && message.contains("use `stream`"));
}

#[test]
fn a_direction_with_only_a_total_is_accepted_and_the_total_acts() {
    let clock = tickwheel::ManualClock::new();
    let limits = clock.timer().idle(None).total(WINDOW);
    let mut sink = limits.clone().reads_only().sink(Stuck(()));
    let mut items = limits.writes_only().stream(stream::pending::<()>());
    let error = clock.block_on(sink.send(0)).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::TimedOut);
    let elapsed = clock.block_on(items.next()).unwrap().unwrap_err();
    assert_eq!(elapsed.kind(), Total);
}

#[test]
fn a_window_that_is_set_later_and_could_never_act_panics_too() {
    let mut sink = idle(None).reads_only().sink(Stuck(()));
    assert!(panic_message(|| sink.watchdog_mut().set_window(WINDOW)).contains("use `stream`"));
    let mut items = idle(None).writes_only().stream(stream::empty::<()>());
    assert!(panic_message(|| items.watchdog_mut().set_window(WINDOW)).contains("use `sink`"));
}
