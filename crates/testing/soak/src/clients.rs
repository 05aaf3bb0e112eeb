//! Tasks that put a plain timeout on one request after another, as most programs do. Only these
//! choose their timer late, and take over their thread's last registration.

use std::future::pending;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, iter};

use fastrand::Rng;
use futures::FutureExt;
use tickwheel::Timer;

use crate::runtimes::Spawn;

const CLIENTS: usize = 16;

pub struct Clients {
    should_stop: Arc<AtomicBool>,
    reports: mpsc::Receiver<Report>,
}

#[derive(Default)]
pub struct Report {
    requests: u64,
    early: u64,
    /// Expiries that came after the grace, and clients that are still waiting for one.
    lost: u64,
}

impl Clients {
    /// With no `timer`, they use the one that is installed.
    pub fn start(timer: Option<&Timer>, spawn: Spawn, seed: u64, grace: Duration) -> Clients {
        let (should_stop, mut rng) = (Arc::new(AtomicBool::new(false)), Rng::with_seed(seed));
        let (sender, reports) = mpsc::channel();
        for sender in iter::repeat_n(sender, CLIENTS) {
            let client = client(should_stop.clone(), rng.fork(), grace);
            let client = client.map(move |report| _ = sender.send(report));
            spawn(match timer {
                Some(timer) => timer.with_current(client).boxed(),
                None => client.boxed(),
            });
        }
        Clients {
            should_stop,
            reports,
        }
    }

    pub fn stop(self, grace: Duration) -> Report {
        self.should_stop.store(true, SeqCst);
        let (mut total, give_up) = (Report::default(), Instant::now() + grace);
        for _ in 0..CLIENTS {
            match self.reports.recv_timeout(give_up - Instant::now()) {
                Ok(report) => {
                    total.requests += report.requests;
                    total.early += report.early;
                    total.lost += report.lost;
                }
                Err(_) => total.lost += 1,
            }
        }
        total
    }
}

async fn client(should_stop: Arc<AtomicBool>, mut rng: Rng, grace: Duration) -> Report {
    let mut report = Report::default();
    while !should_stop.load(SeqCst) {
        let (start, limit) = (Instant::now(), Duration::from_micros(rng.u64(..20_000)));
        let is_answered = rng.u8(..16) > 0;
        let request = async {
            smol::future::yield_now().await;
            if !is_answered {
                pending::<()>().await;
            }
        };
        if tickwheel::timeout(limit, request).await.is_err() {
            report.early += u64::from(start.elapsed() < limit);
            report.lost += u64::from(start.elapsed() > limit + grace);
        }
        report.requests += 1;
    }
    report
}

impl Report {
    pub fn failure(&self) -> Option<&'static str> {
        (self.early + self.lost > 0).then_some("plain timeouts were early or lost")
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (requests, early, lost) = (self.requests, self.early, self.lost);
        write!(f, "  {requests} plain timeouts: early {early}, lost {lost}")
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use tickwheel::driver::{Driver, SystemClock};

    use super::*;
    use crate::runtimes::on_its_own_thread;

    #[test]
    fn a_driver_that_is_never_turned_fails_as_lost() {
        let (driver, grace) = (
            Driver::new(SystemClock, Waker::noop().clone()),
            Duration::from_millis(50),
        );
        let clients = Clients::start(Some(&driver.timer()), &on_its_own_thread, 1, grace);
        std::thread::sleep(2 * grace);
        assert!(clients.stop(grace).failure().is_some());
    }
}
