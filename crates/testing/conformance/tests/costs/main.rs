//! What the fast paths don't do: allocate, read a clock or take a lock.

mod allocations;
mod calls;
mod clock_reads;
mod crowds;
mod locks;
#[path = "../support/mod.rs"]
mod support;

use support::*;
