//! Idle limits on a `Stream`.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use conformance::{Run, Task, on_every_executor};
use futures::channel::mpsc::{SendError, UnboundedSender};
use futures::stream::{self, FusedStream};
use futures::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use tickwheel::{Direction, Elapsed, ElapsedKind, current_deadline, idle};

on_every_executor![
    a_lively_stream_passes_through_whole,
    a_silent_stream_yields_elapsed_once_and_ends,
    a_total_cuts_a_stream_that_trickles_forever,
    a_total_cuts_a_stream_that_is_always_ready_and_loses_no_item,
    a_total_starts_when_the_wrapper_is_made,
    the_earlier_of_two_totals_applies,
    a_slow_consumer_is_not_blamed_on_the_peer,
    the_window_starts_when_the_consumer_starts_to_wait,
    cancelling_a_wait_does_not_restart_the_window,
    with_no_limits_a_stream_may_be_silent,
    limits_can_be_changed_between_items,
    a_wrapper_sets_no_current_deadline,
    a_stream_that_has_ended_holds_no_waker,
    sending_is_no_progress_and_works_after_an_expiry,
    sending_is_not_limited,
    a_stream_ignores_the_minimum_rate,
    a_watchdog_that_is_stopped_holds_no_waker_and_can_be_used_again,
];

/// The number of items before the error, if there was one.
async fn drain<T>(items: impl Stream<Item = Result<T, Elapsed>>) -> (u64, Result<(), Elapsed>) {
    let (mut items, mut count) = (pin!(items), 0);
    loop {
        match items.next().await {
            Some(Ok(_)) => count += 1,
            Some(Err(elapsed)) => return (count, Err(elapsed)),
            None => return (count, Ok(())),
        }
    }
}

async fn a_lively_stream_passes_through_whole(t: &Run) {
    let items: Vec<_> = idle(t.ms(200)).stream(t.chunks(10, 50)).collect().await;
    assert_eq!(items, (1..=10).map(Ok).collect::<Vec<_>>());
    t.assert_now(500);
}

async fn a_silent_stream_yields_elapsed_once_and_ends(t: &Run) {
    let late = t.chunks(1, 500);
    let mut items = idle(t.ms(200)).stream(t.chunks(3, 50).chain(late));
    let (count, outcome) = drain(&mut items).await;
    assert_eq!(count, 3);
    assert_eq!(t.assert_expired(outcome, 350).kind(), ElapsedKind::Idle);

    assert!(items.is_terminated());
    assert_eq!(
        (items.next().await, items.size_hint()),
        (None, (0, Some(0)))
    );
    assert_eq!(items.into_inner().next().await, Some(1));
}

async fn a_total_cuts_a_stream_that_trickles_forever(t: &Run) {
    let limits = idle(t.ms(200)).total(t.ms(1_000));
    let (count, outcome) = drain(limits.stream(t.chunks(u64::MAX, 100))).await;
    assert_eq!(t.assert_expired(outcome, 1_000).kind(), ElapsedKind::Total);
    assert!(count == 9 || (count == 8 && !t.is_virtual()), "{count}");
}

async fn a_total_cuts_a_stream_that_is_always_ready_and_loses_no_item(t: &Run) {
    let source = stream::iter(0..1_000).inspect(|_| t.burn(10));
    let mut items = idle(t.ms(50)).total(t.ms(100)).stream(source);
    let (count, outcome) = drain(&mut items).await;
    assert_eq!(t.assert_expired(outcome, 100).kind(), ElapsedKind::Total);
    assert_eq!(items.get_mut().next().await, Some(count));
}

async fn a_total_starts_when_the_wrapper_is_made(t: &Run) {
    let limits = idle(None).total(t.ms(100));
    t.work(50).await;
    let items = limits.stream(stream::pending::<()>());
    t.work(50).await;
    t.assert_expired(drain(items).await.1, 150);
}

async fn the_earlier_of_two_totals_applies(t: &Run) {
    let both = |limit, at| {
        let limits = idle(None).total(t.ms(limit)).total_at(t.at(at));
        drain(limits.stream(stream::pending::<()>()))
    };
    let (deadline_first, limit_first) = (both(9_000, 50), both(100, 9_000));
    t.assert_expired(deadline_first.await.1, 50);
    t.assert_expired(limit_first.await.1, 100);
}

async fn a_slow_consumer_is_not_blamed_on_the_peer(t: &Run) {
    // Each chunk comes a moment after it is asked for, so the wrapper does have to wait.
    let prompt_peer = stream::iter(0..3).then(|_| t.work(10));
    let handle = async |item| {
        t.work(250).await;
        item
    };
    let handled = idle(t.ms(200)).stream(prompt_peer).then(handle);
    assert_eq!(drain(handled).await, (3, Ok(())));
    t.assert_now(780);
}

async fn the_window_starts_when_the_consumer_starts_to_wait(t: &Run) {
    let items = idle(t.ms(100)).stream(stream::pending::<()>());
    t.work(150).await;
    t.assert_expired(drain(items).await.1, 250);
}

async fn cancelling_a_wait_does_not_restart_the_window(t: &Run) {
    let mut items = idle(t.ms(200)).stream(stream::pending::<()>());
    for _ in 0..100 {
        if let Ok(item) = tickwheel::timeout(t.ms(30), items.next()).await {
            t.assert_expired(item.unwrap(), 200);
            return;
        }
    }
    panic!("it never expired");
}

async fn with_no_limits_a_stream_may_be_silent(t: &Run) {
    let limits = idle(None).total(t.ms(10)).total(None).total_at(None);
    assert_eq!(drain(limits.stream(t.chunks(1, 100))).await, (1, Ok(())));
}

async fn limits_can_be_changed_between_items(t: &Run) {
    let mut items = pin!(idle(t.ms(10)).total(t.ms(10)).stream(t.chunks(9, 200)));
    let limits = items.as_mut().watchdog_pin_mut();
    limits.set_window(t.ms(300));
    limits.set_total(None);
    assert_eq!(items.next().await, Some(Ok(1)));
    assert_eq!(items.watchdog().window(), Some(t.ms(300)));
    assert_eq!(items.watchdog().total_deadline(), None);

    items.watchdog_mut().set_window(t.ms(50));
    t.assert_expired(items.next().await.unwrap(), 250);
}

async fn a_wrapper_sets_no_current_deadline(t: &Run) {
    let mut items = idle(t.ms(100)).stream(stream::repeat_with(current_deadline));
    assert_eq!(items.next().await, Some(Ok(None)));
}

async fn a_stream_that_has_ended_holds_no_waker(t: &Run) {
    let (sender, receiver) = futures::channel::mpsc::unbounded::<()>();
    let (task, mut items) = (Task::default(), idle(t.ms(60_000)).stream(receiver));
    task.wait_on(&mut items.next());
    drop(sender);
    assert_eq!(items.next().await, None);
    assert_eq!(task.wakers_held(), 0);
}

async fn sending_is_no_progress_and_works_after_an_expiry(t: &Run) {
    let (sender, receiver) = futures::channel::mpsc::unbounded();
    let (mut sink, mut items) = idle(t.ms(250)).stream(SilentSink(sender)).split();
    let mut pings = t.chunks(2, 75).map(Ok);
    let (item, sent) = futures::join!(items.next(), sink.send_all(&mut pings));
    sent.unwrap();
    t.assert_expired(item.unwrap(), 250);

    sink.send(3).await.unwrap();
    sink.close().await.unwrap();
    assert_eq!(receiver.collect::<Vec<_>>().await, [1, 2, 3]);
}

async fn sending_is_not_limited(t: &Run) {
    let slow = futures::sink::unfold((), |(), ms| t.work(ms).map(Ok::<(), ()>));
    let mut sink = idle(t.ms(10)).total(t.ms(10)).stream(slow);
    assert_eq!(sink.send(100).await, Ok(()));
    t.assert_now(100);
}

async fn a_stream_ignores_the_minimum_rate(t: &Run) {
    let limits = idle(t.ms(200)).min_rate(u64::MAX);
    assert_eq!(drain(limits.stream(t.chunks(4, 100))).await, (4, Ok(())));
}

async fn a_watchdog_that_is_stopped_holds_no_waker_and_can_be_used_again(t: &Run) {
    let (task, mut watchdog) = (Task::default(), idle(t.ms(100)).watchdog());
    for direction in [Direction::Read, Direction::Write] {
        task.wait_on(&mut poll_fn(|cx| {
            watchdog.watch(direction, cx, |_| Poll::<()>::Pending)
        }));
    }
    watchdog.stop();
    assert_eq!(task.wakers_held(), 0);

    t.until(150).await;
    let again = poll_fn(|cx| watchdog.watch(Direction::Read, cx, |_| Poll::<()>::Pending));
    t.assert_expired(again.await, 250);
}

/// Sends to a channel, and never receives.
struct SilentSink(UnboundedSender<u64>);

impl Stream for SilentSink {
    type Item = ();

    fn poll_next(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<()>> {
        Poll::Pending
    }
}

type Sent = Result<(), SendError>;

impl Sink<u64> for SilentSink {
    type Error = SendError;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Sent> {
        self.0.poll_ready(cx)
    }

    fn start_send(mut self: Pin<&mut Self>, item: u64) -> Sent {
        self.0.start_send(item)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Sent> {
        self.0.poll_flush_unpin(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Sent> {
        self.0.poll_close_unpin(cx)
    }
}
