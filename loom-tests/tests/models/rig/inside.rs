//! Doing things inside a block's poll, from a model that is outside it.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use tickwheel::Timeout;

use super::Task;

pub type Block = Task<Timeout<Box<dyn Future<Output = ()> + Unpin + Send>>>;

/// Work that a model hands to a block's body, which does it in its next poll. The body never ends.
#[derive(Clone, Default)]
pub struct Inside(Arc<Mutex<Option<Work>>>);

type Work = Box<dyn FnOnce() + Send>;

impl Inside {
    pub fn body(&self) -> Box<dyn Future<Output = ()> + Unpin + Send> {
        let next = self.0.clone();
        Box::new(poll_fn(move |_| {
            let work = next.lock().unwrap().take();
            work.into_iter().for_each(|work| work());
            Poll::Pending
        }))
    }

    pub fn run<T: Send + 'static>(
        &self,
        block: &mut Block,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let (sender, result) = std::sync::mpsc::channel();
        *self.0.lock().unwrap() = Some(Box::new(move || sender.send(work()).unwrap()));
        block.poll();
        result.try_recv().expect("the body was not polled")
    }

    /// Polls a future under the block with a waker of its own, as `FuturesUnordered` would.
    pub fn poll<F>(&self, block: &mut Block, child: Task<F>) -> Task<F>
    where
        F: Future<Output: Send> + Unpin + Send + 'static,
    {
        self.run(block, || {
            child.flag.take();
            child.polled()
        })
    }
}
