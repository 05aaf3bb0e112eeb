//! What a program is made of. Times are in milliseconds, and few enough that ties are common.

use fastrand::Rng;

/// How long a block waits for a shield or a call that nothing polls.
const PATIENCE: u64 = 100;

#[derive(Debug)]
pub struct Program {
    /// A task outside all blocks sends a message this often.
    pub message_gap: u64,
    /// A block, so that everything in the program has a deadline.
    pub root: Step,
}

#[derive(Debug)]
pub enum Step {
    Sleep(u64),
    Hang,
    Checkpoint,
    /// Sends a message, once the channel has room.
    Send,
    InTurn(Vec<Step>),
    Join(Vec<Step>),
    /// A join in which each step has a waker of its own, and is polled only if that is woken.
    Unordered(Vec<Step>),
    /// Drops the rest when one ends.
    Select(Vec<Step>),
    /// Two items run at once, and none is polled while the consumer takes its step for a result.
    Buffered {
        items: Vec<Step>,
        consumer: Box<Step>,
    },
    /// Holds the program's one lock for the step.
    Locked(Box<Step>),
    Block {
        limit: u64,
        cancel: Option<Cancel>,
        body: Box<Step>,
    },
    /// `shield(timeout(limit, body))`.
    Shield(Limited),
    /// `interruptible(work)`, and then `clean_up` or `stop` if it hears of an end.
    Call {
        work: Box<Step>,
        clean_up: Option<Limited>,
    },
    /// Receives a message, and stores it in a shield.
    Take {
        wait: Wait,
        store: Limited,
    },
    /// So many loops side by side, each of a checkpoint and then the round.
    Workers {
        count: u64,
        round: Box<Step>,
    },
    /// A task under the budget, or under a `Budget::child` with this limit. The step waits for it.
    Child {
        limit: Option<u64>,
        body: Box<Step>,
    },
}

#[derive(Debug)]
pub struct Limited {
    pub limit: u64,
    pub body: Box<Step>,
}

/// What is put around the wait for a message.
#[derive(Clone, Copy, Debug)]
pub enum Wait {
    Plain,
    Interruptible,
    Timeout(u64),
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

impl Program {
    pub fn random(rng: &mut Rng, depth: u64) -> Program {
        Program {
            message_gap: time(rng) / 2,
            root: Step::block(rng, depth),
        }
    }
}

impl Limited {
    fn random(rng: &mut Rng, depth: u64) -> Limited {
        Limited {
            limit: time(rng),
            body: Box::new(Step::random(rng, depth - 1)),
        }
    }
}

impl Step {
    fn block(rng: &mut Rng, depth: u64) -> Step {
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

    fn take(rng: &mut Rng, depth: u64) -> Step {
        let waits = [Wait::Plain, Wait::Interruptible, Wait::Timeout(time(rng))];
        Step::Take {
            wait: waits[rng.usize(..waits.len())],
            store: Limited::random(rng, depth),
        }
    }

    fn random(rng: &mut Rng, depth: u64) -> Step {
        let one = |rng: &mut Rng| Box::new(Step::random(rng, depth - 1));
        let some = |rng: &mut Rng| Vec::from_iter((0..rng.u8(2..=3)).map(|_| *one(rng)));
        match rng.u8(..if depth == 0 { 6 } else { 29 }) {
            0..=2 => Step::Sleep(time(rng)),
            3 => Step::Hang,
            4 => Step::Checkpoint,
            5 => Step::Send,
            6 | 7 => Step::InTurn(some(rng)),
            8 => Step::Join(some(rng)),
            9 | 10 => Step::Unordered(some(rng)),
            11 => Step::Select(some(rng)),
            12 | 13 => Step::Buffered {
                items: some(rng),
                consumer: one(rng),
            },
            14 => Step::Locked(one(rng)),
            15 | 16 => Step::block(rng, depth),
            17..=19 => Step::Shield(Limited::random(rng, depth)),
            20..=23 => Step::Call {
                work: one(rng),
                clean_up: (rng.u8(..4) > 0).then(|| Limited::random(rng, depth)),
            },
            24 | 25 => Step::take(rng, depth),
            26 | 27 => Step::Workers {
                count: rng.u64(1..=3),
                round: match rng.bool() {
                    true => Box::new(Step::take(rng, depth)),
                    false => one(rng),
                },
            },
            _ => Step::Child {
                limit: rng.bool().then(|| time(rng)),
                body: one(rng),
            },
        }
    }

    /// How long the shields, calls and clean-ups in this step can hold a block, leaving out other tasks.
    pub fn longest_hold(&self) -> u64 {
        self.hold(0)
    }

    /// A block may wait `patience` longer for each shield and call, because nothing polls it.
    fn hold(&self, patience: u64) -> u64 {
        let sum = |steps: &[Step], patience| steps.iter().map(|it| it.hold(patience)).sum::<u64>();
        let of_shield = |it: &Limited| it.limit + patience + it.body.hold(patience);
        match self {
            Step::Sleep(_) | Step::Hang | Step::Checkpoint | Step::Send | Step::Child { .. } => 0,
            Step::InTurn(steps)
            | Step::Join(steps)
            | Step::Unordered(steps)
            | Step::Select(steps) => sum(steps, patience),
            Step::Buffered { items, consumer } => {
                sum(items, PATIENCE) + items.len() as u64 * consumer.hold(patience)
            }
            Step::Locked(body) | Step::Block { body, .. } => body.hold(patience),
            Step::Shield(shield) => of_shield(shield),
            // The limit of a clean-up is a hard one, so what is inside adds nothing.
            Step::Call { work, clean_up } => {
                let of_clean_up = clean_up.as_ref().map_or(0, |it| it.limit + patience);
                patience + work.hold(patience) + of_clean_up
            }
            Step::Take { store, .. } => patience + of_shield(store),
            // The checkpoint lets each worker run the shields of one round at most.
            Step::Workers { count, round } => count * round.hold(patience),
        }
    }
}
