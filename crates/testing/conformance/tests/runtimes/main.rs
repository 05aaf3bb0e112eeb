//! The adapters: which timer is chosen, tokio's clock, blocked workers and shutdown.

mod blocked_worker;
mod closed_runtimes;
mod install;
mod is_virtual;
mod outer_blocks;
mod shutdown;
#[path = "../support/mod.rs"]
mod support;
mod tokio_time;

use support::*;
