//! `ManualClock`, and a seeded random test of `DelayQueue`.
//!
//! What is the same on every executor is in `scenarios`.

mod manual_clock;
mod queue_model;
#[path = "../support/mod.rs"]
mod support;

use support::*;
