//! The timed rows under criterion: `cargo bench`, or `cargo bench -- "Sleep: move later"`.
//!
//! `FULL_SWEEP=1` adds every pattern at every size, which takes hours without a filter.

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .nresamples(10_000)
        .warm_up_time(Duration::from_millis(300))
        .configure_from_args();
    let suites = match std::env::var_os("FULL_SWEEP") {
        Some(_) => lab::suites::all(),
        None => lab::suites::headline(),
    };
    for suite in suites {
        let mut group = criterion.benchmark_group(&suite.name);
        group.throughput(Throughput::Elements(suite.operations));
        group.sampling_mode(SamplingMode::Flat);
        group.measurement_time(suite.span.max(Duration::from_secs(1)));
        for side in &suite.sides {
            // Made on first use, so that a suite that is filtered out costs nothing.
            let mut stopwatch = None;
            group.bench_function(side.name, |bencher| {
                bencher.iter_custom(stopwatch.get_or_insert_with(|| {
                    suite.adapter.select();
                    (side.prepare)()
                }));
            });
        }
    }
    criterion.final_summary();
}
