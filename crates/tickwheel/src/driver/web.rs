//! The default timer in a browser or node: one `setTimeout` in place of the background thread.

use std::cell::RefCell;
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use wasm_bindgen::prelude::{Closure, wasm_bindgen};

use super::{Alarm, Driver, SystemClock, Timer};
use crate::time::{Instant, system};

static DRIVER: LazyLock<Driver> = LazyLock::new(|| Driver::with_alarm(SystemClock, WebAlarm));

#[inline]
pub(crate) fn timer() -> &'static Timer {
    &DRIVER.timers[0]
}

#[wasm_bindgen]
extern "C" {
    /// A number in a browser. In node it is an object, which alone has the methods below.
    type Handle;

    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &Closure<dyn Fn()>, millis: i32) -> Handle;

    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(handle: &Handle);

    #[wasm_bindgen(method, js_name = "ref")]
    fn keep_node_alive(this: &Handle);

    #[wasm_bindgen(method, js_name = unref)]
    fn let_node_exit(this: &Handle);
}

// JavaScript's values aren't `Send`, as an alarm must be.
thread_local! {
    static PENDING: RefCell<Option<PendingTimeout>> = const { RefCell::new(None) };
    static ON_TIMEOUT: Closure<dyn Fn()> = Closure::new(|| {
        if let Some(pending) = PENDING.take() {
            pending.ringer.wake();
        }
    });
}

struct PendingTimeout {
    handle: Handle,
    is_in_node: bool,
    when: Instant,
    ringer: Waker,
}

impl PendingTimeout {
    fn set(when: Instant, ringer: Waker) -> PendingTimeout {
        let millis = (when - system::now()).as_nanos().div_ceil(1_000_000);
        let handle = ON_TIMEOUT.with(|callback| set_timeout(callback, millis as i32));
        PendingTimeout {
            is_in_node: handle.is_object(),
            handle,
            when,
            ringer,
        }
    }
}

/// A new `setTimeout` is costly, and an early ring does no harm. So a pending one is cleared only to
/// make way for an earlier one.
struct WebAlarm;

impl Alarm for WebAlarm {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        PENDING.with_borrow_mut(|slot| match slot {
            Some(pending) if pending.when <= when => {
                if pending.is_in_node {
                    pending.handle.keep_node_alive();
                }
            }
            _ => {
                if let Some(too_late) = slot.take() {
                    clear_timeout(&too_late.handle);
                }
                *slot = Some(PendingTimeout::set(when, cx.waker().clone()));
            }
        });
        Poll::Pending
    }

    /// About 24.8 days. A longer `setTimeout` overflows, and fires at once.
    fn longest_wait(&self) -> Duration {
        Duration::from_millis(i32::MAX as u64)
    }

    fn disarm(&mut self) -> bool {
        PENDING.with_borrow(|slot| match slot {
            Some(pending) if pending.is_in_node => {
                pending.handle.let_node_exit();
                true
            }
            // A page or a worker doesn't end when it runs out of timeouts.
            Some(_) => false,
            None => true,
        })
    }
}
