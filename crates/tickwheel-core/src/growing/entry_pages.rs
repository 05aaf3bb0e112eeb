//! The entries of a large wheel, in pages that are opened as timers come and closed as they go.
//!
//! An *open* page has a slot for each of its indices. A *closed* one keeps only the entries that it
//! still has, as a [`PackedPage`], or no memory at all. An index in an open page is *vacant*, or else
//! *claimed*: it has been handed to the caller, who has put an entry there or is holding it for one.
//! A page is *sparse* if at most a quarter of it is in use.
//!
//! No call works on more than a page. Only the tables of pages are ever copied or stay at their
//! peak, and they take 32 bytes for each page.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;

use super::packed_page::PackedPage;
use super::paged_array::page_of;
use super::shrink_policy::{ROOM_FOR_EACH, ShrinkPolicy};
use super::{MAX_TIMERS, SPARE_TIMERS, Slot, clone_with_room};
use crate::storage::Entry;

// Unit tests have tiny pages, so that a few timers fill, pack and free them.
pub(super) const WORD_BITS: usize = if cfg!(test) { 4 } else { 64 };
const WORDS: usize = if cfg!(test) { 4 } else { 32 };
pub(super) const PAGE_LEN: usize = WORDS * WORD_BITS;

/// The vacant indices of an open page.
#[derive(Clone)]
struct Vacancies {
    bits: Box<[u64; WORDS]>,
    count: usize,
}

#[derive(Clone)]
enum State<T> {
    Open(Vacancies),
    Closed(Option<Box<PackedPage<T>>>),
}

pub(super) struct EntryPages<T> {
    /// `Some` for an open page. It is apart from `states` so that lookups share fewer cache lines.
    slots: Vec<Option<Box<[Slot<T>; PAGE_LEN]>>>,
    states: Vec<State<T>>,
    /// The open pages with a vacant index. Claims go to the last.
    unfilled: Vec<u32>,
    closed: Vec<u32>,
    /// The position in `unfilled` at which the search for a sparse page continues.
    next_to_check: usize,
    /// How many indices are claimed, and how many entries are in closed pages.
    claimed: usize,
    packed: usize,
    /// For the open pages only. A closed page shrinks in `take_packed`.
    shrink_policy: ShrinkPolicy<SPARE_TIMERS>,
    /// True from a `reserve` until its room is outgrown. A removal must then allocate nothing.
    is_reserved: bool,
}

#[inline(always)]
fn page_and_offset(index: u32) -> (usize, usize) {
    (index as usize / PAGE_LEN, index as usize % PAGE_LEN)
}

fn vacancies_in<T>(slots: &[Slot<T>; PAGE_LEN]) -> [u64; WORDS] {
    core::array::from_fn(|word| {
        let slots = slots[word * WORD_BITS..][..WORD_BITS].iter().rev();
        slots.fold(0, |bits, slot| (bits << 1) | u64::from(slot.is_none()))
    })
}

impl<T> State<T> {
    /// The claimed indices, or the packed entries.
    fn len(&self) -> usize {
        match self {
            State::Open(vacant) => PAGE_LEN - vacant.count,
            State::Closed(packed) => packed.as_ref().map_or(0, |packed| packed.len()),
        }
    }

    fn packed(&self) -> Option<&PackedPage<T>> {
        match self {
            State::Open(_) => None,
            State::Closed(packed) => packed.as_deref(),
        }
    }

    fn packed_mut(&mut self) -> Option<&mut PackedPage<T>> {
        match self {
            State::Open(_) => None,
            State::Closed(packed) => packed.as_deref_mut(),
        }
    }

    fn into_packed_slots(self) -> impl Iterator<Item = (u16, Slot<T>)> {
        let packed = match self {
            State::Open(_) => None,
            State::Closed(packed) => packed,
        };
        packed.into_iter().flat_map(|packed| packed.into_slots())
    }
}

impl<T: Clone> Clone for EntryPages<T> {
    fn clone(&self) -> Self {
        // `Box::clone` may build the array on the stack, where a page of large values doesn't fit.
        let pages = self.slots.iter().map(Option::as_deref);
        let mut slots = Vec::with_capacity(self.slots.capacity());
        slots.extend(pages.map(|page| page.map(|slots| page_of(slots.to_vec()))));
        Self {
            slots,
            states: self.states.clone(),
            unfilled: clone_with_room(&self.unfilled),
            closed: clone_with_room(&self.closed),
            shrink_policy: self.shrink_policy.clone(),
            ..*self
        }
    }
}

impl<T> EntryPages<T> {
    pub const fn new() -> Self {
        Self {
            slots: Vec::new(),
            states: Vec::new(),
            unfilled: Vec::new(),
            closed: Vec::new(),
            next_to_check: 0,
            claimed: 0,
            packed: 0,
            shrink_policy: ShrinkPolicy::new(),
            is_reserved: false,
        }
    }

    /// Pages whose first starts with `slots`.
    pub fn starting_with(slots: Vec<Slot<T>>) -> Self {
        let mut pages = Self::new();
        let number = pages.add_page();
        pages.install(number, page_of(slots));
        pages
    }

    pub fn is_unused(&self) -> bool {
        self.slots.is_empty()
    }

    /// The claimed indices and the packed entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.claimed + self.packed
    }

    #[inline]
    pub fn claimed(&self) -> usize {
        self.claimed
    }

    pub fn open_room(&self) -> usize {
        (self.slots.len() - self.closed.len()) * PAGE_LEN
    }

    /// An index's slot, if its page is open.
    #[inline(always)]
    pub fn slot(&self, index: u32) -> Option<&Slot<T>> {
        let (page, offset) = page_and_offset(index);
        Some(&self.slots.get(page)?.as_ref()?[offset])
    }

    #[inline(always)]
    pub fn slot_mut(&mut self, index: u32) -> Option<&mut Slot<T>> {
        let (page, offset) = page_and_offset(index);
        Some(&mut self.slots.get_mut(page)?.as_mut()?[offset])
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&Entry<T>> {
        match self.slot(index) {
            Some(slot) => slot.as_ref(),
            None => self.get_packed(index),
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, index: u32) -> Option<&mut Entry<T>> {
        let (page, offset) = page_and_offset(index);
        match self.slots.get_mut(page)? {
            Some(slots) => slots[offset].as_mut(),
            None => Self::get_packed_mut(&mut self.states, index),
        }
    }

    #[cold]
    fn get_packed(&self, index: u32) -> Option<&Entry<T>> {
        let (page, offset) = page_and_offset(index);
        self.states.get(page)?.packed()?.get(offset)
    }

    #[cold]
    fn get_packed_mut(states: &mut [State<T>], index: u32) -> Option<&mut Entry<T>> {
        let (page, offset) = page_and_offset(index);
        states[page].packed_mut()?.get_mut(offset)
    }

    /// Takes an entry out of a closed page, which shrinks once half of its slots are empty.
    #[cold]
    pub fn take_packed(&mut self, index: u32) -> Option<Entry<T>> {
        let (page, offset) = page_and_offset(index);
        let State::Closed(kept) = &mut self.states[page] else {
            return None;
        };
        let packed = kept.as_mut()?;
        let entry = packed.take(offset)?;
        self.packed -= 1;
        if packed.len() == 0 || (!self.is_reserved && packed.len() <= packed.room() / 2) {
            *kept = kept.take()?.repacked();
        }
        Some(entry)
    }

    /// Claims from one to `WORD_BITS` indices that lie together, and pushes the lowest last. A run of
    /// inserts then walks through memory in order, however its slots were freed.
    pub fn claim(&mut self, claimed: &mut Vec<u32>) {
        let number = match self.unfilled.last() {
            Some(&number) => number as usize,
            None => self.open_page(),
        };
        let vacant = self.vacancies(number);
        let word = vacant.bits.iter().take_while(|&&bits| bits == 0).count();
        let mut bits = mem::take(&mut vacant.bits[word]).reverse_bits();
        vacant.count -= bits.count_ones() as usize;
        if vacant.count == 0 {
            self.unfilled.pop();
        }
        let first = (number * PAGE_LEN + word * WORD_BITS) as u32;
        self.claimed += bits.count_ones() as usize;
        claimed.extend((0..bits.count_ones()).map(|_| {
            let bit = 63 - bits.trailing_zeros();
            bits &= bits - 1;
            first + bit
        }));
    }

    /// Gives up the claim to an index whose slot is empty.
    #[inline]
    pub fn vacate(&mut self, index: u32) {
        let (number, offset) = page_and_offset(index);
        let vacant = self.vacancies(number);
        vacant.bits[offset / WORD_BITS] |= 1 << (offset % WORD_BITS);
        vacant.count += 1;
        if vacant.count == 1 {
            self.unfilled.push(number as u32);
        }
        self.claimed -= 1;
    }

    #[inline]
    fn vacancies(&mut self, number: usize) -> &mut Vacancies {
        match &mut self.states[number] {
            State::Open(vacant) => vacant,
            State::Closed(_) => unreachable!(),
        }
    }

    /// How many claims can be given up before there is too much room. `None` if there is already.
    pub fn margin(&self) -> Option<usize> {
        self.shrink_policy.margin(self.claimed)
    }

    /// Checks the next page in turn, and closes it if it is sparse. Each claimed slot must be filled.
    ///
    /// One check for each removal is enough. There is too much room only while the average page is
    /// sparse, so a sparse page is soon found, and the excess takes hundreds of removals to grow by a page.
    pub fn try_to_close_a_page(&mut self) {
        self.next_to_check = (self.next_to_check + 1) % self.unfilled.len();
        self.close_if_sparse(self.next_to_check);
    }

    fn close_if_sparse(&mut self, position: usize) {
        let number = self.unfilled[position] as usize;
        let len = self.states[number].len();
        if len > PAGE_LEN / ROOM_FOR_EACH {
            return;
        }
        let slots: Box<[_]> = self.slots[number].take().expect("an open page");
        self.states[number] = State::Closed(PackedPage::new((0..).zip(slots), len));
        self.claimed -= len;
        self.packed += len;
        self.closed.push(self.unfilled.swap_remove(position));
        self.shrink_policy.shrank_to(self.open_room());
    }

    fn open_page(&mut self) -> usize {
        let number = match self.closed.pop() {
            Some(number) => number as usize,
            None => self.add_page(),
        };
        let mut slots = page_of(Vec::new());
        let closed = mem::replace(&mut self.states[number], State::Closed(None));
        self.packed -= closed.len();
        for (offset, slot) in closed.into_packed_slots() {
            slots[usize::from(offset)] = slot;
        }
        self.install(number, slots);
        number
    }

    fn add_page(&mut self) -> usize {
        let number = self.slots.len();
        assert!(
            number < MAX_TIMERS / PAGE_LEN,
            "a wheel holds fewer than 2^32 timers"
        );
        self.slots.push(None);
        self.states.push(State::Closed(None));
        // Reserve now, so that a removal that adds a page to a list never allocates.
        for list in [&mut self.unfilled, &mut self.closed] {
            list.reserve_exact(self.slots.capacity() - list.len());
        }
        number
    }

    /// Opens a page with these slots. It must be in neither `unfilled` nor `closed`.
    fn install(&mut self, number: usize, slots: Box<[Slot<T>; PAGE_LEN]>) {
        let bits = Box::new(vacancies_in(&slots));
        let count = bits.iter().map(|bits| bits.count_ones() as usize).sum();
        self.states[number] = State::Open(Vacancies { bits, count });
        self.slots[number] = Some(slots);
        self.list(number);
        self.shrink_policy.grew_to(self.open_room());
        self.is_reserved = false;
    }

    /// Counts a page's entries, and puts it in the list where it belongs.
    fn list(&mut self, number: usize) {
        let len = self.states[number].len();
        if self.slots[number].is_none() {
            self.packed += len;
            self.closed.push(number as u32);
        } else {
            self.claimed += len;
            if len < PAGE_LEN {
                self.unfilled.push(number as u32);
            }
        }
    }

    /// Rebuilds the counts and lists, so that the lowest pages are used first.
    fn list_all(&mut self) {
        (self.claimed, self.packed) = (0, 0);
        self.unfilled.clear();
        self.closed.clear();
        (0..self.slots.len())
            .rev()
            .for_each(|number| self.list(number));
    }

    /// Every slot, with its index.
    pub fn slots(&self) -> impl Iterator<Item = (usize, &Slot<T>)> {
        let pages = self.slots.iter().zip(&self.states).enumerate();
        pages.flat_map(|(number, (slots, state))| {
            let open = slots.iter().flat_map(|slots| slots.iter().enumerate());
            let slots = open.chain(state.packed().into_iter().flat_map(PackedPage::slots));
            slots.map(move |(offset, slot)| (number * PAGE_LEN + offset, slot))
        })
    }

    pub fn slots_mut(&mut self) -> impl Iterator<Item = (usize, &mut Slot<T>)> {
        let pages = self.slots.iter_mut().zip(&mut self.states).enumerate();
        pages.flat_map(|(number, (slots, state))| {
            let open = slots
                .iter_mut()
                .flat_map(|slots| slots.iter_mut().enumerate());
            let slots = open.chain(
                state
                    .packed_mut()
                    .into_iter()
                    .flat_map(PackedPage::slots_mut),
            );
            slots.map(move |(offset, slot)| (number * PAGE_LEN + offset, slot))
        })
    }

    /// The lowest index that has an entry and is at least `from`.
    pub fn next_index(&self, from: u32) -> Option<u32> {
        let (first_page, mut start) = page_and_offset(from);
        (first_page..self.slots.len()).find_map(|number| {
            let start = mem::take(&mut start);
            let offset = match &self.slots[number] {
                Some(slots) => (start..PAGE_LEN).find(|&offset| slots[offset].is_some()),
                None => self.states[number].packed()?.next_offset(start),
            };
            Some((number * PAGE_LEN + offset?) as u32)
        })
    }

    pub fn into_slots(self) -> impl Iterator<Item = Slot<T>> {
        let open = self.slots.into_iter().flatten();
        let packed = self.states.into_iter().flat_map(State::into_packed_slots);
        open.flat_map(|slots| slots as Box<[_]>)
            .chain(packed.map(|(_, slot)| slot))
    }

    /// Makes room for `total` entries in open pages. Closed pages don't count, as they take no new entry.
    pub fn reserve(&mut self, total: usize) {
        while self.open_room() < total {
            self.open_page();
        }
        self.shrink_policy.reserve(self.open_room());
        self.is_reserved = true;
    }

    /// Drops every entry and every claim, and keeps the open pages as if they had been reserved.
    pub fn clear(&mut self) {
        for (slots, state) in self.slots.iter_mut().zip(&mut self.states) {
            if let (Some(slots), State::Open(vacant)) = (slots, &mut *state) {
                slots.fill_with(|| None);
                (*vacant.bits, vacant.count) = (vacancies_in(slots), PAGE_LEN);
            } else {
                *state = State::Closed(None);
            }
        }
        self.list_all();
        self.shrink_policy.reserve(self.open_room());
    }

    /// Closes every sparse page, and forgets what was reserved. Each claimed slot must be filled.
    pub fn shrink_to_fit(&mut self) {
        for state in &mut self.states {
            if let State::Closed(packed) = state {
                *packed = packed.take().and_then(|packed| packed.repacked());
            }
        }
        for position in (0..self.unfilled.len()).rev() {
            self.close_if_sparse(position);
        }
        let last_used = self.states.iter().rposition(|state| state.len() > 0);
        let pages = last_used.map_or(0, |last| last + 1);
        self.slots.truncate(pages);
        self.states.truncate(pages);
        self.list_all();
        self.slots.shrink_to_fit();
        self.states.shrink_to_fit();
        self.unfilled.shrink_to(pages);
        self.closed.shrink_to(pages);
        (self.shrink_policy, self.is_reserved) = (ShrinkPolicy::new(), false);
        self.shrink_policy.grew_to(self.open_room());
    }

    /// Checks the bookkeeping, given the claimed indices whose slots are empty.
    #[cfg(test)]
    pub fn audit(&self, unused_claims: &[u32]) {
        let mut lens = [0, 0];
        for (number, (slots, state)) in (0..).zip(self.slots.iter().zip(&self.states)) {
            let listed = |list: &[u32]| list.iter().filter(|&&other| other == number).count();
            let is_unfilled = slots.is_some() && state.len() < PAGE_LEN;
            assert_eq!(listed(&self.unfilled), usize::from(is_unfilled));
            assert_eq!(listed(&self.closed), usize::from(slots.is_none()));
            lens[usize::from(slots.is_some())] += state.len();
            match state {
                State::Open(vacant) => {
                    let mut expected = *vacant.bits;
                    let count = expected.iter().map(|bits| bits.count_ones() as usize);
                    assert_eq!(vacant.count, count.sum());
                    for (page, offset) in unused_claims.iter().map(|&i| page_and_offset(i)) {
                        let is_here = page == number as usize;
                        expected[offset / WORD_BITS] ^= u64::from(is_here) << (offset % WORD_BITS);
                    }
                    assert_eq!(vacancies_in(slots.as_ref().unwrap()), expected);
                }
                State::Closed(_) => assert!(slots.is_none()),
            }
        }
        assert_eq!(lens, [self.packed, self.claimed]);
        assert!(self.unfilled.capacity().min(self.closed.capacity()) >= self.slots.len());
    }
}
