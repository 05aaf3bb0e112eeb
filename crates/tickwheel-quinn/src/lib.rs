#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod instant;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use quinn::{AsyncTimer, Runtime};
use tickwheel::{Sleep, Timer};

use crate::instant::{Instant, from_quinn, to_quinn};

/// A [`Runtime`] with the tasks and sockets of another, and the deadlines and clock of a [`Timer`].
#[derive(Clone, Debug)]
pub struct QuinnRuntime {
    inner: Arc<dyn Runtime>,
    timer: Timer,
}

impl QuinnRuntime {
    /// Wraps `inner`, and puts quinn's deadlines on `timer`: an adapter's, or [`Timer::current`].
    pub fn new(inner: Arc<dyn Runtime>, timer: Timer) -> QuinnRuntime {
        QuinnRuntime { inner, timer }
    }
}

impl Runtime for QuinnRuntime {
    fn new_timer(&self, deadline: Instant) -> Pin<Box<dyn AsyncTimer>> {
        Box::pin(QuinnSleep(self.timer.sleep_until(from_quinn(deadline))))
    }

    fn now(&self) -> Instant {
        to_quinn(self.timer.now())
    }

    fn spawn(&self, future: Pin<Box<dyn Future<Output = ()> + Send>>) {
        self.inner.spawn(future);
    }

    #[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
    fn wrap_udp_socket(
        &self,
        socket: std::net::UdpSocket,
    ) -> std::io::Result<Arc<dyn quinn::AsyncUdpSocket>> {
        self.inner.wrap_udp_socket(socket)
    }
}

#[derive(Debug)]
struct QuinnSleep(Sleep);

impl AsyncTimer for QuinnSleep {
    fn reset(mut self: Pin<&mut Self>, deadline: Instant) {
        self.0.reschedule(from_quinn(deadline));
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(cx)
    }
}
