#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod body;
mod timer;

pub use body::{IdleBody, IdleBodyExt};
pub use timer::HyperTimer;
