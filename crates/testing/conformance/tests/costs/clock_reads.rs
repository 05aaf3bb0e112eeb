//! What reads no clock.

use std::future::pending;
use std::pin::pin;

use conformance::Task;
use futures::{FutureExt, StreamExt};
use tickwheel_tokio::IdleExt;

use crate::{ByHand, HOUR, ms};

#[test]
fn expired_reads_no_clock() {
    let ByHand { clock, timer, .. } = &ByHand::new();
    let mut block = timer.timeout(ms(1), pending::<()>());
    let deadline = block.deadline();
    clock.advance(HOUR);
    assert_eq!(clock.reads_in(|| assert!(!deadline.expired())), 0);
    assert!(Task::default().poll(&mut block).is_ready());
    assert_eq!(clock.reads_in(|| assert!(deadline.expired())), 0);
}

#[test]
fn moving_later_to_an_instant_reads_no_clock() {
    let ByHand { clock, timer, .. } = &ByHand::new();
    let (later, mut nap) = (timer.now() + HOUR, timer.sleep(ms(1)));
    let block = timer.timeout(ms(1), pending::<()>());
    let deadline = block.deadline();
    Task::default().wait_on(&mut nap);
    assert_eq!(clock.reads_in(|| nap.reschedule(later)), 0);
    assert_eq!(clock.reads_in(|| deadline.reschedule(later).unwrap()), 0);
    assert_eq!(clock.reads_in(|| deadline.reschedule_in(HOUR).unwrap()), 1);
}

#[test]
fn a_stream_with_no_total_reads_no_clock_while_items_are_ready() {
    let ByHand { clock, timer, .. } = &ByHand::new();
    let (sender, receiver) = futures::channel::mpsc::unbounded();
    let mut items = timer.idle(ms(200)).stream(receiver);
    for _ in 0..2 {
        (0..100).for_each(|n| sender.unbounded_send(n).unwrap());
        let take_all = || assert_eq!((&mut items).take(100).count().now_or_never(), Some(100));
        assert_eq!(clock.reads_in(take_all), 0);
        assert!(clock.reads_in(|| Task::default().wait_on(&mut items.next())) > 0);
    }
}

/// Every operation of a wrapper, on a cursor that is always ready.
macro_rules! use_fully {
    ($io:expr, $close:ident) => {
        let operations = async {
            let mut io = $io;
            io.read_exact(&mut [0; 2]).await?;
            io.read_until(b'\n', &mut Vec::new()).await?;
            io.write_all(b"more").await?;
            assert_eq!(io.write_vectored(&[std::io::IoSlice::new(b"!")]).await?, 1);
            io.flush().await?;
            io.$close().await
        };
        operations.now_or_never().unwrap().unwrap();
    };
}

#[test]
fn io_with_no_total_reads_no_clock_while_it_is_ready() {
    let ByHand { clock, timer, .. } = &ByHand::new();
    let (limits, text) = (timer.idle(ms(200)), || b"a line\n".to_vec());
    let reads = clock.reads_in(|| {
        {
            use futures::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, Cursor};
            use_fully!(limits.io(Cursor::new(text())), close);
        }
        use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
        use_fully!(limits.tokio_io(std::io::Cursor::new(text())), shutdown);
    });
    assert_eq!(reads, 0);
}

#[test]
fn a_touch_reads_the_clock_only_outside_its_own_block() {
    let ByHand { clock, timer, .. } = &ByHand::new();
    let mut other_activity = None;
    let _other = timer.idle(ms(200)).scope(|activity| {
        other_activity = Some(activity);
        pending::<()>()
    });
    let other_activity = other_activity.unwrap();
    assert_eq!(clock.reads_in(|| other_activity.touch()), 1);

    let block = pin!(timer.idle(ms(200)).scope(async |activity| {
        let own = clock.reads_in(|| (0..100).for_each(|_| activity.touch()));
        (own, clock.reads_in(|| other_activity.touch()))
    }));
    assert_eq!(block.now_or_never(), Some(Ok((0, 1))));
}

#[test]
fn a_minimum_rate_reads_the_clock_only_around_a_wait() {
    use futures::{AsyncReadExt, TryStreamExt};

    let ByHand { clock, timer, .. } = &ByHand::new();
    let (sender, receiver) = futures::channel::mpsc::unbounded();
    let mut io = timer
        .idle(ms(200))
        .min_rate(1_000)
        .io(receiver.into_async_read());
    Task::default().wait_on(&mut io.read(&mut [0]));
    clock.advance(ms(50));
    sender.unbounded_send(Ok([0; 101])).unwrap();

    let mut read = || io.read_exact(&mut [0]).now_or_never().unwrap().unwrap();
    assert_eq!(clock.reads_in(&mut read), 1);
    assert_eq!(clock.reads_in(|| (0..100).for_each(|_| read())), 0);
}
