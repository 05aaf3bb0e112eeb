//! What each queue is put through. Every timer is checked to end on its exact tick.

use core::sync::atomic::Ordering::Relaxed;

use firmware::random_limits::{RandomLimits, SECOND};
use firmware::rivals::Rival;
use firmware::sections;
use firmware::stopwatch::instructions;

use crate::alarm::{ALARM_AT, NOW, UNSET};
use crate::tasks;

/// Instructions, for one queue with one number of timers.
#[derive(Clone, Copy)]
pub struct Costs {
    pub reschedule_later: u32,
    pub reschedule_earlier: u32,
    pub heartbeat: u32,
    pub mean_interrupt: u32,
    pub longest_interrupt: u32,
    pub longest_among_heartbeats: u32,
    pub one_tick: u32,
    pub one_tick_behind_another: u32,
    pub start: u32,
    pub whole_sleep: u32,
    pub cancel: u32,
    pub idle_hook: u32,
    pub longest_section: u32,
}

const SLEEPS_MEASURED: u32 = 2_048;

#[derive(Default)]
struct Tally {
    count: u32,
    total: u32,
    longest: u32,
}

impl Tally {
    fn time(&mut self, work: impl FnMut()) {
        let cost = instructions(work);
        self.count += 1;
        self.total += cost;
        self.longest = self.longest.max(cost);
    }

    fn mean(&self) -> u32 {
        self.total / self.count
    }
}

#[derive(Default)]
struct Tallies {
    starts: Tally,
    reschedules: Tally,
    polls: Tally,
    interrupts: Tally,
}

impl Tallies {
    fn total(&self) -> u32 {
        self.starts.total + self.reschedules.total + self.polls.total + self.interrupts.total
    }
}

struct Bench<'a, const N: usize> {
    rival: &'a mut dyn Rival,
    deadlines: [Option<u32>; N],
    limits: RandomLimits,
    tallies: Tallies,
}

impl<const N: usize> Bench<'_, N> {
    fn start(&mut self, task: usize, when: u32) {
        let waker = tasks::waker(task);
        self.deadlines[task] = Some(when);
        let start = || _ = self.rival.start(task, when.into(), &waker);
        self.tallies.starts.time(start);
    }

    fn start_random(&mut self, task: usize) {
        let when = NOW.load(Relaxed) + self.limits.ticks();
        self.start(task, when);
    }

    fn reschedule(&mut self, task: usize, when: u32) {
        let waker = tasks::waker(task);
        self.deadlines[task] = Some(when);
        let reschedule = || self.rival.reschedule(task, when.into(), &waker);
        self.tallies.reschedules.time(reschedule);
    }

    fn start_all(&mut self, limit: u32) {
        let when = NOW.load(Relaxed) + limit;
        (0..N).for_each(|task| self.start(task, when));
        self.take_tallies();
    }

    /// The mean cost of moving each timer to a random time in the second after `from`.
    fn reschedule_all(&mut self, from: u32) -> u32 {
        for task in 0..N {
            let when = from + self.limits.ticks();
            self.reschedule(task, when);
        }
        self.take_tallies().reschedules.mean()
    }

    /// For four seconds, moves each timer to a second from now, four times a second.
    fn heartbeats(&mut self) -> Tallies {
        for beat in 0..16 * N {
            let now = NOW.load(Relaxed) + SECOND / (4 * N as u32);
            while ALARM_AT.load(Relaxed) <= now {
                self.next_interrupt(false);
            }
            NOW.store(now, Relaxed);
            // An odd stride visits every timer, out of the order in which they were started.
            self.reschedule(beat * 37 % N, now + SECOND);
        }
        self.take_tallies()
    }

    /// Goes to the alarm's time, takes the interrupt and polls the tasks that it woke.
    fn next_interrupt(&mut self, start_again: bool) {
        let now = ALARM_AT.load(Relaxed);
        assert!(now != UNSET && now > NOW.load(Relaxed), "a timer was lost");
        NOW.store(now, Relaxed);
        let handler = self.rival.handler();
        self.tallies.interrupts.time(|| handler.interrupt());

        for task in 0..N {
            let Some(when) = self.deadlines[task] else {
                continue;
            };
            let mut over = false;
            if tasks::take_woken(task) {
                let waker = tasks::waker(task);
                let poll = || over = self.rival.poll(task, when.into(), &waker);
                self.tallies.polls.time(poll);
            }
            assert!(now <= when && over == (now == when), "off its tick");
            if over {
                self.deadlines[task] = None;
                if start_again {
                    self.start_random(task);
                }
            }
        }
    }

    fn keep_sleeping(&mut self, sleeps: u32) -> Tallies {
        while self.tallies.starts.count < sleeps {
            self.next_interrupt(true);
        }
        self.take_tallies()
    }

    fn run_out(&mut self) -> Tallies {
        while self.deadlines.iter().any(Option::is_some) {
            self.next_interrupt(false);
        }
        self.take_tallies()
    }

    fn take_tallies(&mut self) -> Tallies {
        core::mem::take(&mut self.tallies)
    }
}

#[inline(never)]
pub fn measure<const N: usize>(rival: &mut dyn Rival) -> Costs {
    NOW.store(0, Relaxed);
    ALARM_AT.store(UNSET, Relaxed);
    sections::take_longest();
    let mut bench = Bench {
        rival,
        deadlines: [None; N],
        limits: RandomLimits::default(),
        tallies: Tallies::default(),
    };

    (0..N).for_each(|task| bench.start_random(task));
    bench.keep_sleeping(2 * N as u32);
    let steady = bench.keep_sleeping(SLEEPS_MEASURED);
    bench.run_out();

    let now = NOW.load(Relaxed);
    bench.start_all(2 * SECOND);
    let earlier = bench.reschedule_all(now);
    let later = bench.reschedule_all(now + SECOND);
    bench.run_out();

    bench.start_all(SECOND);
    let burst = bench.run_out();

    bench.start_all(SECOND);
    let heartbeats = bench.heartbeats();
    bench.run_out();

    // From here both deadlines are on one level of the wheel, which keeps a minimum for the first.
    let now = NOW.load(Relaxed).next_multiple_of(2 * SECOND);
    bench.start(0, now);
    bench.run_out();
    bench.start(0, now + SECOND / 2 + 1_000);
    (1..N).for_each(|task| bench.start(task, now + SECOND + 1_000));
    let second_burst = bench.run_out();

    // Last, because embassy's queues keep what is cancelled.
    let (mut idle_hooks, mut cancellations) = (Tally::default(), Tally::default());
    (0..N).for_each(|task| bench.start_random(task));
    for task in 0..N {
        let when = NOW.load(Relaxed) + SECOND + bench.limits.ticks();
        bench.reschedule(task, when);
        idle_hooks.time(|| bench.rival.idle_hook());
    }
    (0..N).for_each(|task| cancellations.time(|| bench.rival.cancel(task)));

    Costs {
        reschedule_later: later,
        reschedule_earlier: earlier,
        heartbeat: heartbeats.total() / heartbeats.reschedules.count,
        mean_interrupt: steady.interrupts.mean(),
        longest_interrupt: steady.interrupts.longest,
        longest_among_heartbeats: heartbeats.interrupts.longest,
        one_tick: burst.interrupts.total,
        one_tick_behind_another: second_burst.interrupts.total,
        start: steady.starts.mean(),
        whole_sleep: steady.total() / steady.starts.count,
        cancel: cancellations.mean(),
        idle_hook: idle_hooks.mean(),
        longest_section: sections::take_longest(),
    }
}
