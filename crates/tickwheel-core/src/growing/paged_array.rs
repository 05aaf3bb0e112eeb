//! An array that is stored in fixed-size pages, so that resizing never copies more than one.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem;
use core::ops::{Index, IndexMut};

/// Its items are all in `flat` or all in `pages`, so the branch between them is easy to predict.
#[derive(Clone)]
pub(super) struct PagedArray<T, const PAGE_LEN: usize> {
    /// Used while the items fit in one page. It doubles, so that a small array takes little memory.
    flat: Vec<T>,
    pages: Vec<Box<[T; PAGE_LEN]>>,
}

/// Makes a page that starts with `items`.
pub(super) fn page_of<T: Default, const LEN: usize>(mut items: Vec<T>) -> Box<[T; LEN]> {
    items.reserve_exact(LEN - items.len());
    items.resize_with(LEN, T::default);
    items.try_into().unwrap_or_else(|_| unreachable!())
}

impl<T: Default, const PAGE_LEN: usize> PagedArray<T, PAGE_LEN> {
    pub const fn new() -> Self {
        Self {
            flat: Vec::new(),
            pages: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.flat.len() + self.pages.len() * PAGE_LEN
    }

    /// The items from `first` to `last`, which must be in one page.
    #[inline]
    pub fn slice(&self, first: u32, last: u32) -> &[T] {
        let start = first as usize;
        let page = match self.pages.get(start / PAGE_LEN) {
            Some(page) => &page[..],
            None => &self.flat[..],
        };
        &page[start % PAGE_LEN..=last as usize % PAGE_LEN]
    }

    /// Makes every index below `len` valid.
    pub fn grow_to(&mut self, len: usize) {
        while self.len() < len {
            if len <= PAGE_LEN {
                let len = len.next_power_of_two();
                self.flat.reserve_exact(len - self.flat.len());
                self.flat.resize_with(len, T::default);
            } else {
                self.pages.push(page_of(mem::take(&mut self.flat)));
            }
        }
    }

    /// Frees what the indices below `len` don't need.
    pub fn shrink_to(&mut self, len: usize) {
        self.pages.truncate(len.div_ceil(PAGE_LEN));
        if len <= PAGE_LEN {
            if let Some(only) = mem::take(&mut self.pages).pop() {
                self.flat = (only as Box<[T]>).into();
            }
            self.flat.truncate(len.next_power_of_two());
            self.flat.shrink_to_fit();
        }
    }
}

impl<T, const PAGE_LEN: usize> Index<u32> for PagedArray<T, PAGE_LEN> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: u32) -> &T {
        let index = index as usize;
        match self.flat.get(index) {
            Some(item) => item,
            None => &self.pages[index / PAGE_LEN][index % PAGE_LEN],
        }
    }
}

impl<T, const PAGE_LEN: usize> IndexMut<u32> for PagedArray<T, PAGE_LEN> {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut T {
        let index = index as usize;
        match self.flat.get_mut(index) {
            Some(item) => item,
            None => &mut self.pages[index / PAGE_LEN][index % PAGE_LEN],
        }
    }
}
