//! A connection in memory, whose far end a scenario controls to the byte.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut, Read};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

/// Until the peer says otherwise, every operation waits.
pub fn pipe() -> (Pipe, Peer) {
    let state = Arc::<Mutex<State>>::default();
    (Pipe(state.clone()), Peer(state))
}

#[derive(Debug, Default)]
struct State {
    inbound: VecDeque<u8>,
    /// What a read gives once `inbound` is empty.
    end: Option<Result<(), io::ErrorKind>>,
    outbound: Vec<u8>,
    room: usize,
    acknowledges: bool,
    flushes_at_once: bool,
    closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

#[derive(Clone)]
pub struct Peer(Arc<Mutex<State>>);

impl Peer {
    /// Wakes only the direction that `change` gives, as a socket would.
    fn act(&self, change: impl FnOnce(&mut State) -> &mut Option<Waker>) {
        let waker = change(&mut self.0.lock().unwrap()).take();
        waker.into_iter().for_each(Waker::wake);
    }

    pub fn send(&self, bytes: &[u8]) {
        self.act(|state| {
            state.inbound.extend(bytes);
            &mut state.reader
        });
    }

    pub fn end_with(&self, end: Result<(), io::ErrorKind>) {
        self.act(|state| {
            state.end = Some(end);
            &mut state.reader
        });
    }

    pub fn make_room(&self, bytes: usize) {
        self.act(|state| {
            state.room += bytes;
            &mut state.writer
        });
    }

    /// Lets every flush and close through from now on.
    pub fn acknowledge(&self) {
        self.act(|state| {
            state.acknowledges = true;
            &mut state.writer
        });
    }

    /// Lets a flush succeed, though a close still waits.
    pub fn flush_at_once(&self) {
        self.0.lock().unwrap().flushes_at_once = true;
    }

    pub fn received(&self) -> Vec<u8> {
        self.0.lock().unwrap().outbound.clone()
    }

    pub fn saw_close(&self) -> bool {
        self.0.lock().unwrap().closed
    }
}

#[derive(Debug)]
pub struct Pipe(Arc<Mutex<State>>);

type Polled<T> = Poll<io::Result<T>>;

impl Pipe {
    fn take(&self, cx: &Context<'_>, bufs: &mut [IoSliceMut<'_>]) -> Polled<usize> {
        let mut state = self.0.lock().unwrap();
        if !state.inbound.is_empty() {
            let count = (&*state.inbound.make_contiguous()).read_vectored(bufs)?;
            state.inbound.drain(..count);
            return Poll::Ready(Ok(count));
        }
        if let Some(end) = state.end {
            return Poll::Ready(end.map(|()| 0).map_err(Into::into));
        }
        state.reader = Some(cx.waker().clone());
        Poll::Pending
    }

    fn give(&self, cx: &Context<'_>, bufs: &[IoSlice<'_>]) -> Polled<usize> {
        let mut state = self.0.lock().unwrap();
        if state.room == 0 {
            state.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        let offered = bufs.iter().flat_map(|buf| buf.iter());
        let taken: Vec<u8> = offered.take(state.room).copied().collect();
        state.room -= taken.len();
        state.outbound.extend(&taken);
        Poll::Ready(Ok(taken.len()))
    }

    fn settle(&self, cx: &Context<'_>, close: bool) -> Polled<()> {
        let mut state = self.0.lock().unwrap();
        if !state.acknowledges && (close || !state.flushes_at_once) {
            state.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        state.closed |= close;
        Poll::Ready(Ok(()))
    }
}

impl futures::AsyncRead for Pipe {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut [u8]) -> Polled<usize> {
        self.take(cx, &mut [IoSliceMut::new(buf)])
    }

    fn poll_read_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &mut [IoSliceMut<'_>],
    ) -> Polled<usize> {
        self.take(cx, bufs)
    }
}

impl tokio::io::AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut tokio::io::ReadBuf<'_>,
    ) -> Polled<()> {
        let count = self.take(cx, &mut [IoSliceMut::new(buf.initialize_unfilled())]);
        count.map_ok(|count| buf.advance(count))
    }
}

/// The two traits differ only in what they call closing.
macro_rules! impl_write {
    ($trait:path, $close:ident) => {
        impl $trait for Pipe {
            fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Polled<usize> {
                self.give(cx, &[IoSlice::new(buf)])
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Polled<usize> {
                self.give(cx, bufs)
            }

            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
                self.settle(cx, false)
            }

            fn $close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<()> {
                self.settle(cx, true)
            }
        }
    };
}

impl_write!(futures::AsyncWrite, poll_close);
impl_write!(tokio::io::AsyncWrite, poll_shutdown);
