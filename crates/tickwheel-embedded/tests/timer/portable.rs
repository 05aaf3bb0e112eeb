//! The timer through `tickwheel-traits`.

use std::time::Duration;

use tickwheel_embedded::{Alarm, Timer};
use tickwheel_traits::{self as traits, Full};

use crate::board::{Board, forever, ms};

#[test]
fn the_portable_library_runs_in_three_slots() {
    let board = Board::<3>::new();
    // Each of a check's limits gets a tick added, and one check has three in a row.
    board.block_on(portable::check_all(board.timer, ms(3)));
    assert_eq!((board.timer.available(), board.timer.overflows()), (3, 0));
}

#[test]
fn a_scope_with_no_slot_is_full_and_not_expired() {
    let board = Board::<1>::new();
    let _holder = board.watched(10, forever());
    let refused = traits::Timer::scope(&board.timer, ms(5), |_| forever());
    assert_eq!(refused.err(), Some(Full));
}

#[test]
fn the_time_is_rounded_down_at_any_rate() {
    struct Stopped<const HZ: u64>(u64);

    impl<const HZ: u64> Alarm for Stopped<HZ> {
        const TICK_HZ: u64 = HZ;

        fn now(&self) -> u64 {
            self.0
        }

        fn set(&self, _: Option<u64>) {}
    }

    fn time_at<const HZ: u64>(tick: u64) -> Duration {
        let timer: &Timer<_, 1> = Box::leak(Box::new(Timer::new(Stopped::<HZ>(tick))));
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
