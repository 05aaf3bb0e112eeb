//! What an expiry says of itself: in its error, to `tracing`, and in its timer's figures.

use std::future::{pending, ready};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use conformance::{Task, in_own_process, panic_message};
use futures::{AsyncReadExt, FutureExt, StreamExt, TryStreamExt, stream};
use tickwheel::{Elapsed, ElapsedKind, ManualClock, TimeoutExt, Timer};
use tickwheel::{budget, idle, interruptible, now, scope, scope_at, sleep, timeout, timeout_at};
use tracing::Instrument;

use crate::allocator::allocations_in;
use crate::{ByHand, HOUR, ms};

fn forever() -> std::future::Pending<()> {
    pending()
}

fn silence() -> stream::Pending<()> {
    stream::pending()
}

#[track_caller]
fn assert_origin(elapsed: &Elapsed, line: u32, limit: Option<Duration>) {
    let place = elapsed.location();
    assert_eq!((place.file(), place.line()), (file!(), line));
    assert_eq!(elapsed.limit(), limit);
}

/// Asserts that the block expires with this limit, and names the line of this call.
macro_rules! assert_explains {
    ($block:expr, $limit:expr) => {
        assert_origin(&$block.await.unwrap_err(), line!(), $limit)
    };
}

#[test]
fn every_kind_of_block_names_its_call_and_its_limit() {
    ManualClock::new().block_on(async {
        let (timer, limit) = (Timer::current(), ms(5));
        assert_explains!(timeout(limit, forever()), Some(limit));
        assert_explains!(timer.timeout(limit, forever()), Some(limit));
        assert_explains!(forever().timeout(limit), Some(limit));
        assert_explains!(scope(limit, |_| forever()), Some(limit));
        assert_explains!(timer.scope(limit, |_| forever()), Some(limit));
        assert_explains!(timeout_at(now(), forever()), None);
        assert_explains!(timer.timeout_at(now(), forever()), None);
        assert_explains!(forever().timeout_at(now()), None);
        assert_explains!(scope_at(now(), |_| forever()), None);
        assert_explains!(timer.scope_at(now(), |_| forever()), None);
        assert_explains!(timer.idle(limit).scope(|_| forever()), Some(limit));
    });
}

#[test]
fn limits_name_the_call_of_idle_and_the_limit_that_ran_out() {
    let (short, long) = (ms(5), ms(9));
    ManualClock::new().block_on(async {
        let cases = [
            (idle(short).total(long), line!(), Some(short)),
            (idle(long).total(short), line!(), Some(short)),
            (idle(long).total_at(now()), line!(), None),
        ];
        for (limits, line, limit) in cases {
            let of_scope = limits.scope(|_| forever()).await;
            let of_stream = limits.stream(silence()).next().await.unwrap();
            let mut reader =
                limits.io(stream::pending::<std::io::Result<Vec<u8>>>().into_async_read());
            let of_io = reader.read(&mut [0]).await.unwrap_err().downcast().unwrap();
            for elapsed in [of_scope.unwrap_err(), of_stream.unwrap_err(), of_io] {
                assert_origin(&elapsed, line, limit);
            }
        }
    });
}

#[test]
fn a_limit_that_no_longer_applies_is_not_named() {
    let moves = async |deadline: tickwheel::Deadline| {
        deadline.reschedule_in(ms(9)).unwrap();
        forever().await
    };
    let suspends = async |deadline: tickwheel::Deadline| {
        let guard = deadline.suspend().unwrap();
        sleep(ms(1)).await;
        drop(guard);
        forever().await
    };
    ManualClock::new().block_on(async {
        assert_explains!(scope(ms(5), moves), None);
        assert_explains!(scope(ms(5), suspends), None);
    });
}

#[test]
fn a_cancellation_names_the_block_that_ended() {
    ManualClock::new().block_on(async {
        let (block, line) = (timeout(HOUR, async { budget() }), line!());
        let elapsed = block.await.unwrap().ended().await;
        assert_origin(&elapsed, line, None);
        let text = format!("cancelled: its block ended (set at {})", elapsed.location());
        assert_eq!(format!("{elapsed:#}"), text);

        let (run, line) = (budget().run(async { budget() }), line!());
        assert_origin(&run.await.unwrap().ended().await, line, None);
    });
}

#[test]
fn only_the_alternate_text_and_debug_tell_two_calls_apart() {
    ManualClock::new().block_on(async {
        let by_limit = timeout(ms(5), forever());
        let by_instant = timeout_at(now() + ms(5), forever());
        let (by_limit, by_instant) = (by_limit.await.unwrap_err(), by_instant.await.unwrap_err());
        let window = idle(ms(5)).scope(|_| forever()).await.unwrap_err();
        assert_eq!(by_limit, by_instant);
        for (elapsed, plain, limit) in [
            (by_limit, "deadline expired", "limit 5ms, "),
            (by_instant, "deadline expired", ""),
            (window, "no activity for 5ms", ""),
        ] {
            let place = elapsed.location();
            assert_eq!(elapsed.to_string(), plain);
            assert_eq!(
                format!("{elapsed:#}"),
                format!("{plain} ({limit}set at {place})")
            );
            let fields = format!("limit: {:?}, location: {place}", elapsed.limit());
            assert!(format!("{elapsed:?}").contains(&fields), "{elapsed:?}");
        }
    });
}

/// The lines that a subscriber prints while `f` runs. `tracing` remembers for the whole process which
/// events are wanted, so a test that calls this needs a process of its own.
fn traced(f: impl FnOnce()) -> Vec<String> {
    #[derive(Clone, Default)]
    struct Log(Arc<Mutex<Vec<u8>>>);

    impl std::io::Write for Log {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().unwrap().write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
    let subscriber = subscriber
        .without_time()
        .with_max_level(tracing::Level::TRACE);
    tracing::subscriber::with_default(subscriber.with_ansi(false).finish(), f);
    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    text.lines().map(String::from).collect()
}

/// Asserts that `expiry`, noticed 7 ms after the start, is one event in its task's span.
#[track_caller]
fn assert_event<T: std::fmt::Debug>(
    expiry: impl Future<Output = Result<T, Elapsed>>,
    fields: &str,
) {
    let (by_hand, task, mut outcome) = (ByHand::new(), Task::default(), None);
    let lines = traced(|| {
        let expiry = by_hand.timer.with_current(expiry);
        let mut expiry = pin!(expiry.instrument(tracing::info_span!("request")));
        task.wait_on(&mut expiry);
        by_hand.pass(ms(7));
        outcome = expiry.now_or_never();
    });
    let elapsed = outcome.unwrap().unwrap_err();
    let place = elapsed.location();
    let event = format!("DEBUG request: tickwheel: {elapsed} {fields} location={place} late=2ms");
    assert_eq!(lines, [event]);
}

#[test]
fn each_expiry_is_one_event_in_its_tasks_span() {
    in_own_process(|| {
        let (window, total) = (|| idle(ms(5)), || idle(None).total(ms(5)));
        let [deadline, idle, whole] =
            ["Deadline", "Idle", "Total"].map(|kind| format!("kind={kind} limit=5ms"));
        let at = || now() + ms(5);
        assert_event(async { timeout(ms(5), forever()).await }, &deadline);
        assert_event(async { scope(ms(5), |_| forever()).await }, &deadline);
        assert_event(async { timeout_at(at(), forever()).await }, "kind=Deadline");
        assert_event(async { window().scope(|_| forever()).await }, &idle);
        assert_event(async { total().scope(|_| forever()).await }, &whole);
        assert_event(async { window().stream(silence()).try_next().await }, &idle);
        assert_event(async { total().stream(silence()).try_next().await }, &whole);
    });
}

#[test]
fn inner_blocks_children_and_later_calls_add_no_event() {
    in_own_process(|| {
        let nested = async { timeout(ms(5), timeout(ms(5), forever())).await };
        assert_event(nested, "kind=Deadline limit=5ms");

        let family = async {
            let parent = timeout(ms(5), forever());
            let child = parent.deadline().budget().run(forever());
            futures::join!(parent, child).1
        };
        assert_event(family, "kind=Deadline limit=5ms");

        let reads_twice = async {
            let source = stream::pending::<std::io::Result<Vec<u8>>>().into_async_read();
            let mut reader = idle(None).total(ms(5)).io(source);
            reader.read(&mut [0]).await.unwrap_err();
            reader
                .read(&mut [0])
                .await
                .map_err(|error| error.downcast().unwrap())
        };
        assert_event(reads_twice, "kind=Total limit=5ms");
    });
}

#[test]
fn an_ending_is_one_event_whether_or_not_the_body_completes() {
    in_own_process(|| {
        for completes in [false, true] {
            let body = async move {
                let ending = interruptible(forever()).await.unwrap_err();
                if !completes {
                    ending.clean_up(ms(9), sleep(ms(1))).await;
                }
            };
            let block = async { timeout(ms(5), timeout(HOUR, body)).await.is_ok() };
            let lines = traced(|| assert_eq!(ManualClock::new().block_on(block), completes));
            assert!(
                matches!(&lines[..], [only] if only.contains("kind=Deadline limit=5ms")),
                "{lines:?}"
            );
        }
    });
}

#[test]
fn the_expiry_of_a_bodiless_child_is_one_event() {
    in_own_process(|| {
        let family = async {
            let child = tickwheel::Budget::default().child(ms(5)).budget();
            let grandchild = child.child(ms(9)).budget();
            grandchild.run(forever()).await.unwrap_err();
            sleep(HOUR).await;
        };
        let lines = traced(|| ManualClock::new().block_on(family));
        assert!(
            matches!(&lines[..], [only] if only.contains("kind=Deadline limit=5ms")),
            "{lines:?}"
        );
    });
}

#[test]
fn a_subscriber_that_panics_costs_no_child_its_end() {
    in_own_process(|| {
        let broken = || -> std::io::Sink { panic!("a faulty log") };
        let subscriber = tracing_subscriber::fmt().with_writer(broken);
        subscriber.with_max_level(tracing::Level::DEBUG).init();
        let parent = timeout(ms(0), forever());
        let budget = parent.deadline().budget();
        assert_eq!(panic_message(|| parent.now_or_never()), "a faulty log");
        assert!(budget.has_ended());
    });
}

#[test]
fn a_timeout_that_does_not_expire_adds_nothing_to_a_trace_or_the_figures() {
    in_own_process(|| {
        let (ByHand { clock, timer, .. }, task) = (&ByHand::new(), Task::default());
        let in_time = || {
            assert!(task.poll(&mut timer.timeout(HOUR, ready(()))).is_ready());
            let mut waits = pin!(timer.timeout(HOUR, conformance::yield_once()));
            task.wait_on(&mut waits);
            assert!(task.poll(&mut waits).is_ready());
        };
        let (before, untraced_reads) = (timer.stats(), clock.reads_in(in_time));
        let lines = traced(|| {
            assert_eq!(clock.reads_in(in_time), untraced_reads);
            assert_eq!(allocations_in(in_time), 0);
            let cancelled = timer.timeout(HOUR, async { budget() }).now_or_never();
            let elapsed = cancelled.unwrap().unwrap().ended().now_or_never();
            assert_eq!(elapsed.unwrap().kind(), ElapsedKind::Cancelled);
        });
        assert_eq!(lines, [""; 0]);
        assert_eq!(timer.stats(), before);
    });
}

#[test]
fn a_timer_counts_what_waits_what_fired_and_how_late() {
    let (by_hand, task) = (ByHand::new(), Task::default());
    let figures = || {
        let stats = by_hand.timer.stats();
        (
            stats.waiting,
            stats.fired,
            stats.last_lateness,
            stats.worst_lateness,
        )
    };
    let mut naps = [10, 12, 50, 90].map(|limit| by_hand.timer.sleep(ms(limit)));
    assert_eq!(figures(), (0, 0, ms(0), ms(0)));
    // One waits on another thread's wheel.
    let [first, others @ ..] = &mut naps;
    std::thread::scope(|threads| _ = threads.spawn(|| task.wait_on(first)));
    others.iter_mut().for_each(|nap| task.wait_on(nap));
    assert_eq!(figures(), (4, 0, ms(0), ms(0)));

    by_hand.pass(ms(40));
    assert_eq!(figures(), (2, 2, ms(30), ms(30)));
    by_hand.pass(ms(13));
    assert_eq!(figures(), (1, 3, ms(3), ms(30)));
    by_hand.pass(ms(1));
    drop(naps);
    assert_eq!(figures(), (0, 3, ms(3), ms(30)));
}
