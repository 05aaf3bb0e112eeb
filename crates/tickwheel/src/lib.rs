#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

// Layers, each of which imports only from those above it.
mod sync;

mod time;

pub mod driver;

mod block;

mod constructors;
#[cfg(feature = "embedded-hal-async")]
mod delay_ns;
mod delay_queue;
mod functions;
mod idle;
mod interval;
mod manual;
mod portable;
mod run;
mod sleep;
mod timeout;

pub use block::{
    Budget, Checkpoint, Deadline, Detach, Ended, Shield, Suspension, budget, checkpoint,
    current_deadline, detach, shield,
};
pub use constructors::WithCurrent;
pub use delay_queue::{DelayQueue, Expired, UntilEmpty};
pub use driver::stats::Stats;
pub use driver::timer::Timer;
pub use functions::{
    TimeoutExt, idle, interval, interval_at, now, scope, scope_at, sleep, sleep_until, timeout,
    timeout_at,
};
pub use idle::{Activity, Direction, Idle, IdleIo, IdleStream, Watchdog};
pub use interval::{Interval, MissedTickBehavior, Tick};
pub use manual::{ClockHold, ManualClock};
pub use run::Run;
pub use sleep::Sleep;
pub use tickwheel_core::{Key, StaleKey};
pub use time::{Elapsed, ElapsedKind, Instant, IntoDeadline, RescheduleError};
pub use timeout::Timeout;
