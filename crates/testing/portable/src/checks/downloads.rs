use core::pin::Pin;
use core::task::{Poll, ready};
use core::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use tickwheel_traits::{Elapsed, Timer};

use super::{Checks, ms};
use crate::{DownloadError, download};

const IDLE: Duration = ms(200);

type Chunk = Result<[u8; 3], u8>;

impl<T: Timer> Checks<T> {
    /// Chunks 10 ms apart. Their times are fixed at the start, so a stall only brings them closer.
    fn chunks(&self, count: u32) -> impl Stream<Item = Chunk> + Unpin + use<T> {
        let (timer, mut sent) = (self.timer.clone(), 0);
        let (start, mut gap) = (timer.now(), timer.sleep(ms(10)));
        stream::poll_fn(move |cx| {
            if sent == count {
                return Poll::Ready(None);
            }
            ready!(Pin::new(&mut gap).poll(cx));
            sent += 1;
            gap = timer.sleep((start + ms(10) * (sent + 1)).saturating_sub(timer.now()));
            Poll::Ready(Some(Ok([0; 3])))
        })
    }

    pub async fn a_steady_download_outlasts_its_idle_limit(&self) {
        let start = self.timer.now();
        let outcome = download(self.timer.clone(), self.chunks(30), IDLE).await;
        assert_eq!(outcome, Ok(90));
        self.assert_took(start, 300);
    }

    pub async fn a_download_that_falls_silent_expires(&self) {
        let start = self.timer.now();
        let source = self.chunks(3).chain(stream::pending());
        let outcome = download(self.timer.clone(), source, IDLE).await;
        assert_eq!(outcome, Err(DownloadError::Silent(Elapsed)));
        self.assert_took(start, 30 + 200);
    }

    pub async fn a_download_reports_the_error_of_its_source(&self) {
        let source = self.chunks(1).chain(stream::iter([Err(7)]));
        let outcome = download(self.timer.clone(), source, IDLE).await;
        assert_eq!(outcome, Err(DownloadError::Source(7)));
    }
}
