//! The harness of `conformance`, on hosts that its own executors can't be built for, or that would
//! slow the workspace's build. The `shared` modules are that crate's files.
#![cfg(any(unix, target_os = "unknown"))]

// smol doesn't build for the web, and these are all that the scenarios take from it.
extern crate self as smol;
pub use async_executor::LocalExecutor;
pub use futures_lite::future;

#[cfg_attr(unix, path = "thread_per_core.rs")]
#[cfg_attr(not(unix), path = "node.rs")]
pub mod executor;
#[cfg(not(feature = "monoio-sync"))]
mod one_thread;

// Each host uses only a part of them.
#[allow(dead_code, clippy::useless_conversion)]
#[path = "../../conformance/src"]
mod shared {
    pub mod probes;
    pub mod process;
    pub mod run;
    pub mod stalls;
    #[cfg(unix)]
    pub mod trial;
}

pub use executor::Executor;
#[cfg(not(unix))]
pub use executor::in_virtual_time_only;
#[cfg(not(feature = "monoio-sync"))]
pub use one_thread::Run;
pub use shared::probes::*;
pub use shared::process::panic_message;
#[cfg(feature = "monoio-sync")]
pub use shared::run::Run;
#[cfg(unix)]
pub use shared::trial::{Scenario, on_real_clocks};
use shared::*;

#[cfg(all(doctest, unix))]
#[doc = include_str!("../../../../docs/platforms.md")]
struct Platforms;
