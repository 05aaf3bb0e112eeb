//! A library written once against `tickwheel-traits`, and checks that run on any timer.
//!
//! The same code runs on tokio, in virtual time, on the web and in the firmware. To add a host,
//! await [`check_all`] there.
#![no_std]
#![forbid(unsafe_code)]

mod checks;
mod download;
mod retry;
mod sender;

pub use checks::check_all;
pub use download::{DownloadError, download};
pub use retry::retry;
pub use sender::{Link, Sender};
