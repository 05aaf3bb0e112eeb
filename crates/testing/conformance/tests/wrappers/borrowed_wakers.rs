//! Some combinators poll with a waker that lives on their stack, and whose clones are on the heap. Its
//! address says nothing of its task. That may cost polls, but must change no outcome.

use std::future::{pending, poll_fn};
use std::io;
use std::pin::pin;
use std::task::{Context, Poll, RawWaker, RawWakerVTable, Waker};

use conformance::{Run, on_every_executor};
use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use tickwheel::Direction::{Read, Write};
use tickwheel::{DelayQueue, Elapsed, IdleIo, idle, interval, sleep, timeout};
use tokio::io::{DuplexStream, duplex};
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

on_every_executor![
    a_read_after_a_write_has_a_whole_window_under_any_mix_of_wakers,
    a_read_has_a_whole_window_if_another_task_dropped_the_last,
    a_waiting_read_is_cut_one_window_after_another_task_last_wrote,
    a_waiting_read_is_cut_one_window_after_bytes_were_noted,
    sleeps_ticks_queues_and_timeouts_keep_their_times,
];

// The data of both kinds points to the task's own waker: on the stack of `borrowing`, or in a box.
static BORROWED: RawWakerVTable = RawWakerVTable::new(clone, wake_by_ref, wake_by_ref, |_| ());
static BOXED: RawWakerVTable = RawWakerVTable::new(
    clone,
    |data| unsafe { Box::from_raw(data.cast::<Waker>().cast_mut()) }.wake(),
    wake_by_ref,
    |data| drop(unsafe { Box::from_raw(data.cast::<Waker>().cast_mut()) }),
);

unsafe fn clone(data: *const ()) -> RawWaker {
    let boxed = Box::new(unsafe { &*data.cast::<Waker>() }.clone());
    RawWaker::new(Box::into_raw(boxed).cast(), &BOXED)
}

unsafe fn wake_by_ref(data: *const ()) {
    unsafe { &*data.cast::<Waker>() }.wake_by_ref();
}

/// Polls `future` with such a waker.
async fn borrowing<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    poll_fn(|cx| {
        // SAFETY: it is dropped before the waker that it points to, and its clones own theirs.
        let waker = unsafe { Waker::new(std::ptr::from_ref(cx.waker()).cast(), &BORROWED) };
        future.as_mut().poll(&mut Context::from_waker(&waker))
    })
    .await
}

async fn borrowing_if<F: Future>(borrows: bool, future: F) -> F::Output {
    match borrows {
        true => borrowing(future).await,
        false => future.await,
    }
}

/// A connection with a window of 300 ms, and its silent peer.
fn connect(t: &Run) -> (IdleIo<Compat<DuplexStream>>, DuplexStream) {
    let (near, far) = duplex(64);
    (idle(t.ms(300)).io(near.compat()), far)
}

async fn start_a_read_and_drop_it(io: &mut (impl AsyncReadExt + Unpin)) {
    assert!(futures::poll!(io.read(&mut [0])).is_pending());
}

fn expiry(read: io::Result<usize>) -> Result<usize, Elapsed> {
    read.map_err(|error| error.downcast().unwrap())
}

async fn a_read_after_a_write_has_a_whole_window_under_any_mix_of_wakers(t: &Run) {
    let mixes = (0..8).map(|mix| {
        let run = t.clone();
        t.spawn(async move {
            let [first, write, second] = [1, 2, 4].map(|bit| mix & bit != 0);
            let (mut io, _peer) = connect(&run);
            borrowing_if(first, start_a_read_and_drop_it(&mut io)).await;
            borrowing_if(write, io.write_all(b"x")).await.unwrap();
            run.until(250).await;
            run.assert_expired(expiry(borrowing_if(second, io.read(&mut [0])).await), 550);
        })
    });
    futures::future::join_all(mixes).await;
}

/// As when a connection comes from a pool, whose task had been watching it for a close.
async fn a_read_has_a_whole_window_if_another_task_dropped_the_last(t: &Run) {
    let (mut io, _peer) = connect(t);
    let in_the_pool = t.spawn(async move {
        start_a_read_and_drop_it(&mut io).await;
        io
    });
    let mut io = in_the_pool.await;
    io.write_all(b"x").await.unwrap();
    t.until(250).await;
    t.assert_expired(expiry(io.read(&mut [0]).await), 550);
}

async fn a_waiting_read_is_cut_one_window_after_another_task_last_wrote(t: &Run) {
    let (io, _peer) = connect(t);
    let (mut reader, mut writer) = io.split();
    let read = t.spawn(borrowing(async move { reader.read(&mut [0]).await }));
    for n in 1..=4 {
        t.until(100 * n).await;
        borrowing(writer.write_all(b"x")).await.unwrap();
    }
    t.assert_expired(expiry(read.await), 700);
}

async fn a_waiting_read_is_cut_one_window_after_bytes_were_noted(t: &Run) {
    let watchdog = std::sync::Mutex::new(idle(t.ms(300)).watchdog());
    let silence = |_: &mut Context<'_>| Poll::<()>::Pending;
    let read = poll_fn(|cx| watchdog.lock().unwrap().watch(Read, cx, silence));
    let write = async {
        t.until(100).await;
        watchdog.lock().unwrap().touch_bytes(Write, 1);
    };
    t.assert_expired(futures::join!(borrowing(read), write).0, 400);
}

async fn sleeps_ticks_queues_and_timeouts_keep_their_times(t: &Run) {
    borrowing(async {
        let mut moved = sleep(t.ms(5_000));
        assert!(futures::poll!(&mut moved).is_pending());
        moved.reschedule(t.at(50));
        moved.await;
        t.assert_now(50);

        interval(t.ms(25)).take(3).count().await;
        t.assert_now(100);

        let mut queue = DelayQueue::new();
        queue.insert_at(t.at(150), ());
        queue.next().await.unwrap();
        t.assert_now(150);

        t.assert_expired(timeout(t.ms(50), pending::<()>()).await, 200);
    })
    .await;
}
