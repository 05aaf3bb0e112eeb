//! The timer and the body wrapper: alone in virtual time, and under hyper over loopback.

mod body;
mod idle_connection;
mod loopback;
mod timer;

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
