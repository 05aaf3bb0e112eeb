//! Loom models of the real `tickwheel`, through its public API. `loom-tests/run` checks them.
//!
//! A model sets a scene, races two or three threads, and then lets time pass with nothing turned or
//! polled unless it was asked for. So a lost wake-up shows as a future that ends late, or never.
//! Times are whole seconds on a model clock.

#![cfg(tickwheel_loom)]

mod arming;
mod bodiless;
mod budgets;
mod cancelling;
mod clean_ups;
mod disarming;
mod ending;
mod idle;
mod last_timeout;
mod manual_clock;
mod moving;
mod orphans;
mod reentry;
mod retiring;
mod rig;
mod second_look;
mod shields;
mod suspending;
mod wakers;
