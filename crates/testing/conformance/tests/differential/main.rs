//! Random programs, run on `tokio::time` and on tickwheel under paused time, must log the same
//! events at the same instants. `differences` holds every exception, with a test for each.

mod differences;
mod interpreter;
mod overload;
mod program;
mod timers;

use std::rc::Rc;

use interpreter::{Event, run};
use program::Program;
use timers::{Tickwheel, Tokio, TokioWithOutermostRule};

/// `DIFFERENTIAL_PROGRAMS` sets another number, for a longer search.
fn programs() -> impl Iterator<Item = (u64, Rc<Program>)> {
    let count = std::env::var("DIFFERENTIAL_PROGRAMS").map_or(1_000, |count| {
        count.parse().expect("DIFFERENTIAL_PROGRAMS is a number")
    });
    (0..count).map(|seed| (seed, Rc::new(Program::from_seed(seed))))
}

#[test]
fn random_programs_fire_when_they_do_on_tokio() {
    let mut unseen = Vec::from(Event::ALL);
    for (seed, program) in programs() {
        let expected = run::<TokioWithOutermostRule>(&program);
        let logs = run::<Tickwheel>(&program);
        for (task, (ours, tokios)) in logs.iter().zip(&expected).enumerate() {
            let agreed = ours.iter().zip(tokios).take_while(|(a, b)| a == b).count();
            let (steps, meddling) = (&program.tasks[task], &program.meddling);
            assert_eq!(
                ours.get(agreed),
                tokios.get(agreed),
                "seed {seed}, task {task}, after {:?}\n{steps:?}\n{meddling:?}",
                &ours[..agreed]
            );
        }
        unseen.retain(|event| !logs.iter().flatten().any(|line| line.event == *event));
    }
    assert_eq!(unseen, [], "the programs never did these");
}

#[test]
fn random_programs_notice_a_rule_that_differs() {
    let differs = |program| run::<Tickwheel>(&program) != run::<Tokio>(&program);
    assert!(programs().any(|(_, program)| differs(program)));
}
