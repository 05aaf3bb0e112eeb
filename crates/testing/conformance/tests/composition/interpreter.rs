//! Turns the steps of a program into futures, with the checks that belong to each.

use std::cell::Cell;
use std::future::pending;
use std::rc::Rc;

use futures::channel::oneshot;
use futures::future::{LocalBoxFuture, join_all, select_all};
use futures::{FutureExt, StreamExt, stream};
use tickwheel::{Ending, budget, checkpoint, current_deadline, interruptible};
use tickwheel::{shield, sleep, timeout};

use crate::checks::{MustFinish, Place};
use crate::program::{Cancel, Limited, Step, Wait};
use crate::world::{count, ms};

/// A worker's loop ends after this many rounds, as they may take no time at all.
const MOST_ROUNDS: usize = 8;

impl<'a> Place<'a> {
    pub fn run(&self, step: &'a Step) -> LocalBoxFuture<'a, ()> {
        self.clone().step(step).boxed_local()
    }

    async fn step(mut self, step: &'a Step) {
        match step {
            Step::Sleep(time) => sleep(ms(*time)).await,
            Step::Hang => pending().await,
            Step::Checkpoint => checkpoint().await,
            Step::Send => _ = self.world.sender.send(()).await,
            Step::InTurn(steps) => stream::iter(steps).for_each(|it| self.run(it)).await,
            Step::Join(steps) => drop(join_all(steps.iter().map(|it| self.run(it))).await),
            Step::Unordered(steps) => {
                let steps = stream::iter(steps);
                steps.for_each_concurrent(None, |it| self.run(it)).await;
            }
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
            Step::Locked(body) => {
                let _guard = self.world.lock.lock().await;
                self.run(body).await;
            }
            Step::Block {
                limit,
                cancel,
                body,
            } => self.block(*limit, *cancel, body).await,
            Step::Shield(shield) => {
                let not_cut = self.must_finish("a shield was cut");
                self.shield(shield, not_cut).await;
            }
            Step::Call { work, clean_up } => self.call(self.run(work), clean_up.as_ref()).await,
            Step::Take { wait, store } => self.take(*wait, store).await,
            Step::Workers { count, round } => {
                let workers = stream::iter(0..*count);
                let work = |_| self.work(round);
                workers.for_each_concurrent(None, work).await;
            }
            Step::Child { limit, body } => self.child(*limit, body).await,
        }
    }

    async fn block(mut self, limit: u64, cancel: Option<Cancel>, body: &'a Step) {
        let due = cancel.map_or(limit, |it| limit.min(it.after + it.notice));
        let hold = body.longest_hold() + self.outer_hold.unwrap_or(0);
        let _in_time = self.must_end_by(self.world.now() + ms(due + hold), "a block");

        self.outer_hold.get_or_insert(hold);
        let block = timeout(ms(limit), self.run(body));
        if let Some(Cancel { after, notice }) = cancel {
            let deadline = block.deadline();
            let cancel = move |()| deadline.cancel_in(ms(notice));
            self.world.spawn(sleep(ms(after)).map(cancel));
        }
        _ = block.await;
    }

    /// The work of a shield or clean-up that begins now, which is to keep `not_cut` until its limit.
    fn guarded(
        &self,
        work: &'a Limited,
        mut not_cut: MustFinish<'a>,
    ) -> impl Future<Output = ()> + use<'a> {
        not_cut.limit = Some(self.world.now() + ms(work.limit));
        let mut inside = self.clone();
        inside.outer_hold = Some(work.body.longest_hold());
        inside.run(&work.body).map(|()| not_cut.finish())
    }

    async fn shield(&self, work: &'a Limited, not_cut: MustFinish<'a>) {
        _ = shield(timeout(ms(work.limit), self.guarded(work, not_cut))).await;
        let has_held = current_deadline().is_some_and(|it| it < self.world.now());
        count(&self.world.coverage.shields_past_a_deadline, has_held);
    }

    async fn call<T>(&self, work: impl Future<Output = T>, clean_up: Option<&'a Limited>) -> T {
        let must_hear = (self.is_always_polled).then(|| self.must_finish("a call didn't hear"));
        let outcome = interruptible(work).await;
        must_hear.into_iter().for_each(MustFinish::finish);
        match outcome {
            Ok(output) => output,
            Err(ending) => {
                self.clone().clean_up(ending, clean_up).await;
                self.world.fault("the code after a clean-up ran");
                pending().await
            }
        }
    }

    async fn clean_up(mut self, ending: Ending, work: Option<&'a Limited>) {
        count(&self.world.coverage.calls_that_heard, true);
        if ending.elapsed().when() > self.world.now() {
            self.world.fault("a call heard of an end that hadn't come");
        }
        let Some(work) = work else {
            ending.stop().await;
            return;
        };
        let limit = self.world.now() + ms(work.limit);
        self.hard_limit = Some(self.hard_limit.map_or(limit, |outer| outer.min(limit)));
        let in_time = self.must_end_by(limit, "a clean-up");
        let guarded = self.guarded(work, self.must_finish("a clean-up was cut"));
        let guarded = guarded.map(|()| drop(in_time));
        ending.clean_up(ms(work.limit), guarded).await;
    }

    async fn take(&self, wait: Wait, store: &'a Limited) {
        let receive = async {
            self.world.receiver.recv().await.ok()?;
            Some(self.must_finish("a message was lost"))
        };
        let message = match wait {
            Wait::Plain => receive.await,
            Wait::Interruptible => self.call(receive, None).await,
            Wait::Timeout(limit) => timeout(ms(limit), receive).await.ok().flatten(),
        };
        if let Some(message) = message {
            let is_due = current_deadline().is_some_and(|it| it <= self.world.now());
            count(&self.world.coverage.messages_taken_past_a_deadline, is_due);
            self.shield(store, message).await;
        }
    }

    async fn work(&self, round: &'a Step) {
        for _ in 0..MOST_ROUNDS {
            checkpoint().await;
            self.run(round).await;
        }
    }

    /// A `run` is a block that is due when its budget ends.
    async fn child(self, limit: Option<u64>, body: &'a Step) {
        let budget = limit.map_or_else(budget, |limit| budget().child(ms(limit)).budget());
        let hold = body.longest_hold();
        let place = Place::new_task(&self.world, Some(hold));
        let by_own_limit = limit.map(|limit| {
            let latest = self.world.now() + ms(limit + hold);
            place.must_end_by(latest, "a child with a limit")
        });
        let mut child = budget.run(place.run(body));
        let (report, reported) = oneshot::channel();
        self.world.spawn(async move {
            let ended = budget.ended().map(|_| false);
            if !smol::future::or((&mut child).map(|_| true), ended).await {
                let _in_time = place.must_end_by(place.world.now() + ms(hold), "a child");
                _ = child.await;
            }
            drop(by_own_limit);
            _ = report.send(());
        });
        _ = reported.await;
    }
}
