//! The nodes behind budgets, and how an end travels through them.
//!
//! A node stands for one block, for a `run` under a parent node, or for two nodes together. Ends are
//! pushed down from a node to those that listen to it. Deadlines are read upwards when they are asked
//! for, so a move never visits a child.
//!
//! A node's error is set, and its listeners are taken, in one hold of its lock. A listener is added
//! under that lock, and only if there is no error yet. So it is either taken or refused.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use slab::Slab;

use super::overdue_watch::{Occasion, OverdueWatch};
use crate::driver::{self, Timer, identity, wake_all};
use crate::sync::{HAS_THREADS, Mutex, OnceLock};
use crate::time::{Elapsed, NEVER};

/// Room for more listeners than this is freed when the last one leaves.
const MOST_ROOM_KEPT: usize = 1_024;

const NOT_LISTENING: usize = usize::MAX;

/// A block, as its budgets see it.
pub(super) trait Source: Send + Sync {
    /// Its deadline, on the clock of `timer`. `None` is the system clock.
    fn deadline_on(&self, timer: Option<&Timer>) -> u64;

    /// The tick at which it should end, holders included. It is after `now` unless it is overdue.
    fn end_after(&self, now: u64) -> u64;

    /// Its error, if it is due by the clock and nothing holds it.
    fn overdue_error(&self) -> Option<Elapsed>;

    /// Makes budgets that are taken from now on use a new node. False if it is no longer due.
    fn forget_node_if_due(&self, node: &BudgetNode) -> bool;
}

pub(crate) struct BudgetNode {
    /// It is on the clock of the block, or of the timer that was current where the budget was taken.
    pub timer: Timer,
    elapsed: OnceLock<Elapsed>,
    listeners: Mutex<Slab<Listener>>,
    block: Option<(Arc<dyn Source>, OverdueWatch)>,
    /// Whether the watches of all its blocks have been given a backup.
    is_backed_up: AtomicBool,
    /// The outer one is first.
    parents: [Option<Link>; 2],
}

enum Listener {
    Task(Waker),
    Node(Weak<BudgetNode>),
}

/// A listener's place in the node that it listens to. Only its owner uses the key.
struct Link {
    node: Arc<BudgetNode>,
    key: AtomicUsize,
}

impl Link {
    #[inline]
    fn to(node: Arc<BudgetNode>) -> Link {
        let key = AtomicUsize::new(NOT_LISTENING);
        Link { node, key }
    }

    /// Returns the node's error if it is too late.
    #[inline]
    fn listen(&self, listener: Listener) -> Option<&Elapsed> {
        let mut listeners = self.node.listeners.lock();
        let elapsed = self.node.elapsed();
        if elapsed.is_none() {
            self.key.store(listeners.insert(listener), Relaxed);
        }
        elapsed
    }

    #[inline]
    fn stop_listening(&self) {
        let key = self.key.load(Relaxed);
        if key == NOT_LISTENING {
            return;
        }
        self.key.store(NOT_LISTENING, Relaxed);
        let mut listeners = self.node.listeners.lock();
        let listener = listeners.try_remove(key);
        if listeners.is_empty() && listeners.capacity() > MOST_ROOM_KEPT {
            *listeners = Slab::new();
        }
        drop(listeners);
        drop(listener);
    }
}

impl BudgetNode {
    /// [`watch`](Self::watch) must follow, outside the block's lock.
    pub(super) fn of_block(block: Arc<dyn Source>, timer: Timer) -> Arc<BudgetNode> {
        BudgetNode::new(timer, Some((block, OverdueWatch::new())), [None, None])
    }

    /// A node that ends when either parent does.
    pub fn under(parents: [Option<Arc<BudgetNode>>; 2], timer: Timer) -> Arc<BudgetNode> {
        let node = BudgetNode::new(timer, None, parents.map(|it| it.map(Link::to)));
        for link in node.parents.iter().flatten() {
            if let Some(elapsed) = link.listen(Listener::Node(Arc::downgrade(&node))) {
                node.announce(elapsed);
            }
        }
        node
    }

    fn new(
        timer: Timer,
        block: Option<(Arc<dyn Source>, OverdueWatch)>,
        parents: [Option<Link>; 2],
    ) -> Arc<BudgetNode> {
        Arc::new(BudgetNode {
            timer,
            elapsed: OnceLock::new(),
            listeners: Mutex::new(Slab::new()),
            block,
            is_backed_up: false.into(),
            parents,
        })
    }

    #[inline]
    pub fn elapsed(&self) -> Option<&Elapsed> {
        self.elapsed.get()
    }

    /// Ends this node and every one under it, and only then wakes the tasks. The first error stands.
    pub(super) fn announce(&self, elapsed: &Elapsed) {
        // A list in place of recursion, as a chain of budgets may be deeper than the stack.
        let (mut wakers, mut nodes) = (Vec::new(), Vec::new());
        let mut listeners = self.end(elapsed);
        loop {
            for (_, listener) in listeners {
                match listener {
                    Listener::Task(waker) => wakers.push(waker),
                    Listener::Node(node) => nodes.extend(node.upgrade()),
                }
            }
            let Some(node) = nodes.pop() else { break };
            listeners = node.end(elapsed);
        }
        if let Some((_, watch)) = &self.block {
            watch.disarm(&self.timer);
        }
        wake_all(wakers);
    }

    fn end(&self, elapsed: &Elapsed) -> Slab<Listener> {
        // A child may have seen its parent's end, and left, before the parent's news got here.
        let mut parents = self.parents.iter().flatten();
        let outermost = parents.find_map(|link| link.node.elapsed());
        let mut listeners = self.listeners.lock();
        self.elapsed
            .get_or_init(|| outermost.unwrap_or(elapsed).clone());
        std::mem::take(&mut *listeners)
    }

    /// Ends the node if its block has been overdue for too long, and otherwise arranges the next look.
    pub(super) fn watch(self: &Arc<Self>, occasion: Occasion) {
        let Some((block, watch)) = &self.block else {
            return;
        };
        while watch.look(&self.timer, occasion, |now| block.end_after(now)) {
            // There is none if the block has been moved just now.
            let elapsed = block.overdue_error();
            if let Some(elapsed) = elapsed.filter(|_| block.forget_node_if_due(self)) {
                return self.announce(&elapsed);
            }
        }
        watch.arm(&self.timer, || self.clone().into());
        if self.elapsed().is_some() {
            watch.disarm(&self.timer);
        }
    }

    /// For a child that is about to wait: its own timer may be running while its parent's is stuck.
    #[inline]
    fn back_up_if_foreign(self: &Arc<Self>) {
        let can_be_stuck = HAS_THREADS && !self.timer.engine().turns_in_background();
        if can_be_stuck && !self.is_backed_up.load(Relaxed) && !driver::is_installed(&self.timer) {
            self.back_up();
        }
    }

    #[cold]
    fn back_up(self: &Arc<Self>) {
        let mut to_visit = vec![self];
        while let Some(node) = to_visit.pop() {
            if node.is_backed_up.swap(true, Relaxed) {
                continue;
            }
            to_visit.extend(node.parents.iter().flatten().map(|link| &link.node));
            if let Some((_, watch)) = node
                .block
                .as_ref()
                .filter(|_| !node.timer.engine().is_exact())
            {
                watch.add_backup();
                node.watch(Occasion::Change);
            }
        }
    }

    /// The earliest deadline of its blocks, on the clock of `timer`. `None` is the system clock.
    pub fn deadline_on(self: &Arc<Self>, timer: Option<&Timer>) -> u64 {
        let deadlines = self.blocks().map(|(_, block)| block.deadline_on(timer));
        deadlines.fold(NEVER, u64::min)
    }

    /// Its own error, or that of the outermost of its blocks that is due by the clock and not held.
    pub fn overdue_error(self: &Arc<Self>) -> Option<Elapsed> {
        let of_a_block = || self.blocks().find_map(|(_, block)| block.overdue_error());
        // A block that has just ended has no such error, but has given one to this node.
        let own = || self.elapsed().cloned();
        own().or_else(of_a_block).or_else(own)
    }

    /// Runs the watches of all its blocks, for a child whose yields may not let any timer turn.
    pub(super) fn watch_blocks(self: &Arc<Self>) {
        for (node, _) in self.blocks() {
            node.watch(Occasion::Change);
        }
    }

    /// Outermost first.
    fn blocks(self: &Arc<Self>) -> impl Iterator<Item = (&Arc<BudgetNode>, &dyn Source)> {
        // Two paths may lead to one node, and following both could take exponential time.
        let (mut next, mut to_visit, mut seen) = (Some(self), Vec::new(), HashSet::new());
        std::iter::from_fn(move || {
            loop {
                let node = next.take().or_else(|| to_visit.pop())?;
                match (&node.block, &node.parents) {
                    (Some((block, _)), _) => return Some((node, &**block)),
                    (_, [Some(only), None]) => next = Some(&only.node),
                    (_, both) if seen.insert(Arc::as_ptr(node)) => {
                        to_visit.extend(both.iter().flatten().rev().map(|link| &link.node));
                    }
                    _ => {}
                }
            }
        })
    }
}

impl Wake for BudgetNode {
    fn wake(self: Arc<Self>) {
        self.watch(Occasion::Timer);
    }
}

impl Drop for BudgetNode {
    /// Takes apart what only this node holds, since a chain of budgets may be deeper than the stack.
    fn drop(&mut self) {
        let ([mut next, second], mut links) = (std::mem::take(&mut self.parents), Vec::new());
        links.extend(second);
        while let Some(link) = next.take().or_else(|| links.pop()) {
            link.stop_listening();
            if let Some(mut parent) = Arc::into_inner(link.node) {
                let [first, second] = std::mem::take(&mut parent.parents);
                next = first;
                links.extend(second);
            }
        }
    }
}

/// One task's wait for the end of a budget. Its owner [cancels](Self::cancel) it before dropping it.
pub(crate) struct BudgetWait {
    /// `None` for a budget with no block.
    link: Option<Link>,
    /// The identity of the waker that listens. It is in atomics because a `run`'s state is shared.
    waker: [AtomicUsize; 2],
}

impl BudgetWait {
    #[inline]
    pub fn new(node: Option<Arc<BudgetNode>>) -> BudgetWait {
        BudgetWait {
            link: node.map(Link::to),
            waker: Default::default(),
        }
    }

    #[inline]
    pub fn node(&self) -> Option<&Arc<BudgetNode>> {
        Some(&self.link.as_ref()?.node)
    }

    /// Gives the budget's error, or else makes sure that `waker` is woken when there is one.
    #[inline]
    pub fn poll(&self, waker: &Waker) -> Option<&Elapsed> {
        let link = self.link.as_ref()?;
        let known = (self.waker[0].load(Relaxed), self.waker[1].load(Relaxed));
        if known == identity(waker) {
            return link.node.elapsed();
        }
        link.stop_listening();
        link.node.back_up_if_foreign();
        let waker = waker.clone();
        let (data, vtable) = identity(&waker);
        self.waker[0].store(data, Relaxed);
        self.waker[1].store(vtable, Relaxed);
        link.listen(Listener::Task(waker))
    }

    /// It must not be polled afterwards.
    #[inline]
    pub fn cancel(&self) {
        if let Some(link) = &self.link {
            link.stop_listening();
        }
    }
}
