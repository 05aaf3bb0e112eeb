//! A suite's work in a fixed, small amount, so that its instructions can be counted.

use std::fmt;

use super::{Side, Suite};

/// Does the work, and returns how many operations that was.
pub type Work = Box<dyn FnMut() -> u64>;

/// Enough that the cost of starting and ending a task is lost among them.
pub(super) const COUNTED_OPERATIONS: u64 = 10_000;

/// What is counted for one suite.
#[derive(Debug)]
pub struct Count {
    /// Ours first.
    pub sides: Vec<CountedSide>,
    /// The same program with no limit. Its instructions are taken off those of every side.
    pub baseline: Option<CountedSide>,
    /// Whether it takes so long under callgrind that it is counted only on request.
    pub is_extra: bool,
}

/// One way of doing the work.
pub struct CountedSide {
    /// As for a [`Side`].
    pub name: &'static str,
    /// Sets it up and warms it up, which isn't counted.
    pub prepare: Box<dyn Fn() -> Work>,
}

impl fmt::Debug for CountedSide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl CountedSide {
    pub(super) fn new(name: &'static str, prepare: impl Fn() -> Work + 'static) -> CountedSide {
        let prepare = Box::new(prepare);
        CountedSide { name, prepare }
    }
}

impl Count {
    pub(super) fn new(sides: impl IntoIterator<Item = CountedSide>) -> Count {
        Count {
            sides: Vec::from_iter(sides),
            baseline: None,
            is_extra: false,
        }
    }
}

impl Suite {
    /// Lets the sides that it has so far be counted, by running their stopwatches.
    pub(super) fn counted(self) -> Suite {
        let iterations = COUNTED_OPERATIONS.div_ceil(self.operations);
        let operations = iterations * self.operations;
        let counted = |side: &Side| {
            let prepare = side.prepare.clone();
            CountedSide::new(side.name, move || {
                let mut stopwatch = prepare();
                stopwatch(iterations / 10);
                Box::new(move || {
                    stopwatch(iterations);
                    operations
                })
            })
        };
        let count = Some(Count::new(self.sides.iter().map(counted)));
        Suite { count, ..self }
    }
}
