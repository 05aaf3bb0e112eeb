//! Running a model under every schedule.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once};

use loom::thread::{Builder, JoinHandle};
use tickwheel::Timer;

/// In words. A wheel is built on the stack, and loom's default has no room for it.
const STACK_SIZE: usize = 1 << 15;

/// Loom takes more steps than this for a spin. A block with a clean-up needs more than its default.
const MOST_BRANCHES: usize = 10_000;

/// Which side of a race stays on the calling thread, and so starts first and shares its wheel.
/// Every model is checked both ways.
#[derive(Clone, Copy, Debug)]
pub enum Order {
    AsWritten,
    Reversed,
}

impl Order {
    pub fn race<A: Send + 'static, B: Send + 'static>(
        self,
        a: impl FnOnce() -> A + Send + 'static,
        b: impl FnOnce() -> B + Send + 'static,
    ) -> (A, B) {
        match self {
            Order::AsWritten => {
                let b = spawn(b);
                (a(), b.join().unwrap())
            }
            Order::Reversed => {
                let (b, a) = Order::AsWritten.race(b, a);
                (a, b)
            }
        }
    }
}

fn spawn<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(STACK_SIZE).spawn(f).unwrap()
}

/// A child of a budget compares its timer with the background one, which is a static. If a model made
/// that, its first execution would differ from the rest, and loom would refuse it.
fn make_background_timer() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| loom::model(|| drop(spawn(Timer::background).join().unwrap())));
}

pub fn explore(preemptions: usize, model: impl Fn(Order) + Copy + Send + Sync + 'static) {
    make_background_timer();
    for order in [Order::AsWritten, Order::Reversed] {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound.get_or_insert(preemptions);
        builder.max_branches = builder.max_branches.max(MOST_BRANCHES);
        let executions = Arc::new(AtomicU64::new(0));
        let counter = executions.clone();
        builder.check(move || {
            counter.fetch_add(1, Relaxed);
            spawn(move || model(order)).join().unwrap();
        });
        println!("  {order:?}: {} executions", executions.load(Relaxed));
    }
}
