//! Seeded random programs of blocks, shields, graces, budgets and cancellations, in virtual time.
//!
//! Every shield in them has a limit, and two things must hold:
//! - A block ends within its deadline plus the limits of the shields and the graces that can hold it.
//! - A shield that has begun is not dropped by a deadline before its own limit.

mod interpreter;
mod program;

use interpreter::Findings;
use program::Step;

const PROGRAMS: u64 = 20_000;

#[test]
fn blocks_end_in_time_and_shields_are_never_cut_short() {
    let (mut graces, mut holds) = (0, 0);
    for seed in 0..PROGRAMS {
        // The small ones come first, so that the first to fail is easy to read.
        let depth = 2 + 4 * seed / PROGRAMS;
        let program = Step::root(&mut fastrand::Rng::with_seed(seed), depth);
        let run = std::panic::catch_unwind(|| interpreter::run(&program));
        let Findings {
            faults,
            graces_begun,
            shields_past_a_deadline,
        } = run.unwrap_or_else(|_| panic!("seed {seed} panicked: {program:#?}"));
        assert!(faults.is_empty(), "seed {seed}: {faults:#?}\n{program:#?}");
        graces += graces_begun;
        holds += shields_past_a_deadline;
    }
    assert!(
        graces > 100 && holds > 100,
        "the programs test too little: {graces} graces, {holds} shields past a deadline"
    );
}
