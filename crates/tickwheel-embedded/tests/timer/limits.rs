//! From durations to ticks.

use std::time::Duration;

use embedded_hal_async::delay::DelayNs;
use tickwheel_embedded::{ManualAlarm, Timer};

use crate::board::{board, ms};

fn check_rounding<const HZ: u64>() {
    let timer = Timer::<ManualAlarm<HZ>, 0>::new(ManualAlarm::new());
    let mut rng = fastrand::Rng::with_seed(HZ);
    for _ in 0..20_000 {
        let seconds = rng.choice([0, u64::MAX / HZ, u64::MAX]).unwrap() >> rng.u32(0..3).pow(5);
        // Rounding goes wrong first beside a whole tick.
        let on_a_tick = (u128::from(rng.u64(0..=HZ)) * 1_000_000_000 / u128::from(HZ)) as u32;
        let nanos = (on_a_tick + rng.u32(0..3)).clamp(1, 1_000_000_000) - 1;
        let limit = Duration::new(seconds, nanos);
        let of_nanos = (u128::from(nanos) * u128::from(HZ)).div_ceil(1_000_000_000);
        let exact = u128::from(seconds) * u128::from(HZ) + of_nanos;
        let expected = u64::try_from(exact).unwrap_or(u64::MAX);
        assert_eq!(timer.ticks(limit), expected, "{limit:?} at {HZ} Hz");
    }
}

#[test]
fn durations_round_up_to_ticks_and_saturate_at_any_rate() {
    check_rounding::<1>();
    check_rounding::<1_000>();
    check_rounding::<32_768>();
    check_rounding::<1_000_000>();
    check_rounding::<14_745_600>();
    check_rounding::<999_999_999>();
    check_rounding::<1_000_000_000>();
    check_rounding::<5_242_880_000>();
    check_rounding::<{ u64::MAX }>();
}

#[test]
fn the_tick_under_way_does_not_count_towards_a_limit() {
    let board = board();
    board.go_to(10);
    let when = |limit| board.timer.sleep(limit).when();
    assert_eq!(when(Duration::from_nanos(1)), Some(12));
    assert_eq!(when(ms(1)), Some(12));
    assert_eq!(when(Duration::from_micros(1_001)), Some(13));
}

#[test]
fn a_zero_limit_is_due_at_once() {
    let board = board();
    board.go_to(10);
    assert_eq!(board.block_on(board.timer.sleep(ms(0))), ((), 10));
}

#[test]
fn a_limit_starts_at_the_call_and_not_at_the_first_poll() {
    let board = board();
    let sleep = board.timer.sleep(ms(30));
    board.go_to(20);
    assert_eq!(board.block_on(sleep), ((), 31));
}

#[test]
fn a_delay_in_any_unit_is_the_sleep_of_that_length() {
    let board = board();
    let mut delay = board.timer;
    let whole_seconds = [1_000, 1_000_000, 1_000_000_000, 4_000_000_000];
    let beside = whole_seconds.into_iter().flat_map(|n| [n - 1, n, n + 1]);
    for units in beside.chain([0, 1, u32::MAX]) {
        let end = |limit| board.timer.sleep(limit).when().unwrap();
        let expected = end(Duration::from_nanos(units.into()));
        assert_eq!(board.block_on(delay.delay_ns(units)).1, expected);
        let expected = end(Duration::from_micros(units.into()));
        assert_eq!(board.block_on(delay.delay_us(units)).1, expected);
        let expected = end(ms(units.into()));
        assert_eq!(board.block_on(delay.delay_ms(units)).1, expected);
    }
}
