//! Children under a parent's budget, as a server puts each connection under its root.

use std::future::{Pending, pending};
use std::hint::black_box;
use std::pin::{Pin, pin};
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tickwheel::{Budget, Timeout};
use tokio_util::sync::CancellationToken;

use super::blocks::{LIMIT, wait_once};
use super::in_tasks::looping;
use super::{Side, Suite};
use crate::runtimes::Scheduler::{self, OneThread};
use crate::runtimes::TOKIO;
use crate::{Tasks, callgrind};

// Every thread has the same parent, so they contend for it.
static ROOT: LazyLock<Timeout<Pending<()>>> = LazyLock::new(|| tickwheel::timeout(None, pending()));
static ROOT_TOKEN: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

/// A child is made from a handle on its parent, waits once, completes and is dropped.
pub(super) fn child(scheduler: Scheduler) -> Suite {
    let ours = looping("tickwheel", scheduler, |cx, count| {
        let root = ROOT.deadline().budget();
        (0..count).for_each(|_| run_child(&root, cx));
    });
    let peer = looping("tokio-util", scheduler, |cx, count| {
        (0..count).for_each(|_| run_child_token(&ROOT_TOKEN, cx));
    });
    let threads = scheduler.threads();
    let plural = if threads == 1 { "" } else { "s" };
    let name = format!("Budget: a child made, polled and dropped, {threads} thread{plural}");
    Suite::new(name, vec![ours, peer]).counted_on(scheduler)
}

/// The same for a child's child. `budget()` has to find its blocks, where a token is passed by hand.
pub(super) fn grandchild() -> Suite {
    let ours = looping("tickwheel", OneThread, |cx, count| {
        let parent = ROOT.deadline().budget().run(std::future::poll_fn(|cx| {
            (0..count).for_each(|_| run_child(&tickwheel::budget(), cx));
            Poll::Ready(())
        }));
        assert_eq!(pin!(parent).poll(cx), Poll::Ready(Ok(())));
    });
    let peer = looping("tokio-util", OneThread, |cx, count| {
        let parent = ROOT_TOKEN.child_token();
        (0..count).for_each(|_| run_child_token(&parent, cx));
    });
    let name = "Budget: a grandchild, with a budget() for each";
    Suite::new(name, vec![ours, peer]).counted()
}

/// A block with no body is made with its budget, which is what a token amounts to, and is dropped.
pub(super) fn bodiless_child() -> Suite {
    let ours = looping("tickwheel", OneThread, |_, count| {
        let root = ROOT.deadline().budget();
        (0..count).for_each(|_| drop(black_box(black_box(&root).child(None).budget())));
    });
    let with_a_limit = looping("(with a limit)", OneThread, |_, count| {
        let root = ROOT.deadline().budget();
        (0..count).for_each(|_| drop(black_box(black_box(&root).child(LIMIT).budget())));
    });
    let peer = looping("tokio-util", OneThread, |_, count| {
        (0..count).for_each(|_| drop(black_box(black_box(&ROOT_TOKEN).child_token())));
    });
    let name = "Budget: child() and its budget(), made and dropped";
    Suite::new(name, vec![ours, peer, with_a_limit]).counted()
}

#[inline]
fn run_child(parent: &Budget, cx: &mut Context<'_>) {
    let mut child = pin!(black_box(parent).run(wait_once()));
    assert!(child.as_mut().poll(cx).is_pending());
    assert!(matches!(child.poll(cx), Poll::Ready(Ok(()))));
}

#[inline]
fn run_child_token(parent: &CancellationToken, cx: &mut Context<'_>) {
    let token = black_box(parent).child_token();
    let mut child = pin!(token.run_until_cancelled_owned(wait_once()));
    assert!(child.as_mut().poll(cx).is_pending());
    assert!(matches!(child.poll(cx), Poll::Ready(Some(()))));
}

pub(super) fn move_of_a_parent(children: usize) -> Suite {
    let sides = vec![
        parent_with("tickwheel", children),
        parent_with("(with none)", 0),
    ];
    let count = indicatif::HumanCount(children as u64);
    Suite::new(format!("Budget: a move with {count} children"), sides).counted()
}

fn parent_with(name: &'static str, children: usize) -> Side {
    fn wait(mut future: impl Future + Unpin, tasks: &Tasks, id: usize) {
        let mut cx = Context::from_waker(tasks.waker(id));
        assert!(Pin::new(&mut future).poll(&mut cx).is_pending());
    }

    Side::new(name, move || {
        let _entered = TOKIO.enter();
        let tasks = Tasks::new(children + 1);
        let mut parent = tickwheel_tokio::timer().timeout(LIMIT, pending::<()>());
        let deadline = parent.deadline();
        wait(&mut parent, &tasks, children);
        let budget = deadline.budget();
        let mut children: Vec<_> = (0..children).map(|_| budget.run(pending::<()>())).collect();
        for (id, child) in children.iter_mut().enumerate() {
            wait(child, &tasks, id);
        }
        Box::new(move |count| {
            let _alive = (&parent, &children);
            let start = Instant::now();
            for _ in 0..count {
                let moved = black_box(&deadline).reschedule_in(black_box(LIMIT));
                moved.unwrap();
            }
            start.elapsed()
        })
    })
}

/// One call ends every waiting child. Each is then polled to its end and dropped, which counts too.
pub(super) fn cancellation(children: usize) -> Suite {
    let ours = cancelling("tickwheel", children, |children, tasks| {
        let mut parent = tickwheel::timeout(LIMIT, pending::<()>());
        let mut cx = Context::from_waker(Waker::noop());
        assert!(Pin::new(&mut parent).poll(&mut cx).is_pending());
        let deadline = parent.deadline();
        let budget = deadline.budget();
        time_cancellation(
            children,
            tasks,
            || budget.run(pending::<()>()),
            || deadline.cancel(),
        )
    });
    let peer = cancelling("tokio-util", children, |children, tasks| {
        let parent = CancellationToken::new();
        let child = || {
            parent
                .child_token()
                .run_until_cancelled_owned(pending::<()>())
        };
        time_cancellation(children, tasks, child, || parent.cancel())
    });
    // Children that need no token of their own can all wait on their parent's.
    let shared = cancelling("tokio-util, one token", children, |children, tasks| {
        let parent = CancellationToken::new();
        let child = || parent.clone().run_until_cancelled_owned(pending::<()>());
        time_cancellation(children, tasks, child, || parent.cancel())
    });
    let count = indicatif::HumanCount(children as u64);
    let name = format!("Budget: a cancellation of {count} children, for each");
    Suite {
        operations: children as u64,
        ..Suite::new(name, vec![ours, peer, shared])
    }
    .counted()
}

fn cancelling(name: &'static str, children: usize, once: fn(usize, &Tasks) -> Duration) -> Side {
    Side::new(name, move || {
        let tasks = Tasks::new(children);
        Box::new(move |iterations| {
            callgrind::uncounted(|| (0..iterations).map(|_| once(children, &tasks)).sum())
        })
    })
}

fn time_cancellation<F: Future>(
    count: usize,
    tasks: &Tasks,
    child: impl Fn() -> F,
    cancel: impl FnOnce(),
) -> Duration {
    let mut children = Vec::from_iter((0..count).map(|_| Some(Box::pin(child()))));
    // Polls a child, and drops it if it has ended.
    let mut ends = |id: usize| {
        let mut cx = Context::from_waker(tasks.waker(id));
        let ended = children[id].take_if(|child| child.as_mut().poll(&mut cx).is_ready());
        ended.is_some()
    };
    assert!(!(0..count).any(&mut ends));

    let (mut woken, mut waiting) = (Vec::with_capacity(count), count);
    let start = Instant::now();
    callgrind::counted(|| {
        cancel();
        while waiting > 0 {
            tasks.take_woken(&mut woken);
            assert!(!woken.is_empty(), "{waiting} children were never woken");
            waiting -= woken.drain(..).filter(|&id| ends(id)).count();
        }
    });
    start.elapsed()
}
