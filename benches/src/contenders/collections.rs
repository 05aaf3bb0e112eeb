//! What one writes with the standard library alone.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::{Clock, Contender, Setup};

pub(super) struct Tree {
    tree: BTreeMap<(u64, usize), ()>,
    deadlines: Vec<u64>,
}

impl Contender for Tree {
    const NAME: &'static str = "btree-map";
    const CLOCK: Clock = Clock::Virtual;

    fn new(setup: Setup) -> Self {
        let (tree, deadlines) = (BTreeMap::new(), vec![0; setup.timers]);
        Tree { tree, deadlines }
    }

    #[inline]
    fn arm(&mut self, id: usize, when: u64) {
        self.deadlines[id] = when;
        self.tree.insert((when, id), ());
    }

    #[inline]
    fn reschedule(&mut self, id: usize, when: u64) {
        self.cancel(id);
        self.arm(id, when);
    }

    #[inline]
    fn cancel(&mut self, id: usize) {
        self.tree.remove(&(self.deadlines[id], id));
    }

    fn expire(&mut self, now: u64, fired: &mut Vec<usize>) {
        while let Some(first) = self.tree.first_entry().filter(|first| first.key().0 <= now) {
            fired.push(first.remove_entry().0.1);
        }
    }
}

/// With lazy deletion: an entry that is out of date stays until it reaches the top.
pub(super) struct Heap {
    heap: BinaryHeap<Reverse<(u64, usize)>>,
    deadlines: Vec<u64>,
}

const UNARMED: u64 = u64::MAX;

impl Contender for Heap {
    const NAME: &'static str = "binary-heap";
    const CLOCK: Clock = Clock::Virtual;

    fn new(setup: Setup) -> Self {
        Heap {
            heap: BinaryHeap::with_capacity(setup.timers),
            deadlines: vec![UNARMED; setup.timers],
        }
    }

    #[inline]
    fn arm(&mut self, id: usize, when: u64) {
        self.deadlines[id] = when;
        self.heap.push(Reverse((when, id)));
    }

    #[inline]
    fn reschedule(&mut self, id: usize, when: u64) {
        self.arm(id, when);
    }

    #[inline]
    fn cancel(&mut self, id: usize) {
        self.deadlines[id] = UNARMED;
    }

    fn expire(&mut self, now: u64, fired: &mut Vec<usize>) {
        while let Some(&Reverse((when, id))) = self.heap.peek().filter(|top| top.0.0 <= now) {
            self.heap.pop();
            if self.deadlines[id] == when {
                self.cancel(id);
                fired.push(id);
            }
        }
    }
}
