use core::time::Duration;

use futures_util::{Stream, StreamExt};
use tickwheel_traits::{Deadline, Elapsed, Full, Timer};

/// Why a [`download`] failed.
#[derive(Debug, PartialEq, Eq)]
pub enum DownloadError<E> {
    /// The source gave this error.
    Source(E),
    /// The source fell silent.
    Silent(Elapsed),
    /// The timer had no room.
    Busy(Full),
}

/// Counts the source's bytes. Fails if it is ever silent for `idle`, however long the whole takes.
pub async fn download<C: AsRef<[u8]>, E>(
    timer: impl Timer,
    mut source: impl Stream<Item = Result<C, E>> + Unpin,
    idle: Duration,
) -> Result<usize, DownloadError<E>> {
    let block = timer.scope(idle, async |deadline| {
        let mut received = 0;
        while let Some(chunk) = source.next().await {
            deadline.reschedule_in(idle);
            received += chunk.map_err(DownloadError::Source)?.as_ref().len();
        }
        Ok(received)
    });
    let block = block.map_err(DownloadError::Busy)?;
    block.await.map_err(DownloadError::Silent)?
}
