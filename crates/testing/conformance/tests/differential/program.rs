//! Programs, and their generator.

use std::time::Duration;

use fastrand::Rng;

#[derive(Clone, Copy, Debug)]
pub enum Time {
    FromNow(Duration),
    /// Soon in the past, and often equal to another deadline.
    FromStart(Duration),
    Never,
}

#[derive(Clone, Copy, Debug)]
pub enum Missed {
    Burst,
    Delay,
    Skip,
}

#[derive(Debug)]
pub enum Step {
    Sleep(Time),
    Yield,
    Timeout(Time, Vec<Step>),
    /// A block whose deadline can be moved.
    Scope(Time, Vec<Step>),
    /// Moves one of the scopes that this task has made, which may have ended.
    MoveScope(usize, Time),
    /// Waits for the sleep that the task keeps throughout.
    AwaitKept,
    MoveKept(Time),
    /// The loser is dropped.
    Race(Vec<Step>, Vec<Step>),
    Join(Vec<Step>, Vec<Step>),
    /// Three ticks, with these steps after each.
    Interval(Duration, Missed, Vec<Step>),
}

/// What is done to a task from outside, while it waits.
#[derive(Debug)]
pub enum Meddling {
    MoveScope(usize, Time),
    MoveKept(Time),
    Abort,
    /// Jumps the clock, so that several deadlines come at once.
    Advance(Duration),
}

#[derive(Debug)]
pub struct Program {
    pub tasks: Vec<Vec<Step>>,
    /// A pause, a task, and what is then done to it.
    pub meddling: Vec<(Duration, usize, Meddling)>,
}

impl Program {
    pub fn from_seed(seed: u64) -> Program {
        let mut rng = Rng::with_seed(seed);
        let unit = Duration::from_millis([1, 1, 7, 1_000, 3_600_000][rng.usize(..5)]);
        let mut generator = Generator { rng, unit };
        let tasks = generator.rng.usize(1..=4);
        Program {
            tasks: (0..tasks).map(|_| generator.steps(3)).collect(),
            meddling: (0..8).map(|_| generator.meddling(tasks)).collect(),
        }
    }
}

struct Generator {
    rng: Rng,
    /// Times are a few of these, so that ties and near misses are common at every scale.
    unit: Duration,
}

impl Generator {
    fn units(&mut self, most: u32) -> Duration {
        self.unit * self.rng.u32(..=most)
    }

    fn time(&mut self) -> Time {
        match self.rng.u8(..20) {
            0 => Time::Never,
            1 => Time::FromNow(self.units(5_000)),
            2..5 => Time::FromNow(self.units(8) + Duration::from_nanos(self.rng.u64(..1_000_000))),
            5..10 => Time::FromStart(self.units(20)),
            _ => Time::FromNow(self.units(8)),
        }
    }

    fn steps(&mut self, depth: u8) -> Vec<Step> {
        let count = self.rng.usize(1..=4);
        (0..count).map(|_| self.step(depth)).collect()
    }

    fn step(&mut self, depth: u8) -> Step {
        match self.rng.u8(..if depth == 0 { 9 } else { 18 }) {
            0..4 => Step::Sleep(self.time()),
            4 => Step::Yield,
            5..7 => Step::MoveScope(self.rng.usize(..3), self.time()),
            7 => Step::AwaitKept,
            8 => Step::MoveKept(self.time()),
            9..12 => Step::Timeout(self.time(), self.steps(depth - 1)),
            12..15 => Step::Scope(self.time(), self.steps(depth - 1)),
            15 => Step::Race(self.steps(depth - 1), self.steps(depth - 1)),
            16 => Step::Join(self.steps(depth - 1), self.steps(depth - 1)),
            _ => {
                let missed = [Missed::Burst, Missed::Delay, Missed::Skip][self.rng.usize(..3)];
                Step::Interval(self.unit + self.units(4), missed, self.steps(0))
            }
        }
    }

    fn meddling(&mut self, tasks: usize) -> (Duration, usize, Meddling) {
        let meddling = match self.rng.u8(..16) {
            0 => Meddling::Abort,
            1..3 => Meddling::Advance(self.units(8)),
            3..8 => Meddling::MoveKept(self.time()),
            _ => Meddling::MoveScope(self.rng.usize(..3), self.time()),
        };
        (self.units(5), self.rng.usize(..tasks), meddling)
    }
}
