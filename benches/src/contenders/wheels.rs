//! Bare timing wheels. Each is given its capacity in advance.

use std::time::Instant;

use super::Instants;
use crate::{Clock, Contender, Setup};

pub(super) struct Tickwheel {
    wheel: tickwheel_core::Wheel<usize>,
    keys: Vec<Option<tickwheel_core::Key>>,
}

impl Contender for Tickwheel {
    const NAME: &'static str = "tickwheel-core";
    const CLOCK: Clock = Clock::Virtual;

    fn new(setup: Setup) -> Self {
        let wheel = tickwheel_core::Wheel::with_capacity(setup.timers);
        let keys = vec![None; setup.timers];
        Tickwheel { wheel, keys }
    }

    #[inline]
    fn arm(&mut self, id: usize, when: u64) {
        self.keys[id] = Some(self.wheel.insert(when, id));
    }

    #[inline]
    fn reschedule(&mut self, id: usize, when: u64) {
        self.wheel.reschedule(self.keys[id].unwrap(), when).unwrap();
    }

    #[inline]
    fn cancel(&mut self, id: usize) {
        self.wheel.remove(self.keys[id].unwrap());
    }

    fn expire(&mut self, now: u64, fired: &mut Vec<usize>) {
        while let Some(expired) = self.wheel.pop_expired(now) {
            fired.push(expired.value);
        }
    }
}

pub(super) struct TimerQueue {
    queue: timer_queue::TimerQueue<usize>,
    /// Not `Option`s, which would be twice the size.
    timers: Vec<timer_queue::Timer>,
}

impl Contender for TimerQueue {
    const NAME: &'static str = "timer-queue";
    const CLOCK: Clock = Clock::Virtual;

    fn new(setup: Setup) -> Self {
        let placeholder = timer_queue::TimerQueue::new().insert(0, ());
        TimerQueue {
            queue: timer_queue::TimerQueue::with_capacity(setup.timers),
            timers: vec![placeholder; setup.timers],
        }
    }

    #[inline]
    fn arm(&mut self, id: usize, when: u64) {
        self.timers[id] = self.queue.insert(when, id);
    }

    #[inline]
    fn reschedule(&mut self, id: usize, when: u64) {
        self.queue.reset(self.timers[id], when);
    }

    #[inline]
    fn cancel(&mut self, id: usize) {
        self.queue.remove(self.timers[id]);
    }

    fn expire(&mut self, now: u64, fired: &mut Vec<usize>) {
        while let Some(id) = self.queue.poll(now) {
            fired.push(id);
        }
    }
}

pub(super) struct Nexus {
    wheel: nexus_timer::Wheel<usize>,
    handles: Vec<Option<nexus_timer::TimerHandle<usize>>>,
    instants: Instants,
}

impl Nexus {
    /// The middle of the tick: its division puts the very start of one in the tick before.
    #[inline]
    fn instant(&mut self, tick: u64) -> Instant {
        self.instants.at(tick * 1_000_000 + 500_000)
    }
}

impl Contender for Nexus {
    const NAME: &'static str = "nexus-timer";
    const CLOCK: Clock = Clock::Virtual;

    fn new(setup: Setup) -> Self {
        Nexus {
            wheel: nexus_timer::Wheel::unbounded(setup.timers, setup.epoch),
            handles: (0..setup.timers).map(|_| None).collect(),
            instants: Instants::new(setup.epoch),
        }
    }

    #[inline]
    fn arm(&mut self, id: usize, when: u64) {
        if let Some(fired) = self.handles[id].take() {
            self.wheel.free(fired);
        }
        let when = self.instant(when);
        self.handles[id] = Some(self.wheel.schedule(when, id));
    }

    #[inline]
    fn reschedule(&mut self, id: usize, when: u64) {
        let when = self.instant(when);
        let handle = &mut self.handles[id];
        *handle = Some(self.wheel.reschedule(handle.take().unwrap(), when));
    }

    #[inline]
    fn cancel(&mut self, id: usize) {
        self.wheel.cancel(self.handles[id].take().unwrap());
    }

    fn expire(&mut self, now: u64, fired: &mut Vec<usize>) {
        let now = self.instant(now);
        self.wheel.poll_and_rebalance(now, fired);
    }
}

impl Drop for Nexus {
    fn drop(&mut self) {
        for handle in self.handles.drain(..).flatten() {
            self.wheel.cancel(handle);
        }
    }
}
