//! `ManualClock`, and seeded random tests of `DelayQueue` and the minimum rate.
//!
//! What is the same on every executor is in `scenarios`.

mod manual_clock;
mod min_rate;
mod queue_model;
#[path = "../support/mod.rs"]
mod support;

use support::*;
