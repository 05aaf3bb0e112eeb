//! What the command line asks for: a pattern, or a trace.

use std::fs::File;
use std::time::Duration;

use anyhow::Context;
use indicatif::HumanCount;
use lab::workload::{Outcome, Workload};
use lab::{Clock, Entrant, Pattern, Trace};
use serde_json::{Value, json};

use crate::flags::Flags;

/// Unless a speed is given, a trace is sped up to take no longer than this in real time.
const LONGEST_REPLAY: Duration = Duration::from_secs(10);

pub enum Job {
    Pattern {
        workload: Workload,
        window: Option<Duration>,
    },
    Trace {
        file: String,
        trace: Trace,
        speed: u32,
    },
}

impl Job {
    pub fn new(flags: &Flags) -> anyhow::Result<Job> {
        let Some(path) = &flags.trace else {
            return Ok(Job::Pattern {
                workload: flags.workload()?,
                window: flags.window,
            });
        };
        let read = || Trace::read(File::open(path)?);
        let trace = read().with_context(|| format!("could not read {}", path.display()))?;
        let fitting_speed = trace.span().div_duration_f64(LONGEST_REPLAY).ceil() as u32;
        Ok(Job::Trace {
            file: path.display().to_string(),
            speed: flags.speed.unwrap_or(fitting_speed.max(1)),
            trace,
        })
    }

    pub fn run(&self, entrant: Entrant, progress: &(dyn Fn(f64) + Sync)) -> Outcome {
        match self {
            Job::Pattern { workload, window } => {
                let window = window.unwrap_or(workload.default_window(entrant.clock));
                workload.run_with_window(window, entrant, progress)
            }
            Job::Trace { trace, speed, .. } => trace.replay(entrant, *speed, progress),
        }
    }

    pub fn title(&self) -> String {
        match self {
            Job::Pattern { workload, .. } => {
                let pattern = match workload.pattern {
                    Pattern::Mix(mix) => format!("Mix {mix}"),
                    named => format!("{named:?}"),
                };
                let timers = counted(workload.timers, "timer");
                format!(
                    "{pattern}, {timers}, {}",
                    counted(workload.threads, "thread")
                )
            }
            Job::Trace { file, trace, .. } => {
                let (rows, timers) = (
                    counted(trace.rows(), "row"),
                    counted(trace.timers(), "timer"),
                );
                format!("Trace {file:?}, {rows} in {:?}, {timers}", trace.span())
            }
        }
    }

    /// Says what the contenders on one clock were given.
    pub fn heading(&self, clock: Clock, window: Duration) -> String {
        let time = match clock {
            Clock::Virtual => "Virtual time",
            Clock::Real => "Real time",
        };
        match self {
            Job::Pattern { .. } => format!("{time}, window {window:?}"),
            Job::Trace {
                speed: speed @ 2.., ..
            } if clock == Clock::Real => {
                format!("{time}, sped up {speed} times, window up to {window:?}")
            }
            Job::Trace { .. } => format!("{time}, window up to {window:?}"),
        }
    }

    pub fn to_json(&self) -> Value {
        match self {
            Job::Pattern { workload, .. } => json!(workload),
            Job::Trace { file, trace, speed } => json!({
                "trace": file,
                "rows": trace.rows(),
                "timers": trace.timers(),
                "seconds": trace.span().as_secs_f64(),
                "real_time_speed": speed,
            }),
        }
    }
}

fn counted(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", HumanCount(count as u64))
}
