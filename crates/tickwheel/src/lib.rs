#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![forbid(unsafe_code)]

// Layers, each of which imports only from those above it.
mod sync;

mod time;

pub mod driver;

mod block;

mod budget;
mod checkpoint;
mod constructors;
mod deadline;
#[cfg(feature = "embedded-hal-async")]
mod delay_ns;
mod delay_queue;
mod functions;
mod idle;
mod interruptible;
mod interval;
mod manual;
mod portable;
mod run;
mod shield;
mod sleep;
mod timeout;

pub use budget::{Budget, Ended, budget, current_deadline};
pub use checkpoint::{Checkpoint, checkpoint};
pub use constructors::WithCurrent;
pub use deadline::{Deadline, Suspension};
pub use delay_queue::{DelayQueue, Expired, UntilEmpty};
pub use driver::stats::Stats;
pub use driver::timer::Timer;
pub use functions::{
    TimeoutExt, idle, interval, interval_at, now, scope, scope_at, sleep, sleep_until, timeout,
    timeout_at,
};
pub use idle::{Activity, Busy, Direction, Idle, IdleIo, IdleSink, IdleStream, Watchdog};
pub use interruptible::{CleanUp, Ending, Interruptible, interruptible};
pub use interval::{Interval, MissedTickBehavior, Tick};
pub use manual::{ClockHold, ManualClock};
pub use run::Run;
pub use shield::{Detach, Shield, detach, shield};
pub use sleep::Sleep;
pub use tickwheel_core::{Key, StaleKey};
pub use time::{Elapsed, ElapsedKind, Instant, IntoDeadline, RescheduleError};
pub use timeout::Timeout;
