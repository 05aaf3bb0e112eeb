//! A lab for reschedule-heavy work. `docs/benchmarks.md` has the method and the figures.
//!
//! A *contender* is a timer under test. A *pattern* visits each of its timers again and again, and a
//! *trace* is a recording to replay. A *window* is the timers' limit. The *referee* knows every
//! deadline and checks what fired. A *row* of the scorecard is one quantity, with a *side* for
//! tickwheel and for each peer; a *suite* is a row that is timed for each operation.
//!
//! To enter a timer of your own, implement [`Contender`] and add it to [`contenders::ALL`].

pub mod callgrind;
mod checkpoints;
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

pub use contenders::interface::{Clock, Contender, Entrant, Setup};
pub use mix::Mix;
pub use outcome::Pace;
pub use pattern::Pattern;
pub use referee::Faults;
pub use runtimes::Adapter;
pub use spread::Spread;
pub use tasks::Tasks;
pub use trace::Trace;
