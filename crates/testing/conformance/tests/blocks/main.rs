//! Blocks and budgets, where a test needs a particular timer or executor.
//!
//! What is the same on every executor is in `scenarios`.

mod budgets;
mod holds;
mod races;
#[path = "../support/mod.rs"]
mod support;
mod traps;

use support::*;
