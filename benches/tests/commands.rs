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
    for (clock, name, window) in [
        ("virtual_time", "tickwheel-core", 30.0),
        ("real_time", "tokio", 0.05),
    ] {
        let [outcome] = &json[clock].as_array().unwrap()[..] else {
            panic!("{json}");
        };
        assert_eq!(outcome["contender"], name);
        assert_eq!(outcome["window_seconds"], window);
        assert_eq!(outcome["mix"]["expire"], outcome["operations"]);
    }
    let svg = std::fs::read_to_string(plot).unwrap();
    assert!(svg.starts_with("<svg"));
    let headings = [
        "Virtual time, window 30s",
        "tickwheel-core",
        "Real time, window 50ms",
        "tokio",
    ];
    assert!(headings.map(|text| svg.find(text).unwrap()).is_sorted());
}

#[test]
fn a_window_a_mix_and_samples_are_used_and_stated() {
    let flags = "--timers 2000 --duration 1ms --window 2s --mix later=5,earlier=2,cancel=2,expire=1 \
                 --samples 3 --contenders lazy-heap";
    let text = printed(WORKLOAD, flags);
    assert!(text.starts_with("Mix later=5,earlier=2,cancel=2,expire=1, 2,000 timers"));
    assert!(text.contains("Virtual time, window 2s") && !text.contains("Real time"));

    let json: serde_json::Value =
        serde_json::from_str(&printed(WORKLOAD, &format!("{flags} --json"))).unwrap();
    let outcome = &json["virtual_time"][0];
    assert_eq!(outcome["window_seconds"], 2.0);
    assert_eq!(outcome["samples"], 3);
    let spread = &outcome["ns_per_operation_spread"];
    assert_eq!(spread["median"], outcome["ns_per_operation"]);
    assert!(
        ["least", "median", "most"]
            .map(|name| spread[name].as_f64().unwrap())
            .is_sorted()
    );
}

#[test]
fn a_pace_that_no_machine_could_keep_is_shown_as_missed() {
    let flags = "--timers 5000 --visits 10000 --window 1ms --duration 1ms --contenders tokio";
    assert!(printed(WORKLOAD, flags).contains("(MISSED 10,000)"));
}

#[test]
fn a_trace_is_replayed_against_every_contender() {
    // The moves leave a wide margin, so that no contender expires a timer by running late.
    let csv = "time_us,op,id,limit_us\n0,arm,a,9000000\n0,arm,b,9000000\n\
               1000,move,a,20000\n2000,cancel,b,\n3000,arm,c,20000\n4000,arm,d,600000000\n";
    std::fs::write(Path::new(FOLDER).join("<all>.csv"), csv).unwrap();
    let json = printed(WORKLOAD, "--trace <all>.csv --json --plot trace.svg");
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();

    let mut contenders = 0;
    for (clock, fired) in [("virtual_time", 3), ("real_time", 2)] {
        for outcome in json[clock].as_array().unwrap() {
            assert_eq!(outcome["operations"], 6, "{outcome}");
            assert_eq!(outcome["fired"], fired, "{outcome}");
            contenders += 1;
        }
    }
    assert_eq!(contenders, lab::contenders::ALL.len());
    let svg = std::fs::read_to_string(Path::new(FOLDER).join("trace.svg")).unwrap();
    assert!(svg.contains("&lt;all&gt;.csv"));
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
fn a_count_leaves_out_the_labs_own_work_or_says_that_it_needs_valgrind() {
    let row = "Wheel: move later, 1,000 timers, 2 moves a window";
    let mut command = Command::new(SCORECARD);
    command.args([row, "--count", "--beside=lazy-heap", "--json"]);
    let output = command.output().unwrap();
    if lab::callgrind::is_installed() {
        let scores: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(scores[0]["unit"], "instructions");
        assert_eq!(scores[0]["others"][0]["side"], "lazy-heap");
        let folder = "callgrind/wheel-move-later-1000-timers-2-moves-a-window";
        let folder = Path::new(SCORECARD).with_file_name(folder);
        let profile = std::fs::read_to_string(folder.join("tickwheel-core.out")).unwrap();
        assert!(profile.contains("tickwheel_core::") && !profile.contains("collections::Heap"));
        assert!(!profile.contains("Referee") && !profile.contains("arm_all"));
        assert!(scores[0]["ours"]["median"].as_f64().unwrap() > 1.0);
    }

    let output = command.env("PATH", FOLDER).output().unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("needs valgrind"));
}

#[test]
fn publishing_names_the_machine_and_does_without_valgrind() {
    let row = "Move with its clock read: Sleep";
    let mut command = Command::new(SCORECARD);
    command.args([row, "--publish", "--samples=1", "--beside=tokio-idiom"]);
    let output = command.env("PATH", FOLDER).output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("valgrind isn't installed"));
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.starts_with("Measured on "), "{text}");
    assert!(
        text.contains(&format!("| {row} | tokio-idiom | 0.90x |")),
        "{text}"
    );
}

#[test]
fn the_whole_overload_sweep_runs_only_on_request() {
    let rows = |flags| printed(SCORECARD, flags).lines().count();
    assert_eq!(rows("Overload --list"), 8);
    assert_eq!(rows("Overload --list --all"), 108);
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
        (WORKLOAD, "--timers 100000000", "not in 1..=10000000"),
        (WORKLOAD, "--timers 1000000 --visits 1000", "to 300,000,000"),
        (WORKLOAD, "--window 1500us", "whole milliseconds"),
        (WORKLOAD, "--window 2days", "limit is 24h"),
        (WORKLOAD, "--mix 70,30", "has no name"),
        (WORKLOAD, "--mix sooner=1", "not one of later, earlier"),
        (WORKLOAD, "--mix later=0.5", "not a whole number"),
        (WORKLOAD, "--mix later=1,later=2", "given twice"),
        (WORKLOAD, "--mix later=0", "more than zero"),
        (WORKLOAD, "--mix later=1 --pattern expiry", "cannot be used"),
        (WORKLOAD, "--trace a.csv --window 1s", "cannot be used"),
        (WORKLOAD, "--trace absent.csv", "could not read absent.csv"),
        (WORKLOAD, "--speed 2", "--trace"),
        (WORKLOAD, "--duration 5", "unit needed"),
        (WORKLOAD, "--duration 0s", "more than zero"),
        (WORKLOAD, "--plot out.png", "must end in .svg"),
        (WORKLOAD, "--plot absent/out.svg", "folder doesn't exist"),
        (SCORECARD, "--plot absent/out.svg", "folder doesn't exist"),
        (SCORECARD, "--count Echo", "no counted row's name contains"),
        (SCORECARD, "--count 1,000,000", "need --all"),
        (SCORECARD, "Weel", "no row's name contains \"Weel\""),
    ] {
        let output = run(program, flags);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{flags}");
        assert!(message.contains(cause), "{flags}: {message}");
    }
}
