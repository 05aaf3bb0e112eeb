#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod calendar;
mod machine;
mod simulation;
mod sleep;
mod system;
mod timeout;
mod timers;
mod watcher;

pub use simulation::Simulation;
pub use sleep::{Sleep, sleep_until};
pub use timeout::{Timeout, timeout_at};
pub use timers::{now, timer};
