//! What cargo and the compiler tell a user.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const THIS_CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// Cargo may download here: a build of the tests doesn't fetch every optional dependency.
fn cargo(directory: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO"));
    command.args(arguments.split(' ')).arg("--color=never");
    command.current_dir(directory).output().unwrap()
}

#[test]
fn a_crate_pulls_in_no_runtime_but_its_own() {
    const RUNTIMES: [&str; 7] = [
        "tokio",
        "mio",
        "smol",
        "async-std",
        "async-io",
        "async-executor",
        "futures-executor",
    ];
    for (package, its_own) in [
        ("tickwheel-core", None),
        ("tickwheel", None),
        ("tickwheel-tokio", Some("tokio")),
        ("tickwheel-smol", Some("async-io")),
        ("tickwheel-async-std", Some("async-io")),
    ] {
        let arguments =
            format!("tree --locked -p {package} --all-features -e normal,build --prefix none");
        let output = cargo(THIS_CRATE.as_ref(), &arguments);
        assert!(output.status.success(), "{output:?}");
        let tree = String::from_utf8(output.stdout).unwrap();
        let is_listed = |name: &&str| {
            tree.lines()
                .any(|line| line.split(' ').next() == Some(name))
        };
        assert!(is_listed(&package), "{tree}");
        let runtimes: Vec<_> = RUNTIMES.into_iter().filter(is_listed).collect();
        assert_eq!(runtimes, Vec::from_iter(its_own), "in {package}");
    }
}

/// What the compiler says of a library outside the workspace that has this source.
fn complaints_about(source: &str) -> String {
    let crates = Path::new(THIS_CRATE).join("../..");
    let project = Path::new(env!("CARGO_TARGET_TMPDIR")).join("misuse");
    let manifest = format!(
        "package = {{ name = 'misuse', edition = '2024' }}\n\
         dependencies.tickwheel.path = '{}'\n\
         [workspace]",
        crates.join("tickwheel").display()
    );
    fs::create_dir_all(project.join("src")).unwrap();
    fs::write(project.join("Cargo.toml"), manifest).unwrap();
    fs::write(project.join("src/lib.rs"), source).unwrap();
    // Use the workspace's versions, and not the registry's newest.
    fs::copy(crates.join("../Cargo.lock"), project.join("Cargo.lock")).unwrap();
    String::from_utf8(cargo(&project, "check --target-dir target").stderr).unwrap()
}

/// Only our own words are looked for, since the compiler's change.
#[test]
fn a_limit_or_a_wall_clock_time_is_refused_as_a_deadline_with_advice() {
    let calls = [
        "deadline.reschedule(it)",
        "sleep.reschedule(it)",
        "timeout_at(it, async {})",
        "scope_at(it, |_| async {})",
        "sleep_until(it)",
        "async {}.timeout_at(it)",
        "idle(None).total_at(it)",
    ];
    let source = |type_name: &str| {
        let body = calls.map(|call| format!("let _ = {call};\n")).concat();
        format!(
            "use tickwheel::*;\n\
             pub fn f(it: std::time::{type_name}, deadline: Deadline, sleep: &mut Sleep) {{\n{body}}}"
        )
    };
    let accepted = complaints_about(&source("Instant"));
    assert!(
        !accepted.contains("error:") && !accepted.contains("error["),
        "{accepted}"
    );

    for (type_name, advice) in [
        ("Duration", "`reschedule_in`"),
        ("SystemTime", "`tickwheel-wall`"),
    ] {
        let complaints = complaints_about(&source(type_name));
        let refusal = format!("{type_name}` is not a deadline");
        let refusals: Vec<_> = complaints.split(&refusal).skip(1).collect();
        for call in calls {
            let advises = |refusal: &&str| refusal.contains(call) && refusal.contains(advice);
            assert!(refusals.iter().any(advises), "for {call}:\n{complaints}");
        }
    }
}
