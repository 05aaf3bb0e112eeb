//! Guards that note a fault if they are dropped too early or too late for their place in a program.

use std::cell::Cell;
use std::rc::Rc;

use tickwheel::Instant;

use crate::world::World;

/// What surrounds a step in its task.
#[derive(Clone)]
pub struct Place<'a> {
    pub world: Rc<World<'a>>,
    /// False in an item of a buffered stream. A block that isn't polled can't end, nor a call hear.
    pub is_always_polled: bool,
    /// How long the outermost block in sight can be held. A due block waits for a due one around it.
    pub outer_hold: Option<u64>,
    /// For each enclosing select, whether it is over. It may then drop anything.
    pub selects: Vec<Rc<Cell<bool>>>,
    /// The earliest limit of the enclosing clean-ups, which may drop anything too.
    pub hard_limit: Option<Instant>,
}

impl<'a> Place<'a> {
    pub fn new_task(world: &Rc<World<'a>>, outer_hold: Option<u64>) -> Place<'a> {
        Place {
            world: world.clone(),
            is_always_polled: true,
            outer_hold,
            selects: Vec::new(),
            hard_limit: None,
        }
    }

    /// Notes a fault if it is dropped after `latest`.
    pub fn must_end_by(&self, latest: Instant, what: &'static str) -> impl Sized + use<'a> {
        let (world, can_end) = (self.world.clone(), self.is_always_polled);
        OnDrop(move || {
            if can_end && world.now() > latest {
                world.fault(&format!("{what} outlived {:?}", latest - world.start));
            }
        })
    }

    pub fn must_finish(&self, fault: &'static str) -> MustFinish<'a> {
        MustFinish {
            place: self.clone(),
            fault: Some(fault),
            limit: None,
        }
    }
}

/// Calls its function when it is dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Notes its fault if a block drops it before it has finished.
pub struct MustFinish<'a> {
    place: Place<'a>,
    fault: Option<&'static str>,
    /// From then on it may be dropped.
    pub limit: Option<Instant>,
}

impl MustFinish<'_> {
    pub fn finish(mut self) {
        self.fault = None;
    }
}

impl Drop for MustFinish<'_> {
    fn drop(&mut self) {
        let Place { world, selects, .. } = &self.place;
        let mut limits = self.limit.into_iter().chain(self.place.hard_limit);
        let is_excused =
            limits.any(|limit| limit <= world.now()) || selects.iter().any(|is_over| is_over.get());
        if let Some(fault) = self.fault.filter(|_| !is_excused) {
            world.fault(fault);
        }
    }
}
