#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod block;
mod context;
mod delay_queue;
pub mod driver;
mod entry;
mod error;
mod functions;
mod idle;
mod instant;
mod interval;
mod into_deadline;
mod manual;
mod sleep;
mod spare;
mod sync;
mod timer;

pub use block::{
    Checkpoint, Deadline, Detach, Shield, Suspension, Timeout, TimeoutExt, checkpoint, detach,
    shield,
};
pub use context::current_deadline;
pub use delay_queue::{DelayQueue, Expired};
pub use error::{Elapsed, ElapsedKind, RescheduleError};
pub use functions::{
    idle, interval, interval_at, now, scope, scope_at, sleep, sleep_until, timeout, timeout_at,
};
pub use idle::{Activity, Direction, Idle, IdleIo, IdleStream, Watchdog};
pub use instant::Instant;
pub use interval::{Interval, MissedTickBehavior, Tick};
pub use into_deadline::IntoDeadline;
pub use manual::ManualClock;
pub use sleep::Sleep;
pub use tickwheel_core::{Key, StaleKey};
pub use timer::{Timer, WithCurrent};
