//! The ways to keep time in a forked child. It is one test, as the background thread is the process's.
#![cfg(target_os = "linux")]

use std::future::pending;
use std::panic::catch_unwind;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::Wake;
use std::thread;
use std::time::Duration;

use futures::executor::block_on;
use futures::future::select;
use tickwheel::driver::{self, Clock, Driver, SystemClock};
use tickwheel::{Timer, timeout};

const LIMIT: Duration = Duration::from_millis(20);
const PATIENCE_SECONDS: u32 = 60;

#[track_caller]
fn assert_passes_in_a_child(test: fn()) {
    let mut status = -1;
    // SAFETY: the child uses nothing that another thread may hold, and never returns from here.
    unsafe {
        match libc::fork() {
            -1 => panic!("fork: {}", std::io::Error::last_os_error()),
            0 => {
                libc::alarm(PATIENCE_SECONDS);
                libc::_exit(catch_unwind(test).is_err().into());
            }
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0, "the child failed, or hung");
}

async fn expires_on_time() {
    let start = tickwheel::now();
    assert!(timeout(LIMIT, pending::<()>()).await.is_err());
    assert!(tickwheel::now() >= start + LIMIT);
}

fn on_a_local_driver() {
    let sleep_until = |when| async move { thread::sleep(when - SystemClock.now()) };
    let (_timer, driver) = driver::local(SystemClock, sleep_until);
    block_on(select(pin!(expires_on_time()), pin!(driver)));
}

fn on_a_new_driver() {
    struct Interrupt(mpsc::Sender<()>);

    impl Wake for Interrupt {
        fn wake(self: Arc<Self>) {
            _ = self.0.send(());
        }
    }

    let (interrupt, interrupts) = mpsc::channel();
    let driver = Driver::new(SystemClock, Arc::new(Interrupt(interrupt)).into());
    driver::install(driver.timer());
    thread::spawn(move || {
        loop {
            let wait = driver.turn().map(|next| next - SystemClock.now());
            _ = interrupts.recv_timeout(wait.unwrap_or(Duration::MAX));
        }
    });
    block_on(expires_on_time());
}

#[test]
fn a_child_keeps_time_if_it_is_forked_before_the_first_wait_or_has_a_timer_of_its_own() {
    let _unpolled = Timer::background().sleep(LIMIT);
    assert_passes_in_a_child(|| block_on(expires_on_time()));

    block_on(expires_on_time());
    assert_passes_in_a_child(on_a_local_driver);
    assert_passes_in_a_child(on_a_new_driver);
}
