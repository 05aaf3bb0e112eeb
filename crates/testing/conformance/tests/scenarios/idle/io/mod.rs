//! Idle limits on readers and writers.
//!
//! The scenarios are written once, and compiled for each family of I/O traits and each runtime's
//! sockets. What differs comes from the module around them.

#![allow(clippy::duplicate_mod)]

mod pipe;

use std::io;

use tickwheel::{Elapsed, ElapsedKind};

/// Asserts that `outcome` is a `TimedOut` from the limit `kind`, at `ms`.
#[track_caller]
fn assert_timed_out<T: std::fmt::Debug>(
    t: &conformance::Run,
    outcome: io::Result<T>,
    kind: ElapsedKind,
    ms: u64,
) {
    let outcome = outcome.map_err(|error| {
        assert_eq!(error.kind(), io::ErrorKind::TimedOut, "{error}");
        error.downcast::<Elapsed>().unwrap()
    });
    assert_eq!(t.assert_expired(outcome, ms).kind(), kind);
}

#[path = "."]
mod futures_traits {
    use futures::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
    use futures::io::{BufReader, Close, ReadHalf, WriteHalf};
    use tickwheel::{Idle, IdleIo};

    fn wrap<T>(limits: Idle, io: T) -> IdleIo<T> {
        limits.io(io)
    }

    fn split<T: AsyncRead + AsyncWrite>(io: T) -> (ReadHalf<T>, WriteHalf<T>) {
        io.split()
    }

    fn close<T: AsyncWrite + Unpin>(io: &mut T) -> Close<'_, T> {
        io.close()
    }

    mod directions;
    mod rate;
    mod repeats;
    mod vectored_reads;
    mod wrappers;

    #[path = "."]
    mod on_smol {
        use smol::net::TcpStream;

        const EXECUTORS: [conformance::Executor; 1] = [conformance::Executor::Smol];

        mod sockets;
    }

    #[path = "."]
    mod on_async_std {
        use async_std::net::TcpStream;

        const EXECUTORS: [conformance::Executor; 1] = [conformance::Executor::AsyncStd];

        mod sockets;
    }
}

#[path = "."]
mod tokio_traits {
    use tickwheel::Idle;
    use tickwheel_tokio::{IdleExt, IdleIo};
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, split};

    fn wrap<T>(limits: Idle, io: T) -> IdleIo<T> {
        limits.tokio_io(io)
    }

    async fn close(io: &mut (impl AsyncWrite + Unpin)) -> std::io::Result<()> {
        io.shutdown().await
    }

    #[test]
    fn a_wrapper_is_vectored_if_what_it_wraps_is() {
        let limits = || tickwheel::idle(None);
        assert!(wrap(limits(), Vec::new()).is_write_vectored());
        assert!(!wrap(limits(), super::pipe::pipe().0).is_write_vectored());
    }

    mod directions;
    mod rate;
    mod repeats;
    mod wrappers;

    #[path = "."]
    mod on_tokio {
        use conformance::Executor::{self, TokioCurrentThread, TokioMultiThread};
        use tokio::net::TcpStream;

        const EXECUTORS: [Executor; 2] = [TokioCurrentThread, TokioMultiThread];

        mod sockets;
    }
}
