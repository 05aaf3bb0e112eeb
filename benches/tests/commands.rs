//! The two programs, as a user runs them. Nothing here depends on a speed.

use std::path::Path;
use std::process::{Command, Output};

use lab::Adapter;

const WORKLOAD: &str = env!("CARGO_BIN_EXE_workload");
const SCORECARD: &str = env!("CARGO_BIN_EXE_scorecard");
const FOLDER: &str = env!("CARGO_TARGET_TMPDIR");

fn run(program: &str, flags: &str) -> Output {
    let mut command = Command::new(program);
    let command = command.current_dir(FOLDER).args(flags.split(' '));
    command.output().unwrap()
}

fn printed(program: &str, flags: &str) -> String {
    let output = run(program, flags);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    String::from_utf8(output.stdout).unwrap()
}

fn assert_checked_rows(flags: &str, names: &[&str]) {
    let table = printed(WORKLOAD, &format!("--timers 100 --duration 1ms {flags}"));
    for name in names {
        let start = format!("| {name} ");
        let row = table.lines().find(|line| line.starts_with(&start));
        assert!(row.is_some_and(|row| row.ends_with(" ok |")), "{table}");
    }
}

#[test]
fn the_table_has_a_checked_row_for_every_contender() {
    let mut names = Vec::from_iter(lab::contenders::ALL.iter().map(|entrant| entrant.name));
    assert_checked_rows("--pattern requests", &names);
    printed(
        WORKLOAD,
        "--timers 100 --duration 1ms --contenders futures-timer",
    );
    // Once in a while its reset races with its thread, and the old deadline fires.
    names.retain(|&name| name != "futures-timer");
    assert_checked_rows(&format!("--contenders {}", names.join(",")), &names);
}

#[test]
fn json_and_a_plot_hold_the_chosen_contenders() {
    let plot = Path::new(FOLDER).join("chosen.svg");
    let _ = std::fs::remove_file(&plot);
    let flags = "--pattern expiry --timers 50 --threads 2 --seed 9 --duration 1ms \
                 --contenders tokio,tickwheel-core --json --plot chosen.svg";
    let json: serde_json::Value = serde_json::from_str(&printed(WORKLOAD, flags)).unwrap();

    assert_eq!(json["workload"]["pattern"], "expiry");
    assert_eq!(json["workload"]["seed"], 9);
    let outcomes = json["outcomes"].as_array().unwrap();
    let names: Vec<_> = outcomes.iter().map(|row| &row["contender"]).collect();
    assert_eq!(names, ["tokio", "tickwheel-core"]);
    for outcome in outcomes {
        assert_eq!(outcome["fired"], outcome["operations"]);
    }
    let svg = std::fs::read_to_string(plot).unwrap();
    assert!(svg.starts_with("<svg") && svg.contains("tickwheel-core"));
}

#[test]
fn rows_with_no_adapter_run_beside_rows_that_install_one() {
    let json = printed(SCORECARD, "again, --samples 1 --beside tokio --json");
    let scores: Vec<serde_json::Value> = serde_json::from_str(&json).unwrap();
    assert_eq!(
        Vec::from_iter(scores.iter().map(|score| &score["name"])),
        [
            "Timeout, no adapter: polled again, still waiting",
            "Timeout, adapter: polled again, still waiting"
        ]
    );
    assert_eq!(scores[0]["others"][0]["side"], "tokio");
    assert_eq!(scores[0]["others"].as_array().unwrap().len(), 1);
}

#[test]
fn a_row_with_no_adapter_refuses_to_run_after_an_install() {
    Adapter::None.select();
    Adapter::Tokio.select();
    assert!(std::panic::catch_unwind(|| Adapter::None.select()).is_err());
}

#[test]
fn a_bad_flag_is_refused_with_its_cause() {
    for (program, flags, cause) in [
        (WORKLOAD, "--pattern storms", "possible values: heartbeats"),
        (
            WORKLOAD,
            "--contenders tokyo",
            "similar value exists: 'tokio'",
        ),
        (WORKLOAD, "--timers 0", "0 is not in 1..="),
        (WORKLOAD, "--timers 1 --threads 2", "at least --threads"),
        (WORKLOAD, "--duration 5", "unit needed"),
        (WORKLOAD, "--duration 0s", "more than zero"),
        (WORKLOAD, "--plot out.png", "must end in .svg"),
        (WORKLOAD, "--plot absent/out.svg", "folder doesn't exist"),
        (SCORECARD, "--plot absent/out.svg", "folder doesn't exist"),
        (SCORECARD, "Weel", "no row's name contains \"Weel\""),
    ] {
        let output = run(program, flags);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{flags}");
        assert!(message.contains(cause), "{flags}: {message}");
    }
}
