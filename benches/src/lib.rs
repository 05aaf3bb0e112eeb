//! A lab for reschedule-heavy work. `docs/benchmarks.md` has the method and the figures.
//!
//! To enter a timer of your own, implement [`Contender`] and add it to [`contenders::ALL`].

mod contender;
pub mod contenders;
pub mod figures;
mod last_activity;
mod memory;
mod pattern;
pub mod plot;
mod referee;
mod runtimes;
mod session;
mod spread;
pub mod suites;
mod tasks;
pub mod workload;

pub use contender::{Clock, Contender, Entrant, Setup};
pub use pattern::Pattern;
pub use referee::Faults;
pub use runtimes::Adapter;
pub use spread::Spread;
pub use tasks::Tasks;
