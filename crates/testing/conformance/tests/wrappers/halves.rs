//! Split halves in two tasks. Writes keep a silent reader alive, without waking it for each.

use conformance::{Executor, Run, Scenario, count_polls, in_virtual_time};
use tickwheel::{Elapsed, ElapsedKind, idle};
use tickwheel_tokio::IdleExt;
use tokio::io::duplex;
use tokio_util::compat::TokioAsyncReadCompatExt;

const WRITES: u64 = 10_000;
const WINDOW: u64 = 100;

/// There is one write in each millisecond.
async fn assert_polled_once_a_window(
    t: &Run,
    read: impl Future<Output = std::io::Error> + Send + 'static,
    mut write: impl AsyncFnMut(),
) {
    let run = t.clone();
    let reader = t.spawn(async move { (count_polls(read).await, run.timer().now()) });
    for n in 1..=WRITES {
        t.until(n).await;
        write().await;
    }
    let ((error, polls), ended_at) = reader.await;
    let elapsed: Elapsed = error.downcast().unwrap();
    assert_eq!(elapsed.kind(), ElapsedKind::Idle);
    assert_eq!([elapsed.when(), ended_at], [t.at(WRITES + WINDOW); 2]);
    assert!(polls as u64 <= WRITES / WINDOW + 5, "{polls} polls");
}

fn in_both_kinds_of_virtual_time(scenario: Scenario) {
    in_virtual_time(Executor::Manual, scenario);
    in_virtual_time(Executor::TokioPaused, scenario);
}

#[test]
fn writes_poll_a_silent_tokio_reader_once_a_window() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    async fn scenario(t: &Run) {
        let (near, _far) = duplex(WRITES as usize);
        let (mut reader, mut writer) = tokio::io::split(idle(t.ms(WINDOW)).tokio_io(near));
        let read = async move { reader.read_u8().await.unwrap_err() };
        assert_polled_once_a_window(t, read, async move || writer.write_u8(0).await.unwrap()).await;
    }
    in_both_kinds_of_virtual_time(|t| Box::pin(scenario(t)));
}

#[test]
fn writes_poll_a_silent_futures_reader_once_a_window() {
    use futures::{AsyncReadExt, AsyncWriteExt};

    async fn scenario(t: &Run) {
        let (near, _far) = duplex(WRITES as usize);
        let (mut reader, mut writer) = idle(t.ms(WINDOW)).io(near.compat()).split();
        let read = async move { reader.read(&mut [0]).await.unwrap_err() };
        let write = async move || writer.write_all(b"x").await.unwrap();
        assert_polled_once_a_window(t, read, write).await;
    }
    in_both_kinds_of_virtual_time(|t| Box::pin(scenario(t)));
}
