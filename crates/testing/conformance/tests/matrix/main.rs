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
//! TICKWHEEL_CELLS="relayed Timeout" cargo test -p conformance --test matrix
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

/// A row runs for every kind of limit. A variant that is about something more, such as a bare sleep,
/// follows it. The benchmarks measure lateness.
const ROWS: &[Row] = &[
    row!("collected late", backlogs::replies_are_collected_late).heavy(),
    row!("zero limit", backlogs::a_zero_limit_drains_a_channel),
    row!("sibling stalls", stalls::a_sibling_stalls),
    row!("zero sibling", stalls::a_sibling_has_a_zero_limit),
    row!("direct replies", stalls::requests_read_their_replies).heavy(),
    // A multi-thread runtime first runs the task that it woke last, which overtakes its relay.
    row!("relayed replies", stalls::replies_are_relayed)
        .heavy()
        .tokio(Tokio::SetsTheBar),
    row!("first poll", stalls::the_first_poll_is_after_a_stall),
    row!("select", stalls::a_limit_is_a_branch_of_a_select),
    // On the background timer a bare sleep goes by the clock, which keeps it precise.
    row!("bare sleep", stalls::a_limit_is_a_branch_of_a_select)
        .about(&[Kind::Tokio, Kind::BareSleep])
        .only_with_the_adapter(),
    row!("polled in a loop", stalls::a_loop_polls_the_limit)
        .heavy()
        .with_no_turn(),
    row!("root scope", stalls::a_root_scope_is_made_outside),
    row!("tokio's sleep", stalls::the_body_waits_for_tokios_sleep),
    row!("blocked worker", order::an_expired_task_blocks).workers(4),
    row!("second side", progress::the_second_side_has_progress),
    row!("second half", progress::the_second_half_has_progress).about(Kind::TWO_WAY),
    row!("one-way copy", progress::a_copy_has_progress_one_way).about(Kind::TWO_WAY),
    row!("backlog of ticks", backlogs::an_interval_is_far_behind),
    row!("backlog of expiries", backlogs::expiries_are_always_ready),
    row!("past sleeps", backlogs::a_past_sleep_beats_a_zero_limit).heavy(),
    row!("checkpoints", progress::a_busy_body_has_progress_once),
    row!("one instant", order::two_limits_share_an_instant).tokio(Tokio::Differs),
    row!("one stall", order::a_stall_passes_two_limits).tokio(Tokio::Differs),
    row!("old waits", backlogs::old_waits_are_awaited_in_turn).heavy(),
    row!("old deadlines", backlogs::old_deadlines_are_awaited_in_turn).heavy(),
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
