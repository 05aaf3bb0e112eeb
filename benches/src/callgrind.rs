//! Counts instructions with valgrind's callgrind.
//!
//! callgrind is told to watch for three functions of this file by their names: one ends a profile,
//! and two switch the count off and on for the thread that calls them. Outside callgrind they are
//! ordinary calls.

use std::ffi::OsString;
use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;

/// Whether valgrind can be run.
pub fn is_installed() -> bool {
    let version = Command::new("valgrind").arg("--version").output();
    version.is_ok_and(|version| version.status.success())
}

/// A command that runs `program` under callgrind. The names of its profiles start with `prefix`.
pub fn command(program: &Path, prefix: &Path) -> Command {
    // valgrind would expand a `%` in the name.
    let prefix = prefix.to_string_lossy().replace('%', "%%");
    let mut command = Command::new("valgrind");
    command
        .args(["--tool=callgrind", "--quiet", "--vgdb=no"])
        // Otherwise a timer's own thread may not run at all while another is busy.
        .arg("--fair-sched=try")
        .arg("--dump-before=end_callgrind_profile")
        .arg("--toggle-collect=pause_callgrind_during")
        .arg("--toggle-collect=resume_callgrind_during")
        // It must follow the toggles, which switch it off.
        .arg("--collect-atstart=yes")
        .arg(format!("--callgrind-out-file={prefix}"))
        .arg(program)
        .stderr(Stdio::inherit());
    command
}

/// The file of a program's call to [`profile`] with this index, counting from zero.
pub fn profile_path(prefix: &Path, index: usize) -> PathBuf {
    // callgrind numbers its files from one. The odd ones hold what ran between the calls.
    let mut path = OsString::from(prefix);
    path.push(format!(".{}", 2 * (index + 1)));
    path.into()
}

/// Returns the instructions in a profile, and leaves a copy of it for `callgrind_annotate`.
pub fn read_and_keep(profile: &Path, copy: &Path) -> anyhow::Result<u64> {
    let read = || {
        let text = std::fs::read_to_string(profile)?;
        // A call that began before the profile is written with a count of zero. callgrind_annotate
        // would show all of its cost as the caller's own.
        std::fs::write(copy, text.replace("\ncalls=0 ", "\ncalls=1 "))?;
        let total = text
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix("totals:"));
        anyhow::Ok(total.context("it has no total")?.trim().parse()?)
    };
    read().with_context(|| format!("could not copy {} to {}", profile.display(), copy.display()))
}

/// Makes a profile of what all the process's threads do while `work` runs. It is only borrowed, so
/// that dropping what it has set up isn't counted.
pub fn profile<T>(work: &mut dyn FnMut() -> T) -> T {
    end_callgrind_profile();
    let output = work();
    end_callgrind_profile();
    output
}

/// Leaves this thread's `work` out of the profile, except for the parts of it that are [`counted`].
pub(crate) fn uncounted<T>(work: impl FnOnce() -> T) -> T {
    call_through(pause_callgrind_during, work)
}

/// Marks a part of [`uncounted`] work that does count.
pub(crate) fn counted<T>(work: impl FnOnce() -> T) -> T {
    call_through(resume_callgrind_during, work)
}

fn call_through<T>(watched: fn(&mut dyn FnMut()), work: impl FnOnce() -> T) -> T {
    let (mut work, mut output) = (Some(work), None);
    watched(&mut || output = work.take().map(|work| work()));
    output.expect("the work is called once")
}

// Each `black_box` keeps the compiler from removing its function or merging it with another.
// SAFETY: no other symbol has any of these three names.

#[unsafe(no_mangle)]
#[inline(never)]
fn end_callgrind_profile() {
    black_box(0);
}

#[unsafe(no_mangle)]
#[inline(never)]
fn pause_callgrind_during(work: &mut dyn FnMut()) {
    work();
    black_box(1);
}

#[unsafe(no_mangle)]
#[inline(never)]
fn resume_callgrind_during(work: &mut dyn FnMut()) {
    work();
    black_box(2);
}
