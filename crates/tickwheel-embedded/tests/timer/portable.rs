//! The timer through `tickwheel-traits`.

use std::time::Duration;

use tickwheel_embedded::{ManualAlarm, Timer};
use tickwheel_traits::{self as traits, Full};

use crate::board::{Board, forever, leak, ms};

#[test]
fn the_portable_library_runs_in_three_slots() {
    let board = Board::<3>::new();
    // Each of a check's limits gets a tick added, and one check has three in a row.
    board.block_on(portable::check_all(board.timer, ms(3)));
    assert_eq!((board.timer.available(), board.timer.overflows()), (3, 0));
}

#[test]
fn a_scope_with_no_slot_is_full_and_not_expired() {
    let board = Board::<2>::new();
    let _holder = board.watched(10, forever());
    let refused = traits::Timer::scope(&board.timer, ms(5), |_| forever());
    assert_eq!(refused.err(), Some(Full));
}

#[test]
fn the_time_is_rounded_down_at_any_rate() {
    fn time_at<const HZ: u64>(tick: u64) -> Duration {
        let timer: &Timer<_, 1> = leak(Timer::new(ManualAlarm::<HZ>::new()));
        timer.alarm().set_now(tick);
        traits::Timer::now(&timer)
    }

    assert_eq!(time_at::<32_768>(32_769), Duration::new(1, 30_517));
    assert_eq!(time_at::<1>(u64::MAX), Duration::from_secs(u64::MAX));
    let almost_a_second = Duration::new(0, 999_999_999);
    assert_eq!(time_at::<{ u64::MAX }>(u64::MAX - 1), almost_a_second);
}

#[test]
fn the_library_can_be_sent_to_another_core() {
    let board = Board::<3>::new();
    let checks = portable::check_all(board.timer, ms(3));
    let other_core = std::thread::spawn(move || board.block_on(checks));
    other_core.join().unwrap();
}

#[test]
fn a_sleep_until_a_time_ends_on_the_first_tick_that_is_not_before_it() {
    let timer: &Timer<_, 1> = leak(Timer::new(ManualAlarm::<32_768>::new()));
    timer.advance_to(100);
    let tick_of = |when| traits::Timer::sleep_until(&timer, when).when();
    assert_eq!(tick_of(ms(1_000)), Some(32_768));
    assert_eq!(tick_of(ms(1_001)), Some(32_801));
    assert_eq!(tick_of(Duration::MAX), None);
}

#[test]
fn a_timeout_at_a_time_expires_on_the_first_tick_that_is_not_before_it() {
    let timer: &Timer<_, 1> = leak(Timer::new(ManualAlarm::<32_768>::new()));
    let block = traits::Timer::timeout_at(&timer, ms(1_001), forever());
    assert!(timer.block_on(block).is_err());
    assert_eq!(timer.now(), 32_801);
}

#[test]
fn a_timer_that_has_only_the_required_methods_gets_the_others() {
    #[derive(Clone)]
    struct Minimal<T>(T);

    impl<T: traits::Timer> traits::Timer for Minimal<T> {
        type Sleep = T::Sleep;
        type Deadline = T::Deadline;
        type Timeout<F: Future> = T::Timeout<F>;

        fn now(&self) -> Duration {
            self.0.now()
        }

        fn sleep(&self, duration: Duration) -> T::Sleep {
            self.0.sleep(duration)
        }

        fn timeout<F: Future>(&self, limit: Duration, future: F) -> T::Timeout<F> {
            self.0.timeout(limit, future)
        }

        fn scope<F: Future>(
            &self,
            limit: Duration,
            body: impl FnOnce(T::Deadline) -> F,
        ) -> Result<T::Timeout<F>, Full> {
            self.0.scope(limit, body)
        }
    }

    let board = Board::<3>::new();
    board.block_on(portable::check_all(Minimal(board.timer), ms(3)));
}
