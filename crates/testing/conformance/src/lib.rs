//! Runs one scenario on every executor.
//!
//! A scenario is an `async fn(&Run)` that counts its times in milliseconds from its start, and is
//! listed in [`on_every_executor!`] or [`in_virtual_time_only!`]. In virtual time its figures must hold
//! exactly. On a real clock its outcome must hold and nothing may be early; [`on_real_clocks`] says how
//! a stall of the machine is told from a defect.

mod executor;
mod probes;
mod process;
mod run;
mod stalls;
mod trial;

pub use executor::Executor;
pub use probes::{ByHand, CountingClock, Task, count_polls, yield_once};
pub use process::{in_own_process, panic_message};
pub use run::Run;
pub use stalls::LongestStall;
pub use trial::{Scenario, announce_rerun, in_virtual_time, on_real_clocks};

/// Makes a module of tests for each scenario named: two in virtual time, and one that runs all the
/// real clocks at once.
#[macro_export]
macro_rules! on_every_executor {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            $crate::tests_in_virtual_time!($scenario);

            #[test]
            fn real_clocks() {
                $crate::on_real_clocks(&$crate::Executor::REAL, SCENARIO);
            }
        }
    )+};
}

/// [`on_every_executor!`] without the real clocks, for a scenario that would learn nothing from them.
#[macro_export]
macro_rules! in_virtual_time_only {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            $crate::tests_in_virtual_time!($scenario);
        }
    )+};
}

#[doc(hidden)]
#[macro_export]
macro_rules! tests_in_virtual_time {
    ($scenario:ident) => {
        const SCENARIO: $crate::Scenario = |t| Box::pin(super::$scenario(t));

        #[test]
        fn manual_clock() {
            $crate::in_virtual_time($crate::Executor::Manual, SCENARIO);
        }

        #[cfg(feature = "paused")]
        #[test]
        fn tokio_paused() {
            $crate::in_virtual_time($crate::Executor::TokioPaused, SCENARIO);
        }
    };
}

/// Makes a test for each scenario named, on some of the executors that have a real clock.
#[macro_export]
macro_rules! on_executors {
    ($executors:expr; $($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            use super::*;

            #[test]
            fn real_clocks() {
                $crate::on_real_clocks(&$executors, |t| Box::pin($scenario(t)));
            }
        }
    )+};
}
