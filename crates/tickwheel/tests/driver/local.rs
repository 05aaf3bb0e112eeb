//! `driver::local`, on a simulated runtime whose sleep isn't `Send`.

use std::cell::Cell;
use std::future::{pending, poll_fn, ready};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Waker;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use tickwheel::driver::{self, Clock, SystemClock};
use tickwheel::{Instant, ManualClock, Timer, now, sleep, timeout};

use crate::event_loop::YEAR;
use crate::probe::{Probe, ms, poll, waker};

/// The driver's task.
struct Task {
    future: Pin<Box<dyn Future<Output = ()>>>,
    is_woken: Arc<AtomicBool>,
}

impl Task {
    fn spawn(future: impl Future<Output = ()> + 'static) -> Task {
        let (future, is_woken) = (Box::pin(future), Arc::new(AtomicBool::new(true)));
        Task { future, is_woken }
    }

    /// Polls it if it was woken, and says whether it was.
    fn step(&mut self) -> bool {
        let flag = self.is_woken.clone();
        let waker = waker(move || flag.store(true, SeqCst));
        self.is_woken.swap(false, SeqCst) && poll(&mut self.future, &waker).is_pending()
    }

    fn settle(&mut self) {
        assert!((0..10).any(|_| !self.step()), "the driver spins");
    }
}

struct ClockOf(Timer);

impl Clock for ClockOf {
    fn now(&self) -> Instant {
        self.0.now()
    }
}

struct Runtime {
    clock: ManualClock,
    timer: Timer,
    task: Task,
    sleeps_made: Rc<Cell<usize>>,
}

impl Runtime {
    fn new() -> Runtime {
        let (clock, sleeps_made) = (ManualClock::new(), Rc::new(Cell::new(0)));
        let (native, made) = (clock.timer(), sleeps_made.clone());
        let (timer, driver) = driver::local(ClockOf(clock.timer()), move |when| {
            let (sleep, made) = (native.sleep_until(when), made.clone());
            async move {
                made.set(made.get() + 1);
                sleep.await;
            }
        });
        Runtime {
            clock,
            timer,
            task: Task::spawn(driver),
            sleeps_made,
        }
    }

    fn probe(&self, after: Duration) -> Probe {
        Probe::at(&self.timer, self.timer.now() + after)
    }

    fn run(&mut self, steps: usize, step: Duration) {
        for _ in 0..steps {
            self.task.settle();
            self.clock.advance(step);
        }
        self.task.settle();
    }
}

#[test]
fn deadlines_fire_on_time_with_one_native_sleep_at_once() {
    let mut runtime = Runtime::new();
    let mut probes = [30, 10, 20].map(|millis| runtime.probe(ms(millis)));
    runtime.run(5, ms(1));
    assert_eq!(runtime.clock.timer().stats().waiting, 1);
    runtime.run(50, ms(1));
    for probe in &mut probes {
        probe.assert_fired(ms(0));
    }
    assert_eq!(runtime.clock.timer().stats().waiting, 0);
}

#[test]
fn an_earlier_deadline_from_another_thread_replaces_the_native_sleep() {
    let mut runtime = Runtime::new();
    let mut probe = runtime.probe(YEAR);
    runtime.task.settle();
    thread::scope(|threads| drop(threads.spawn(|| probe.sleep.reschedule_in(ms(10)))));
    runtime.run(20, ms(1));
    probe.assert_fired(ms(0));
}

#[test]
fn later_deadlines_and_cancellations_leave_the_task_asleep() {
    let mut runtime = Runtime::new();
    drop(runtime.probe(ms(10)));
    runtime.task.settle();
    (10..100).for_each(|millis| drop(runtime.probe(ms(millis))));
    assert!(!runtime.task.step());
    assert_eq!(runtime.sleeps_made.get(), 1);
}

#[test]
fn a_wait_of_decades_is_made_a_year_at_a_time() {
    let mut runtime = Runtime::new();
    let mut probe = runtime.probe(20 * YEAR);
    runtime.run(60, YEAR / 2);
    probe.assert_fired(ms(0));
    assert_eq!(runtime.sleeps_made.get(), 20);
}

#[test]
fn a_deadline_that_passes_before_the_task_runs_fires_on_a_clock_that_stands_still() {
    let mut runtime = Runtime::new();
    let mut probe = runtime.probe(ms(10));
    runtime.clock.advance(ms(10));
    runtime.task.settle();
    probe.assert_fired(ms(0));
}

#[test]
fn a_sleep_that_never_waits_neither_fires_early_nor_keeps_the_thread() {
    let clock = ManualClock::new();
    let (timer, driver) = driver::local(ClockOf(clock.timer()), |_| ready(()));
    let (mut task, mut probe) = (Task::spawn(driver), Probe::at(&timer, now() + ms(10)));
    for _ in 0..=10 {
        assert!(task.step());
        clock.advance(ms(1));
    }
    probe.assert_fired(ms(0));
}

#[test]
fn after_a_stall_only_the_runtime_s_ring_expires_a_block() {
    let native = Rc::new(Cell::new(None::<(Instant, Waker)>));
    let set = native.clone();
    let (timer, driver) = driver::local(SystemClock, move |when| {
        let set = set.clone();
        let note = poll_fn(move |cx| {
            set.set(Some((when, cx.waker().clone())));
            std::task::Poll::Ready(())
        });
        note.then(|()| pending::<()>())
    });
    let mut task = Task::spawn(driver);
    let mut block = timeout(None, pending::<()>());
    assert!(poll(&mut block, Waker::noop()).is_pending());
    let deadline = timer.now() + ms(200);
    block.deadline().reschedule(deadline).unwrap();
    thread::sleep(ms(200));

    let after_the_stall = timer.now();
    task.settle();
    assert_eq!(timer.stats().fired, 0);
    let (when, ringer) = native.take().unwrap();
    assert!(when > after_the_stall);
    ringer.wake();
    assert!(poll(&mut block, Waker::noop()).is_ready());
}

#[test]
fn the_latest_driver_of_a_thread_is_current_there_while_it_lives() {
    let [first, second, third] = [1, 2, 3].map(|years| {
        let runtime = Runtime::new();
        runtime.clock.advance(years * YEAR);
        runtime
    });
    assert_eq!(now(), third.timer.now());
    assert!(thread::spawn(now).join().unwrap() < first.timer.now());
    assert_eq!(first.timer.enter(now), first.timer.now());
    drop(second);
    assert_eq!(now(), third.timer.now());
    drop(third);
    assert_eq!(now(), first.timer.now());
    let last_reading = first.timer.now();
    drop(first);
    assert!(now() < last_reading);
}

#[test]
fn a_sleep_that_outlives_the_driver_still_fires() {
    let runtime = Runtime::new();
    let (deadline, mut nap) = (now() + ms(10), sleep(ms(10)));
    assert!(poll(&mut nap, Waker::noop()).is_pending());
    drop(runtime.task);
    futures::executor::block_on(nap);
    assert!(runtime.timer.now() >= deadline);
}

#[test]
fn a_late_ring_leaves_later_deadlines_to_the_next_so_the_runtime_s_own_timers_keep_their_place() {
    let is_over = Rc::new(Cell::new(false));
    let (bell, rings) = (Rc::new(Cell::new(None::<Waker>)), is_over.clone());
    let set_bell = bell.clone();
    let (timer, driver) = driver::local(SystemClock, move |_| {
        let (bell, is_over) = (set_bell.clone(), rings.clone());
        poll_fn(move |cx| {
            bell.set(Some(cx.waker().clone()));
            if is_over.take() {
                std::task::Poll::Ready(())
            } else {
                std::task::Poll::Pending
            }
        })
    });
    let (mut task, start) = (Task::spawn(driver), timer.now());
    let probes = [300, 600].map(|millis| Probe::at(&timer, start + ms(millis)));
    task.settle();
    // On a machine that stalled so long, the first sleep was set for after both.
    let was_in_time = timer.now() < start + ms(590);
    thread::sleep(ms(610));
    let mut ring = || {
        is_over.set(true);
        bell.take().unwrap().wake();
        task.settle();
        probes.each_ref().map(|probe| probe.wakes().len())
    };
    if was_in_time {
        assert_eq!([ring(), ring()], [[1, 0], [1, 1]]);
    }
}
