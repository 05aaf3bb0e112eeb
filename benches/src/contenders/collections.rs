//! What one writes with the standard library alone.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap};

use crate::{Clock, Contender, Setup};

/// A timer's key is its deadline and its id.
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

const NEVER: u64 = u64::MAX;

/// What a heap knows of one timer.
struct Record {
    deadline: u64,
    /// The time under which it is in the heap. Its other entries there are out of date.
    filed_at: u64,
    id: usize,
}

/// A binary heap in which an entry that is out of date stays until it reaches the top.
///
/// If `LAZY`, a move to a later time only stores it, and a new timer takes over the entry of the
/// last one that was cancelled. Otherwise every arming and move pushes an entry.
pub(super) struct Heap<const LAZY: bool> {
    heap: BinaryHeap<Reverse<(u64, usize)>>,
    records: Vec<Record>,
    vacant: Vec<usize>,
    /// The index of each timer's record.
    keys: Vec<usize>,
}

impl<const LAZY: bool> Heap<LAZY> {
    #[inline]
    fn set(&mut self, key: usize, when: u64) {
        let record = &mut self.records[key];
        record.deadline = when;
        if !LAZY || when < record.filed_at {
            record.filed_at = when;
            self.heap.push(Reverse((when, key)));
        }
    }
}

impl<const LAZY: bool> Contender for Heap<LAZY> {
    const NAME: &'static str = if LAZY { "lazy-heap" } else { "binary-heap" };
    const CLOCK: Clock = Clock::Virtual;

    fn new(setup: Setup) -> Self {
        let vacant = |id| Record {
            deadline: NEVER,
            filed_at: NEVER,
            id,
        };
        Heap {
            heap: BinaryHeap::with_capacity(setup.timers),
            records: (0..setup.timers).map(vacant).collect(),
            vacant: (0..setup.timers).rev().collect(),
            keys: vec![0; setup.timers],
        }
    }

    #[inline]
    fn arm(&mut self, id: usize, when: u64) {
        let key = self.vacant.pop().unwrap();
        self.keys[id] = key;
        self.records[key].id = id;
        self.set(key, when);
    }

    #[inline]
    fn reschedule(&mut self, id: usize, when: u64) {
        self.set(self.keys[id], when);
    }

    #[inline]
    fn cancel(&mut self, id: usize) {
        let key = self.keys[id];
        self.records[key].deadline = NEVER;
        self.vacant.push(key);
    }

    fn expire(&mut self, now: u64, fired: &mut Vec<usize>) {
        while let Some(mut top) = self.heap.peek_mut().filter(|top| top.0.0 <= now) {
            let Reverse((filed_at, key)) = *top;
            let record = &mut self.records[key];
            if filed_at == record.filed_at {
                if record.deadline <= now {
                    record.deadline = NEVER;
                    fired.push(record.id);
                    self.vacant.push(key);
                }
                record.filed_at = record.deadline;
                if record.deadline != NEVER {
                    *top = Reverse((record.deadline, key));
                    continue;
                }
            }
            PeekMut::pop(top);
        }
    }
}
