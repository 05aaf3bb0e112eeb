//! The default timer in a browser, node or Deno: one `setTimeout` in place of the background thread.
//!
//! A call of `setTimeout` costs many times what a deadline does, and one that fires early does no
//! harm. So a pending one is cleared only to make way for an earlier one, or when nothing is armed.
//!
//! Its callback does not turn the driver, but starts a new task of the event loop that does. That lets
//! the host's other overdue timeouts, and its I/O, go first. It also keeps our timeouts from forming a
//! chain, each set by the callback of the last, which Chrome runs once a minute in a hidden tab.

use std::cell::RefCell;
use std::sync::{Arc, LazyLock};
use std::task::Waker;
use std::time::Duration;

use wasm_bindgen::prelude::{Closure, JsValue, wasm_bindgen};

use super::clock::SystemClock;
use super::engine::{Engine, Turner, Turning};
use super::forced_yield;
use super::install::is_installed;
use super::timer::Timer;
use crate::sync::{Relaxed, SHARDS};
use crate::time::{Instant, system};

/// About 24.8 days. A longer `setTimeout` overflows, and fires at once.
const LONGEST_TIMEOUT: Duration = Duration::from_millis(i32::MAX as u64);

/// One for each shard.
pub(super) static TIMERS: LazyLock<Box<[Timer]>> = LazyLock::new(|| {
    let turner = |_: &_| Arc::new(TimeoutSetter) as _;
    let timers = Timer::start(SystemClock, SHARDS, Turning::Automatic, turner);
    timers[0].engine().reports_unarmed.store(true, Relaxed);
    timers
});

#[inline]
pub(crate) fn timer() -> &'static Timer {
    &TIMERS[0]
}

/// Wakes a task that is being made to yield. A task that wakes itself runs again as a microtask, before
/// the event loop can draw or fire a timeout, so under this timer the wake comes from the event loop.
pub(super) fn wake_after_yield(of_caller: Option<&Timer>, waker: &Waker) {
    let is_on_event_loop = match of_caller {
        Some(other) => other.shares_driver_with(timer()),
        None => is_installed(timer()),
    };
    if !is_on_event_loop {
        return waker.wake_by_ref();
    }
    let (round, has_message) = YIELDED.with_borrow_mut(|yielded| {
        yielded.wakers.push(waker.clone());
        (yielded.round, yielded.has_message)
    });
    if has_message {
        return;
    }
    let wake = move || wake_yielded(round);
    // A message is quicker than a timeout, and isn't throttled in a hidden tab.
    match MessageChannel::new() {
        Ok(channel) => {
            YIELDED.with_borrow_mut(|yielded| yielded.has_message = true);
            call_from_message(channel, wake);
        }
        // Such a host may cancel a timeout with the request that set it, so each yield sets its own.
        Err(_) => call_from_timeout(&Closure::once_into_js(wake), 0),
    }
}

/// The tasks that wait for the event loop to come round. They are woken all at once: a task may yield
/// for two deadlines in a poll, and if each of those wakes led to a poll, they would multiply.
#[derive(Default)]
struct Yielded {
    wakers: Vec<Waker>,
    /// Counts the times that they were woken, and wraps.
    round: u32,
    /// Whether a message that will wake them is on its way.
    has_message: bool,
}

/// Does nothing if those that yielded in `round` have been woken already.
fn wake_yielded(round: u32) {
    if YIELDED.with_borrow(|yielded| yielded.round == round) {
        let next = Yielded {
            round: round.wrapping_add(1),
            ..Yielded::default()
        };
        YIELDED
            .replace(next)
            .wakers
            .into_iter()
            .for_each(Waker::wake);
    }
}

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_name = setTimeout)]
    fn set_timeout(callback: &Closure<dyn Fn()>, millis: i32) -> JsValue;

    #[wasm_bindgen(js_name = setTimeout)]
    fn call_from_timeout(callback: &JsValue, millis: i32);

    #[wasm_bindgen(js_name = clearTimeout)]
    fn clear_timeout(handle: &JsValue);

    #[wasm_bindgen(js_name = queueMicrotask)]
    fn queue_microtask(callback: &Closure<dyn Fn()>);

    /// Only node has it.
    #[wasm_bindgen(js_name = setImmediate)]
    fn set_immediate(callback: &JsValue);

    type MessageChannel;
    type MessagePort;

    #[wasm_bindgen(constructor, catch)]
    fn new() -> Result<MessageChannel, JsValue>;

    #[wasm_bindgen(method, getter)]
    fn port1(this: &MessageChannel) -> MessagePort;

    #[wasm_bindgen(method, getter)]
    fn port2(this: &MessageChannel) -> MessagePort;

    #[wasm_bindgen(method, setter)]
    fn set_onmessage(this: &MessagePort, callback: &JsValue);

    #[wasm_bindgen(method, js_name = postMessage)]
    fn post_message(this: &MessagePort, message: u8);

    #[wasm_bindgen(method)]
    fn close(this: &MessagePort);

    type Document;

    /// Only a page has it.
    #[wasm_bindgen(thread_local_v2, js_name = document)]
    static DOCUMENT: Option<Document>;

    #[wasm_bindgen(method, getter)]
    fn hidden(this: &Document) -> bool;
}

// These can't be fields of the turner, which must be `Send`.
thread_local! {
    static PENDING: RefCell<Option<PendingTimeout>> = const { RefCell::new(None) };
    static YIELDED: RefCell<Yielded> = RefCell::default();
    static ON_TIMEOUT: Closure<dyn Fn()> = Closure::new(on_timeout);
    static CLEAR_IF_UNARMED: Closure<dyn Fn()> = Closure::new(clear_if_unarmed);
}

struct PendingTimeout {
    handle: JsValue,
    when: Instant,
}

/// Sets the timeout, in place of any that is pending.
fn set(when: Instant) {
    clear();
    let millis = (when - system::now()).as_nanos().div_ceil(1_000_000);
    let handle = ON_TIMEOUT.with(|callback| set_timeout(callback, millis as i32));
    PENDING.set(Some(PendingTimeout { handle, when }));
}

fn clear() {
    if let Some(pending) = PENDING.take() {
        clear_timeout(&pending.handle);
    }
}

fn pending_until() -> Option<Instant> {
    PENDING.with_borrow(|pending| pending.as_ref().map(|pending| pending.when))
}

fn on_timeout() {
    let Some(fired) = PENDING.take() else {
        return;
    };
    // Only node's handles are objects. It runs an immediate after all its I/O, and a message among it.
    if fired.handle.is_object() {
        set_immediate(&Closure::once_into_js(turn));
    } else {
        in_a_new_task(turn);
    }
}

/// Calls `work` from a message, or at once on a host that has no `MessageChannel`.
fn in_a_new_task(work: impl FnOnce() + 'static) {
    match MessageChannel::new() {
        Ok(channel) => call_from_message(channel, work),
        Err(_) => work(),
    }
}

fn call_from_message(channel: MessageChannel, work: impl FnOnce() + 'static) {
    let (receiver, sender) = (channel.port1(), channel.port2());
    // Each channel is used once, as an open one would keep Deno alive.
    receiver.set_onmessage(&Closure::once_into_js(move || {
        channel.port1().close();
        work();
    }));
    sender.post_message(0);
}

fn turn() {
    forced_yield::end_run();
    if let Some(next) = timer().engine().turn() {
        fire_by(next);
    }
}

fn clear_if_unarmed() {
    let engine = timer().engine();
    engine.reports_unarmed.store(true, Relaxed);
    // A turn to tick zero lets no time pass. It only looks for the next deadline.
    if engine.turn_until(0).is_none() {
        clear();
    }
}

fn fire_by(when: Instant) {
    if pending_until().is_some_and(|pending| pending <= when) {
        return;
    }
    set(when.min(system::now() + LONGEST_TIMEOUT));
    // The caller may be in a chain of the page's own timeouts, which would throttle this one and with
    // it every deadline. So set it again from outside.
    if DOCUMENT.with(|document| document.as_ref().is_some_and(Document::hidden)) {
        in_a_new_task(|| pending_until().into_iter().for_each(set));
    }
}

struct TimeoutSetter;

impl Turner for TimeoutSetter {
    fn follow_plan(&self, engine: &Engine, _: &dyn Fn()) {
        if let Some(when) = engine.wake_at() {
            return fire_by(when);
        }
        // A pending timeout keeps node and Deno alive, and some hosts cancel it with the request that
        // set it. To clear it here would cost a loop of timeouts a `setTimeout` each, so a microtask
        // does that, unless something is armed by then.
        if pending_until().is_some() {
            engine.reports_unarmed.store(false, Relaxed);
            CLEAR_IF_UNARMED.with(queue_microtask);
        }
    }
}
