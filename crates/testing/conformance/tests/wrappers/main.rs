//! Idle limits, mostly in virtual time: a window that is switched on, the minimum rate, operations that
//! are dropped, the wakers that are kept, and the polls that split halves cost.

mod borrowed_wakers;
mod dropped_sends;
mod halves;
mod min_rate;
mod new_window;
#[path = "../support/mod.rs"]
mod support;
mod wakers;

use support::*;
