use core::fmt;

use crate::Key;
use crate::growing::GrowingStorage;
use crate::hierarchy::Hierarchy;

/// A timing wheel that grows and shrinks as needed, a page of timers at a time.
///
/// Memory is given back as timers leave, whichever of them stay. The wheel keeps room for about
/// four times the timers that it holds, plus 7,000, so a load that swings within that allocates
/// nothing after its first swing. To keep more, use [`reserve`](Self::reserve). The tables of pages
/// stay at their peak, which is about 20 KB for each million timers. The room that a wheel has
/// after `reserve` or [`clear`](Self::clear) stays until [`shrink_to_fit`](Self::shrink_to_fit).
///
/// ```
/// use tickwheel_core::Wheel;
///
/// let mut wheel = Wheel::new();
/// let first = wheel.insert(10, "first");
/// wheel.insert(20, "second");
/// wheel.reschedule(first, 30)?;
///
/// let mut order = Vec::new();
/// while let Some(now) = wheel.next_wake() {
///     // An event loop would sleep until `now` here.
///     while let Some(expired) = wheel.pop_expired(now) {
///         order.push((expired.when, expired.value));
///     }
/// }
/// assert_eq!(order, [(20, "second"), (30, "first")]);
/// # Ok::<(), tickwheel_core::StaleKey>(())
/// ```
#[derive(Clone)]
pub struct Wheel<T> {
    pub(crate) hierarchy: Hierarchy<GrowingStorage<T>>,
}

impl<T> Wheel<T> {
    /// An empty wheel at time zero. It allocates nothing yet.
    pub const fn new() -> Self {
        Self {
            hierarchy: Hierarchy::new(GrowingStorage::new()),
        }
    }

    /// An empty wheel, after [`reserve(n)`](Self::reserve).
    pub fn with_capacity(n: usize) -> Self {
        let mut wheel = Self::new();
        wheel.reserve(n);
        wheel
    }

    /// Adds a timer, in O(1) apart from growth. With `None` it is kept, but not armed.
    ///
    /// # Panics
    ///
    /// If the wheel already holds about 2<sup>32</sup> timers.
    #[inline]
    pub fn insert(&mut self, at: impl Into<Option<u64>>, value: T) -> Key {
        let (at, wheel) = (at.into(), &mut self.hierarchy);
        match at {
            Some(when) if wheel.storage.hole_suits(when) => {
                let stamp = wheel.next_stamp();
                wheel.storage.fill_hole(when, stamp, value)
            }
            _ => {
                let index = wheel.storage.claim();
                wheel.insert(index, at, value, |storage, entry| {
                    storage.entries.fill(index, entry);
                })
            }
        }
    }

    crate::common_methods::common_methods!();

    /// The number of timers, armed or not.
    pub fn len(&self) -> usize {
        self.hierarchy.storage.len()
    }

    /// Every timer's key and value, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        let entries = self.hierarchy.storage.entries.iter();
        entries.map(|(index, entry)| (entry.key(index), &entry.value))
    }

    /// Every timer's key and value, to change, in no particular order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Key, &mut T)> {
        let entries = self.hierarchy.storage.entries.iter_mut();
        entries.map(|(index, entry)| (entry.key(index), &mut entry.value))
    }

    /// Empties the wheel in O(1), handing its values and its memory to the iterator. The wheel's
    /// time goes back to zero.
    pub fn take_all(&mut self) -> impl Iterator<Item = T> + use<T> {
        self.hierarchy.start_over();
        let storage = core::mem::replace(&mut self.hierarchy.storage, GrowingStorage::new());
        storage.into_values()
    }

    /// Makes room for `additional` more timers, whatever their deadlines, so that no operation
    /// allocates until there are more. A request too large to meet is ignored.
    ///
    /// The wheel keeps all the room that it then has, until [`shrink_to_fit`](Self::shrink_to_fit).
    pub fn reserve(&mut self, additional: usize) {
        self.hierarchy.storage.reserve(additional);
    }

    /// Gives back spare and reserved memory, in O(n). Keys stay valid, so some room between the
    /// timers stays.
    pub fn shrink_to_fit(&mut self) {
        self.hierarchy.storage.shrink_to_fit();
    }
}

impl<T> Default for Wheel<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Wheel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wheel")
            .field("len", &self.len())
            .field("next_wake", &self.next_wake())
            .finish()
    }
}
