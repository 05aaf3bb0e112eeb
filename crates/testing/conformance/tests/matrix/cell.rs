//! Running one cell on a runtime of its own, and telling a slow machine from a fault.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use conformance::{LongestStall, announce_rerun};
use futures::future::BoxFuture;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::runtime::Builder;

use crate::kind::Kind;

/// The limit in a cell's first run, and in the run after each void one.
const LIMITS_IN_MS: [u64; 5] = [60, 120, 250, 500, 1_000];

/// How far a stall goes past the limit.
const OVERRUN: Duration = Duration::from_millis(60);

/// Where no turn of the runtime's timer shows that I/O has been looked at, a due limit allows some
/// time for that. A thread that had no core for this long at a stretch may have been unable to use it.
const VOIDING_WAIT: Duration = Duration::from_millis(25);

const HANG: Duration = Duration::from_secs(60);

/// How long a scenario waits for what should take one limit.
pub const PATIENCE: Duration = Duration::from_secs(5);

pub type Outcome = Result<(), Fault>;
pub type Scenario = fn(Cell) -> BoxFuture<'static, Outcome>;

#[derive(Clone, Copy, PartialEq)]
pub enum Flavor {
    CurrentThread,
    /// With this many workers.
    MultiThread(usize),
}

impl fmt::Display for Flavor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Flavor::CurrentThread => "CurrentThread",
            Flavor::MultiThread(_) => "MultiThread",
        })
    }
}

pub enum Fault {
    FalseExpiries {
        count: usize,
        of: usize,
    },
    Wrong(String),
    /// The machine was too slow to set the scene within the limit, so the run shows nothing.
    SlowSetUp,
}

impl Fault {
    pub fn false_expiries(&self) -> Option<usize> {
        match self {
            Fault::FalseExpiries { count, .. } => Some(*count),
            _ => None,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::FalseExpiries { count, of } => write!(f, "{count} of {of} expired"),
            Fault::Wrong(what) => f.write_str(what),
            Fault::SlowSetUp => f.write_str("the set-up took longer than the limit"),
        }
    }
}

/// Each of `outcomes` is `None` if its limit expired.
pub fn none_expired<T>(outcomes: impl IntoIterator<Item = Option<T>>) -> Outcome {
    let outcomes = Vec::from_iter(outcomes);
    let of = outcomes.len();
    match outcomes.iter().filter(|it| it.is_none()).count() {
        0 => Ok(()),
        count => Err(Fault::FalseExpiries { count, of }),
    }
}

pub fn require(holds: bool, otherwise: impl Into<String>) -> Outcome {
    holds.then_some(()).ok_or(Fault::Wrong(otherwise.into()))
}

/// What a scenario is given.
#[derive(Clone)]
pub struct Cell {
    pub kind: Kind,
    pub flavor: Flavor,
    pub limit: Duration,
    start: Instant,
    parks: Arc<AtomicUsize>,
}

impl Cell {
    /// Puts this cell's kind of limit on `body`. It gives `None` if that expires.
    pub fn limited<'a, T: Send + 'a>(
        &self,
        body: impl Future<Output = T> + Send + 'a,
    ) -> BoxFuture<'a, Option<T>> {
        self.kind.within(self.limit, body)
    }

    /// Makes sure that what was done so far was done before any limit of this cell could pass.
    pub fn in_time(&self) -> Outcome {
        let is_in_time = self.start.elapsed() < self.limit;
        is_in_time.then_some(()).ok_or(Fault::SlowSetUp)
    }

    /// A time in which every limit that has begun passes.
    pub fn past_the_limit(&self) -> Duration {
        self.limit + OVERRUN
    }

    /// Keeps the thread until every limit that has begun has passed. None may have passed yet.
    pub fn stall(&self) -> Outcome {
        self.in_time()?;
        thread::sleep(self.past_the_limit());
        Ok(())
    }

    /// How often the runtime has run out of work and gone to sleep.
    pub fn parks(&self) -> usize {
        self.parks.load(Relaxed)
    }
}

/// The far end of a loopback connection.
pub struct Peer(std::net::TcpStream);

impl Peer {
    pub fn connect() -> (TcpStream, Peer) {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let near = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        near.set_nonblocking(true).unwrap();
        let peer = Peer(listener.accept().unwrap().0);
        (TcpStream::from_std(near).unwrap(), peer)
    }

    /// A wait for the peer's reply, which only the runtime's look at its I/O can end.
    pub fn request() -> (BoxFuture<'static, ()>, Peer) {
        let (mut socket, peer) = Peer::connect();
        let read = async move { assert_eq!(socket.read_u8().await.unwrap(), 7) };
        (Box::pin(read), peer)
    }

    pub fn reply(&self) {
        // A request that expired during a slow set-up has closed its end.
        _ = (&self.0).write_all(&[7]);
    }
}

/// A failure is final, unless the machine was measured to be too slow for that run. Such a run is
/// void, and is made again with a longer limit. A cell whose runs are all void fails.
///
/// A wait for a core voids a run only if `needs_a_core`: see [`VOIDING_WAIT`].
pub fn run(
    name: &str,
    scenario: Scenario,
    (kind, flavor): (Kind, Flavor),
    needs_a_core: bool,
) -> Outcome {
    let mut outcome = Ok(());
    for limit in LIMITS_IN_MS.map(Duration::from_millis) {
        let waited;
        (outcome, waited) = attempt(scenario, kind, flavor, limit, needs_a_core);
        match &outcome {
            Err(fault @ Fault::SlowSetUp) => announce_rerun(name, format!("as {fault}")),
            Err(fault @ Fault::FalseExpiries { .. }) if waited >= VOIDING_WAIT => {
                announce_rerun(name, format!("with a stall of {waited:?}: {fault}"));
            }
            _ => break,
        }
    }
    outcome
}

/// Gives also the longest delay that the machine caused, if the cell `needs_a_core`.
fn attempt(
    scenario: Scenario,
    kind: Kind,
    flavor: Flavor,
    limit: Duration,
    needs_a_core: bool,
) -> (Outcome, Duration) {
    let (report, reported) = mpsc::channel();
    thread::spawn(move || {
        let mut builder = match flavor {
            Flavor::CurrentThread => Builder::new_current_thread(),
            Flavor::MultiThread(_) => Builder::new_multi_thread(),
        };
        if let Flavor::MultiThread(workers) = flavor {
            builder.worker_threads(workers);
        }
        let parks = Arc::new(AtomicUsize::new(0));
        let counter = parks.clone();
        builder.on_thread_park(move || _ = counter.fetch_add(1, Relaxed));
        let runtime = builder.enable_all().build().unwrap();
        let task = runtime.spawn(async move {
            let stall = needs_a_core.then(LongestStall::watch);
            let start = Instant::now();
            let cell = Cell {
                kind,
                flavor,
                limit,
                start,
                parks,
            };
            let outcome = scenario(cell).await;
            let stall = stall.filter(|_| outcome.is_err());
            (outcome, stall.map_or(Duration::ZERO, |it| it.measure()))
        });
        _ = report.send(runtime.block_on(task));
    });
    let broken = |what| (Err(Fault::Wrong(what)), Duration::ZERO);
    match reported.recv_timeout(HANG) {
        Ok(Ok(measured)) => measured,
        Ok(Err(panic)) => broken(panic.to_string()),
        Err(error) => broken(format!("no outcome in {HANG:?}: {error}")),
    }
}
