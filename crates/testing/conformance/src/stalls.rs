//! Measuring the longest single delay that the machine caused this process, with no help from tickwheel.
//!
//! One thread wakes every few milliseconds to take a *sample*. If it is late, the process or the machine
//! was stopped. On Linux it also reads the kernel's totals of how long each thread has waited for a core,
//! and how long the hypervisor has kept each core. A delay is added to its total all at once, when it
//! ends. So a long one shows as a jump between two samples, while short ones are spread over many.

use std::collections::HashMap;
use std::fs;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

const BETWEEN_SAMPLES: Duration = Duration::from_millis(10);

/// The unit of `/proc/stat`.
const JIFFY: Duration = Duration::from_millis(10);

/// It serves all runs, as a sample reads a file for each thread. `None` while its thread isn't running.
static SAMPLER: Mutex<Option<Sampler>> = Mutex::new(None);

/// The longest stall of one run so far. The default one knows only what it is told.
#[derive(Clone, Debug, Default)]
pub struct LongestStall(Arc<AtomicU64>);

impl LongestStall {
    /// Watches the machine from now until the last clone is dropped.
    pub fn watch() -> LongestStall {
        let longest = LongestStall::default();
        let mut sampler = SAMPLER.lock().unwrap();
        let sampler = sampler.get_or_insert_with(Sampler::start);
        sampler.runs.push(longest.clone());
        longest
    }

    pub(crate) fn note(&self, stall: Duration) {
        self.0.fetch_max(stall.as_micros() as u64, Relaxed);
    }

    /// Call it while the executor's threads still exist, or their last delays are missed.
    pub fn measure(&self) -> Duration {
        if let Some(sampler) = &mut *SAMPLER.lock().unwrap() {
            sampler.sample();
        }
        Duration::from_micros(self.0.load(Relaxed))
    }
}

/// The delay so far of each thread and each core, by its name in `/proc`.
type Totals = HashMap<String, Duration>;

struct Sampler {
    runs: Vec<LongestStall>,
    sampled_at: Instant,
    totals: Totals,
}

impl Sampler {
    fn start() -> Sampler {
        let thread = thread::Builder::new().name("stall sampler".into());
        thread.spawn(sample_while_a_run_lasts).unwrap();
        Sampler {
            runs: Vec::new(),
            totals: read_totals(),
            sampled_at: Instant::now(),
        }
    }

    fn sample(&mut self) {
        let (totals, now) = (read_totals(), Instant::now());
        let lateness = (now - self.sampled_at).saturating_sub(BETWEEN_SAMPLES);
        let stall = lateness.max(largest_jump(&self.totals, &totals));
        self.runs.iter().for_each(|run| run.note(stall));
        (self.totals, self.sampled_at) = (totals, now);
    }
}

fn sample_while_a_run_lasts() {
    loop {
        thread::sleep(BETWEEN_SAMPLES);
        let mut running = SAMPLER.lock().unwrap();
        let sampler = running.as_mut().expect("only this thread clears it");
        sampler.runs.retain(|run| Arc::strong_count(&run.0) > 1);
        if sampler.runs.is_empty() {
            *running = None;
            return;
        }
        sampler.sample();
    }
}

fn largest_jump(before: &Totals, after: &Totals) -> Duration {
    let earlier = |name| before.get(name).copied().unwrap_or_default();
    let jumps = after
        .iter()
        .map(|(name, total)| total.saturating_sub(earlier(name)));
    jumps.max().unwrap_or_default()
}

fn read_totals() -> Totals {
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten();
    let waits = threads.flatten().filter_map(wait_for_a_core);
    let figures = fs::read_to_string("/proc/stat").unwrap_or_default();
    waits.chain(figures.lines().filter_map(stolen)).collect()
}

fn wait_for_a_core(thread: fs::DirEntry) -> Option<(String, Duration)> {
    let figures = fs::read_to_string(thread.path().join("schedstat")).ok()?;
    let nanos = figures.split_whitespace().nth(1)?.parse().ok()?;
    let name = thread.file_name().into_string().ok()?;
    Some((name, Duration::from_nanos(nanos)))
}

/// Reads a line of `/proc/stat`, if it is one core's. The line named only `cpu` is the sum of them all.
fn stolen(line: &str) -> Option<(String, Duration)> {
    let mut words = line.split_whitespace();
    let is_core = |name: &&str| name.starts_with("cpu") && *name != "cpu";
    let name = words.next().filter(is_core)?;
    let jiffies: f64 = words.nth(7)?.parse().ok()?;
    Some((name.into(), JIFFY.mul_f64(jiffies)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn totals<const N: usize>(millis: [(&str, u64); N]) -> Totals {
        let total = |(name, millis): (&str, u64)| (name.into(), Duration::from_millis(millis));
        millis.map(total).into()
    }

    #[test]
    fn delays_are_not_summed_over_time_or_over_threads() {
        let before = totals([("1", 900), ("2", 0), ("cpu0", 500)]);
        let after = totals([("1", 904), ("2", 3), ("cpu0", 500), ("new", 2)]);
        assert_eq!(largest_jump(&before, &after), Duration::from_millis(4));
    }

    #[test]
    fn stolen_time_is_read_for_each_core() {
        let figures = "cpu  9 9 9 9 9 9 9 5 0 0\ncpu0 9 9 9 9 9 9 9 2 0 0\n\
                       cpu1 9 9 9 9 9 9 9 3 0 0\nintr 9 9 9 9 9 9 9 9 9 9";
        let read: Totals = figures.lines().filter_map(stolen).collect();
        assert_eq!(read, totals([("cpu0", 20), ("cpu1", 30)]));
    }

    #[cfg(unix)]
    #[test]
    fn a_stop_of_the_whole_process_is_seen() {
        crate::in_own_process(|| {
            let longest = LongestStall::watch();
            let mut shell = std::process::Command::new("sh");
            shell.args(["-c", "kill -STOP $PPID; sleep 1; kill -CONT $PPID"]);
            assert!(shell.status().unwrap().success());
            assert!(longest.measure() >= Duration::from_millis(500));
        });
    }
}
