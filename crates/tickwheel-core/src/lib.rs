#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(test)]
extern crate std;

mod api;
mod fixed;
#[cfg(feature = "alloc")]
mod growing;
mod hierarchy;
mod key;
mod lists;
mod occupancy;
mod outcome;
mod storage;
#[cfg(all(test, feature = "alloc"))]
mod tests;
#[cfg(feature = "alloc")]
mod wheel;

pub use fixed::FixedWheel;
pub use key::{Key, StaleKey};
pub use outcome::{Expired, OutOfBudget};
#[cfg(feature = "alloc")]
pub use wheel::Wheel;
