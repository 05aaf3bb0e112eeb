#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

mod alarm;
mod deadline;
mod delay;
#[cfg(feature = "embassy")]
mod embassy;
mod error;
#[cfg(feature = "embedded-io-async")]
mod idle_io;
mod into_deadline;
mod portable;
mod queue;
#[cfg(feature = "driver-task")]
mod run_with;
mod sleep;
mod ticks;
mod timeout;
mod timer;
mod waiter;

pub use alarm::Alarm;
pub use deadline::Deadline;
#[cfg(feature = "embassy")]
pub use embassy::{EmbassyAlarm, Run};
pub use error::{Elapsed, Full, RescheduleError};
#[cfg(feature = "embedded-io-async")]
pub use idle_io::{IdleError, IdleIo};
pub use into_deadline::IntoDeadline;
#[cfg(feature = "driver-task")]
pub use run_with::RunWith;
pub use sleep::Sleep;
pub use timeout::Timeout;
pub use timer::Timer;
