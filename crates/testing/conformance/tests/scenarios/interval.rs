//! Ticks at a fixed period.

use conformance::{Run, on_every_executor};
use futures::{FutureExt, StreamExt};
use tickwheel::{Instant, MissedTickBehavior, interval, interval_at, timeout, timeout_at};

on_every_executor![
    the_first_tick_is_at_once,
    work_between_ticks_causes_no_drift,
    an_interval_is_a_stream_of_scheduled_times,
    a_cancelled_wait_loses_no_tick,
    a_reschedule_moves_every_later_tick,
    an_interval_with_no_deadline_is_paused,
    burst_gives_every_missed_tick_at_once,
    delay_starts_the_schedule_again,
    skip_leaves_out_missed_ticks_and_keeps_the_schedule,
    a_new_period_applies_after_the_next_tick,
    skip_keeps_to_the_schedule_of_a_new_period,
];

async fn the_first_tick_is_at_once(t: &Run) {
    let mut ticks = interval(t.ms(60_000));
    let first = ticks.tick().now_or_never().unwrap();
    t.assert_instant(first, 0);
    assert_eq!(ticks.when(), Some(first + ticks.period()));
    assert_eq!(ticks.missed_tick_behavior(), MissedTickBehavior::Burst);
}

async fn work_between_ticks_causes_no_drift(t: &Run) {
    let mut ticks = interval_at(t.at(0), t.ms(10));
    for ms in (0..=300).step_by(10) {
        assert_eq!(ticks.tick().await, t.at(ms));
        t.assert_has_come(t.at(ms));
        t.assert_now(ms);
        t.work(3).await;
    }
}

async fn an_interval_is_a_stream_of_scheduled_times(t: &Run) {
    let ticks: Vec<_> = interval_at(t.at(50), t.ms(20)).take(3).collect().await;
    assert_eq!(ticks, [50, 70, 90].map(|ms| t.at(ms)));
    t.assert_now(90);
}

async fn a_cancelled_wait_loses_no_tick(t: &Run) {
    let (mut ticks, mut seen) = (interval_at(t.at(50), t.ms(50)), Vec::new());
    while seen.len() < 3 {
        seen.extend(timeout(t.ms(7), ticks.tick()).await);
    }
    assert_eq!(seen, [50, 100, 150].map(|ms| t.at(ms)));
}

async fn a_reschedule_moves_every_later_tick(t: &Run) {
    let mut ticks = interval_at(t.at(60_000), t.ms(50));
    assert_eq!(ticks.tick().now_or_never(), None);
    ticks.reschedule(t.at(30));
    assert_eq!(
        [ticks.tick().await, ticks.tick().await],
        [t.at(30), t.at(80)]
    );

    ticks.reschedule_in(t.ms(120));
    let moved = ticks.tick().await;
    t.assert_instant(moved, 200);
    assert_eq!(ticks.tick().await, moved + t.ms(50));
}

async fn an_interval_with_no_deadline_is_paused(t: &Run) {
    let mut ticks = interval(t.ms(10));
    ticks.reschedule(None);
    t.assert_expired(timeout_at(t.at(50), ticks.tick()).await, 50);
    ticks.reschedule(t.at(60));
    assert_eq!(ticks.tick().await, t.at(60));
}

/// The next three ticks of a 200 ms schedule that was left alone from its start until 450 ms.
async fn ticks_after_a_gap(t: &Run, behavior: MissedTickBehavior) -> Vec<Instant> {
    let mut ticks = interval_at(t.at(200), t.ms(200));
    ticks.set_missed_tick_behavior(behavior);
    t.until(450).await;
    ticks.take(3).collect().await
}

async fn burst_gives_every_missed_tick_at_once(t: &Run) {
    let ticks = ticks_after_a_gap(t, MissedTickBehavior::Burst).await;
    assert_eq!(ticks, [200, 400, 600].map(|ms| t.at(ms)));
    t.assert_now(600);
}

async fn delay_starts_the_schedule_again(t: &Run) {
    let ticks = ticks_after_a_gap(t, MissedTickBehavior::Delay).await;
    assert_eq!(ticks[0], t.at(200));
    t.assert_instant(ticks[1], 650);
    t.assert_instant(ticks[2], 850);
}

async fn skip_leaves_out_missed_ticks_and_keeps_the_schedule(t: &Run) {
    let ticks = ticks_after_a_gap(t, MissedTickBehavior::Skip).await;
    assert_eq!(ticks, [200, 600, 800].map(|ms| t.at(ms)));
}

async fn a_new_period_applies_after_the_next_tick(t: &Run) {
    let mut ticks = interval_at(t.at(0), t.ms(100));
    ticks.tick().await;
    ticks.set_period(t.ms(30));
    assert_eq!(ticks.period(), t.ms(30));
    let ticks: Vec<_> = ticks.take(3).collect().await;
    assert_eq!(ticks, [100, 130, 160].map(|ms| t.at(ms)));
    t.assert_now(160);
}

async fn skip_keeps_to_the_schedule_of_a_new_period(t: &Run) {
    let mut ticks = interval_at(t.at(0), t.ms(10));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    ticks.set_period(t.ms(200));
    t.until(250).await;
    assert_eq!(
        [ticks.tick().await, ticks.tick().await],
        [t.at(0), t.at(400)]
    );
}
