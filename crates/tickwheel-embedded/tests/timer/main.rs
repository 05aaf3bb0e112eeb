//! The timer on a mock alarm, in virtual time.

mod alarm;
mod blocks;
mod board;
mod crowds;
#[cfg(feature = "defmt")]
mod defmt_errors;
mod full;
#[cfg(feature = "embedded-io-async")]
mod idle_io;
mod limits;
mod portable;
mod random;
#[cfg(feature = "driver-task")]
mod run_with;
mod sleeps;
#[path = "../support/task.rs"]
mod task;
mod wakers;
