use core::time::Duration;
use core::{error, fmt};

use embedded_io_async::{BufRead, Error, ErrorKind, ErrorType, Read, Write};

use crate::queue::AnyQueue;
use crate::ticks::{self, NEVER};
use crate::waiter::Waiter;
use crate::{Alarm, Elapsed, Timeout, Timer};

impl<A: Alarm, const N: usize> Timer<A, N> {
    /// Wraps a reader or writer, so that it fails when its peer keeps it waiting for `window`.
    pub fn idle_io<T>(&'static self, window: impl Into<Option<Duration>>, io: T) -> IdleIo<T> {
        let window = window.into().map_or(NEVER, ticks::covering::<A>);
        let limit = IdleLimit {
            queue: &self.queue,
            window,
            left: [window; 2],
        };
        IdleIo { io, limit }
    }
}

/// A reader or writer with an idle limit, from [`Timer::idle_io`].
///
/// Only time spent waiting in one of its operations counts, so a slow caller is never blamed on the
/// peer. The window starts again when bytes move in either direction, and after an expiry. It sees
/// progress only when an operation returns: one `write` or `flush` must fit in a window, however
/// much the driver sends in it.
///
/// It uses a slot as a [`Sleep`](crate::Sleep) does.
///
/// # Cancel safety
///
/// That of the operation, which an expiry drops. One that the caller drops leaves the rest of its
/// window to the next in that direction, so a `select` in a loop doesn't defeat the limit.
pub struct IdleIo<T> {
    io: T,
    limit: IdleLimit,
}

impl<T> IdleIo<T> {
    /// The reader or writer.
    pub fn get_ref(&self) -> &T {
        &self.io
    }

    /// The reader or writer, to use without the limit.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.io
    }

    /// Gives up the limit.
    pub fn into_inner(self) -> T {
        self.io
    }
}

impl<T: ErrorType> ErrorType for IdleIo<T> {
    type Error = IdleError<T::Error>;
}

impl<T: Read> Read for IdleIo<T> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Self::Error> {
        let read = self.io.read(buffer);
        self.limit.watch(Direction::Read, read, |&n| n > 0).await
    }
}

impl<T: BufRead> BufRead for IdleIo<T> {
    async fn fill_buf(&mut self) -> Result<&[u8], Self::Error> {
        // These may be the same bytes as last time, so it is `consume` that shows progress.
        let fill = self.io.fill_buf();
        self.limit.watch(Direction::Read, fill, |_| false).await
    }

    fn consume(&mut self, amount: usize) {
        self.io.consume(amount);
        if amount > 0 {
            self.limit.restart();
        }
    }
}

impl<T: Write> Write for IdleIo<T> {
    async fn write(&mut self, buffer: &[u8]) -> Result<usize, Self::Error> {
        let write = self.io.write(buffer);
        self.limit.watch(Direction::Write, write, |&n| n > 0).await
    }

    async fn flush(&mut self) -> Result<(), Self::Error> {
        let flush = self.io.flush();
        self.limit.watch(Direction::Write, flush, |()| false).await
    }
}

impl<T: fmt::Debug> fmt::Debug for IdleIo<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdleIo")
            .field("io", &self.io)
            .finish_non_exhaustive()
    }
}

#[derive(Clone, Copy)]
enum Direction {
    Read,
    Write,
}

struct IdleLimit {
    queue: &'static dyn AnyQueue,
    /// In ticks.
    window: u64,
    /// How much of the window each direction has yet to wait.
    left: [u64; 2],
}

impl IdleLimit {
    fn restart(&mut self) {
        self.left = [self.window; 2];
    }

    async fn watch<T, E>(
        &mut self,
        direction: Direction,
        operation: impl Future<Output = Result<T, E>>,
        moved_bytes: impl FnOnce(&T) -> bool,
    ) -> Result<T, IdleError<E>> {
        let (queue, left) = (self.queue, &mut self.left[direction as usize]);
        let when = queue.now().saturating_add(*left);
        let wait = Wait { queue, when, left };
        let outcome = Timeout::new(Waiter::new(queue, when), operation).await;
        drop(wait);
        self.left[direction as usize] = self.window;

        let output = outcome
            .map_err(IdleError::Elapsed)?
            .map_err(IdleError::Io)?;
        if moved_bytes(&output) {
            self.restart();
        }
        Ok(output)
    }
}

/// Records how much of the window is left, in case the operation is dropped.
struct Wait<'a> {
    queue: &'static dyn AnyQueue,
    when: u64,
    left: &'a mut u64,
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        *self.left = self.when.saturating_sub(self.queue.now());
    }
}

/// The error of an [`IdleIo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum IdleError<E> {
    /// The peer kept it waiting for a whole window. Its kind is `TimedOut`.
    Elapsed(Elapsed),
    /// The reader or writer failed. Its kind and its text are those of this error.
    Io(E),
}

impl<E: fmt::Display> fmt::Display for IdleError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Elapsed(_) => f.write_str("no activity within the idle limit"),
            Self::Io(error) => error.fmt(f),
        }
    }
}

impl<E: error::Error> error::Error for IdleError<E> {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        match self {
            Self::Elapsed(_) => None,
            Self::Io(error) => error.source(),
        }
    }
}

impl<E: Error> Error for IdleError<E> {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Elapsed(_) => ErrorKind::TimedOut,
            Self::Io(error) => error.kind(),
        }
    }
}
