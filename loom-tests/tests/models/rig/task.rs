//! The least that an executor promises: a wake is followed by a poll that sees what preceded it.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Poll, Wake, Waker};

use loom::sync::atomic::AtomicBool;
use tickwheel::{Elapsed, Timer};

/// A waker that only notes its wakes.
#[derive(Default)]
pub struct Flag {
    is_raised: AtomicBool,
    wakes: AtomicUsize,
}

impl Flag {
    /// Whether it has been woken since the last call.
    pub fn take(&self) -> bool {
        self.is_raised.swap(false, Acquire)
    }

    pub fn wakes(&self) -> usize {
        self.wakes.load(Relaxed)
    }

    /// Whether a waker made from it is still about.
    pub fn is_held(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, Relaxed);
        self.is_raised.swap(true, Release);
    }
}

pub fn waker_that(action: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Action<F>(F);

    impl<F: Fn()> Wake for Action<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    Arc::new(Action(action)).into()
}

pub struct Task<F: Future> {
    pub future: F,
    pub flag: Arc<Flag>,
    timer: Timer,
    end: Option<(u64, F::Output)>,
}

impl<F: Future + Unpin> Task<F> {
    pub fn new(future: F, timer: &Timer) -> Task<F> {
        Task {
            future,
            flag: Arc::default(),
            timer: timer.clone(),
            end: None,
        }
    }

    /// Polls it, woken or not, unless it has ended.
    pub fn poll(&mut self) {
        self.poll_with(&self.flag.clone().into());
    }

    pub fn polled(mut self) -> Task<F> {
        self.poll();
        self
    }

    pub fn poll_with(&mut self, waker: &Waker) {
        if self.end.is_some() {
            return;
        }
        let mut cx = Context::from_waker(waker);
        if let Poll::Ready(output) = Pin::new(&mut self.future).poll(&mut cx) {
            let second = (self.timer.now() - super::at(0)).as_secs();
            self.end = Some((second, output));
        }
    }

    pub fn poll_if_woken(&mut self) -> bool {
        let is_woken = self.flag.take();
        if is_woken {
            self.poll();
        }
        is_woken
    }

    /// Polls it with a new waker. A wake of the old one no longer counts.
    pub fn with_new_waker(mut self) -> Task<F> {
        self.flag = Arc::default();
        self.polled()
    }

    /// The second in which it ended, by its timer.
    pub fn ended_at(&self) -> Option<u64> {
        self.end.as_ref().map(|(second, _)| *second)
    }

    pub fn output(&self) -> &F::Output {
        &self.end.as_ref().expect("the task has not ended").1
    }
}

impl<F: Future<Output = Result<(), Elapsed>> + Unpin> Task<F> {
    pub fn error(&self) -> &Elapsed {
        self.output().as_ref().expect_err("its body completed")
    }
}
