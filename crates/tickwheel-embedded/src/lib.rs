#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

mod alarm;
mod deadline;
mod delay;
#[cfg(feature = "embassy")]
mod embassy;
mod error;
mod into_deadline;
mod portable;
mod queue;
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
pub use into_deadline::IntoDeadline;
pub use sleep::Sleep;
pub use timeout::Timeout;
pub use timer::Timer;
