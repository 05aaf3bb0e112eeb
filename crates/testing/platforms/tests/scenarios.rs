//! The scenarios of `conformance`, but for those on its own runtimes' sockets.
#![cfg(any(unix, feature = "web"))]

extern crate conformance as smol;

#[path = "../../conformance/tests/scenarios"]
mod scenarios {
    mod budgets;
    pub mod cancelling;
    mod deadlines;
    mod delay_queue;
    mod extremes;
    mod fairness;
    mod interval;
    mod nesting;
    mod scale;
    mod shields;
    mod sleeps;
    mod suspend;
}

use scenarios::cancelling;

#[path = "../../conformance/tests/scenarios/idle"]
mod idle {
    mod busy;
    mod scope;
    mod stream;

    mod io {
        use std::fmt::Debug;

        use conformance::Run;
        use tickwheel::{Elapsed, ElapsedKind};

        mod pipe;

        #[track_caller]
        fn assert_timed_out<T: Debug>(
            t: &Run,
            got: std::io::Result<T>,
            kind: ElapsedKind,
            ms: u64,
        ) {
            let got = got.map_err(|error| error.downcast::<Elapsed>().unwrap());
            assert_eq!(t.assert_expired(got, ms).kind(), kind);
        }

        #[path = "."]
        mod futures_traits {
            use futures::io::*;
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
        }
    }
}
