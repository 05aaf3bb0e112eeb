use std::error::Error;
use std::io;

use futures::{StreamExt, stream};
use http_body::{Body, Frame};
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
