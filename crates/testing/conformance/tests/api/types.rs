//! Traits and sizes, which users' code depends on without naming them.

use std::error::Error;
use std::fmt::Debug;
use std::future::{Pending, pending};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

use futures::future::FusedFuture;
use futures::stream::{self, FusedStream};
use tickwheel::*;

/// Compiles only if each type meets the bounds.
macro_rules! assert_impl {
    ([$($bounds:tt)+] for $($type:ty),+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            $(check::<$type>();)+
        };
    };
}

/// Compiles only if the type doesn't meet the bound: if it did, the call would be ambiguous.
macro_rules! assert_not_impl {
    ([$($bound:tt)+] for $type:ty) => {
        const _: () = {
            trait Either<Which> {
                fn check() {}
            }
            impl<T> Either<()> for T {}
            impl<T: $($bound)+> Either<u8> for T {}
            let _ = <$type as Either<_>>::check;
        };
    };
}

type Body = Pending<()>;
type Items = stream::Pending<()>;

assert_impl!([Send + Sync + Unpin + Debug + 'static] for
    Sleep, Timeout<Body>, WithCurrent<Body>, Shield<Body>, Detach<Body>, Checkpoint, Suspension,
    Interval, Tick<'static>, DelayQueue<u8>, Expired<u8>, Watchdog, IdleStream<Items>, IdleIo<Vec<u8>>,
    tickwheel_tokio::IdleIo<Vec<u8>>, driver::Driver, driver::WeakTimer, Run<Body>, Ended,
    IdleSink<Vec<u8>>, Interruptible<Body>, CleanUp<Body>, Ending, Busy
);
assert_impl!([Clone + Send + Sync + Debug + UnwindSafe + RefUnwindSafe + 'static] for
    Timer, Deadline, Activity, Idle, ManualClock, Budget
);
assert_impl!([Copy + Ord + Hash + Debug + From<std::time::Instant> + Into<std::time::Instant>] for
    Instant
);
assert_impl!([Copy + Eq + Hash + Debug] for Key, ElapsedKind, MissedTickBehavior, Direction);
assert_impl!([Error + Clone + Eq + Send + Sync + Into<std::io::Error>] for Elapsed);
assert_impl!([Error + Copy + Eq + Send + Sync + Into<std::io::Error>] for
    RescheduleError, tickwheel_tokio::NoTimer
);
assert_impl!([Error + Copy + Eq + Send + Sync] for StaleKey);
assert_impl!([IntoDeadline] for Instant, std::time::Instant, Option<Instant>);
assert_impl!([FusedFuture] for
    Sleep, Timeout<Body>, Run<Body>, Interruptible<Body>, CleanUp<Body>, Ended, Checkpoint,
    Tick<'static>, Shield<Sleep>, Detach<Sleep>, WithCurrent<Sleep>
);
assert_impl!([UnwindSafe + RefUnwindSafe] for Ending, Busy);
assert_impl!([Default] for Budget);
assert_impl!([Copy + Eq + Send + Sync + Debug] for Stats);
assert_impl!([FusedStream] for Interval, DelayQueue<u8>, IdleStream<Items>, IdleSink<Items>);
assert_impl!([Unpin] for DelayQueue<std::marker::PhantomPinned>);

// With any of these, `?` would pass an ending up as if the work had completed.
assert_not_impl!([Error] for Ending);
assert_not_impl!([Into<Elapsed>] for Ending);
assert_not_impl!([Into<std::io::Error>] for Ending);
assert_not_impl!([Into<Box<dyn Error>>] for Ending);

#[test]
fn a_call_that_is_polled_after_it_has_returned_says_so() {
    let (mut call, task) = (
        interruptible(std::future::ready(())),
        conformance::Task::default(),
    );
    assert!(task.poll(&mut call).is_ready());
    let message = conformance::panic_message(|| task.poll(&mut call));
    assert_eq!(
        message,
        "an `Interruptible` was polled after it had returned"
    );
}

#[test]
fn a_fused_future_is_terminated_once_it_has_returned() {
    async fn check(mut future: impl FusedFuture + Unpin) {
        assert!(!future.is_terminated());
        (&mut future).await;
        assert!(future.is_terminated());
    }
    let (clock, limit) = (ManualClock::new(), crate::ms(1));
    clock.block_on(async {
        check(interruptible(sleep(limit))).await;
        let heard = async || timeout(limit, interruptible(pending::<()>())).await;
        check(heard().await.unwrap().unwrap_err().stop()).await;
        let ending = heard().await.unwrap().unwrap_err();
        check(ending.clean_up(limit, sleep(limit))).await;
        let budget = timeout(limit, async {}).deadline().budget();
        check(budget.ended()).await;
        check(checkpoint()).await;
        check(interval(limit).tick()).await;
        check(shield(sleep(limit))).await;
        check(detach(sleep(limit))).await;
        check(clock.timer().with_current(sleep(limit))).await;
    });
}

#[test]
fn the_default_budget_has_no_end() {
    let budget = Budget::default();
    assert_eq!((budget.when(), budget.check()), (None, Ok(())));
}

#[test]
fn a_sleep_and_a_timeout_are_smaller_than_those_of_tokio() {
    assert!(size_of::<Sleep>() <= 56, "{}", size_of::<Sleep>());
    assert!(
        size_of::<Timeout<()>>() <= 96,
        "{}",
        size_of::<Timeout<()>>()
    );
    assert!(size_of::<Sleep>() < size_of::<tokio::time::Sleep>());
    assert!(size_of::<Timeout<()>>() < size_of::<tokio::time::Timeout<()>>());
}

#[test]
fn a_timeout_holds_its_body_once() {
    assert!(size_of::<Timeout<[u8; 4_096]>>() <= 4_096 + 104);
}

#[test]
fn a_run_holds_its_body_once() {
    assert!(size_of::<Run<[u8; 4_096]>>() <= 4_096 + 160);
}

#[test]
fn a_call_and_a_clean_up_hold_their_work_once() {
    assert!(size_of::<Interruptible<[u8; 4_096]>>() <= 4_096 + 160);
    assert!(size_of::<CleanUp<[u8; 4_096]>>() <= 4_096 + 320);
}

#[test]
fn an_instant_is_eight_bytes() {
    assert_eq!(size_of::<Instant>(), 8);
}

#[test]
fn a_body_may_borrow_and_need_not_be_send() {
    let local = std::rc::Rc::new(7);
    let clock = ManualClock::new();
    let block = clock
        .timer()
        .scope(None, async |_| shield(async { *local }).await);
    assert_eq!(clock.block_on(block), Ok(7));
}
