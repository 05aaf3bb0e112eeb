//! Delay queues on tokio: all the timers belong to one task, which polls after every batch.

use std::task::{Context, Poll};

use tokio::runtime::EnterGuard;
use tokio_util::time::delay_queue;

use super::Instants;
use super::sleeps::after;
use crate::runtimes::TOKIO;
use crate::{Clock, Contender, Setup};

pub(super) struct Tickwheel {
    queue: tickwheel::DelayQueue<usize>,
    keys: Vec<Option<tickwheel::Key>>,
    epoch: tickwheel::Instant,
    setup: Setup,
}

impl Contender for Tickwheel {
    const NAME: &'static str = "tickwheel-queue";
    const CLOCK: Clock = Clock::Real;
    const WAKES_TASKS: bool = true;

    fn new(setup: Setup) -> Self {
        Tickwheel {
            queue: TOKIO.block_on(async { tickwheel::DelayQueue::with_capacity(setup.timers) }),
            keys: vec![None; setup.timers],
            epoch: setup.epoch.into(),
            setup,
        }
    }

    #[inline]
    fn arm(&mut self, id: usize, when: u64) {
        self.keys[id] = Some(self.queue.insert_at(after(self.epoch, when), id));
    }

    #[inline]
    fn reschedule(&mut self, id: usize, when: u64) {
        let when = after(self.epoch, when);
        self.queue.reschedule(self.keys[id].unwrap(), when).unwrap();
    }

    #[inline]
    fn cancel(&mut self, id: usize) {
        self.queue.remove(self.keys[id].unwrap()).unwrap();
    }

    fn expire(&mut self, _: u64, fired: &mut Vec<usize>) {
        let mut cx = task_context(&self.setup, fired);
        while let Poll::Ready(expired) = self.queue.poll_expired(&mut cx) {
            fired.push(expired.value);
        }
    }
}

pub(super) struct TokioUtil {
    queue: delay_queue::DelayQueue<usize>,
    keys: Vec<Option<delay_queue::Key>>,
    instants: Instants,
    setup: Setup,
    _entered: EnterGuard<'static>,
}

impl Contender for TokioUtil {
    const NAME: &'static str = "tokio-util";
    const CLOCK: Clock = Clock::Real;
    const WAKES_TASKS: bool = true;

    fn new(setup: Setup) -> Self {
        TokioUtil {
            _entered: TOKIO.enter(),
            queue: delay_queue::DelayQueue::with_capacity(setup.timers),
            keys: vec![None; setup.timers],
            instants: Instants::new(setup.epoch),
            setup,
        }
    }

    #[inline]
    fn arm(&mut self, id: usize, when: u64) {
        self.keys[id] = Some(self.queue.insert_at(id, self.instants.at(when).into()));
    }

    #[inline]
    fn reschedule(&mut self, id: usize, when: u64) {
        let when = self.instants.at(when).into();
        self.queue.reset_at(&self.keys[id].unwrap(), when);
    }

    #[inline]
    fn cancel(&mut self, id: usize) {
        self.queue.remove(&self.keys[id].unwrap());
    }

    fn expire(&mut self, _: u64, fired: &mut Vec<usize>) {
        let mut cx = task_context(&self.setup, fired);
        while let Poll::Ready(Some(expired)) = self.queue.poll_expired(&mut cx) {
            fired.push(expired.into_inner());
        }
    }
}

/// The context of the one task, whose wakes are thrown away by way of `scratch`.
fn task_context<'a>(setup: &'a Setup, scratch: &mut Vec<usize>) -> Context<'a> {
    setup.tasks.take_woken(scratch);
    scratch.clear();
    Context::from_waker(setup.tasks.waker(0))
}
