//! Idle wrappers beside the crates that do the same job, in tasks of a one-thread tokio runtime.
//!
//! Each side is timed whole, so the side with no wrapper shows what the others add.

use std::hint::black_box;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use futures::{Stream, StreamExt, stream};
use tickwheel_tokio::IdleExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf};
use tokio_io_timeout::TimeoutReader;

use super::{Side, Suite};
use crate::runtimes::tokio_on_this_thread;

const WINDOW: Duration = Duration::from_secs(30);

/// The sides of a suite for streams. `$work` is given a function that wraps one.
macro_rules! stream_sides {
    ($work:ident) => {
        vec![
            side("tickwheel", |count| {
                $work(|items| tickwheel::idle(WINDOW).stream(items), count)
            }),
            side("tokio-stream", |count| {
                $work(
                    |items| tokio_stream::StreamExt::timeout(items, WINDOW),
                    count,
                )
            }),
            side("(no wrapper)", |count| {
                $work(|items| items.map(Ok::<_, ()>), count)
            }),
        ]
    };
}

/// The same for readers.
macro_rules! reader_sides {
    ($work:ident) => {
        vec![
            side("tickwheel", |count| {
                $work(|reader| tickwheel::idle(WINDOW).tokio_io(reader), count)
            }),
            side("tokio-io-timeout", |count| $work(timeout_reader, count)),
            side("(no wrapper)", |count| $work(|reader| reader, count)),
        ]
    };
}

pub(super) fn ready_item() -> Suite {
    Suite::new("Idle stream: item ready", stream_sides!(take_ready)).counted()
}

pub(super) fn awaited_item() -> Suite {
    let sides = stream_sides!(bounce_items);
    there_and_back(Suite::new("Idle stream: item waited for", sides)).counted()
}

pub(super) fn ready_read() -> Suite {
    Suite::new("Idle reader: bytes ready", reader_sides!(read_ready)).counted()
}

pub(super) fn awaited_read() -> Suite {
    let sides = reader_sides!(bounce_bytes);
    there_and_back(Suite::new("Idle reader: bytes waited for", sides)).counted()
}

fn there_and_back(suite: Suite) -> Suite {
    let operations = 2;
    Suite {
        operations,
        ..suite
    }
}

fn timeout_reader<R: AsyncRead>(reader: R) -> TimeoutReader<R> {
    let mut reader = TimeoutReader::new(reader);
    reader.set_timeout(Some(WINDOW));
    reader
}

fn side<F>(name: &'static str, work: fn(u64) -> F) -> Side
where
    F: Future<Output = ()> + Send + 'static,
{
    Side::new(name, move || {
        let runtime = tokio_on_this_thread();
        Box::new(move |count| {
            let start = Instant::now();
            runtime.block_on(runtime.spawn(work(count))).unwrap();
            start.elapsed()
        })
    })
}

async fn take_ready<S, E>(wrap: fn(stream::Repeat<u8>) -> S, count: u64)
where
    S: Stream<Item = Result<u8, E>>,
{
    let mut items = pin!(wrap(stream::repeat(1)));
    for _ in 0..count {
        assert!(matches!(black_box(&mut items).next().await, Some(Ok(1))));
    }
}

/// A byte for each read. tokio's own `repeat` would add the cost of its coop budget to every side.
struct Ones;

impl AsyncRead for Ones {
    fn poll_read(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        buf.put_slice(&[1]);
        Poll::Ready(Ok(()))
    }
}

async fn read_ready<R: AsyncRead>(wrap: fn(Ones) -> R, count: u64) {
    let (mut reader, mut buffer) = (pin!(wrap(Ones)), [0; 64]);
    for _ in 0..count {
        let read = black_box(&mut reader).read(black_box(&mut buffer)).await;
        assert_eq!(read.unwrap(), 1);
    }
}

/// Two tasks pass one item back and forth, so that each has to wait for it every time.
async fn bounce_items<S, E>(wrap: fn(mpsc::UnboundedReceiver<u8>) -> S, count: u64)
where
    S: Stream<Item = Result<u8, E>> + Send + 'static,
    E: 'static,
{
    let player = move |inbox, outbox: mpsc::UnboundedSender<u8>| async move {
        let mut inbox = pin!(wrap(inbox));
        for _ in 0..count {
            assert!(matches!(inbox.next().await, Some(Ok(1))));
            // The last return finds the other task gone.
            _ = outbox.unbounded_send(1);
        }
    };
    let ((to_near, near), (to_far, far)) = (mpsc::unbounded(), mpsc::unbounded());
    to_far.unbounded_send(1).unwrap();
    let far = tokio::spawn(player(far, to_near));
    player(near, to_far).await;
    far.await.unwrap();
}

/// The same with a byte, over pipes in memory.
async fn bounce_bytes<R>(wrap: fn(tokio::io::DuplexStream) -> R, count: u64)
where
    R: AsyncRead + Send + 'static,
{
    let player = move |inbox, mut outbox: tokio::io::DuplexStream| async move {
        let mut inbox = pin!(wrap(inbox));
        for _ in 0..count {
            assert_eq!(inbox.read_u8().await.unwrap(), 1);
            _ = outbox.write_u8(1).await;
        }
    };
    let ((to_near, near), (mut to_far, far)) = (tokio::io::duplex(64), tokio::io::duplex(64));
    to_far.write_u8(1).await.unwrap();
    let far = tokio::spawn(player(far, to_near));
    player(near, to_far).await;
    far.await.unwrap();
}
