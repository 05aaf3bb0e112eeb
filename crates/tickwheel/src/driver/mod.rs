//! The seam for adapters and hand-written event loops. Other code doesn't need it.
//!
//! A [`Driver`] owns the wheels behind a [`Timer`], and must be *turned* when their earliest
//! deadline comes. Either turn it yourself ([`Driver::new`]), or give it one native timer and let it
//! turn itself ([`Driver::with_alarm`]). Then [`install`] it, if the free functions should use it.
//!
//! On a runtime that keeps each task on one thread, [`local`] does all of that from the runtime's
//! sleep function.

// Each module imports only from those before it: a test checks that there is no cycle.
mod append_only;

mod clock;
mod coop;
pub(crate) mod stats;
mod waker_wheel;

mod engine;

pub(crate) mod timer;

pub(crate) mod forced_yield;
mod registration;

mod alarm;
#[cfg_attr(
    all(feature = "web", target_family = "wasm", target_os = "unknown"),
    path = "web.rs"
)]
pub(crate) mod background;

mod install;
mod retirement;

pub(crate) mod last_timeout;

mod lifecycle;
mod local;

pub use alarm::Alarm;
pub use clock::{Clock, SystemClock};
pub use coop::install_coop_budget;
pub(crate) use coop::{has_coop_budget, is_coop_budget_known};
pub(crate) use engine::{Engine, STALL, Turning};
pub use install::{Lookup, install, install_lookup, try_install};
pub(crate) use install::{
    all_on_system_clock, choose_late, has_local, installed, is_installed, is_single_threaded,
};
pub use lifecycle::Driver;
pub use local::{LocalDriver, local};
pub(crate) use registration::{Registration, WakerIdentity, identity};
pub(crate) use timer::Timer;
pub use timer::WeakTimer;
pub(crate) use waker_wheel::wake_all;
