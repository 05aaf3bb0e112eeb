//! The soak. `docs/guarantees.md` says what it checks.

mod churn;
mod clients;
mod heap;
mod runtimes;
mod scale;
mod slots;
mod tally;

use std::num::{NonZeroU32, NonZeroUsize};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use churn::Load;
use clients::Clients;
use runtimes::Runtime;

/// Keeps deadlines moving on each runtime, and then compares the cost of a timer at two sizes.
///
/// Fails if a deadline was early, lost or doubled, or if memory grew.
#[derive(Parser)]
struct Options {
    /// The runtimes to soak, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    runtime: Vec<Runtime>,
    /// Live deadlines. The comparison is between this many and ten times as many
    #[arg(long, default_value = "1000000")]
    timers: NonZeroU32,
    /// How long each runtime is soaked
    #[arg(long, default_value = "60")]
    seconds: NonZeroU32,
    /// Threads that arm, move and cancel
    #[arg(long, default_value = "2")]
    threads: NonZeroUsize,
    /// The most operations that each thread does in a second
    #[arg(long, default_value = "100000")]
    rate: NonZeroU32,
    /// A deadline that is this many seconds late is lost
    #[arg(long, default_value = "5")]
    grace: NonZeroU32,
    /// Fixes the operations, but not how threads interleave
    #[arg(long, default_value = "1")]
    seed: u64,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let seconds = |count: NonZeroU32| Duration::from_secs(count.get().into());
    let load = Load {
        timers: options.timers.get() as usize,
        duration: seconds(options.seconds),
        threads: options.threads.get(),
        rate: options.rate.get(),
        grace: seconds(options.grace),
        seed: options.seed,
    };
    let mut runtimes = match &options.runtime[..] {
        [] => Runtime::value_variants().to_vec(),
        chosen => chosen.to_vec(),
    };
    runtimes.sort();

    let mut failures = Vec::new();
    for runtime in runtimes {
        println!(
            "{runtime}: {} deadlines for {:?}",
            load.timers, load.duration
        );
        let (requests, report) = runtime.run(|timer, spawn| {
            let explicit = (!runtime.is_found_by_free_functions()).then_some(&timer);
            let clients = Clients::start(explicit, spawn, load.seed, load.grace);
            let report = churn::run(&load, timer, spawn);
            (clients.stop(load.grace), report)
        });
        println!("{requests}\n{report}");
        let whys = report.failure().into_iter().chain(requests.failure());
        failures.extend(whys.map(|why| format!("{runtime}: {why}")));
    }
    let comparison = scale::compare(load.timers, load.seed);
    println!("{comparison}");
    failures.extend(comparison.failure().map(String::from));

    for failure in &failures {
        eprintln!("FAILED: {failure}");
    }
    ExitCode::from(u8::from(!failures.is_empty()))
}
