use std::error::Error;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::channel::mpsc;
use futures::{FutureExt, StreamExt, stream};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::HeaderMap;
use hyper::body::Bytes;
use tickwheel::{Elapsed, ElapsedKind, ManualClock, idle, now, sleep};
use tickwheel_hyper::IdleBodyExt;

use crate::SECOND;

/// One byte after each pause, in seconds.
fn paced<const N: usize>(pauses: [u32; N]) -> impl Body<Data = Bytes, Error = io::Error> + Unpin {
    let frames = stream::iter(pauses).then(async |pause| {
        sleep(pause * SECOND).await;
        Ok(Frame::data(Bytes::from("x")))
    });
    StreamBody::new(Box::pin(frames))
}

async fn length<B: Body>(body: B) -> Result<usize, B::Error> {
    Ok(body.collect().await?.to_bytes().len())
}

fn expiry(error: Box<dyn Error + Send + Sync>) -> Elapsed {
    *error.downcast().unwrap()
}

#[test]
fn a_lively_body_outlasts_its_window() {
    ManualClock::new().block_on(async {
        let body = idle(2 * SECOND).body(paced([1; 10]));
        assert_eq!(length(body).await.unwrap(), 10);
    });
}

#[test]
fn a_stall_is_one_error_a_window_after_the_last_frame_and_loses_nothing() {
    ManualClock::new().block_on(async {
        let start = now();
        let mut body = idle(2 * SECOND).body(paced([1, 1, 60, 1]));
        let elapsed = expiry(length(&mut body).await.unwrap_err());
        assert_eq!(elapsed.kind(), ElapsedKind::Idle);
        assert_eq!(now() - start, 4 * SECOND);
        assert!(body.frame().await.is_none());
        assert_eq!(length(body.into_inner()).await.unwrap(), 2);
    });
}

#[test]
fn the_total_cuts_a_trickle() {
    ManualClock::new().block_on(async {
        let start = now();
        let body = idle(3 * SECOND).total(5 * SECOND).body(paced([2; 10]));
        let elapsed = expiry(length(body).await.unwrap_err());
        assert_eq!(elapsed.kind(), ElapsedKind::Total);
        assert_eq!(now() - start, 5 * SECOND);
    });
}

#[test]
fn a_slow_reader_is_not_blamed_on_the_body() {
    ManualClock::new().block_on(async {
        let mut body = idle(2 * SECOND).body(paced([1, 1]));
        for _ in 0..2 {
            sleep(60 * SECOND).await;
            assert!(body.frame().await.unwrap().is_ok());
        }
    });
}

#[test]
fn a_body_that_has_all_been_read_ends_cleanly_after_its_total() {
    ManualClock::new().block_on(async {
        let mut body = idle(None).total(SECOND).body(Full::new(Bytes::from("all")));
        assert!(body.frame().await.unwrap().is_ok());
        sleep(2 * SECOND).await;
        assert!(body.frame().await.is_none());
    });
}

#[test]
fn limits_can_be_changed_in_use() {
    ManualClock::new().block_on(async {
        let mut body = idle(2 * SECOND).body(paced([1, 30]));
        assert!(body.frame().await.unwrap().is_ok());
        body.watchdog_mut().set_window(60 * SECOND);
        assert_eq!(length(body).await.unwrap(), 1);
    });
}

#[test]
fn the_length_and_the_end_show_through() {
    let body = idle(SECOND).body(String::from("four"));
    assert_eq!(body.size_hint().exact(), Some(4));
    assert!(!body.is_end_stream());
    assert!(idle(SECOND).body(String::new()).is_end_stream());
}

#[test]
fn trailers_and_the_bodys_own_error_pass_through() {
    ManualClock::new().block_on(async {
        let trailers = Ok(Frame::<Bytes>::trailers(HeaderMap::new()));
        let frames = stream::iter([trailers, Err(io::Error::other("broken"))]);
        let mut body = idle(SECOND).body(StreamBody::new(frames));
        assert!(body.frame().await.unwrap().unwrap().is_trailers());
        let error = body.frame().await.unwrap().unwrap_err();
        assert_eq!(error.downcast::<io::Error>().unwrap().to_string(), "broken");
    });
}

type Polled = Result<Frame<Bytes>, io::Error>;

/// A body that says it is at its end once `promised` bytes have been taken, whatever is to follow.
struct Promised {
    frames: mpsc::UnboundedReceiver<Polled>,
    promised: u64,
}

fn promise(promised: u64) -> (mpsc::UnboundedSender<Polled>, Promised) {
    let (sender, frames) = mpsc::unbounded();
    (sender, Promised { frames, promised })
}

fn data(text: &'static str) -> Polled {
    Ok(Frame::data(Bytes::from(text)))
}

impl Body for Promised {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Polled>> {
        self.frames.poll_next_unpin(cx).map_ok(|frame| {
            self.promised -= frame.data_ref().map_or(0, Bytes::len) as u64;
            frame
        })
    }

    fn is_end_stream(&self) -> bool {
        self.promised == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.promised)
    }
}

/// h2 0.4.9 says that a stream which was reset is at its end, and gives the error only when polled.
#[test]
fn a_body_that_says_it_has_ended_still_gives_its_error() {
    for total in [None, Some(SECOND), Some(60 * SECOND)] {
        ManualClock::new().block_on(async {
            let (sender, inner) = promise(5);
            let mut body = idle(SECOND).total(total).body(inner);
            sender.unbounded_send(data("hello")).unwrap();
            sender
                .unbounded_send(Err(io::Error::other("reset")))
                .unwrap();
            assert!(body.frame().await.unwrap().is_ok());
            sleep(2 * SECOND).await;
            assert_eq!(length(body).await.unwrap_err().to_string(), "reset");
        });
    }
}

#[test]
fn after_an_expiry_a_body_promises_no_more() {
    ManualClock::new().block_on(async {
        let (_sender, inner) = promise(10);
        let mut body = idle(SECOND).body(inner);
        assert_eq!(
            expiry(length(&mut body).await.unwrap_err()).kind(),
            ElapsedKind::Idle
        );
        assert_eq!(
            (body.size_hint().exact(), body.is_end_stream()),
            (Some(0), true)
        );
        assert_eq!(body.get_ref().size_hint().exact(), Some(10));
    });
}

#[test]
fn a_body_that_has_ended_in_any_way_leaves_nothing_armed() {
    let endings = [
        None,
        Some(data("last")),
        Some(Err(io::Error::other("reset"))),
    ];
    for ending in endings {
        let (timer, (sender, inner)) = (ManualClock::new().timer(), promise(4));
        let mut body = timer.idle(SECOND).body(inner);
        assert!(body.frame().now_or_never().is_none());
        assert_eq!(timer.stats().waiting, 1);
        ending
            .into_iter()
            .for_each(|last| sender.unbounded_send(last).unwrap());
        drop(sender);
        assert!(body.frame().now_or_never().is_some());
        assert_eq!(timer.stats().waiting, 0);
    }
}

#[test]
fn a_minimum_rate_counts_the_bytes_of_the_frames() {
    ManualClock::new().block_on(async {
        let limits = idle(5 * SECOND).min_rate(1);
        assert_eq!(length(limits.body(paced([1; 30]))).await.unwrap(), 30);

        let start = now();
        let elapsed = expiry(length(limits.body(paced([3; 30]))).await.unwrap_err());
        assert_eq!(
            (elapsed.kind(), now() - start),
            (ElapsedKind::Rate, 7 * SECOND)
        );
    });
}

#[test]
fn empty_frames_are_progress_only_without_a_minimum_rate() {
    ManualClock::new().block_on(async {
        let empty = || paced([2; 10]).map_frame(|frame| frame.map_data(|_| Bytes::new()));
        assert_eq!(length(idle(5 * SECOND).body(empty())).await.unwrap(), 0);

        let (start, body) = (now(), idle(5 * SECOND).min_rate(1).body(empty()));
        let elapsed = expiry(length(body).await.unwrap_err());
        assert_eq!(
            (elapsed.kind(), now() - start),
            (ElapsedKind::Rate, 5 * SECOND)
        );
    });
}

#[test]
#[should_panic = "put that window on the socket"]
fn a_window_that_could_never_act_is_refused() {
    idle(SECOND).writes_only().body(String::new());
}
