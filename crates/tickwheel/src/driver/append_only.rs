use std::sync::OnceLock;

/// A list that only grows, so that reading it takes no lock.
pub(super) struct AppendOnly<T> {
    first: OnceLock<(T, Box<AppendOnly<T>>)>,
}

impl<T> AppendOnly<T> {
    pub const fn new() -> Self {
        let first = OnceLock::new();
        AppendOnly { first }
    }

    pub fn push(&self, item: T) {
        let (mut list, mut node) = (self, (item, Box::new(AppendOnly::new())));
        while let Err(refused) = list.first.set(node) {
            node = refused;
            list = list.first.get().map_or(list, |(_, rest)| rest);
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let mut list = self;
        std::iter::from_fn(move || {
            let (item, rest) = list.first.get()?;
            list = rest;
            Some(item)
        })
    }
}
