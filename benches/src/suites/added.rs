//! What a limit adds to a whole program: its cost with the limits, less its cost without.

use std::time::Duration;

use futures::future::BoxFuture;

use super::blocks::LIMIT;
use super::count::COUNTED_OPERATIONS;
use super::in_tasks::{beside_the_clock, busy_runtime, runtime_with_timers, time_task};
use super::{Count, CountedSide, Side, Suite};
use crate::Adapter;
use crate::runtimes::Scheduler::{self, OneThread};

/// Makes a program that does this many operations, which must be a multiple of 1,000.
pub(super) type Program = fn(u64) -> BoxFuture<'static, ()>;

/// `bare` is the sides' program with no limit.
pub(super) fn suite(
    name: String,
    adapter: Adapter,
    operations: u64,
    sides: &[(&'static str, Scheduler, Program)],
    bare: Program,
) -> Suite {
    let is_on_one_thread = sides
        .iter()
        .all(|&(_, scheduler, _)| scheduler == OneThread);
    let count = is_on_one_thread.then(|| Count {
        baseline: Some(counted("(no limit)", bare)),
        ..Count::new(
            sides
                .iter()
                .map(|&(name, _, program)| counted(name, program)),
        )
    });
    let timed = |&(name, scheduler, program)| timed(name, scheduler, operations, program, bare);
    beside_the_clock(Suite {
        adapter,
        operations,
        span: Duration::from_millis(400),
        count,
        ..Suite::new(name, sides.iter().map(timed).collect())
    })
}

/// The time that `program` takes beyond that of `bare`.
fn timed(
    name: &'static str,
    scheduler: Scheduler,
    operations: u64,
    program: Program,
    bare: Program,
) -> Side {
    Side::new(name, move || {
        let runtime = busy_runtime(scheduler);
        Box::new(move |iterations| {
            // The two take turns, so that a change in the machine's speed falls on both.
            let (mut whole, mut without) = (Duration::ZERO, Duration::ZERO);
            for _ in 0..iterations {
                whole += time_task(&runtime, program(operations));
                without += time_task(&runtime, bare(operations));
            }
            // criterion refuses a time of zero.
            whole.saturating_sub(without).max(Duration::from_nanos(1))
        })
    })
}

fn counted(name: &'static str, program: Program) -> CountedSide {
    CountedSide::new(name, move || {
        // The other timers are still due before the limit, but not during the count, which would
        // then grow with the load on the machine.
        let runtime = runtime_with_timers(OneThread, LIMIT / 2);
        time_task(&runtime, program(COUNTED_OPERATIONS / 10));
        Box::new(move || {
            time_task(&runtime, program(COUNTED_OPERATIONS));
            COUNTED_OPERATIONS
        })
    })
}
