#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod error;
mod timer;

pub use error::{Elapsed, Full};
pub use timer::{Deadline, Sleep, Timer};
