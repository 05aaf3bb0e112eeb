//! A [`Run`] for hosts on which no other thread can wake a task.

use std::ops::Deref;

use crate::executor::Host;
use crate::stalls::LongestStall;

/// One run of a scenario, whose calls on another thread are made on this one.
#[derive(Clone, Debug)]
pub struct Run(crate::run::Run);

impl Run {
    pub(crate) fn start(host: Host, scale: u32, stall: LongestStall) -> Run {
        Run(crate::run::Run::start(host, scale, stall))
    }

    /// Makes the call here, but outside the enclosing blocks, as another thread would be.
    pub fn on_another_thread<T>(&self, call: impl FnOnce() -> T) -> T {
        let outside = tickwheel::detach(async { call() });
        futures::FutureExt::now_or_never(outside).expect("it doesn't wait")
    }
}

impl Deref for Run {
    type Target = crate::run::Run;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
