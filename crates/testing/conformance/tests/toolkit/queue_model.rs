//! `DelayQueue` against a sorted map, under seeded random operations.

use std::collections::BTreeMap;
use std::task::Poll;
use std::time::Duration;

use conformance::Task;
use fastrand::Rng;
use futures::StreamExt;
use tickwheel::{DelayQueue, Instant, Key, ManualClock, StaleKey};

#[test]
fn a_queue_agrees_with_a_sorted_model() {
    let mut taken = 0;
    for seed in 0..300 {
        let mut pair = Pair::new(seed);
        (0..400).for_each(|_| pair.step());
        taken += pair.taken;
        pair.move_to_another_queue();
    }
    assert!(taken > 5_000, "only {taken} values expired");
}

/// A queue, and what it should hold.
struct Pair {
    seed: u64,
    rng: Rng,
    /// The grain of deadlines. Few multiples of it are used, so that many are equal.
    unit: Duration,
    clock: ManualClock,
    queue: DelayQueue<u64>,
    /// By deadline, and then by the step that set it.
    order: BTreeMap<(Instant, u64), Key>,
    live: BTreeMap<u64, Live>,
    /// Every key given out, stale ones too, by the value that it was for.
    keys: Vec<Key>,
    steps: u64,
    taken: usize,
    /// The task whose poll was pending, until the next poll.
    waiter: Option<Task>,
}

#[derive(Clone, Copy)]
struct Live {
    when: Option<Instant>,
    set_at_step: u64,
}

impl Pair {
    fn new(seed: u64) -> Pair {
        let (clock, mut rng) = (ManualClock::new(), Rng::with_seed(seed));
        Pair {
            seed,
            unit: Duration::from_nanos(rng.choice([1, 37, 1_000_000, 60_000_000_007]).unwrap()),
            rng,
            queue: clock.timer().delay_queue(),
            clock,
            order: BTreeMap::new(),
            live: BTreeMap::new(),
            keys: Vec::new(),
            steps: 0,
            taken: 0,
            waiter: None,
        }
    }

    fn step(&mut self) {
        self.steps += 1;
        match self.rng.u32(0..100) {
            0..28 => self.insert(),
            28..48 => self.reschedule(),
            48..56 => self.remove(),
            56..66 => assert_eq!(self.queue.peek(), self.first(), "seed {}", self.seed),
            66..88 => self.poll(),
            88 => self.retain(),
            89..98 => self.clock.advance(self.unit * self.rng.u32(0..8)),
            98 => self.queue.shrink_to_fit(),
            _ if self.rng.bool() => self.clear(),
            _ => self.clock.advance(self.unit * 5_000),
        }
        assert_eq!(self.queue.len(), self.live.len(), "seed {}", self.seed);
        if let (Some(waiter), Some(_)) = (&self.waiter, self.first_due()) {
            assert!(waiter.wakes() > 0, "seed {}: a wake was lost", self.seed);
        }
    }

    fn deadline(&mut self) -> Option<Instant> {
        let (now, near) = (self.clock.timer().now(), self.unit * self.rng.u32(0..12));
        match self.rng.u32(0..10) {
            0 => None,
            1..4 => Some(now - near),
            4..9 => Some(now + near),
            _ => Some(now + self.unit * self.rng.u32(0..10_000)),
        }
    }

    /// One of the latest values, which may have left.
    fn pick(&mut self) -> Option<(u64, Key)> {
        let value = self
            .rng
            .choice(self.keys.len().saturating_sub(30)..self.keys.len())?;
        Some((value as u64, self.keys[value]))
    }

    fn first(&self) -> Option<(Key, Instant)> {
        self.order
            .first_key_value()
            .map(|(&(when, _), &key)| (key, when))
    }

    fn first_due(&self) -> Option<(Key, Instant)> {
        self.first()
            .filter(|&(_, when)| when <= self.clock.timer().now())
    }

    fn remember(&mut self, value: u64, when: Option<Instant>) {
        let (set_at_step, key) = (self.steps, self.keys[value as usize]);
        self.live.insert(value, Live { when, set_at_step });
        self.order
            .extend(when.map(|when| ((when, set_at_step), key)));
    }

    fn forget(&mut self, value: u64) -> Result<(), StaleKey> {
        let Live { when, set_at_step } = self.live.remove(&value).ok_or(StaleKey)?;
        if let Some(when) = when {
            self.order.remove(&(when, set_at_step));
        }
        Ok(())
    }

    fn insert(&mut self) {
        let (value, when) = (self.keys.len() as u64, self.deadline());
        self.keys.push(self.queue.insert_at(when, value));
        self.remember(value, when);
    }

    fn reschedule(&mut self) {
        let Some((value, key)) = self.pick() else {
            return;
        };
        let when = self.deadline();
        let expected = self.forget(value).map(|()| self.remember(value, when));
        assert_eq!(
            self.queue.reschedule(key, when),
            expected,
            "seed {}",
            self.seed
        );
        assert_eq!(
            self.queue.when(key),
            expected.map(|()| when),
            "seed {}",
            self.seed
        );
    }

    fn remove(&mut self) {
        if let Some((value, key)) = self.pick() {
            let expected = self.forget(value).map(|()| value);
            assert_eq!(self.queue.remove(key), expected, "seed {}", self.seed);
        }
    }

    fn retain(&mut self) {
        let mut seen = Vec::new();
        self.queue.retain(|key, value| {
            seen.push((*value, key));
            *value % 3 != 0
        });
        seen.sort_unstable_by_key(|&(value, _)| value);
        let live = self.live.keys().map(|&it| (it, self.keys[it as usize]));
        assert_eq!(seen, Vec::from_iter(live), "seed {}", self.seed);
        for (value, _) in seen.into_iter().filter(|(value, _)| value % 3 == 0) {
            self.forget(value).unwrap();
        }
    }

    fn move_to_another_queue(self) {
        assert!((&self.queue).into_iter().eq(self.queue.iter()));
        let mut other = self.clock.timer().delay_queue();
        other.extend(self.queue);
        let mut expected = Vec::from_iter(self.live);
        expected.sort_by_key(|(_, live)| (live.when.is_none(), live.when, live.set_at_step));
        let expected = expected.iter().map(|(value, live)| (live.when, *value));
        assert!(other.into_iter().eq(expected), "seed {}", self.seed);
    }

    fn clear(&mut self) {
        self.queue.clear();
        self.order.clear();
        self.live.clear();
    }

    fn poll(&mut self) {
        let task = Task::default();
        let mut polled = task.poll(&mut self.queue.next());
        // A queue whose values are always ready yields now and then, twice in a row at most.
        for yields in 0..2 {
            if polled.is_pending() && task.wakes() > yields {
                polled = task.poll(&mut self.queue.next());
            }
        }
        let expired = match polled {
            Poll::Ready(expired) => Some(expired.unwrap()),
            Poll::Pending => None,
        };
        let got = expired.map(|it| (it.key, it.when));
        assert_eq!(got, self.first_due(), "seed {}", self.seed);
        self.waiter = expired.is_none().then_some(task);
        if let Some(expired) = expired {
            assert_eq!(expired.key, self.keys[expired.value as usize]);
            self.forget(expired.value).unwrap();
            self.taken += 1;
        }
    }
}
