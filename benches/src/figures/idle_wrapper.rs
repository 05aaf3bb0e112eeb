//! What an idle wrapper adds to an item that is ready.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use futures::{Stream, stream};

use super::{Probe, Row};

const ITEMS: u32 = 20_000_000;

pub(super) fn added_cost() -> Row {
    let added = || {
        let limits = tickwheel::idle(Duration::from_secs(30));
        // The difference is so small that noise can make it negative.
        (per_item(limits.stream(stream::repeat(1))) - per_item(stream::repeat(1))).max(0.0)
    };
    let clock_read = || per_call(|| _ = black_box(Instant::now()));
    Row {
        name: "Idle wrapper: added to a ready item".into(),
        unit: "ns",
        target: Some(10.0),
        probes: vec![
            Probe::new("tickwheel", added),
            Probe::new("one clock read", clock_read),
        ],
    }
}

fn per_item(stream: impl Stream) -> f64 {
    let (mut stream, mut cx) = (pin!(stream), Context::from_waker(Waker::noop()));
    per_call(|| assert!(black_box(black_box(stream.as_mut()).poll_next(&mut cx)).is_ready()))
}

fn per_call(mut call: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..ITEMS).for_each(|_| call());
    start.elapsed().as_nanos() as f64 / f64::from(ITEMS)
}
