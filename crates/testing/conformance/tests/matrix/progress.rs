//! Limits that start again when there is progress.

use std::time::{Duration, Instant};
use std::{io, thread};

use conformance::yield_once;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{join, try_join};
use tickwheel::idle;
use tickwheel_tokio::IdleExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional, duplex};
use tokio::time::sleep;
use tokio_util::compat::{FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};

use crate::cell::{Cell, Outcome, PATIENCE, Peer, none_expired, require};
use crate::kind::Kind;
use crate::stalls::spawn_watched;

/// Lets `exchange` begin to wait, and has the peer reply before a stall.
async fn survives_a_stall<T: Send + 'static>(
    cell: &Cell,
    peer: Peer,
    exchange: impl Future<Output = Option<T>> + Send + 'static,
) -> Outcome {
    let (exchange, was_polled) = spawn_watched(exchange);
    was_polled.await.unwrap();
    peer.reply();
    cell.stall()?;
    none_expired([exchange.await.unwrap()])
}

/// The first side goes on waiting after the second's progress, so only a renewal can save it.
pub async fn the_second_side_has_progress(cell: Cell) -> Outcome {
    let (read, peer) = Peer::request();
    let (release, first) = oneshot::channel();
    let pause = cell.limit / 4;
    let exchange = cell.kind.renewable(cell.limit, |renew| {
        let second = async move {
            read.await;
            let pause = sleep(pause);
            renew();
            pause.await;
            release.send(())
        };
        join(first, second).boxed()
    });
    survives_a_stall(&cell, peer, exchange).await
}

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

fn wrap(cell: &Cell, io: impl Io + 'static) -> Box<dyn Io> {
    match cell.kind {
        Kind::TokioIo => Box::new(idle(cell.limit).tokio_io(io)),
        Kind::FuturesIo => Box::new(idle(cell.limit).io(io.compat()).compat()),
        other => unreachable!("{other:?} doesn't write"),
    }
}

/// The write is polled first, and has no room until the read has had its reply.
pub async fn the_second_half_has_progress(cell: Cell) -> Outcome {
    let ((socket, peer), (pipe, mut far_end)) = (Peer::connect(), duplex(1));
    let (mut reader, mut writer) = tokio::io::split(wrap(&cell, tokio::io::join(socket, pipe)));
    let write = async move { writer.write_all(&[1, 2]).await };
    let exchange = async move {
        let read = async {
            reader.read_u8().await?;
            far_end.read_u16().await
        };
        try_join(write, read).await.ok()
    };
    survives_a_stall(&cell, peer, exchange).await
}

/// The wrapped end is read first and is silent, while the other end has a byte for it.
pub async fn a_copy_has_progress_one_way(cell: Cell) -> Outcome {
    let ((mut socket, peer), (pipe, mut far_end)) = (Peer::connect(), duplex(1));
    let mut wrapped = wrap(&cell, pipe);
    let exchange = async move {
        let copy = copy_bidirectional(&mut wrapped, &mut socket);
        let ended = copy.map(|_| Err(io::Error::other("the copy ended")));
        smol::future::or(ended, far_end.read_u8()).await.ok()
    };
    survives_a_stall(&cell, peer, exchange).await
}

/// The body never waits. It lets its limit in after each step, in the way that its kind has.
pub async fn a_busy_body_has_progress_once(cell: Cell) -> Outcome {
    let (kind, start) = (cell.kind, Instant::now());
    let busy = kind.renewable(cell.limit, |renew| {
        Box::pin(async move {
            renew();
            while start.elapsed() < PATIENCE {
                thread::sleep(Duration::from_millis(1));
                if kind.is_block() {
                    tickwheel::checkpoint().await;
                } else {
                    yield_once().await;
                }
            }
        })
    });
    require(busy.await.is_none(), "it never expired")?;
    require(start.elapsed() >= cell.limit, "it expired early")
}
