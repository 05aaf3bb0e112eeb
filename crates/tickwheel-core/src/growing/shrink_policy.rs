//! Decides when a store, of entries or of chunks, has too much room and should give some back.

/// A store may have this much room for each item in it, beside what is spare or reserved.
pub(super) const ROOM_FOR_EACH: usize = 4;

/// The policy for one store. Room is counted in that store's items.
///
/// A store may keep `SPARE` unused, so that a load that swings within it allocates nothing. More
/// than that is left over from a burst. Once the store starts to shrink it gives back the spare room
/// too, until it next grows.
#[derive(Clone)]
pub(super) struct ShrinkPolicy<const SPARE: usize> {
    /// Room that the user asked for, which is never given back.
    reserved: usize,
    /// With fewer items than this, there is too much room.
    fewest_items: usize,
}

impl<const SPARE: usize> ShrinkPolicy<SPARE> {
    pub const fn new() -> Self {
        Self {
            reserved: 0,
            fewest_items: 0,
        }
    }

    #[inline]
    pub fn is_exceeded(&self, items: usize) -> bool {
        items < self.fewest_items
    }

    /// How many of `items` can leave before there is too much room. `None` if there is already.
    pub fn margin(&self, items: usize) -> Option<usize> {
        items.checked_sub(self.fewest_items)
    }

    pub fn grew_to(&mut self, room: usize) {
        self.allow(room, SPARE);
    }

    pub fn shrank_to(&mut self, room: usize) {
        self.allow(room, 0);
    }

    /// Exempts `room` from shrinking. It must be all the room that the store has.
    pub fn reserve(&mut self, room: usize) {
        self.reserved = self.reserved.max(room);
        self.fewest_items = 0;
    }

    fn allow(&mut self, room: usize, spare: usize) {
        let exempt = spare.max(self.reserved);
        self.fewest_items = room.saturating_sub(exempt).div_ceil(ROOM_FOR_EACH);
    }
}
