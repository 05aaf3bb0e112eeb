//! Crossing the rows with the kinds and the flavors, and judging each cell against the control.

use std::{env, thread};

use crate::cell::{self, Fault, Flavor, Scenario};
use crate::kind::Kind;

const FILTER: &str = "TICKWHEEL_CELLS";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Build {
    NoAdapter,
    Adapter,
}

/// What is expected of the control.
#[derive(Clone, Copy, PartialEq)]
pub enum Tokio {
    /// It has no fault, which shows that the row is fair.
    Passes,
    /// It may have faults, and we may have as many.
    SetsTheBar,
    /// tokio doesn't promise this. We may have no fault, whatever it does.
    Differs,
}

pub struct Row {
    name: &'static str,
    scenario: Scenario,
    kinds: &'static [Kind],
    tokio: Tokio,
    workers: usize,
    cells_at_once: usize,
    needs_the_adapter: bool,
    lets_the_timer_turn: bool,
}

impl Row {
    pub const fn new(name: &'static str, scenario: Scenario) -> Row {
        Row {
            name,
            scenario,
            kinds: Kind::ALL,
            tokio: Tokio::Passes,
            // With more, another worker would look at the I/O during a stall.
            workers: 1,
            cells_at_once: usize::MAX,
            needs_the_adapter: false,
            lets_the_timer_turn: true,
        }
    }

    /// For a row about something that only these kinds have.
    pub const fn about(self, kinds: &'static [Kind]) -> Row {
        Row { kinds, ..self }
    }

    pub const fn tokio(self, tokio: Tokio) -> Row {
        Row { tokio, ..self }
    }

    pub const fn workers(self, workers: usize) -> Row {
        Row { workers, ..self }
    }

    /// For a row that needs a core, or hundreds of sockets.
    pub const fn heavy(mut self) -> Row {
        self.cells_at_once = 2;
        self
    }

    pub const fn only_with_the_adapter(mut self) -> Row {
        self.needs_the_adapter = true;
        self
    }

    /// For a row whose task keeps its thread after the stall, so that tokio's timer can't turn.
    pub const fn with_no_turn(mut self) -> Row {
        self.lets_the_timer_turn = false;
        self
    }

    fn cell_name(&self, build: Build, (kind, flavor): (Kind, Flavor)) -> String {
        format!("{} {kind:?} {flavor} {build:?}", self.name)
    }

    /// Those whose names have every word of `filter`, and their controls.
    fn cells(&self, build: Build, filter: &str) -> Vec<(Kind, Flavor)> {
        let flavors = [Flavor::CurrentThread, Flavor::MultiThread(self.workers)];
        let all = self
            .kinds
            .iter()
            .flat_map(|&kind| flavors.map(|it| (kind, it)));
        let is_named = |cell| {
            let name = self.cell_name(build, cell);
            let has = |word| name.split_whitespace().any(|it| it == word);
            filter.split_whitespace().all(has)
        };
        let named = Vec::from_iter(all.clone().filter(|&cell| is_named(cell)));
        let is_control =
            |(kind, flavor)| kind == Kind::Tokio && named.iter().any(|&(_, other)| other == flavor);
        all.filter(|&cell| named.contains(&cell) || is_control(cell))
            .collect()
    }

    fn run(&self, build: Build, cells: &[(Kind, Flavor)]) -> Vec<Result<(), Fault>> {
        let has_no_turn = build == Build::NoAdapter || !self.lets_the_timer_turn;
        let run = |cell: (Kind, Flavor)| {
            let needs_a_core = has_no_turn && cell.0 != Kind::Tokio;
            cell::run(
                &self.cell_name(build, cell),
                self.scenario,
                cell,
                needs_a_core,
            )
        };
        let run_together = |batch: &[(Kind, Flavor)]| {
            thread::scope(|threads| {
                let start = |&cell| threads.spawn(move || run(cell));
                let running = Vec::from_iter(batch.iter().map(start));
                Vec::from_iter(running.into_iter().map(|it| it.join().unwrap()))
            })
        };
        let batches = cells.chunks(self.cells_at_once);
        batches.flat_map(run_together).collect()
    }

    /// Runs the row, and gives a line for each cell that failed.
    fn failures(&self, build: Build, filter: &str) -> Vec<String> {
        let cells = self.cells(build, filter);
        let outcomes = cells.iter().zip(self.run(build, &cells));
        let faults = Vec::from_iter(outcomes.filter_map(|(&cell, it)| Some((cell, it.err()?))));
        let expiries_of_tokio = |flavor| {
            let control = faults.iter().find(|it| it.0 == (Kind::Tokio, flavor));
            control.and_then(|(_, fault)| fault.false_expiries())
        };
        let mut failures = Vec::new();
        for ((kind, flavor), fault) in &faults {
            let is_allowed = match self.tokio {
                Tokio::Passes => false,
                Tokio::SetsTheBar => {
                    let counts = fault.false_expiries().zip(expiries_of_tokio(*flavor));
                    counts.is_some_and(|(ours, tokios)| ours <= tokios)
                }
                Tokio::Differs => *kind == Kind::Tokio,
            };
            let line = format!("{}: {fault}", self.cell_name(build, (*kind, *flavor)));
            if is_allowed {
                println!("as tokio: {line}");
            } else {
                failures.push(line);
            }
        }
        failures
    }
}

/// Runs every cell of one build, and fails with a list of those that did.
pub fn check(rows: &[Row], build: Build) {
    let filter = env::var(FILTER).unwrap_or_default();
    let builds = [Build::NoAdapter, Build::Adapter];
    let is_named = |row: &Row| builds.iter().any(|&it| !row.cells(it, &filter).is_empty());
    assert!(
        rows.iter().any(is_named),
        "{FILTER}={filter:?} names no cell"
    );

    let is_in_build = |row: &&Row| build == Build::Adapter || !row.needs_the_adapter;
    let rows = rows.iter().filter(is_in_build);
    let failures = Vec::from_iter(rows.flat_map(|row| row.failures(build, &filter)));
    assert!(
        failures.is_empty(),
        "{} cells failed (test-util: {}); {FILTER} picks some by the words of their names\n{}",
        failures.len(),
        cfg!(feature = "paused"),
        failures.join("\n"),
    );
}
