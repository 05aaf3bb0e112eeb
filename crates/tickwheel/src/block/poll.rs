//! The poll of a block: the one path to its end, from top to bottom.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use super::budget_tree::BudgetWait;
use super::machine::{Block, Stage};
use super::stand_aside;
use super::state::Due;
use crate::driver::gate::{BodyPoll, Question};
use crate::driver::{self, has_no_data, kept};
use crate::time::{Elapsed, RescheduleError};

impl Block {
    /// Polls `body` under the block's deadline, and leaves `None` there once the block has ended. A
    /// `Budget::run` has a `budget` in place of a deadline.
    #[inline(always)]
    pub fn poll<F: Future>(
        &mut self,
        mut body: Pin<&mut Option<F>>,
        mut budget: Option<&mut BudgetWait>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<F::Output, Elapsed>> {
        if let Some(future) = body.as_mut().as_pin_mut() {
            let before = self.before_poll();
            let node = budget.as_deref_mut().map(|wait| &mut wait.node);
            if let Poll::Ready(output) = self.enclose(node, || future.poll(cx)) {
                self.finish();
                body.set(None);
                return Poll::Ready(Ok(output));
            }
            // A body that was forced to yield may be in a loop that keeps the timer from turning.
            if self.keeps_waiting(budget.as_deref_mut(), cx.waker()) && !before.was_refused() {
                return Poll::Pending;
            }
            ready!(self.poll_end(budget.as_deref(), before, cx.waker()));
            // The body goes before any forced yield, during which it would take more steps.
            body.set(None);
        }
        self.poll_report(budget.as_deref(), cx.waker()).map(Err)
    }

    /// The only fast path: true if `waker` is sure to be woken in time, and nothing is due yet.
    #[inline(always)]
    fn keeps_waiting(&mut self, budget: Option<&mut BudgetWait>, waker: &Waker) -> bool {
        let when = self.start.when;
        let has_begun_to_wait = match (budget, self.state.get_mut(), &self.timer) {
            (Some(budget), ..) => budget.poll(waker).is_none(),
            (_, Some(state), _) => return state.awaits_turn(waker) && self.gate.count_poll(),
            (_, _, Some(timer)) if !self.gate.is_new() => {
                return self.registration.awaits_turn(timer, waker) && self.gate.count_poll();
            }
            // A first wait may take over the thread's last registration, unless it goes by the clock.
            _ if has_no_data(waker) || self.start.origin.limit.nanos == 0 => false,
            _ => kept::take_over(&mut self.timer, &self.registration, when, waker),
        };
        if has_begun_to_wait {
            self.gate.begin_to_wait();
        }
        has_begun_to_wait
    }

    /// For a body that is pending. It is ready once the block has ended.
    #[inline(never)]
    fn poll_end(&mut self, budget: Option<&BudgetWait>, body: BodyPoll, waker: &Waker) -> Poll<()> {
        let node = budget.and_then(|wait| wait.node.as_ref());
        let due = match self.state.get_mut() {
            Some(state) => state.next_due(),
            None => Due::of_unshared(self.start, node),
        };
        ready!(self.poll_gate(due, body, waker));
        if let Some(state) = self.state.get_mut() {
            if state.has_calls() && state.how_ended().is_none() {
                // Each `interruptible` inside hears of the end in the body's next poll.
                state.fix_end(due);
                waker.wake_by_ref();
                return Poll::Pending;
            }
            ready!(state.poll_guests(due, body, waker));
        }
        // An outer block that is due too should be the one to report.
        if let Some(outer) = stand_aside::due_and_unheld() {
            self.share_under(node).stand_aside_for(outer, waker);
            return Poll::Pending;
        }
        match self.state.get_mut() {
            Some(state) if state.fix_end(due) => state.close(),
            Some(_) => {
                // A move won the race.
                waker.wake_by_ref();
                return Poll::Pending;
            }
            None => {
                let timer = self.timer.as_ref().expect("the gate chose one");
                self.registration.cancel(timer);
                if node.is_none() {
                    self.own_expiry().trace(|| timer.now());
                }
            }
        }
        self.stage = Stage::Reporting;
        Poll::Ready(())
    }

    fn poll_gate(&mut self, due: Due, body: BodyPoll, waker: &Waker) -> Poll<()> {
        let state = self.state.get_mut().as_deref();
        let timer = match state {
            Some(state) => state.timer(),
            None => self.timer.get_or_insert_with(driver::choose_late),
        };
        let registration = state.map_or(&self.registration, |it| &it.registration);
        let question = Question {
            timer,
            registration,
            when: due.when,
            proof: due.proof,
            waker,
            body,
            has_unpolled_part: false,
        };
        self.gate.poll(&question, |tick| {
            registration.wait(timer, || tick, waker);
            // A handle that made the deadline earlier just before this found no waker to move.
            if let Some(state) = state.filter(|it| it.next_due().when < due.when) {
                registration.hasten(timer, || state.next_due().when);
            }
        })
    }

    #[inline(never)]
    fn poll_report(&mut self, budget: Option<&BudgetWait>, waker: &Waker) -> Poll<Elapsed> {
        if self.has_returned() {
            panic!("a `Timeout` was polled after it had returned");
        }
        let node = budget.and_then(|wait| wait.node.as_ref());
        // No code may run on in an outer block that is ending. A shield there that needed a lock of our
        // body's has it by now.
        if let Some(outer) = stand_aside::ending() {
            self.share_under(node).stand_aside_for(outer, waker);
            return Poll::Pending;
        }
        let state = self.state.get_mut().as_deref();
        let timer = state.map(|it| it.timer()).or(self.timer.as_ref());
        ready!(self.gate.poll_report(timer, waker));
        self.stage = Stage::Returned(RescheduleError::Expired);
        let of_budget = node.and_then(|node| Some(node.end()?.error.clone()));
        let error = of_budget.or_else(|| state?.error());
        Poll::Ready(error.unwrap_or_else(|| self.own_expiry()))
    }
}
