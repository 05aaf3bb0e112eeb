//! An adapter for a hand-written event loop, which turns the driver itself. No timer thread starts.

use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures::StreamExt;
use tickwheel::driver::{Driver, SystemClock};

#[derive(Clone, Copy)]
enum Event {
    TaskWoken,
    EarlierDeadline,
}

/// A waker that interrupts the loop's wait. With epoll it would write to an eventfd.
struct Post(Sender<Event>, Event);

impl Wake for Post {
    fn wake(self: Arc<Self>) {
        // It fails only once the loop has ended.
        _ = self.0.send(self.1);
    }
}

fn run<F: Future>(future: F) -> F::Output {
    let (sender, events) = channel();
    let waker = |event| Waker::from(Arc::new(Post(sender.clone(), event)));
    let task = waker(Event::TaskWoken);
    let driver = Driver::new(SystemClock, waker(Event::EarlierDeadline));
    let timer = driver.timer();

    let mut future = pin!(timer.with_current(future));
    task.wake_by_ref();
    loop {
        let event = match driver.turn() {
            Some(next) => events.recv_timeout(next - timer.now()).ok(),
            None => events.recv().ok(),
        };
        let Some(Event::TaskWoken) = event else {
            continue;
        };
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&task)) {
            return output;
        }
    }
}

fn main() {
    let outcome = run(async {
        let start = tickwheel::now();
        let ticks = tickwheel::interval(Duration::from_millis(100));
        let printing = ticks.for_each(async |tick| println!("tick at {:?}", tick - start));
        tickwheel::timeout(Duration::from_millis(350), printing).await
    });
    println!("{}", outcome.expect_err("an interval never ends"));
}
