//! The tests of a user's project, which `stand-in` builds outside the checkout with futures-timer patched.

use std::future::{pending, poll_fn, ready};
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use futures::executor::block_on;
use futures::future::{Either, select};
use futures::{FutureExt, poll};
use futures_bounded::FuturesSet;
use futures_timer::Delay;
use governor::clock::{Clock, ReasonablyRealtime};
use governor::{Quota, RateLimiter};
use tickwheel::{ManualClock, Timer};

const MOMENT: Duration = Duration::from_millis(20);
const HOUR: Duration = Duration::from_secs(3_600);

/// How long `future` takes by the current timer.
async fn time(future: impl Future) -> Duration {
    let start = tickwheel::now();
    future.await;
    tickwheel::now() - start
}

async fn expire_in_futures_bounded(limit: Duration) {
    let mut set = FuturesSet::new(move || futures_bounded::Delay::futures_timer(limit), 1);
    assert!(set.try_push(pending::<()>()).is_ok());
    assert!(poll_fn(|cx| set.poll_unpin(cx)).await.is_err());
}

#[test]
fn a_delay_has_the_original_s_traits() {
    fn check<T: Future<Output = ()> + std::fmt::Debug + Send + Sync + Unpin + 'static>() {}
    check::<Delay>();
}

#[test]
fn a_delay_can_be_reset_either_way_and_after_it_has_ended() {
    ManualClock::new().block_on(async {
        let mut delay = Delay::new(Duration::MAX);
        assert!(poll!(&mut delay).is_pending());
        for (first, then) in [(HOUR, MOMENT), (MOMENT, HOUR), (HOUR, Duration::ZERO)] {
            delay.reset(first);
            assert!(poll!(&mut delay).is_pending());
            delay.reset(then);
            assert_eq!(time(&mut delay).await, then);
            assert_eq!((&mut delay).now_or_never(), Some(()));
        }
    });
}

#[tokio::test]
async fn a_delay_that_came_due_during_a_wait_wins_a_biased_select() {
    for round in 0..100 {
        let delay = Delay::new(Duration::from_millis(1));
        tokio::time::sleep(Duration::from_millis(8)).await;
        let winner = select(delay, ready(())).await;
        assert!(matches!(winner, Either::Left(_)), "round {round}");
    }
}

#[test]
fn a_finished_delay_stays_ready() {
    block_on(async {
        let mut delay = Delay::new(MOMENT);
        (&mut delay).await;
        for _ in 0..1_000 {
            assert!(poll!(&mut delay).is_ready());
        }
    });
}

#[test]
fn futures_bounded_runs_in_real_time() {
    let fired = Timer::background().stats().fired;
    assert!(block_on(time(expire_in_futures_bounded(10 * MOMENT))) >= 10 * MOMENT);
    assert!(Timer::background().stats().fired > fired);
}

#[test]
fn futures_bounded_runs_in_virtual_time() {
    let expiry = time(expire_in_futures_bounded(HOUR));
    assert_eq!(ManualClock::new().block_on(expiry), HOUR);
}

#[tokio::test(start_paused = true)]
async fn futures_bounded_runs_in_tokio_s_paused_time() {
    tickwheel_tokio::install();
    assert_eq!(time(expire_in_futures_bounded(HOUR)).await, HOUR);
}

#[tokio::test]
async fn a_delay_ends_though_its_runtime_is_blocked() {
    tickwheel_tokio::install();
    let start = Instant::now();
    block_on(Delay::new(MOMENT));
    assert!(start.elapsed() >= MOMENT);
}

#[test]
fn governor_runs_in_real_time() {
    let start = Instant::now();
    let limiter = RateLimiter::direct(Quota::with_period(MOMENT).unwrap());
    (0..4).for_each(|_| block_on(limiter.until_ready()));
    assert!(start.elapsed() >= 3 * MOMENT);
}

#[test]
fn governor_runs_in_virtual_time() {
    struct CurrentClock;

    impl Clock for CurrentClock {
        type Instant = Instant;

        fn now(&self) -> Instant {
            tickwheel::now().into()
        }
    }

    impl ReasonablyRealtime for CurrentClock {}

    let four_permits = async {
        let limiter =
            RateLimiter::direct_with_clock(Quota::per_hour(NonZeroU32::MIN), CurrentClock);
        for _ in 0..4 {
            limiter.until_ready().await;
        }
    };
    assert_eq!(ManualClock::new().block_on(time(four_permits)), 3 * HOUR);
}
