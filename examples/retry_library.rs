//! A library function that names no runtime, and its tests, which pass an hour in no time.
//!
//! `cargo run --example retry_library`, or `cargo test --example retry_library`.

use std::io;
use std::time::Duration;

/// Tries until one attempt succeeds, with a limit on each and a pause that doubles between them.
/// It gives up as soon as a pause would outlast its caller's deadline.
///
/// `attempt` is not an `AsyncFnMut`, because the compiler can't prove that the future of an async
/// closure that borrows is `Send`, and so a caller couldn't spawn this.
pub async fn retry<T, F>(each: Duration, mut attempt: impl FnMut() -> F) -> io::Result<T>
where
    F: Future<Output = io::Result<T>>,
{
    let mut pause = each / 4;
    loop {
        let error = match tickwheel::timeout(each, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error,
            Err(elapsed) => elapsed.into(),
        };
        let resume = tickwheel::now() + pause;
        if tickwheel::current_deadline().is_some_and(|deadline| deadline <= resume) {
            return Err(error);
        }
        tickwheel::sleep_until(resume).await;
        pause = pause.saturating_mul(2);
    }
}

fn main() -> io::Result<()> {
    let mut attempts = 0;
    let hangs_twice = retry(Duration::from_millis(100), || {
        attempts += 1;
        println!("attempt {attempts}");
        async move {
            if attempts < 3 {
                std::future::pending::<()>().await;
            }
            Ok("connected")
        }
    });
    let within_budget = tickwheel::timeout(Duration::from_secs(5), hangs_twice);
    println!("{}", futures::executor::block_on(within_budget)??);
    Ok(())
}

#[test]
fn can_be_spawned_with_a_closure_that_borrows() {
    async fn connect(address: &str) -> io::Result<usize> {
        Ok(address.len())
    }
    let task = smol::spawn(async {
        let address = String::from("primary");
        retry(Duration::from_secs(60), || connect(&address)).await
    });
    assert_eq!(smol::block_on(task).unwrap(), 7);
}

#[test]
fn gives_up_with_the_real_error_before_an_hour_is_over() {
    let minute = Duration::from_secs(60);
    let refused = async || io::Result::<()>::Err(io::ErrorKind::ConnectionRefused.into());

    tickwheel::ManualClock::new().block_on(async {
        let start = tickwheel::now();
        let outcome = tickwheel::timeout(60 * minute, retry(4 * minute, refused)).await;

        let error = outcome.expect("the budget has time left").unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::ConnectionRefused);
        assert_eq!(tickwheel::now() - start, (1 + 2 + 4 + 8 + 16) * minute);
    });
}
