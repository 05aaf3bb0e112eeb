//! A lab for reschedule-heavy work. `docs/benchmarks.md` has the method and the figures.
//!
//! To enter a timer of your own, implement [`Contender`] and add it to [`contenders::ALL`].

mod checkpoints;
mod contender;
pub mod contenders;
pub mod figures;
mod last_activity;
mod memory;
mod mix;
mod outcome;
mod pattern;
pub mod plot;
mod referee;
mod rounds;
mod runtimes;
mod session;
mod spread;
pub mod suites;
mod tasks;
mod trace;
pub mod workload;

pub use contender::{Clock, Contender, Entrant, Setup};
pub use mix::Mix;
pub use outcome::Pace;
pub use pattern::Pattern;
pub use referee::Faults;
pub use runtimes::Adapter;
pub use spread::Spread;
pub use tasks::Tasks;
pub use trace::Trace;
