//! Measuring how long the machine kept this process from running, with no help from tickwheel.
//!
//! A thread that only sleeps sees a stop of the whole process or machine. On Linux the kernel also
//! tells how long each thread waited for a core, and how long the hypervisor kept the cores.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_millis(5);

/// The unit of `/proc/stat`.
const JIFFY: Duration = Duration::from_millis(10);

/// The longest stall that anyone has noted.
#[derive(Clone, Debug, Default)]
pub(crate) struct LongestStall(Arc<AtomicU64>);

impl LongestStall {
    pub fn note(&self, stall: Duration) {
        self.0.fetch_max(stall.as_micros() as u64, Relaxed);
    }

    fn get(&self) -> Duration {
        Duration::from_micros(self.0.load(Relaxed))
    }
}

/// Watches the machine for the length of one run.
pub(crate) struct Witness {
    pub longest: LongestStall,
    waits: HashMap<PathBuf, Duration>,
    stolen: Duration,
    stop: mpsc::Sender<()>,
    sleeper: JoinHandle<()>,
}

impl Witness {
    pub fn start() -> Witness {
        let longest = LongestStall::default();
        let (stop, stopped) = mpsc::channel();
        let (noted, mut last_ran) = (longest.clone(), Instant::now());
        let sleeper = thread::spawn(move || {
            let mut nap = Err(RecvTimeoutError::Timeout);
            while nap == Err(RecvTimeoutError::Timeout) {
                nap = stopped.recv_timeout(NAP);
                let before = std::mem::replace(&mut last_ran, Instant::now());
                noted.note((last_ran - before).saturating_sub(NAP));
            }
        });
        Witness {
            longest,
            waits: waits_for_a_core(),
            stolen: stolen().unwrap_or_default(),
            stop,
            sleeper,
        }
    }

    /// The worst that a thread can have lost. Call it while the executor's threads still exist.
    pub fn finish(self) -> Duration {
        drop(self.stop);
        self.sleeper.join().unwrap();
        for (thread, waited) in waits_for_a_core() {
            let before = self.waits.get(&thread).copied().unwrap_or_default();
            self.longest.note(waited.saturating_sub(before));
        }
        self.longest.get() + stolen().unwrap_or_default().saturating_sub(self.stolen)
    }
}

/// For each thread, its time so far in a run queue.
fn waits_for_a_core() -> HashMap<PathBuf, Duration> {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten();
    let wait = |thread: fs::DirEntry| {
        let figures = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        let nanos = figures.split_whitespace().nth(1)?.parse().ok()?;
        Some((thread.path(), Duration::from_nanos(nanos)))
    };
    threads.flatten().filter_map(wait).collect()
}

fn stolen() -> Option<Duration> {
    let figures = fs::read_to_string("/proc/stat").ok()?;
    let jiffies: f64 = figures.split_whitespace().nth(8)?.parse().ok()?;
    Some(JIFFY.mul_f64(jiffies))
}
