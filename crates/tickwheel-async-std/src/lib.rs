#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

pub use tickwheel_smol::{install, timer};
