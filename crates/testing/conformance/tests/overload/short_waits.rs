//! Limits that are used up by many waits, each of which is shorter than the timer's own lateness.
//!
//! They run on the background timer, whose second look is the longest wait for an expiry.

use std::io;
use std::time::Duration;

use conformance::yield_once;
use futures::{AsyncReadExt, StreamExt, TryStreamExt, stream};
use tickwheel::{Deadline, Elapsed, ElapsedKind, Timer};

use crate::ms;

const LIMIT: Duration = ms(20);

/// These take twenty times the limit. Only a hold-up of the thread makes one of them long.
const WAITS: usize = 2_000;

async fn short_wait() {
    let end = std::time::Instant::now() + Duration::from_micros(200);
    while std::time::Instant::now() < end {
        yield_once().await;
    }
}

/// How many waits a scope lasts for, if `after_each` is called between them.
fn waits_before_expiry(after_each: impl Fn(&Deadline)) -> usize {
    let mut waits = 0;
    let block = Timer::background().scope(LIMIT, async |deadline| {
        while waits < WAITS {
            short_wait().await;
            waits += 1;
            after_each(&deadline);
        }
    });
    _ = futures::executor::block_on(block);
    waits
}

#[test]
fn a_scope_that_is_suspended_between_its_waits_expires() {
    let waits = waits_before_expiry(|deadline| drop(deadline.suspend()));
    assert!(waits < WAITS / 4, "{waits}");
}

#[test]
fn a_scope_that_is_given_what_is_left_after_each_wait_expires() {
    let waits = waits_before_expiry(|it| it.reschedule_in(it.remaining()).unwrap());
    assert!(waits < WAITS / 4, "{waits}");
}

#[test]
fn a_peer_at_a_tenth_of_the_minimum_rate_expires() {
    let chunk = async |()| {
        short_wait().await;
        io::Result::Ok([0; 20])
    };
    let peer = stream::repeat(()).take(WAITS / 4).then(chunk).boxed();
    let limits = Timer::background().idle(LIMIT).min_rate(1_000_000);
    let mut peer = limits.io(peer.into_async_read());
    let error = futures::executor::block_on(peer.read_to_end(&mut Vec::new())).unwrap_err();
    let kind = error.downcast::<Elapsed>().unwrap().kind();
    assert!(
        matches!(kind, ElapsedKind::Rate | ElapsedKind::Idle),
        "{kind:?}"
    );
}
