//! A recording of what a program did with its timers, to replay against any contender.

mod micros;
mod numbering;
mod quotes;
mod replay;
mod rows;

use std::io::Read;
use std::time::Duration;

use anyhow::{Context, ensure};
use indicatif::HumanCount;

use crate::contenders::interface::Action;
use numbering::Numbering;
use rows::Rows;

/// The most rows in a trace. Each takes 24 bytes.
const MOST_ROWS: usize = 50_000_000;

/// The longest that a trace or a limit may be: 365 days. tokio-util's queue panics at about twice that.
const MOST_MICROS: u64 = 365 * 24 * 3_600 * 1_000_000;

/// The timers' operations, read from a CSV file with the header `time_us,op,id,limit_us`.
///
/// ```text
/// time_us,op,id,limit_us
/// 0,arm,conn-1,30000000
/// 1500,move,conn-1,30000000
/// 9000,cancel,conn-1,
/// ```
///
/// Rows are in order of time, and times count from any origin. A limit counts from its row's time.
/// A timer expires if no row moves or cancels it before its deadline. For an id that isn't armed,
/// a `move` arms it and a `cancel` does nothing.
#[derive(Debug)]
pub struct Trace {
    events: Vec<Event>,
    rows: usize,
    timers: usize,
    longest_limit: Duration,
}

/// A row that has an effect. Both times are in microseconds, and `time` counts from the first row.
#[derive(Clone, Copy, Debug)]
struct Event {
    time: u64,
    limit: u64,
    timer: u32,
    action: Action,
}

impl Trace {
    /// Reads and checks a whole trace. An error names the line and the cause.
    pub fn read(csv: impl Read) -> anyhow::Result<Trace> {
        let mut rows = Rows::new(csv)?;
        let mut numbering = Numbering::default();
        let (mut events, mut count) = (Vec::<Event>::new(), 0);
        while rows.advance()? {
            count += 1;
            let mut next_event = || {
                let most = HumanCount(MOST_ROWS as u64);
                ensure!(count <= MOST_ROWS, "the limit is {most} rows");
                events
                    .try_reserve(1)
                    .context("the trace doesn't fit in memory")?;
                numbering.event(rows.row()?)
            };
            let event = next_event().with_context(|| format!("line {}", rows.line()))?;
            events.extend(event);
        }
        ensure!(count > 0, "there are no rows after the header");
        ensure!(!events.is_empty(), "no row arms a timer");
        let longest_limit = events.iter().map(|event| event.limit).max();
        Ok(Trace {
            longest_limit: Duration::from_micros(longest_limit.unwrap_or(0)),
            events,
            rows: count,
            timers: numbering.timers(),
        })
    }

    /// How many rows it has, without the header and blank ones.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// How many timers a contender must hold: the most that are armed, or expired in the last second.
    pub fn timers(&self) -> usize {
        self.timers
    }

    /// The time from its first operation to its last.
    pub fn span(&self) -> Duration {
        Duration::from_micros(self.events.last().map_or(0, |last| last.time))
    }
}
