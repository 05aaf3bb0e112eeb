//! The idiom that an expert writes on tokio for a deadline that keeps moving later.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::time::{Instant, Sleep};

pin_project_lite::pin_project! {
    /// A move to a later time only stores it. The `Sleep` is reset when its old time comes.
    pub(crate) struct LastActivity {
        deadline: Instant,
        #[pin]
        sleep: Sleep,
    }
}

impl LastActivity {
    #[inline]
    pub fn until(deadline: Instant) -> LastActivity {
        let sleep = tokio::time::sleep_until(deadline);
        LastActivity { deadline, sleep }
    }

    /// For a deadline that is known to be no earlier than the last. Nothing can cost less.
    #[inline]
    pub fn put_off(self: Pin<&mut Self>, deadline: Instant) {
        *self.project().deadline = deadline;
    }

    #[inline]
    pub fn reschedule(self: Pin<&mut Self>, deadline: Instant) {
        let this = self.project();
        *this.deadline = deadline;
        if deadline < this.sleep.deadline() {
            this.sleep.reset(deadline);
        }
    }
}

impl Future for LastActivity {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        loop {
            ready!(this.sleep.as_mut().poll(cx));
            if *this.deadline <= this.sleep.deadline() {
                return Poll::Ready(());
            }
            this.sleep.as_mut().reset(*this.deadline);
        }
    }
}
