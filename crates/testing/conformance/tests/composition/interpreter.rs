//! Runs a program on a manual clock, and notes each block that ends late and shield that is cut.

use std::cell::{Cell, RefCell};
use std::future::pending;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use conformance::Task;
use futures::channel::oneshot;
use futures::future::{LocalBoxFuture, join_all, select_all};
use futures::{FutureExt, StreamExt, stream};
use tickwheel::{Instant, ManualClock, Timer};
use tickwheel::{budget, checkpoint, current_deadline, shield, sleep, timeout, with_grace};

use crate::program::{Cancel, Step};

/// A program that takes this many polls is spinning.
const MOST_POLLS: usize = 100_000;

#[derive(Default)]
pub struct Findings {
    pub faults: Vec<String>,
    pub graces_begun: usize,
    pub shields_past_a_deadline: usize,
}

fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

/// What the tasks of one program share.
struct World<'a> {
    timer: Timer,
    start: Instant,
    spawned: RefCell<Vec<LocalBoxFuture<'a, ()>>>,
    findings: RefCell<Findings>,
}

impl World<'_> {
    fn fault(&self, what: String) {
        let now = self.timer.now() - self.start;
        let fault = format!("at {now:?}: {what}");
        self.findings.borrow_mut().faults.push(fault);
    }
}

/// What surrounds a step in its task.
#[derive(Clone)]
struct Place<'a> {
    world: Rc<World<'a>>,
    /// False in an item of a buffered stream. A block that isn't polled can't end.
    is_always_polled: bool,
    /// How long the outermost block in sight can be held. A due block waits for a due one around it.
    outer_hold: Option<u64>,
    /// For each enclosing select, whether it is over. It may then drop a shield.
    selects: Vec<Rc<Cell<bool>>>,
    /// The earliest limit of the enclosing shields, after which they needn't hold anything.
    shielded_until: Option<Instant>,
}

/// Calls its function when it is dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl<'a> Place<'a> {
    fn new_task(world: &Rc<World<'a>>, outer_hold: Option<u64>) -> Place<'a> {
        Place {
            world: world.clone(),
            is_always_polled: true,
            outer_hold,
            selects: Vec::new(),
            shielded_until: None,
        }
    }

    fn run(&self, step: &'a Step) -> LocalBoxFuture<'a, ()> {
        self.clone().step(step).boxed_local()
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'a) {
        self.world.spawned.borrow_mut().push(task.boxed_local());
    }

    async fn step(mut self, step: &'a Step) {
        match step {
            Step::Sleep(time) => sleep(ms(*time)).await,
            Step::Hang => pending().await,
            Step::Checkpoint => checkpoint().await,
            Step::InTurn(steps) => stream::iter(steps).for_each(|it| self.run(it)).await,
            Step::Join(steps) => drop(join_all(steps.iter().map(|it| self.run(it))).await),
            Step::Select(steps) => {
                let is_over = Rc::new(Cell::new(false));
                self.selects.push(is_over.clone());
                let (_, _, _losers) = select_all(steps.iter().map(|it| self.run(it))).await;
                is_over.set(true);
            }
            Step::Buffered { items, consumer } => {
                let mut of_items = self.clone();
                of_items.is_always_polled = false;
                let results = stream::iter(items).map(|it| of_items.run(it));
                let results = results.buffer_unordered(2);
                results.for_each(|()| self.run(consumer)).await;
            }
            Step::Block {
                limit,
                cancel,
                body,
            } => self.block(*limit, *cancel, body).await,
            Step::Shield { limit, body } => self.shield(*limit, body).await,
            Step::WithGrace {
                grace,
                work,
                clean_up,
            } => {
                if with_grace(ms(*grace), self.run(work)).await.is_err() {
                    self.world.findings.borrow_mut().graces_begun += 1;
                    self.run(clean_up).await;
                }
            }
            Step::Child(body) => self.child(body).await,
        }
    }

    /// Notes a fault if it is dropped after `latest`.
    fn must_end_by(&self, latest: Instant, what: String) -> impl Sized + use<'a> {
        let (world, can_end) = (self.world.clone(), self.is_always_polled);
        OnDrop(move || {
            if can_end && world.timer.now() > latest {
                world.fault(format!("{what} outlived {:?}", latest - world.start));
            }
        })
    }

    async fn block(mut self, limit: u64, cancel: Option<Cancel>, body: &'a Step) {
        let due = cancel.map_or(limit, |it| limit.min(it.after + it.notice));
        let hold = body.longest_hold() + self.outer_hold.unwrap_or(0);
        let latest = self.world.timer.now() + ms(due + hold);
        let _in_time = self.must_end_by(latest, format!("a block of {limit} ms"));

        self.outer_hold.get_or_insert(hold);
        let block = timeout(ms(limit), self.run(body));
        if let Some(Cancel { after, notice }) = cancel {
            let deadline = block.deadline();
            self.spawn(sleep(ms(after)).map(move |()| match notice {
                0 => deadline.cancel(),
                _ => deadline.cancel_in(ms(notice)),
            }));
        }
        _ = block.await;
    }

    async fn shield(mut self, limit: u64, body: &'a Step) {
        let (own_limit, outer_deadline) = (self.world.timer.now() + ms(limit), current_deadline());
        let safe_until = self
            .shielded_until
            .map_or(own_limit, |it| it.min(own_limit));
        self.shielded_until = Some(safe_until);
        self.outer_hold = Some(body.longest_hold());
        let watched = async {
            let has_finished = Cell::new(false);
            let _not_cut = OnDrop(|| {
                let now = self.world.timer.now();
                let has_lost_a_select = self.selects.iter().any(|is_over| is_over.get());
                if now < safe_until && !has_finished.get() && !has_lost_a_select {
                    self.world.fault(format!("a shield of {limit} ms was cut"));
                }
                let has_held = outer_deadline.is_some_and(|deadline| deadline < now);
                self.world.findings.borrow_mut().shields_past_a_deadline += usize::from(has_held);
            });
            self.run(body).await;
            has_finished.set(true);
        };
        _ = shield(timeout(ms(limit), watched)).await;
    }

    /// A `run` is a block that is due when its budget ends.
    async fn child(self, body: &'a Step) {
        let (budget, hold) = (budget(), body.longest_hold());
        let place = Place::new_task(&self.world, Some(hold));
        let mut child = budget.run(place.run(body));
        let (report, reported) = oneshot::channel();
        self.spawn(async move {
            let ended = budget.ended().map(|_| false);
            if !smol::future::or((&mut child).map(|_| true), ended).await {
                let latest = place.world.timer.now() + ms(hold);
                let _in_time = place.must_end_by(latest, "a child".into());
                _ = child.await;
            }
            _ = report.send(());
        });
        _ = reported.await;
    }
}

/// A task, which is polled only when it has been woken.
fn polled_when_woken<'a>(mut future: LocalBoxFuture<'a, ()>) -> impl FnMut() -> Option<Poll<()>> {
    let (task, mut wakes_seen) = (Task::default(), None);
    move || {
        let is_woken = wakes_seen.replace(task.wakes()) != Some(task.wakes());
        is_woken.then(|| task.poll(&mut future))
    }
}

pub fn run(program: &Step) -> Findings {
    let clock = ManualClock::new();
    let world = Rc::new(World {
        timer: clock.timer(),
        start: clock.timer().now(),
        spawned: RefCell::default(),
        findings: RefCell::default(),
    });
    let root = Place::new_task(&world, None);
    root.spawn(root.run(program));

    let (mut tasks, mut polls) = (Vec::new(), 0);
    clock.timer().enter(|| {
        while polls < MOST_POLLS {
            tasks.extend(world.spawned.take().into_iter().map(polled_when_woken));
            let polls_before = polls;
            tasks.retain_mut(|poll_if_woken| {
                let outcome = poll_if_woken();
                polls += usize::from(outcome.is_some());
                outcome != Some(Poll::Ready(()))
            });
            if polls == polls_before && clock.advance_to_next().is_none() {
                break;
            }
        }
    });
    if !tasks.is_empty() {
        world.fault(format!("{} tasks never end ({polls} polls)", tasks.len()));
    }
    world.findings.take()
}
