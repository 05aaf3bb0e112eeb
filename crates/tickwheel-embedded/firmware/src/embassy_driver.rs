//! An ordinary embassy-time driver, as a board's HAL would supply. It uses embassy's integrated
//! queue, which panics on any waker but an embassy task's.

use core::cell::RefCell;
use core::task::Waker;

use critical_section::Mutex;
use embassy_time_driver::{Driver, TICK_HZ};
use embassy_time_queue_utils::Queue;
use tickwheel_embedded::Alarm;

use crate::board::{self, BoardAlarm, CLOCK_HZ};

const COUNTS_PER_TICK: u64 = CLOCK_HZ / TICK_HZ;

struct BoardDriver {
    alarm: BoardAlarm,
    queue: Mutex<RefCell<Queue>>,
}

embassy_time_driver::time_driver_impl!(static DRIVER: BoardDriver = BoardDriver {
    alarm: board::alarm(),
    queue: Mutex::new(RefCell::new(Queue::new())),
});

impl BoardDriver {
    fn expire(&self, queue: &mut Queue) {
        loop {
            let next = queue.next_expiration(self.now());
            self.alarm.set(next.checked_mul(COUNTS_PER_TICK));
            if self.now() < next {
                return;
            }
        }
    }
}

impl Driver for BoardDriver {
    fn now(&self) -> u64 {
        self.alarm.now() / COUNTS_PER_TICK
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|section| {
            let mut queue = self.queue.borrow_ref_mut(section);
            if queue.schedule_wake(at, waker) {
                self.expire(&mut queue);
            }
        });
    }
}

pub fn on_interrupt() {
    critical_section::with(|section| DRIVER.expire(&mut DRIVER.queue.borrow_ref_mut(section)));
}
