//! Conversions between durations and ticks.

use core::time::Duration;

use crate::Alarm;

/// The deadline of a timer that has none. No clock gets this far.
pub(crate) const NEVER: u64 = u64::MAX;

const NANOS_PER_SECOND: u32 = 1_000_000_000;

#[inline]
pub(crate) fn unless_never(when: u64) -> Option<u64> {
    (when != NEVER).then_some(when)
}

/// Rounds up, and saturates. It divides only at compile time: small chips do that in software.
#[inline]
pub(crate) fn from_duration<A: Alarm>(duration: Duration) -> u64 {
    const BILLION: u64 = NANOS_PER_SECOND as u64;
    let whole_per_nano = const { A::TICK_HZ / BILLION };
    let billionths_per_nano = const { (A::TICK_HZ % BILLION) as u32 };
    let fraction_per_nano = const { ((A::TICK_HZ % BILLION) << 32) / BILLION };

    let nanos = duration.subsec_nanos();
    // The estimate is less than 1.25 ticks too low. So its error, in billionths of a tick, fits in
    // 32 bits, and wrapping arithmetic finds it exactly.
    let estimate = ((u64::from(nanos) * fraction_per_nano) >> 32) as u32;
    let left_over = nanos
        .wrapping_mul(billionths_per_nano)
        .wrapping_sub(estimate.wrapping_mul(NANOS_PER_SECOND));
    let rounded_up = estimate + u32::from(left_over > 0) + u32::from(left_over > NANOS_PER_SECOND);

    let of_nanos = u64::from(nanos) * whole_per_nano + u64::from(rounded_up);
    if duration.as_secs() > const { u64::MAX / A::TICK_HZ } {
        return NEVER;
    }
    (duration.as_secs() * A::TICK_HZ).saturating_add(of_nanos)
}

/// Rounds down to a nanosecond. It divides, so only firmware that calls it pays for that in flash.
pub(crate) fn to_duration<A: Alarm>(ticks: u64) -> Duration {
    let rest = ticks % A::TICK_HZ;
    let nanos = match rest.checked_mul(NANOS_PER_SECOND.into()) {
        Some(product) => (product / A::TICK_HZ) as u32,
        None => (u128::from(rest) * u128::from(NANOS_PER_SECOND) / u128::from(A::TICK_HZ)) as u32,
    };
    Duration::new(ticks / A::TICK_HZ, nanos)
}

/// How far the clock must count for `limit` to have surely passed.
#[inline]
pub(crate) fn covering<A: Alarm>(limit: Duration) -> u64 {
    let ticks = from_duration::<A>(limit);
    // The current tick may be all but over, so it doesn't count.
    ticks.saturating_add(u64::from(ticks > 0))
}

/// The first tick at which `limit` has surely passed.
#[inline]
pub(crate) fn after<A: Alarm>(alarm: &A, limit: Option<Duration>) -> u64 {
    limit.map_or(NEVER, |limit| {
        alarm.now().saturating_add(covering::<A>(limit))
    })
}
