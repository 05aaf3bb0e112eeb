//! Faults, on every executor. In each, every other timer must still fire, once and on time.
//!
//! Faulty clocks need no executor, and are in `tickwheel`'s own `tests/driver`.

mod bodies;
mod bystanders;
mod nesting;
#[allow(dead_code)]
#[path = "../../../../tickwheel/tests/driver/probe.rs"]
mod probe;
mod threads;
mod wakers;

/// A panic that skips the hook, so that a passing run prints nothing.
fn panic_quietly() {
    std::panic::resume_unwind(Box::new("a fault"));
}

struct PanicsOnDrop;

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        panic_quietly();
    }
}
