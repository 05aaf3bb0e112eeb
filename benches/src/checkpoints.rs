//! Where the threads of a run wait for one another, while the last to arrive reads the process's
//! counters. Unlike a `Barrier`, it lets the others go if one of them panics.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use cpu_time::ProcessTime;
use parking_lot::{Condvar, Mutex};

use crate::memory;

/// The process's counters at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub bytes: f64,
    pub cpu: ProcessTime,
    pub time: Instant,
}

impl Reading {
    pub fn now() -> Reading {
        Reading {
            bytes: memory::live_bytes(),
            cpu: ProcessTime::now(),
            time: Instant::now(),
        }
    }
}

pub(crate) struct Checkpoints {
    threads: usize,
    state: Mutex<State>,
    changed: Condvar,
    /// Set under the lock. It is outside it so that a running thread can look cheaply.
    is_abandoned: AtomicBool,
}

struct State {
    arrived: usize,
    readings: Vec<Reading>,
}

impl Checkpoints {
    pub fn new(threads: usize) -> Checkpoints {
        let state = State {
            arrived: 0,
            readings: Vec::with_capacity(3),
        };
        Checkpoints {
            threads,
            state: Mutex::new(state),
            changed: Condvar::new(),
            is_abandoned: AtomicBool::new(false),
        }
    }

    /// Waits for every thread. `None` if one has panicked.
    pub fn pass(&self) -> Option<()> {
        let mut state = self.state.lock();
        let passed = state.readings.len();
        state.arrived += 1;
        if state.arrived == self.threads {
            state.arrived = 0;
            state.readings.push(Reading::now());
            self.changed.notify_all();
        }
        while state.readings.len() == passed && !self.is_abandoned() {
            self.changed.wait(&mut state);
        }
        (!self.is_abandoned()).then_some(())
    }

    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Relaxed)
    }

    /// A guard that lets the other threads go if this one unwinds past it.
    pub fn abandon_on_panic(&self) -> PanicGuard<'_> {
        PanicGuard(self)
    }

    /// One for each checkpoint that was passed.
    pub fn into_readings(self) -> Vec<Reading> {
        self.state.into_inner().readings
    }
}

pub(crate) struct PanicGuard<'a>(&'a Checkpoints);

impl Drop for PanicGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _locked = self.0.state.lock();
            self.0.is_abandoned.store(true, Relaxed);
            self.0.changed.notify_all();
        }
    }
}
