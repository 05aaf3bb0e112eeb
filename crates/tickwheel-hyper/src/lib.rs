#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod body;
mod timer;

pub use body::{IdleBody, IdleBodyExt};
pub use timer::HyperTimer;
