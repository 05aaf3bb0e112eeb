//! Runs the timer under embassy-executor, on a real interrupt. Any wrong result fails the run.

#![no_std]
#![no_main]

mod deadlines;
mod limits;
mod periods;
mod preemption;
mod slots;
mod urgent_executor;
#[cfg_attr(feature = "embassy", path = "wiring_embassy.rs")]
#[cfg_attr(not(feature = "embassy"), path = "wiring_alarm.rs")]
mod wiring;

use core::panic::PanicInfo;
use core::time::Duration;

use cortex_m_semihosting::hprintln;
use embassy_executor::Spawner;

use wiring::{SLOTS, TIMER};

/// Emulated time runs on while code does: at 16 million instructions a second, on any host.
const LATENESS_ALLOWED: Duration = Duration::from_millis(3);

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[track_caller]
fn assert_took(start: u64, millis: u64) {
    let (took, least) = (TIMER.now() - start, TIMER.ticks(ms(millis)));
    assert!(took >= least, "early: {took} of {least} ticks");
    let most = least + TIMER.ticks(LATENESS_ALLOWED);
    assert!(took <= most, "late: {took} of {least} ticks");
}

async fn sleep_on_time(millis: u64) {
    let start = TIMER.now();
    TIMER.sleep(ms(millis)).await;
    assert_took(start, millis);
}

macro_rules! run {
    ($($scenario:expr),* $(,)?) => {$(
        $scenario.await;
        assert_eq!(TIMER.available(), SLOTS, "a slot leaked");
        hprintln!("ok  {}", stringify!($scenario).split('(').next().unwrap_or_default());
    )*};
}

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    wiring::start();
    let urgent = urgent_executor::start();
    run![
        deadlines::a_moved_deadline_lets_longer_work_finish(),
        deadlines::a_steady_stream_outlasts_its_idle_limit(),
        deadlines::a_slow_stream_expires_before_its_first_chunk(),
        deadlines::a_stream_that_falls_silent_expires(),
        deadlines::a_deadline_can_be_removed_and_set_again(),
        deadlines::an_outer_expiry_is_not_the_inner_blocks(),
        deadlines::an_inner_expiry_lets_the_outer_block_go_on(),
        deadlines::a_handle_tells_how_its_block_ended(),
        deadlines::another_task_can_move_a_deadline_earlier(spawner),
        periods::an_interval_does_not_drift(),
        periods::a_late_tick_is_followed_by_a_burst_a_delay_or_a_skip(),
        periods::a_deadline_in_a_select_ends_among_other_due_sleeps(),
        periods::a_loop_that_has_fallen_behind_starves_nothing_and_times_out(spawner),
        periods::such_a_loop_times_out_under_a_foreign_block_on(),
        limits::a_foreign_block_on_is_woken(),
        limits::a_sleep_outlasts_the_hardware_counter(),
        limits::an_alarm_missed_while_a_task_sets_it_still_fires(),
        limits::an_alarm_missed_while_the_interrupt_sets_it_still_fires(),
        limits::no_short_delay_is_early_or_lost(),
        limits::a_reading_that_is_one_count_low_is_not_a_lap(),
        limits::a_sleep_moved_to_now_does_not_keep_the_processor_awake(),
        preemption::an_interrupt_keeps_a_block_alive_and_disturbs_no_other_timer(),
        portable::check_all(&TIMER, LATENESS_ALLOWED),
        slots::an_urgent_loop_leaves_time_for_a_watchdog(spawner, urgent),
        slots::an_urgent_timeout_lets_a_lower_task_reply(urgent),
        slots::a_sleep_takes_the_slot_of_an_interval_that_is_not_awaited(),
        slots::a_task_that_is_short_of_slots_shares_its_own(),
        slots::sleeps_with_no_deadline_take_no_slot(),
        // These two cause overflows, so they come after those that check for none.
        slots::scopes_leave_one_slot_for_sleeps(),
        slots::more_tasks_than_slots_lose_nothing(spawner),
    ];
    #[cfg(feature = "embassy")]
    run![
        wiring::embassy_timers_share_the_driver(),
        wiring::a_clock_that_steps_back_does_not_stall_the_executor(),
    ];
    firmware::exit(true);
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    firmware::report_panic(info)
}
