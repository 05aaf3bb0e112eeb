//! What the tasks of one program share, and the executor that runs them on a manual clock.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use conformance::Task;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use smol::channel::{Receiver, Sender, bounded};
use tickwheel::{Instant, ManualClock, Timer, sleep};
use tokio::sync::Mutex;

use crate::checks::Place;
use crate::program::Program;

/// A program that takes this many polls is spinning.
const MOST_POLLS: usize = 100_000;

/// How often the programs have come to the cases that matter.
#[derive(Debug, Default)]
pub struct Coverage {
    pub calls_that_heard: Cell<u64>,
    pub shields_past_a_deadline: Cell<u64>,
    pub messages_taken_past_a_deadline: Cell<u64>,
}

impl Coverage {
    pub fn rarest(&self) -> u64 {
        (self.calls_that_heard.get())
            .min(self.shields_past_a_deadline.get())
            .min(self.messages_taken_past_a_deadline.get())
    }
}

pub fn count(counter: &Cell<u64>, has_happened: bool) {
    counter.set(counter.get() + u64::from(has_happened));
}

pub fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

pub struct World<'a> {
    pub sender: Sender<()>,
    pub receiver: Receiver<()>,
    pub lock: Mutex<()>,
    pub coverage: &'a Coverage,
    pub start: Instant,
    timer: Timer,
    spawned: RefCell<Vec<LocalBoxFuture<'a, ()>>>,
    faults: RefCell<Vec<String>>,
}

impl<'a> World<'a> {
    pub fn now(&self) -> Instant {
        self.timer.now()
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + 'a) {
        self.spawned.borrow_mut().push(task.boxed_local());
    }

    pub fn fault(&self, what: &str) {
        let fault = format!("at {:?}: {what}", self.now() - self.start);
        self.faults.borrow_mut().push(fault);
    }
}

/// A task, which is polled only when it has been woken.
fn polled_when_woken<'a>(mut future: LocalBoxFuture<'a, ()>) -> impl FnMut() -> Option<Poll<()>> {
    let (task, mut wakes_seen) = (Task::default(), None);
    move || {
        let is_woken = wakes_seen.replace(task.wakes()) != Some(task.wakes());
        is_woken.then(|| task.poll(&mut future))
    }
}

/// Returns the faults that it finds.
pub fn run(program: &Program, coverage: &Coverage) -> Vec<String> {
    let (clock, (sender, receiver)) = (ManualClock::new(), bounded(2));
    let world = Rc::new(World {
        sender: sender.clone(),
        receiver: receiver.clone(),
        lock: Mutex::new(()),
        coverage,
        start: clock.timer().now(),
        timer: clock.timer(),
        spawned: RefCell::default(),
        faults: RefCell::default(),
    });
    let root = Place::new_task(&world, None).run(&program.root);
    world.spawn(root.map(move |()| _ = receiver.close()));
    world.spawn(async move {
        loop {
            sleep(ms(program.message_gap)).await;
            if sender.send(()).await.is_err() {
                break;
            }
        }
    });

    let (mut tasks, mut polls) = (Vec::new(), 0);
    clock.timer().enter(|| {
        while polls < MOST_POLLS {
            tasks.extend(world.spawned.take().into_iter().map(polled_when_woken));
            let polls_before = polls;
            tasks.retain_mut(|poll_if_woken| {
                let outcome = poll_if_woken();
                polls += usize::from(outcome.is_some());
                outcome != Some(Poll::Ready(()))
            });
            if polls == polls_before && clock.advance_to_next().is_none() {
                break;
            }
        }
    });
    if !tasks.is_empty() {
        world.fault(&format!("{} tasks never end ({polls} polls)", tasks.len()));
    }
    world.faults.take()
}
