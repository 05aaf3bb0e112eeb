//! The timer on a mock alarm, in virtual time.

mod alarm;
mod blocks;
mod board;
mod full;
mod limits;
mod portable;
mod random;
mod sleeps;
#[path = "../support/task.rs"]
mod task;
mod wakers;
