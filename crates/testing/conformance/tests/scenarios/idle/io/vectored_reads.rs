//! Only futures-io has these.

use std::io::IoSliceMut;

use conformance::{Run, on_every_executor};
use futures::AsyncReadExt;
use tickwheel::{ElapsedKind, idle};

use crate::idle::io::assert_timed_out;
use crate::idle::io::pipe::pipe;

on_every_executor![a_vectored_read_stays_vectored_and_is_limited];

async fn a_vectored_read_stays_vectored_and_is_limited(t: &Run) {
    let (pipe, peer) = pipe();
    let mut io = idle(t.ms(50)).io(pipe);
    peer.send(b"abcd");
    let (mut head, mut tail) = ([0; 2], [0; 2]);
    let mut read = async || {
        let mut bufs = [IoSliceMut::new(&mut head), IoSliceMut::new(&mut tail)];
        io.read_vectored(&mut bufs).await
    };
    assert_eq!(read().await.unwrap(), 4);
    assert_timed_out(t, read().await, ElapsedKind::Idle, 50);
    assert_eq!([head, tail], [*b"ab", *b"cd"]);
}
