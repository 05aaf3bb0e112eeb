//! The seam for adapters and hand-written event loops. Other code doesn't need it.
//!
//! A [`Driver`] owns the wheels behind a [`Timer`], and must be *turned* when their earliest
//! deadline comes. Either turn it yourself ([`Driver::new`]), or give it one native timer and let it
//! turn itself ([`Driver::with_alarm`]). Then [`install`] it, if the free functions should use it.
//!
//! On a runtime that keeps each task on one thread, [`local`] does all of that from the runtime's
//! sleep function.

mod alarm;
mod append_only;
#[cfg_attr(
    all(feature = "web", target_family = "wasm", target_os = "unknown"),
    path = "web.rs"
)]
pub(crate) mod background;
mod clock;
mod coop;
mod engine;
pub(crate) mod forced_yield;
pub(crate) mod gate;
mod install;
pub(crate) mod kept;
mod lifecycle;
mod local;
mod registration;
mod retirement;
pub(crate) mod stats;
pub(crate) mod timer;
mod waker_wheel;

pub use alarm::Alarm;
pub use clock::{Clock, SystemClock};
pub use coop::install_coop_budget;
pub(crate) use coop::{has_coop_budget, is_coop_budget_known};
pub(crate) use engine::{Engine, STALL, Turning};
pub use install::{Lookup, install, install_lookup, try_install};
pub(crate) use install::{all_on_system_clock, choose_late, has_local, installed, is_installed};
pub use lifecycle::Driver;
pub use local::{LocalDriver, local};
pub(crate) use registration::{Registration, WakerIdentity, has_no_data, identity};
pub(crate) use timer::Timer;
pub use timer::WeakTimer;
pub(crate) use waker_wheel::{unless_runaway, wake_all};
