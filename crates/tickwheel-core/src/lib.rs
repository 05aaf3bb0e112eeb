#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(test)]
extern crate std;

mod common_methods;
mod expired;
mod fixed;
#[cfg(feature = "alloc")]
mod growing;
mod hierarchy;
mod key;
mod lists;
mod occupancy;
mod storage;
#[cfg(all(test, feature = "alloc"))]
mod tests;
#[cfg(feature = "alloc")]
mod wheel;

pub use expired::{Expired, OutOfBudget};
pub use fixed::FixedWheel;
pub use key::{Key, StaleKey};
#[cfg(feature = "alloc")]
pub use wheel::Wheel;
