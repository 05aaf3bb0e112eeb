//! The alarm that is made from a narrow counter.

use std::sync::{Mutex, MutexGuard};

use fastrand::Rng;
use tickwheel_embedded::{Alarm, Counter, CounterAlarm, Timer};

use crate::board::leak;
use crate::task::Task;

#[derive(Default)]
struct Chip {
    /// The true time, of which the counter shows only the low bits.
    time: u64,
    /// When the compare register next matches.
    match_at: Option<u64>,
    /// The counts that pass during each of the next writes.
    write_delays: Vec<u64>,
    /// How far too low the next reading is.
    next_error: u64,
}

/// Like an nRF's RTC, it misses a compare value that is less than two counts ahead, for a whole lap.
#[derive(Clone, Copy)]
struct Rtc<const BITS: u32>(&'static Mutex<Chip>);

impl<const BITS: u32> Rtc<BITS> {
    const LAP: u64 = 1 << BITS;

    fn chip(&self) -> MutexGuard<'static, Chip> {
        self.0.lock().unwrap()
    }
}

impl<const BITS: u32> Counter for Rtc<BITS> {
    const TICK_HZ: u64 = 32_768;
    const BITS: u32 = BITS;
    const MIN_DISTANCE: u32 = 2;

    fn count(&self) -> u32 {
        let mut chip = self.chip();
        let error = std::mem::take(&mut chip.next_error);
        (chip.time.wrapping_sub(error) % Self::LAP) as u32
    }

    fn set_compare(&self, count: u32) {
        assert!(u64::from(count) < Self::LAP);
        let mut chip = self.chip();
        chip.time += chip.write_delays.pop().unwrap_or(0);
        let distance = u64::from(count).wrapping_sub(chip.time) % Self::LAP;
        let missed_lap = if distance < 2 { Self::LAP } else { 0 };
        chip.match_at = Some(chip.time + distance + missed_lap);
    }
}

struct Board<const BITS: u32> {
    rtc: Rtc<BITS>,
    timer: &'static Timer<CounterAlarm<Rtc<BITS>>, 4>,
}

impl<const BITS: u32> Board<BITS> {
    fn new() -> Self {
        let rtc = Rtc(leak(Mutex::default()));
        let timer = leak(Timer::new(CounterAlarm::new(rtc)));
        Self { rtc, timer }
    }

    /// Takes the next interrupt, after the handler has been held up for `latency`.
    fn interrupt(&self, latency: u64) {
        let at = self.rtc.chip().match_at.expect("no interrupt is coming");
        self.rtc.chip().time = at + latency;
        self.timer.on_alarm();
    }

    fn time(&self) -> u64 {
        self.rtc.chip().time
    }
}

fn keeps_time_with_nothing_waiting<const BITS: u32>() {
    let first_uses: [fn(&Board<BITS>); 3] = [
        |board| _ = board.timer.now(),
        |board| board.timer.alarm().set(None),
        |board| drop(Task::waiting(board.timer.sleep_until(3))),
    ];
    for first_use in first_uses {
        let board = Board::<BITS>::new();
        first_use(&board);
        for latency in [0, Rtc::<BITS>::LAP / 2 - 1].repeat(40) {
            board.interrupt(latency);
        }
        assert!(board.time() >= 40 * Rtc::<BITS>::LAP);
        assert_eq!(board.timer.now(), board.time());
    }
}

#[test]
fn from_any_first_use_it_keeps_time_with_nothing_waiting() {
    keeps_time_with_nothing_waiting::<8>();
    keeps_time_with_nothing_waiting::<16>();
    keeps_time_with_nothing_waiting::<24>();
    keeps_time_with_nothing_waiting::<32>();
}

#[test]
fn a_sleep_of_many_laps_ends_on_its_tick_with_about_two_interrupts_a_lap() {
    let board = Board::<16>::new();
    let mut task = Task::waiting(board.timer.sleep_until(61 * 32_768));
    let mut interrupts = 0;
    while task.run().is_pending() {
        board.interrupt(0);
        interrupts += 1;
    }
    // One in each 31/64 of a lap.
    assert_eq!((board.time(), interrupts), (61 * 32_768, 63));
}

fn takes_a_step_back_for_no_time<const BITS: u32>() {
    let lap = Rtc::<BITS>::LAP;
    // The last start has the counter wrap, and read low across that.
    for (start, error) in [(5, 1), (lap / 3, lap / 64), (lap, 1)] {
        let board = Board::<BITS>::new();
        let mut task = Task::waiting(board.timer.sleep_until(start + 20));
        while board.rtc.chip().match_at <= Some(start) {
            board.interrupt(0);
        }
        board.rtc.chip().time = start;
        assert_eq!(board.timer.now(), start);

        board.rtc.chip().next_error = error;
        assert_eq!(board.timer.now(), start);
        board.rtc.chip().next_error = error;
        board.timer.on_alarm();
        while task.run().is_pending() {
            board.interrupt(0);
        }
        assert_eq!([board.time(), board.timer.now()], [start + 20; 2]);
    }
}

#[test]
fn a_reading_that_is_a_little_low_counts_as_no_time() {
    takes_a_step_back_for_no_time::<8>();
    takes_a_step_back_for_no_time::<24>();
    takes_a_step_back_for_no_time::<32>();
}

#[test]
fn a_first_reading_at_the_top_of_the_lap_is_not_a_step_back() {
    let board = Board::<16>::new();
    board.rtc.chip().time = 65_535;
    assert_eq!(board.timer.now(), 65_535);
}

#[test]
fn a_deadline_too_near_for_the_hardware_is_never_missed_for_a_lap() {
    let (board, mut rng) = (Board::<12>::new(), Rng::with_seed(1));
    for _ in 0..5_000 {
        let when = board.timer.now() + rng.u64(1..6);
        let delays = [(); 3].map(|()| rng.u64(0..3));
        board.rtc.chip().write_delays = delays.into();
        let mut task = Task::waiting(board.timer.sleep_until(when));
        while task.run().is_pending() {
            board.interrupt(0);
        }
        let allowed = 1 + 2 * delays.iter().sum::<u64>();
        assert!((when..=when + allowed).contains(&board.time()));
    }
}
