//! Threads that end while their timers are in use.

use std::cell::Cell;
use std::future::pending;
use std::sync::mpsc;
use std::thread;

use conformance::{Run, Task, on_every_executor};
use futures::FutureExt;
use tickwheel::current_deadline;

use crate::bystanders::{Bystanders, FAULT};
use crate::panic_quietly;
use crate::probe::{Probe, armed};

on_every_executor![
    threads_that_exit_holding_armed_timers,
    timers_used_from_a_thread_locals_destructor,
];

struct OnExit(Option<Box<dyn FnOnce()>>);

impl Drop for OnExit {
    fn drop(&mut self) {
        self.0.take().unwrap()();
    }
}

thread_local! {
    static FIRST: Cell<Option<OnExit>> = const { Cell::new(None) };
    static LAST: Cell<Option<OnExit>> = const { Cell::new(None) };
}

fn on_exit(call: impl FnOnce() + 'static) -> Option<OnExit> {
    Some(OnExit(Some(Box::new(call))))
}

async fn threads_that_exit_holding_armed_timers(t: &Run) {
    let mut bystanders = Bystanders::arm(t);
    let (dropped, leaked) = (Task::default(), Task::default());
    let (hand_over, survivors) = mpsc::channel();
    // More than a driver has wheels.
    const THREADS: usize = 40;
    for _ in 0..THREADS {
        let exit = || {
            let far_off = || armed(t.timer(), t.at(100_000), &dropped.waker());
            let (_on_the_stack, in_a_thread_local) = (far_off(), far_off());
            FIRST.set(on_exit(|| drop(in_a_thread_local)));
            std::mem::forget(armed(t.timer(), t.at(FAULT), &leaked.waker()));
            hand_over.send(Probe::at(t.timer(), t.at(FAULT))).unwrap();
            panic_quietly();
        };
        assert!(thread::scope(|threads| threads.spawn(exit).join()).is_err());
    }
    survivors
        .try_iter()
        .for_each(|probe| bystanders.add(probe, FAULT));

    bystanders.assert_unharmed().await;
    assert_eq!((dropped.wakes(), dropped.wakers_held()), (0, 0));
    assert_eq!((leaked.wakes(), leaked.wakers_held()), (THREADS, 0));
}

async fn timers_used_from_a_thread_locals_destructor(t: &Run) {
    let mut bystanders = Bystanders::arm(t);
    let (report, reports) = mpsc::channel();
    let run = t.clone();
    let use_timers = move || {
        let timer = run.timer();
        let seen = timer.timeout_at(run.at(100_000), async { current_deadline() });
        let free_function = tickwheel::timeout(run.ms(100_000), pending::<()>());
        let outcomes = (seen.now_or_never(), free_function.now_or_never());
        // It is the earliest, so this thread sets the runtime's native timer.
        let probe = Probe::at(timer, run.at(FAULT - 150));
        report.send((timer.now(), outcomes, probe)).unwrap();
    };
    let thread = thread::spawn(move || {
        // One is destroyed before the thread-locals of tickwheel and tokio, and one after.
        FIRST.set(on_exit(use_timers.clone()));
        use_timers.clone()();
        LAST.set(on_exit(use_timers));
    });
    thread.join().unwrap();

    let reports = Vec::from_iter(reports);
    assert_eq!(reports.len(), 3);
    for (now, outcomes, probe) in reports {
        t.assert_instant(now, 0);
        assert_eq!(outcomes, (Some(Ok(Some(t.at(100_000)))), None));
        bystanders.add(probe, FAULT - 150);
    }
    bystanders.assert_unharmed().await;
}
