//! The timer on a manual alarm, in virtual time.

mod alarm;
mod blocks;
mod board;
mod counter;
mod crowds;
#[cfg(feature = "defmt")]
mod defmt_errors;
mod full;
#[cfg(feature = "embedded-io-async")]
mod idle_io;
mod interval;
mod limits;
mod manual_alarm;
mod portable;
mod power;
mod random;
#[cfg(feature = "driver-task")]
mod run_with;
mod sizing;
mod sleeps;
#[path = "../support/task.rs"]
mod task;
mod wakers;
mod yielding;
