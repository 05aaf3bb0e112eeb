#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod binding;
mod io;
mod lookup;
mod registry;

pub use io::{IdleExt, IdleIo};
pub use lookup::{NoTimer, install, timer, try_timer};
