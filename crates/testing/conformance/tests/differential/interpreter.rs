//! Runs a program on a paused runtime of its own.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{join, select};
use tokio::task::{LocalSet, spawn_local, unconstrained, yield_now};
use tokio::time::Instant;

use crate::program::{Meddling, Program, Step, Time};
use crate::timers::{Block, Body, Mover, Timers, yield_once};

/// What still waits this long after the last meddling is left waiting.
const HORIZON: Duration = Duration::from_secs(700 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    Slept,
    KeptSleepEnded,
    Completed,
    Elapsed,
    Moved,
    TooLateToMove,
    Ticked,
    TickWasScheduled,
    TaskEnded,
}

impl Event {
    pub const ALL: [Event; 9] = [
        Event::Slept,
        Event::KeptSleepEnded,
        Event::Completed,
        Event::Elapsed,
        Event::Moved,
        Event::TooLateToMove,
        Event::Ticked,
        Event::TickWasScheduled,
        Event::TaskEnded,
    ];
}

#[derive(Debug, PartialEq)]
pub struct Line {
    pub event: Event,
    at: Duration,
}

pub fn on_paused_tokio<F: Future>(future: F) -> F::Output {
    tickwheel_tokio::install();
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, future)
}

/// One log for each task, since tasks that are due together may be woken in any order.
pub fn run<T: Timers>(program: &Rc<Program>) -> Vec<Vec<Line>> {
    on_paused_tokio(async {
        let polls = Rc::new(Cell::new(0));
        let spawn = |index: usize| {
            let task = Rc::new(Task::<T>::new());
            let (runner, program, polls) = (task.clone(), program.clone(), polls.clone());
            // tokio's timers spend the coop budget, and ours don't.
            let handle = spawn_local(unconstrained(async move {
                let mut steps = runner.steps(&program.tasks[index]);
                poll_fn(|cx| {
                    polls.set(polls.get() + 1);
                    steps.poll_unpin(cx)
                })
                .await;
                runner.log(Event::TaskEnded);
            }));
            (task, handle)
        };
        let tasks: Vec<_> = (0..program.tasks.len()).map(spawn).collect();

        for (pause, index, meddling) in &program.meddling {
            pause_and_settle(*pause, &polls).await;
            let (task, handle) = &tasks[*index];
            match *meddling {
                Meddling::MoveScope(age, time) => task.move_scope(age, time),
                Meddling::MoveKept(time) => task.move_kept(time),
                Meddling::Abort => handle.abort(),
                Meddling::Advance(duration) => tokio::time::advance(duration).await,
            }
        }
        pause_and_settle(HORIZON, &polls).await;
        tasks.iter().map(|(task, _)| task.log.take()).collect()
    })
}

/// Returns when every task has done all that it can, so that meddling races with nothing.
async fn pause_and_settle(pause: Duration, polls: &Cell<u64>) {
    tokio::time::sleep(pause).await;
    loop {
        let before = polls.get();
        yield_now().await;
        yield_now().await;
        if polls.get() == before {
            return;
        }
    }
}

struct Task<T: Timers> {
    start: Instant,
    kept: RefCell<T::Sleep>,
    scopes: RefCell<Vec<Mover>>,
    log: RefCell<Vec<Line>>,
}

impl<T: Timers> Task<T> {
    fn new() -> Self {
        Task {
            start: Instant::now(),
            kept: RefCell::new(T::sleep_until(None)),
            scopes: RefCell::default(),
            log: RefCell::default(),
        }
    }

    fn log(&self, event: Event) {
        self.log_at(event, Instant::now());
    }

    fn log_at(&self, event: Event, instant: Instant) {
        let at = instant - self.start;
        self.log.borrow_mut().push(Line { event, at });
    }

    fn resolve(&self, time: Time) -> Option<Instant> {
        match time {
            Time::FromNow(duration) => Some(Instant::now() + duration),
            Time::FromStart(duration) => Some(self.start + duration),
            Time::Never => None,
        }
    }

    fn move_kept(&self, time: Time) {
        T::reschedule(&mut self.kept.borrow_mut(), self.resolve(time));
    }

    fn move_scope(&self, age: usize, time: Time) {
        if let Some(mover) = self.scopes.borrow().iter().rev().nth(age) {
            self.log(if mover(self.resolve(time)) {
                Event::Moved
            } else {
                Event::TooLateToMove
            });
        }
    }

    fn steps<'a>(&'a self, steps: &'a [Step]) -> Body<'a> {
        Box::pin(async move {
            for step in steps {
                self.step(step).await;
            }
        })
    }

    async fn step(&self, step: &Step) {
        match step {
            Step::Sleep(time) => {
                match *time {
                    Time::FromNow(duration) => T::sleep(duration).await,
                    time => T::sleep_until(self.resolve(time)).await,
                }
                self.log(Event::Slept);
            }
            Step::Yield => yield_once().await,
            Step::Timeout(time, body) => {
                let block = T::timeout_at(self.resolve(*time), self.steps(body));
                self.log_outcome(block).await;
            }
            Step::Scope(time, body) => {
                let (block, mover) = T::scope_at(self.resolve(*time), self.steps(body));
                self.scopes.borrow_mut().push(mover);
                self.log_outcome(block).await;
            }
            Step::MoveScope(age, time) => self.move_scope(*age, *time),
            Step::AwaitKept => {
                poll_fn(|cx| self.kept.borrow_mut().poll_unpin(cx)).await;
                self.log(Event::KeptSleepEnded);
            }
            Step::MoveKept(time) => self.move_kept(*time),
            Step::Race(left, right) => _ = select(self.steps(left), self.steps(right)).await,
            Step::Join(left, right) => _ = join(self.steps(left), self.steps(right)).await,
            Step::Interval(period, missed, body) => {
                let mut ticks = T::interval(*period, *missed);
                for _ in 0..3 {
                    self.log_at(Event::TickWasScheduled, poll_fn(&mut ticks).await);
                    self.log(Event::Ticked);
                    self.steps(body).await;
                }
            }
        }
    }

    async fn log_outcome(&self, block: Block<'_>) {
        self.log(if block.await {
            Event::Completed
        } else {
            Event::Elapsed
        });
    }
}
