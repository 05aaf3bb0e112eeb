//! Limits on silence.

mod accessors;
mod activity;
mod io;
mod io_impls;
mod limits;
mod rate;
mod sink;
mod stream;
mod watchdog;

pub use activity::{Activity, Busy};
pub use io::IdleIo;
pub use limits::Idle;
pub use sink::IdleSink;
pub use stream::IdleStream;
pub use watchdog::{Direction, Watchdog};
