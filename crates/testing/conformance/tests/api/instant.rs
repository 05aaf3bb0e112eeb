//! Arithmetic and conversions.

use std::time::{Duration, Instant as StdInstant};

use tickwheel::{Instant, Timer};

use crate::{HOUR, ms};

const ORIGIN: Instant = Instant::from_nanos(0);
const END: Instant = Instant::from_nanos(u64::MAX);
const YEAR: Duration = Duration::from_secs(365 * 86_400);

#[test]
fn arithmetic_agrees_with_wide_integers_at_every_magnitude() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut any = || random.u64(..) >> random.u32(..64);
    let narrow = |nanos: i128| u64::try_from(nanos).ok().map(Instant::from_nanos);
    for _ in 0..20_000 {
        let (a, b) = (Instant::from_nanos(any()), Instant::from_nanos(!any()));
        let step = Duration::new(any(), any() as u32 % 1_000_000_000);
        for (this, other) in [(a, b), (b, a), (a, a)] {
            let (nanos, wide_step) = (i128::from(this.as_nanos()), step.as_nanos() as i128);
            assert_eq!(this.checked_add(step), narrow(nanos + wide_step));
            assert_eq!(this.checked_sub(step), narrow(nanos - wide_step));
            assert_eq!(this + step, narrow(nanos + wide_step).unwrap_or(END));
            assert_eq!(this - step, narrow(nanos - wide_step).unwrap_or(ORIGIN));

            let gap = this.as_nanos().checked_sub(other.as_nanos());
            let gap = gap.map(Duration::from_nanos);
            assert_eq!(this.checked_duration_since(other), gap);
            assert_eq!(this >= other, gap.is_some());
            let (plain, saturating) = (Instant::duration_since, Instant::saturating_duration_since);
            let saturated = [this - other, plain(&this, other), saturating(&this, other)];
            assert_eq!(saturated, [gap.unwrap_or_default(); 3]);
        }
    }
}

#[test]
fn assigning_operators_saturate() {
    let mut instant = ORIGIN;
    instant += ms(3);
    instant -= ms(1);
    assert_eq!(instant.as_nanos(), 2_000_000);
    instant += Duration::MAX;
    assert_eq!(instant, END);
    instant -= Duration::MAX;
    assert_eq!(instant, ORIGIN);
}

#[test]
fn conversions_with_std_are_exact_both_ways() {
    let now = StdInstant::now();
    for offset in [Duration::ZERO, Duration::from_nanos(1), HOUR, 100 * YEAR] {
        let ours = Instant::from(now + offset);
        assert_eq!(ours - Instant::from(now), offset);
        assert_eq!(StdInstant::from(ours), now + offset);
    }
}

#[test]
fn conversions_saturate() {
    let now = StdInstant::now();
    // Not every platform has instants this far off.
    for (far, end) in [
        (now.checked_add(1_000 * YEAR), END),
        (now.checked_sub(1_000 * YEAR), ORIGIN),
    ] {
        assert!(far.is_none_or(|far| Instant::from(far) == end));
    }
    assert!(StdInstant::from(ORIGIN) <= now && now + 100 * YEAR < StdInstant::from(END));
}

#[test]
fn the_origin_lies_decades_back_and_the_end_centuries_ahead() {
    let now = Timer::background().now();
    assert!(now - ORIGIN > 20 * YEAR && END - now > 200 * YEAR);
}

#[test]
fn every_real_timer_reads_the_system_clock() {
    let runtime = crate::tokio_with_two_workers();
    let on_tokio = runtime.block_on(async { tickwheel_tokio::timer() });
    let others = [
        Timer::background(),
        tickwheel_smol::timer(),
        tickwheel_async_std::timer(),
    ];
    for timer in others.into_iter().chain([on_tokio]) {
        let (before, reading) = (StdInstant::now(), timer.now());
        assert!((before..=StdInstant::now()).contains(&reading.into()));
    }
}
