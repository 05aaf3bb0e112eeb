//! The timers that the lab knows.
//!
//! They all find a timer the same way: its id leads to a key or a future, in an array, and that
//! leads to whatever the contender keeps. None keeps its own records by id, which would spare it the
//! lookup that a key costs.

mod collections;
pub(crate) mod interface;
mod queues;
mod sleeps;
mod wheels;

use std::time::{Duration, Instant};

use crate::Entrant;
use sleeps::Sleeps;

/// Whether the contender, or the side of a row, with this name is tickwheel's.
pub fn is_ours(name: &str) -> bool {
    name.starts_with("tickwheel")
}

/// Every contender. Add yours here.
pub const ALL: &[Entrant] = &[
    WHEEL,
    LAZY_HEAP,
    TIMER_QUEUE,
    NEXUS,
    BTREE,
    HEAP,
    BACKGROUND_SLEEP,
    SLEEP,
    TOKIO_IDIOM,
    TOKIO,
    SMOL_SLEEP,
    ASYNC_IO,
    FUTURES_TIMER,
    QUEUE,
    TOKIO_UTIL,
    // Last, because its thread goes on waking every 10 ms for as long as the process lives.
    PINGORA,
];

pub(crate) const WHEEL: Entrant = Entrant::of::<wheels::Tickwheel>();
pub(crate) const TIMER_QUEUE: Entrant = Entrant::of::<wheels::TimerQueue>();
pub(crate) const NEXUS: Entrant = Entrant::of::<wheels::Nexus>();
pub(crate) const BTREE: Entrant = Entrant::of::<collections::Tree>();
pub(crate) const HEAP: Entrant = Entrant::of::<collections::Heap<false>>();
pub(crate) const LAZY_HEAP: Entrant = Entrant::of::<collections::Heap<true>>();
pub(crate) const SLEEP: Entrant = Entrant::of::<Sleeps<sleeps::Tickwheel<sleeps::OnTokio>>>();
pub(crate) const SMOL_SLEEP: Entrant = Entrant::of::<Sleeps<sleeps::Tickwheel<sleeps::OnSmol>>>();
pub(crate) const BACKGROUND_SLEEP: Entrant =
    Entrant::of::<Sleeps<sleeps::Tickwheel<sleeps::Background>>>();
pub(crate) const TOKIO: Entrant = Entrant::of::<Sleeps<sleeps::Tokio>>();
pub(crate) const TOKIO_IDIOM: Entrant = Entrant::of::<Sleeps<sleeps::TokioIdiom<false>>>();
pub(crate) const TOKIO_IDIOM_ONLY_LATER: Entrant =
    Entrant::of::<Sleeps<sleeps::TokioIdiom<true>>>();
pub(crate) const PINGORA: Entrant = Entrant::of::<Sleeps<sleeps::Pingora>>();
pub(crate) const ASYNC_IO: Entrant = Entrant::of::<Sleeps<sleeps::AsyncIo>>();
pub(crate) const FUTURES_TIMER: Entrant = Entrant::of::<Sleeps<sleeps::FuturesTimer>>();
pub(crate) const QUEUE: Entrant = Entrant::of::<queues::Tickwheel>();
pub(crate) const TOKIO_UTIL: Entrant = Entrant::of::<queues::TokioUtil>();

/// Turns the lab's times into instants. It remembers the last, so that a contender that takes
/// instants doesn't pay for each of a batch's equal deadlines.
struct Instants {
    epoch: Instant,
    last: (u64, Instant),
}

impl Instants {
    fn new(epoch: Instant) -> Instants {
        let last = (0, epoch);
        Instants { epoch, last }
    }

    #[inline]
    fn at(&mut self, nanos: u64) -> Instant {
        if nanos != self.last.0 {
            self.last = (nanos, self.epoch + Duration::from_nanos(nanos));
        }
        self.last.1
    }
}
