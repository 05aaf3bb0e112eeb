//! Seeded random programs in virtual time: blocks, shields, clean-ups, budgets and cancellations, with a
//! channel, a lock and loops of workers.
//!
//! Every shield in them has a limit, and four things must hold:
//! - A block ends within its deadline plus the limits of the shields and clean-ups that can hold it.
//! - No deadline drops a shield or a clean-up before its own limit.
//! - A message that was taken before a shield is not lost.
//! - Every call of `interruptible` that is polled hears of the end.
//!
//! `COMPOSITION_PROGRAMS` sets how many are run.

mod checks;
mod interpreter;
mod program;
mod world;

use program::Program;
use world::Coverage;

const PROGRAMS: u64 = 10_000;

#[test]
fn blocks_end_in_time_and_lose_no_shield_message_or_clean_up() {
    let programs = std::env::var("COMPOSITION_PROGRAMS").map_or(PROGRAMS, |count| {
        count.parse().expect("COMPOSITION_PROGRAMS is no number")
    });
    let coverage = Coverage::default();
    for seed in 0..programs {
        // The small ones come first, so that the first to fail is easy to read.
        let depth = 2 + 4 * seed / programs;
        let program = Program::random(&mut fastrand::Rng::with_seed(seed), depth);
        let run = std::panic::AssertUnwindSafe(|| world::run(&program, &coverage));
        let faults = std::panic::catch_unwind(run).unwrap_or_else(|_| vec!["it panicked".into()]);
        assert!(faults.is_empty(), "seed {seed}: {faults:#?}\n{program:#?}");
    }
    assert!(
        coverage.rarest() > programs / 100,
        "the programs test too little: {coverage:?}"
    );
}
