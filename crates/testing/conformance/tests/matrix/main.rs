//! The overload matrix: tokio under load, on the real clock.
//!
//! A *cell* is one row of the table below, with one kind of limit, on one flavor of runtime, in one
//! build. tokio's own timer is one of the kinds, as the control. The builds are with and without
//! the adapter installed, and the feature `paused` adds tokio's `test-util` to both. Nothing here
//! pauses the clock.
//!
//! A *stall* keeps the runtime's only thread until the limit has passed.
//!
//! To run some cells, give words that their names must all have:
//!
//! ```sh
//! TICKWHEEL_CELLS="M1 relayed Timeout" cargo test -p conformance --test matrix
//! ```

mod backlogs;
mod cell;
mod kind;
mod order;
mod progress;
mod source;
mod stalls;
mod table;

use kind::Kind;
use table::{Build, Row, Tokio};

macro_rules! row {
    ($name:literal, $scenario:path) => {
        Row::new($name, |cell| Box::pin($scenario(cell)))
    };
}

/// A row runs for every kind of limit. Where it is about something more, such as a bare sleep, a
/// second row of the same number has that. Lateness (M7) is measured by the benchmarks.
const ROWS: &[Row] = &[
    row!("M1 collected late", backlogs::replies_are_collected_late).heavy(),
    row!("M1 zero limit", backlogs::a_zero_limit_drains_a_channel),
    row!("M1 sibling", stalls::a_sibling_stalls),
    row!("M1 direct", stalls::requests_read_their_replies).heavy(),
    // A multi-thread runtime first runs the task that it woke last, which overtakes its relay.
    row!("M1 relayed", stalls::replies_are_relayed)
        .heavy()
        .tokio(Tokio::SetsTheBar),
    row!("M2 first poll", stalls::the_first_poll_is_after_a_stall),
    row!("M3 select", stalls::a_limit_is_a_branch_of_a_select),
    // On the background timer a bare sleep goes by the clock, which keeps it precise.
    row!("M3 bare sleep", stalls::a_limit_is_a_branch_of_a_select)
        .about(&[Kind::Tokio, Kind::BareSleep])
        .only_with_the_adapter(),
    row!("M4 polled in a loop", stalls::a_loop_polls_the_limit)
        .heavy()
        .with_no_turn(),
    row!("M5 root scope", stalls::a_root_scope_is_made_outside),
    row!("M6 tokio's sleep", stalls::the_body_waits_for_tokios_sleep),
    row!("M8 blocked worker", order::an_expired_task_blocks).workers(4),
    row!("M9 second side", progress::the_second_side_has_progress),
    row!("M9 halves", progress::the_second_half_has_progress).about(Kind::TWO_WAY),
    row!("M9 copy", progress::a_copy_has_progress_one_way).about(Kind::TWO_WAY),
    row!("M10 ticks", backlogs::an_interval_is_far_behind),
    row!("M10 expiries", backlogs::expiries_are_always_ready),
    row!("M11 past sleeps", backlogs::a_past_sleep_beats_a_zero_limit).heavy(),
    row!("M12 checkpoints", progress::a_busy_body_has_progress_once),
    row!("M13 one instant", order::two_limits_share_an_instant).tokio(Tokio::Differs),
    row!("M13 one stall", order::a_stall_passes_two_limits).tokio(Tokio::Differs),
    row!("M14 waiting", backlogs::old_waits_are_awaited_in_turn).heavy(),
    row!("M14 unpolled", backlogs::old_deadlines_are_awaited_in_turn).heavy(),
];

#[test]
fn with_no_adapter() {
    conformance::in_own_process(|| table::check(ROWS, Build::NoAdapter));
}

#[test]
fn with_the_adapter() {
    tickwheel_tokio::install();
    table::check(ROWS, Build::Adapter);
}
