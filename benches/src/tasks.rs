use std::sync::Arc;
use std::task::{Wake, Waker};

use parking_lot::Mutex;

/// Stands in for an executor: a reference-counted waker for each timer, and a queue of those woken.
#[derive(Debug)]
pub struct Tasks {
    wakers: Vec<Waker>,
    woken: Arc<Mutex<Vec<usize>>>,
}

struct Task {
    id: usize,
    woken: Arc<Mutex<Vec<usize>>>,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.woken.lock().push(self.id);
    }
}

impl Tasks {
    pub(crate) fn new(count: usize) -> Tasks {
        let woken = Arc::new(Mutex::new(Vec::with_capacity(count)));
        let waker = |id| {
            let woken = woken.clone();
            Arc::new(Task { id, woken }).into()
        };
        let wakers = (0..count).map(waker).collect();
        Tasks { wakers, woken }
    }

    /// The waker of timer `id`.
    #[inline]
    pub fn waker(&self, id: usize) -> &Waker {
        &self.wakers[id]
    }

    pub(crate) fn has_woken(&self) -> bool {
        !self.woken.lock().is_empty()
    }

    /// Moves the numbers of the timers that have been woken to the end of `ids`.
    pub fn take_woken(&self, ids: &mut Vec<usize>) {
        ids.append(&mut self.woken.lock());
    }
}
