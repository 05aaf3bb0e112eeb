//! Seeded programs on a timer with exactly one slot for each task and each scope. Nothing may spin,
//! end early or late, or count as an overflow.
//!
//! Each task keeps several futures and awaits some of them, as a loop around a `select` does. A task
//! with a higher number has the higher priority, and preempts the others as soon as it is woken.

use std::cell::{Cell, RefCell};
use std::future::{Pending, pending};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use fastrand::Rng;
use tickwheel_embedded::{Deadline, Interval, Sleep, Timeout};

use crate::board::{Board, ms};

enum Kind {
    Sleep(Sleep),
    Interval(Interval),
    Timeout(Timeout<Pending<()>>),
    Scope(Timeout<Pending<()>>, Deadline),
}

struct Kept {
    kind: Kind,
    when: u64,
    is_awaited: bool,
}

impl Kept {
    fn is_ready(&mut self, cx: &mut Context<'_>) -> bool {
        match &mut self.kind {
            Kind::Sleep(sleep) => Pin::new(sleep).poll(cx).is_ready(),
            Kind::Interval(interval) => pin!(interval.tick()).poll(cx).is_ready(),
            Kind::Timeout(block) | Kind::Scope(block, _) => Pin::new(block).poll(cx).is_ready(),
        }
    }

    fn reschedule(&mut self, when: u64) {
        match &mut self.kind {
            Kind::Sleep(sleep) => sleep.reschedule(when),
            Kind::Interval(interval) => interval.reschedule(when),
            Kind::Scope(_, deadline) => deadline.reschedule(when).unwrap(),
            Kind::Timeout(_) => return,
        }
        self.when = when;
    }
}

struct Task {
    waker: Waker,
    is_woken: Cell<bool>,
    futures: RefCell<Vec<Kept>>,
}

/// The tasks, and the executor that runs them.
struct Program {
    seed: u64,
    tasks: Vec<Task>,
    /// Only tasks from this one up may run now.
    preempting: Cell<usize>,
    polls: Cell<usize>,
    ended: Cell<usize>,
    now: Cell<u64>,
}

thread_local! {
    static PROGRAM: RefCell<Option<Rc<Program>>> = const { RefCell::new(None) };
}

struct TaskNumber(usize);

impl Wake for TaskNumber {
    fn wake(self: Arc<Self>) {
        if let Some(program) = PROGRAM.with_borrow(Clone::clone) {
            program.tasks[self.0].is_woken.set(true);
            program.run_woken();
        }
    }
}

impl Program {
    /// Runs `work` at the priority of task `number`, and then the tasks that had to wait for it.
    fn at_priority(&self, number: usize, work: impl FnOnce()) {
        let before = self.preempting.replace(number + 1);
        work();
        self.preempting.set(before);
        self.run_woken();
    }

    fn run_woken(&self) {
        let mut allowed = self.preempting.get()..self.tasks.len();
        if let Some(number) = allowed.rfind(|&number| self.tasks[number].is_woken.take()) {
            self.at_priority(number, || self.poll(&self.tasks[number]));
        }
    }

    fn poll(&self, task: &Task) {
        self.polls.set(self.polls.get() + 1);
        assert!(self.polls.get() < 40, "seed {}: it spins", self.seed);
        let mut cx = Context::from_waker(&task.waker);
        task.futures.borrow_mut().retain_mut(|kept| {
            if !(kept.is_awaited && kept.is_ready(&mut cx)) {
                return true;
            }
            assert!(kept.when <= self.now.get(), "seed {}: early", self.seed);
            self.ended.set(self.ended.get() + 1);
            kept.is_awaited = false;
            if let Kind::Interval(interval) = &kept.kind {
                kept.when = interval.when().unwrap();
            }
            matches!(kept.kind, Kind::Sleep(_) | Kind::Interval(_))
        });
    }

    fn count(&self, is_counted: impl Fn(&Kept) -> bool) -> usize {
        let of_task = |task: &Task| {
            task.futures
                .borrow()
                .iter()
                .filter(|f| is_counted(f))
                .count()
        };
        self.tasks.iter().map(of_task).sum()
    }

    /// Has one task change its futures, and poll them.
    fn change<const N: usize>(&self, board: &Board<N>, rng: &mut Rng) {
        let scopes = self.count(|kept| matches!(kept.kind, Kind::Scope(..)));
        let (number, when) = (
            rng.usize(..self.tasks.len()),
            self.now.get() + rng.u64(..60),
        );
        let task = &self.tasks[number];
        self.at_priority(number, || {
            let mut futures = task.futures.borrow_mut();
            rng.shuffle(&mut futures);
            let mut must_poll = true;
            match (rng.u8(..10), futures.len()) {
                (0..5, ..6) => futures.push(Kept {
                    kind: any_kind(board, rng, when, self.tasks.len() + scopes < N),
                    when,
                    is_awaited: true,
                }),
                (5..7, 1..) => {
                    futures[0].reschedule(when);
                    must_poll = rng.bool();
                }
                (7, 1..) => futures[0].is_awaited ^= true,
                (_, 1..) => drop(futures.pop()),
                _ => {}
            }
            task.is_woken.set(task.is_woken.get() || must_poll);
        });
    }
}

fn any_kind<const N: usize>(board: &Board<N>, rng: &mut Rng, when: u64, may_scope: bool) -> Kind {
    match rng.u8(..4) {
        0 => Kind::Interval(board.timer.interval_at(when, ms(rng.u64(1..40)))),
        1 => Kind::Timeout(board.timer.timeout_at(when, pending())),
        2 if may_scope => {
            let (block, deadline) = board.watched(when, pending());
            Kind::Scope(block, deadline)
        }
        _ => Kind::Sleep(board.timer.sleep_until(when)),
    }
}

/// Returns how many futures ended.
fn run<const N: usize>(seed: u64) -> usize {
    let (board, mut rng) = (Board::<N>::new(), Rng::with_seed(seed));
    let tasks = (0..rng.usize(1..=N)).map(|number| Task {
        waker: Arc::new(TaskNumber(number)).into(),
        is_woken: Cell::new(false),
        futures: RefCell::default(),
    });
    let program = Rc::new(Program {
        seed,
        tasks: tasks.collect(),
        preempting: Cell::new(0),
        polls: Cell::new(0),
        ended: Cell::new(0),
        now: Cell::new(0),
    });
    PROGRAM.set(Some(program.clone()));
    for _ in 0..400 {
        program.polls.set(0);
        if rng.bool() {
            program.change(&board, &mut rng);
        } else {
            program.now.set(program.now.get() + rng.u64(1..8));
            program.at_priority(N, || board.go_to(program.now.get()));
        }
        let missed = program.count(|kept| kept.is_awaited && kept.when <= program.now.get());
        assert_eq!(missed, 0, "seed {seed}: late or lost");
    }
    assert_eq!(board.timer.overflows(), 0, "seed {seed}");

    PROGRAM.set(None);
    let ended = program.ended.get();
    drop(program);
    assert_eq!(board.timer.available(), N, "seed {seed}");
    ended
}

#[test]
fn with_a_slot_for_each_task_and_scope_nothing_spins_or_misses_its_tick() {
    for run in [run::<1>, run::<2>, run::<3>, run::<4>, run::<8>] {
        assert!((0..200).map(run).sum::<usize>() > 200 * 30);
    }
}
