#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "manual-alarm")]
extern crate std;

mod alarm;
mod counter;
mod deadline;
mod delay;
#[cfg(feature = "embassy")]
mod embassy;
mod error;
mod forced_yield;
#[cfg(feature = "embedded-io-async")]
mod idle_io;
mod interval;
mod into_deadline;
#[cfg(feature = "manual-alarm")]
mod manual_alarm;
mod portable;
mod queue;
#[cfg(feature = "driver-task")]
mod run_with;
mod sleep;
mod state;
mod ticks;
mod timeout;
mod timer;
mod waiter;

pub use alarm::Alarm;
pub use counter::{Counter, CounterAlarm};
pub use deadline::Deadline;
#[cfg(feature = "embassy")]
pub use embassy::{EmbassyAlarm, Run};
pub use error::{Elapsed, Full, RescheduleError};
#[cfg(feature = "embedded-io-async")]
pub use idle_io::{IdleError, IdleIo};
pub use interval::{Interval, MissedTickBehavior, Tick};
pub use into_deadline::IntoDeadline;
#[cfg(feature = "manual-alarm")]
pub use manual_alarm::ManualAlarm;
#[cfg(feature = "driver-task")]
pub use run_with::RunWith;
pub use sleep::Sleep;
pub use timeout::Timeout;
pub use timer::Timer;
