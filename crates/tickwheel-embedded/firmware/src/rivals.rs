//! The timer and embassy's two queues behind one trait. All get the same alarm and critical section.

use core::cell::RefCell;
use core::pin::Pin;
use core::task::{Context, Waker};

use cortex_m_semihosting::{hprint, hprintln};
use critical_section::Mutex;
use embassy_executor_timer_queue::TimerQueueItem;
use embassy_time_queue_utils::queue_generic::ConstGenericQueue;
use embassy_time_queue_utils::queue_integrated;
use tickwheel_embedded::{Alarm, Sleep, Timer};

/// One sleep for each task.
pub trait Rival {
    /// A new sleep and its first poll. True if it is over already; otherwise the task will be woken.
    fn start(&mut self, task: usize, when: u64, waker: &Waker) -> bool;
    fn reschedule(&mut self, task: usize, when: u64, waker: &Waker);
    /// A woken task's poll. True if its sleep is over.
    fn poll(&mut self, task: usize, when: u64, waker: &Waker) -> bool;
    /// Drops the sleep. embassy's queues aren't told, and wake the task for nothing.
    fn cancel(&mut self, _task: usize) {}
    /// What an idle hook does before the processor sleeps. embassy's queues offer nothing.
    fn idle_hook(&mut self) {}
    fn handler(&self) -> &'static dyn Handler;
}

/// What the alarm's interrupt calls.
pub trait Handler: Sync {
    fn interrupt(&self);
}

/// Calls `$measure::<$timers>` with each rival in turn, on the unit struct `$alarm`.
#[macro_export]
macro_rules! each_rival {
    ($measure:ident, $alarm:ident, $timers:literal) => {{
        use tickwheel_embedded::Timer;
        use $crate::rivals::{Embassy, Generic, Integrated, Tickwheel};
        static TIMER: Timer<$alarm, $timers> = Timer::new($alarm);
        static INTEGRATED: Embassy<$alarm, Integrated<$timers>> =
            Embassy::new($alarm, Integrated::new());
        static GENERIC: Embassy<$alarm, Generic<$timers>> = Embassy::new($alarm, Generic::new());
        [
            $measure::<$timers>(&mut Tickwheel::new(&TIMER)),
            $measure::<$timers>(&mut &INTEGRATED),
            $measure::<$timers>(&mut &GENERIC),
        ]
    }};
}

/// Starts a Markdown table of what [`each_rival`](crate::each_rival) gave.
pub fn print_heading(unit: &str) {
    hprint!("| {}: tickwheel / integrated / generic ", unit);
    hprintln!("| 8 timers | 64 timers | 512 timers |\n|---|---|---|---|");
}

/// Prints a row of that table, with a cell for each number of timers.
pub fn print_row(name: &str, cells: [[u32; 3]; 3]) {
    hprint!("| {} |", name);
    for [ours, integrated, generic] in cells {
        hprint!(" {} / {} / {} |", ours, integrated, generic);
    }
    hprintln!();
}

pub struct Tickwheel<A: 'static, const N: usize> {
    timer: &'static Timer<A, N>,
    sleeps: [Sleep; N],
}

impl<A: Alarm, const N: usize> Tickwheel<A, N> {
    pub fn new(timer: &'static Timer<A, N>) -> Self {
        let sleeps = core::array::from_fn(|_| timer.sleep_until(None));
        Self { timer, sleeps }
    }
}

impl<A: Alarm, const N: usize> Rival for Tickwheel<A, N> {
    fn start(&mut self, task: usize, when: u64, waker: &Waker) -> bool {
        self.sleeps[task] = self.timer.sleep_until(when);
        self.poll(task, when, waker)
    }

    fn reschedule(&mut self, task: usize, when: u64, _: &Waker) {
        self.sleeps[task].reschedule(when);
    }

    fn poll(&mut self, task: usize, _: u64, waker: &Waker) -> bool {
        let sleep = Pin::new(&mut self.sleeps[task]);
        sleep.poll(&mut Context::from_waker(waker)).is_ready()
    }

    fn cancel(&mut self, task: usize) {
        self.sleeps[task] = self.timer.sleep_until(None);
    }

    fn idle_hook(&mut self) {
        core::hint::black_box(self.timer.next_wake());
    }

    fn handler(&self) -> &'static dyn Handler {
        self.timer
    }
}

impl<A: Alarm, const N: usize> Handler for Timer<A, N> {
    fn interrupt(&self) {
        self.on_alarm();
    }
}

pub trait EmbassyQueue: Send + 'static {
    /// True if the alarm must be set again.
    fn schedule(&mut self, task: usize, when: u64, waker: &Waker) -> bool;
    /// Wakes what is due, and returns the next deadline.
    fn expire(&mut self, now: u64) -> u64;
}

/// embassy's opt-in queue: an array.
pub type Generic<const N: usize> = ConstGenericQueue<N>;

impl<const N: usize> EmbassyQueue for Generic<N> {
    fn schedule(&mut self, _: usize, when: u64, waker: &Waker) -> bool {
        self.schedule_wake(when, waker)
    }

    fn expire(&mut self, now: u64) -> u64 {
        self.next_expiration(now)
    }
}

/// embassy's default queue: a list through the tasks. The items that tasks would hold are here, so
/// it is spared the look-up of an item from its waker.
pub struct Integrated<const N: usize> {
    queue: queue_integrated::Queue,
    items: [TimerQueueItem; N],
}

impl<const N: usize> Integrated<N> {
    #[expect(clippy::new_without_default, reason = "it is only for statics")]
    pub const fn new() -> Self {
        Self {
            queue: queue_integrated::Queue::new(),
            items: [const { TimerQueueItem::new() }; N],
        }
    }
}

impl<const N: usize> EmbassyQueue for Integrated<N> {
    fn schedule(&mut self, task: usize, when: u64, waker: &Waker) -> bool {
        let item = &mut self.items[task];
        self.queue.schedule_wake_queue_item(when, item, waker)
    }

    fn expire(&mut self, now: u64) -> u64 {
        self.queue.next_expiration(now)
    }
}

/// One of embassy's queues, used as its drivers use it.
pub struct Embassy<A, Q> {
    alarm: A,
    queue: Mutex<RefCell<Q>>,
}

impl<A: Alarm, Q: EmbassyQueue> Embassy<A, Q> {
    pub const fn new(alarm: A, queue: Q) -> Self {
        let queue = Mutex::new(RefCell::new(queue));
        Self { alarm, queue }
    }

    fn expire(&self, queue: &mut Q) {
        loop {
            let next = queue.expire(self.alarm.now());
            self.alarm.set(Some(next));
            if self.alarm.now() < next {
                return;
            }
        }
    }

    fn schedule_wake(&self, task: usize, when: u64, waker: &Waker) {
        critical_section::with(|section| {
            let mut queue = self.queue.borrow_ref_mut(section);
            if queue.schedule(task, when, waker) {
                self.expire(&mut queue);
            }
        });
    }
}

impl<A: Alarm, Q: EmbassyQueue> Rival for &'static Embassy<A, Q> {
    /// embassy's sleeps are never ready at their first poll.
    fn start(&mut self, task: usize, when: u64, waker: &Waker) -> bool {
        self.schedule_wake(task, when, waker);
        false
    }

    /// It keeps the earlier time, so after a move to a later one the task is woken for nothing.
    fn reschedule(&mut self, task: usize, when: u64, waker: &Waker) {
        self.schedule_wake(task, when, waker);
    }

    fn poll(&mut self, task: usize, when: u64, waker: &Waker) -> bool {
        let due = when <= self.alarm.now();
        if !due {
            self.schedule_wake(task, when, waker);
        }
        due
    }

    fn handler(&self) -> &'static dyn Handler {
        *self
    }
}

impl<A: Alarm, Q: EmbassyQueue> Handler for Embassy<A, Q> {
    fn interrupt(&self) {
        critical_section::with(|section| self.expire(&mut self.queue.borrow_ref_mut(section)));
    }
}
