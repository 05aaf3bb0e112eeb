//! A future that is polled only when it has been woken, so that a lost wake-up shows.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker};

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

pub struct Task<F> {
    pub future: Pin<Box<F>>,
    pub waker: Waker,
    woken: Arc<Woken>,
}

impl<F: Future> Task<F> {
    pub fn new(future: F) -> Self {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        Self {
            future: Box::pin(future),
            waker: woken.clone().into(),
            woken,
        }
    }

    /// A task that has had its first poll, and waits.
    #[track_caller]
    pub fn waiting(future: F) -> Self {
        let mut task = Self::new(future);
        assert!(task.run().is_pending());
        task
    }

    pub fn is_woken(&self) -> bool {
        self.woken.0.load(SeqCst)
    }

    /// Polls once, if the task has been woken.
    pub fn run(&mut self) -> Poll<F::Output> {
        if !self.woken.0.swap(false, SeqCst) {
            return Poll::Pending;
        }
        let mut cx = Context::from_waker(&self.waker);
        self.future.as_mut().poll(&mut cx)
    }
}
