//! The two queues behind one trait. Both get the same alarm and critical section.

use core::cell::RefCell;
use core::pin::Pin;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use core::task::{Context, Waker};

use critical_section::Mutex;
use embassy_time_queue_utils::queue_generic::ConstGenericQueue;
use tickwheel_embedded::{Alarm, Sleep, Timer};

pub static NOW: AtomicU32 = AtomicU32::new(0);
pub static ALARM_AT: AtomicU32 = AtomicU32::new(UNSET);
pub const UNSET: u32 = u32::MAX;

/// Two words of memory, so that the figures hold no board's register code.
pub struct MemoryAlarm;

impl Alarm for MemoryAlarm {
    const TICK_HZ: u64 = 32_768;

    fn now(&self) -> u64 {
        // Or the compiler would drop the upper half of each comparison.
        core::hint::black_box(NOW.load(Relaxed).into())
    }

    fn set(&self, at: Option<u64>) {
        ALARM_AT.store(at.map_or(UNSET, |at| at as u32), Relaxed);
    }
}

pub trait Rival {
    /// A new sleep and its first poll.
    fn start(&mut self, task: usize, when: u64, waker: &Waker);
    fn reschedule(&mut self, task: usize, when: u64, waker: &Waker);
    /// A woken task's poll. True if its sleep is over.
    fn poll(&mut self, task: usize, when: u64, waker: &Waker) -> bool;
    fn interrupt(&mut self);
}

pub struct Tickwheel<const N: usize> {
    timer: &'static Timer<MemoryAlarm, N>,
    sleeps: [Sleep; N],
}

impl<const N: usize> Tickwheel<N> {
    pub fn new(timer: &'static Timer<MemoryAlarm, N>) -> Self {
        let sleeps = core::array::from_fn(|_| timer.sleep_until(None));
        Self { timer, sleeps }
    }
}

impl<const N: usize> Rival for Tickwheel<N> {
    fn start(&mut self, task: usize, when: u64, waker: &Waker) {
        self.sleeps[task] = self.timer.sleep_until(when);
        self.poll(task, when, waker);
    }

    fn reschedule(&mut self, task: usize, when: u64, _: &Waker) {
        self.sleeps[task].reschedule(when);
    }

    fn poll(&mut self, task: usize, _: u64, waker: &Waker) -> bool {
        let sleep = Pin::new(&mut self.sleeps[task]);
        sleep.poll(&mut Context::from_waker(waker)).is_ready()
    }

    fn interrupt(&mut self) {
        self.timer.on_alarm();
    }
}

/// embassy's generic queue, used as its drivers use it.
pub struct EmbassyList<const N: usize> {
    queue: Mutex<RefCell<ConstGenericQueue<N>>>,
}

impl<const N: usize> EmbassyList<N> {
    pub fn new() -> Self {
        let queue = Mutex::new(RefCell::new(ConstGenericQueue::new()));
        Self { queue }
    }

    fn expire(queue: &mut ConstGenericQueue<N>) {
        loop {
            let next = queue.next_expiration(MemoryAlarm.now());
            MemoryAlarm.set(Some(next));
            if MemoryAlarm.now() < next {
                return;
            }
        }
    }

    fn schedule_wake(&self, when: u64, waker: &Waker) {
        critical_section::with(|section| {
            let mut queue = self.queue.borrow_ref_mut(section);
            if queue.schedule_wake(when, waker) {
                Self::expire(&mut queue);
            }
        });
    }
}

impl<const N: usize> Rival for EmbassyList<N> {
    fn start(&mut self, _: usize, when: u64, waker: &Waker) {
        self.schedule_wake(when, waker);
    }

    /// It keeps the earlier time, so after a move to a later one the task is woken for nothing.
    fn reschedule(&mut self, _: usize, when: u64, waker: &Waker) {
        self.schedule_wake(when, waker);
    }

    fn poll(&mut self, _: usize, when: u64, waker: &Waker) -> bool {
        let due = when <= MemoryAlarm.now();
        if !due {
            self.schedule_wake(when, waker);
        }
        due
    }

    fn interrupt(&mut self) {
        critical_section::with(|section| Self::expire(&mut self.queue.borrow_ref_mut(section)));
    }
}
