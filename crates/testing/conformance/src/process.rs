//! Tests of what belongs to the whole process, and of panics.

use std::any::Any;
use std::io::{self, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::{env, thread};

const IS_CHILD: &str = "TICKWHEEL_TEST_IN_OWN_PROCESS";

/// Runs the calling test again, alone in a new process, and calls `test` only there.
#[track_caller]
pub fn in_own_process(test: impl FnOnce()) {
    if env::var_os(IS_CHILD).is_some() {
        return test();
    }
    let this_test = thread::current();
    let name = this_test.name().expect("a test's thread has its name");
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([name, "--exact", "--nocapture"]);
    let output = child.env(IS_CHILD, "1").output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
    let passed = output.status.success() && stdout.contains(" 1 passed");
    assert!(passed, "{stdout}{stderr}");
    for rerun in stderr.lines().filter(|line| line.starts_with("rerunning ")) {
        _ = writeln!(io::stderr(), "{rerun}");
    }
}

/// The message with which `f` panics.
#[track_caller]
pub fn panic_message<T>(f: impl FnOnce() -> T) -> String {
    let panic = catch_unwind(AssertUnwindSafe(f)).err();
    message_of(&*panic.expect("it didn't panic"))
}

pub(crate) fn message_of(panic: &(dyn Any + Send)) -> String {
    let literal = panic.downcast_ref::<&str>().map(|text| text.to_string());
    let formatted = panic.downcast_ref::<String>().cloned();
    literal.or(formatted).unwrap_or_default()
}
