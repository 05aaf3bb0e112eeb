//! node, with the default timer of the feature `web`.
//!
//! Time is virtual, below tickwheel: JavaScript's clock and `setTimeout` are replaced. A panic aborts
//! here, so a run in real time couldn't be made again after a stall.

use std::sync::Once;
use std::time::Duration;

use futures::future::BoxFuture;
use tickwheel::{Instant, Timer};
use wasm_bindgen::prelude::wasm_bindgen;

use crate::Run;

/// Makes a test for each scenario named.
#[macro_export]
macro_rules! on_every_executor {
    ($($scenario:ident),+ $(,)?) => {$(
        mod $scenario {
            #[wasm_bindgen_test::wasm_bindgen_test]
            async fn in_node() {
                super::$scenario(&$crate::executor::start_after_a_turn().await).await;
            }
        }
    )+};
}

/// The same, as time here is virtual.
pub use on_every_executor as in_virtual_time_only;

#[wasm_bindgen(js_namespace = virtualTime)]
extern "C" {
    fn burn(millis: f64);

    /// Imitates `node`, a `browser`, a `hidden tab`, or an `edge` host, which has no `MessageChannel`.
    #[wasm_bindgen(js_name = actAs)]
    pub fn act_as(host: &str);

    /// Drops every pending timeout, as an edge host does at the end of a request.
    #[wasm_bindgen(js_name = cancelTimeouts)]
    pub fn cancel_timeouts();

    /// The `MessageChannel`s that are open, each of which would keep Deno alive.
    #[wasm_bindgen(js_name = openChannels)]
    pub fn open_channels() -> u32;

    /// The calls of `setTimeout` so far.
    #[wasm_bindgen(js_name = timeoutsSet)]
    pub fn timeouts_set() -> u32;

    /// How many of those have fired.
    pub fn rings() -> u32;

    /// The most that have been pending at once, since the host was last chosen.
    #[wasm_bindgen(js_name = mostPending)]
    pub fn most_pending() -> u32;

    /// How long node would wait for those that are pending now.
    #[wasm_bindgen(js_name = millisUntilExit)]
    pub fn millis_until_exit() -> f64;
}

/// The one executor here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Executor;

impl Executor {
    /// Those that have a real clock.
    pub const REAL: [Executor; 0] = [];
}

/// Starts a run. The first call makes time virtual.
pub fn start() -> Run {
    static VIRTUAL_TIME: Once = Once::new();
    VIRTUAL_TIME.call_once(|| drop(js_sys::eval(include_str!("../js/virtual_time.js")).unwrap()));
    let host = Host {
        executor: Executor,
        timer: Timer::current(),
    };
    Run::start(host, 1, Default::default())
}

/// Scenarios share this thread, in an order that the linker chooses. A turn ends any forced yield that
/// the last one left unfinished, which would give the next one's blocks an extra poll.
pub async fn start_after_a_turn() -> Run {
    start().timer().sleep(Duration::from_millis(1)).await;
    start()
}

#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub executor: Executor,
    pub timer: Timer,
}

impl Host {
    pub fn spawn(&self, task: BoxFuture<'static, ()>) {
        wasm_bindgen_futures::spawn_local(task);
    }

    pub fn burn(&self, duration: Duration) {
        burn(duration.as_millis() as f64);
    }

    pub fn reference_now(&self) -> Instant {
        self.timer.now()
    }
}
