//! What a program is made of. Times are in milliseconds, and few enough that ties are common.

use fastrand::Rng;

#[derive(Debug)]
pub enum Step {
    Sleep(u64),
    Hang,
    Checkpoint,
    InTurn(Vec<Step>),
    Join(Vec<Step>),
    /// Drops the rest when one ends.
    Select(Vec<Step>),
    /// Two items run at once, and none is polled while the consumer takes its step for a result.
    Buffered {
        items: Vec<Step>,
        consumer: Box<Step>,
    },
    Block {
        limit: u64,
        cancel: Option<Cancel>,
        body: Box<Step>,
    },
    /// `shield(timeout(limit, body))`.
    Shield {
        limit: u64,
        body: Box<Step>,
    },
    WithGrace {
        grace: u64,
        work: Box<Step>,
        clean_up: Box<Step>,
    },
    /// A task under the budget, which the step waits for.
    Child(Box<Step>),
}

/// Another task waits for `after`, and then cancels the block with this much notice.
#[derive(Clone, Copy, Debug)]
pub struct Cancel {
    pub after: u64,
    pub notice: u64,
}

fn time(rng: &mut Rng) -> u64 {
    100 * rng.u64(0..=6)
}

impl Step {
    /// A block, so that everything in the program has a deadline.
    pub fn root(rng: &mut Rng, depth: u64) -> Step {
        let cancel = (rng.u8(..3) == 0).then(|| Cancel {
            after: time(rng),
            notice: if rng.bool() { 0 } else { time(rng) },
        });
        Step::Block {
            limit: time(rng),
            cancel,
            body: Box::new(Step::random(rng, depth - 1)),
        }
    }

    fn random(rng: &mut Rng, depth: u64) -> Step {
        let one = |rng: &mut Rng| Box::new(Step::random(rng, depth - 1));
        let some = |rng: &mut Rng| Vec::from_iter((0..rng.u8(2..=3)).map(|_| *one(rng)));
        match rng.u8(..if depth == 0 { 4 } else { 18 }) {
            0 | 1 => Step::Sleep(time(rng)),
            2 => Step::Hang,
            3 => Step::Checkpoint,
            4 | 5 => Step::InTurn(some(rng)),
            6 => Step::Join(some(rng)),
            7 => Step::Select(some(rng)),
            8 | 9 => Step::Buffered {
                items: some(rng),
                consumer: one(rng),
            },
            10 | 11 => Step::root(rng, depth),
            12..=14 => Step::Shield {
                limit: time(rng),
                body: one(rng),
            },
            15 | 16 => Step::WithGrace {
                grace: time(rng),
                work: one(rng),
                clean_up: one(rng),
            },
            _ => Step::Child(one(rng)),
        }
    }

    /// The sum of the shields' limits and the graces in this step, leaving out other tasks.
    pub fn longest_hold(&self) -> u64 {
        let sum = |steps: &[Step]| steps.iter().map(Step::longest_hold).sum::<u64>();
        match self {
            Step::Sleep(_) | Step::Hang | Step::Checkpoint | Step::Child(_) => 0,
            Step::InTurn(steps) | Step::Join(steps) | Step::Select(steps) => sum(steps),
            Step::Buffered { items, consumer } => {
                sum(items) + items.len() as u64 * consumer.longest_hold()
            }
            Step::Block { body, .. } => body.longest_hold(),
            Step::Shield { limit, body } => limit + body.longest_hold(),
            Step::WithGrace {
                grace,
                work,
                clean_up,
            } => grace + work.longest_hold() + clean_up.longest_hold(),
        }
    }
}
