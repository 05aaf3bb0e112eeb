//! Both wheels against a plain list of timers.

use std::vec;
use std::vec::Vec;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::invariants;
use crate::{Expired, FixedWheel, Key, OutOfBudget, StaleKey, Wheel};

#[derive(Clone, Copy, Debug)]
enum Time {
    At(u64),
    Ahead(u64),
    Behind(u64),
}

#[derive(Clone, Debug)]
enum Step {
    Insert(Option<Time>),
    /// Enough timers close together to fill several chunks.
    Burst(Time, u64),
    Reschedule(Index, Option<Time>),
    Remove(Index),
    /// Removes a live timer and inserts another, which may take over its place.
    Replace(Index, Option<Time>),
    /// Removes all but one live timer in this many, which leaves pages sparse.
    Thin(usize),
    Pop(Time),
    PopWithin(Time, usize),
    /// Moves every armed timer later, each by another amount below this.
    Scatter(u64),
    /// A pop of one timer at the next wake; then batches of this size are put off while any can be.
    Defer(usize),
    Disarm(Time),
    DisarmWithin(Time),
    /// Takes the earliest timer this many times.
    PopEarliest(usize),
    /// Like `Thin`, by `retain`.
    Retain(usize),
    /// Goes on with a clone.
    Clone,
    Rewind,
    /// What an event loop does: pop everything at `next_wake`.
    Wake,
    Shrink,
    Reserve(usize),
    Clear,
}

fn any_magnitude() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift)
}

fn time() -> impl Strategy<Value = Time> {
    prop_oneof![
        8 => any_magnitude().prop_map(Time::Ahead),
        8 => (0..5_000u64).prop_map(Time::Ahead),
        2 => any_magnitude().prop_map(Time::Behind),
        2 => any_magnitude().prop_map(Time::At),
        1 => (0..64u64).prop_map(Time::At),
        1 => (0..64u32, 0..3u64).prop_map(|(bit, n)| Time::At((1 << bit) - 1 + n)),
        1 => (0..3u64).prop_map(|n| Time::At(u64::MAX - n)),
    ]
}

/// Mostly small steps, or every run would soon be at the end of time.
fn now() -> impl Strategy<Value = Time> {
    prop_oneof![9 => (0..2_000u64).prop_map(Time::Ahead), 1 => time()]
}

fn step() -> impl Strategy<Value = Step> {
    let deadline = || proptest::option::weighted(0.9, time());
    prop_oneof![
        30 => deadline().prop_map(Step::Insert),
        4 => (time(), 0..100u64).prop_map(|(at, gap)| Step::Burst(at, gap)),
        30 => (any::<Index>(), deadline()).prop_map(|(key, at)| Step::Reschedule(key, at)),
        10 => any::<Index>().prop_map(Step::Remove),
        20 => (any::<Index>(), deadline()).prop_map(|(key, at)| Step::Replace(key, at)),
        10 => now().prop_map(Step::Pop),
        10 => (now(), 0..6usize).prop_map(|(now, budget)| Step::PopWithin(now, budget)),
        3 => now().prop_map(Step::Disarm),
        3 => now().prop_map(Step::DisarmWithin),
        10 => (1..6usize).prop_map(Step::PopEarliest),
        2 => (1..40usize).prop_map(Step::Retain),
        2 => Just(Step::Clone),
        3 => Just(Step::Rewind),
        4 => (1..5_000u64).prop_map(Step::Scatter),
        8 => (0..20usize).prop_map(Step::Defer),
        8 => Just(Step::Wake),
        2 => (2..40usize).prop_map(Step::Thin),
        1 => Just(Step::Shrink),
        1 => (0..100usize).prop_map(Step::Reserve),
        1 => Just(Step::Clear),
    ]
}

struct ModelTimer {
    key: Key,
    when: Option<u64>,
    overdue_when_set: bool,
    value: usize,
}

#[derive(Default)]
struct Model {
    now: u64,
    live: Vec<ModelTimer>,
    issued: Vec<Key>,
}

impl Model {
    fn resolve(&self, time: Time) -> u64 {
        match time {
            Time::At(when) => when,
            Time::Ahead(ticks) => self.now.saturating_add(ticks),
            Time::Behind(ticks) => self.now.saturating_sub(ticks),
        }
    }

    fn pick(&self, index: Index) -> Option<Key> {
        (!self.issued.is_empty()).then(|| *index.get(&self.issued))
    }

    fn take(&mut self, key: Key) -> Option<ModelTimer> {
        let position = self.live.iter().position(|timer| timer.key == key)?;
        Some(self.live.swap_remove(position))
    }

    fn set(&mut self, key: Key, when: Option<u64>, value: usize) {
        self.live.push(ModelTimer {
            key,
            when,
            overdue_when_set: when.is_some_and(|when| when <= self.now),
            value,
        });
    }

    fn earliest(&self) -> Option<u64> {
        self.live.iter().filter_map(|timer| timer.when).min()
    }

    fn popped_earliest(&mut self, popped: Option<Expired<usize>>) {
        assert_eq!(popped.map(|expired| expired.when), self.earliest());
        if let Some(Expired { key, when, value }) = popped {
            let timer = self.take(key).expect("a dead timer was taken");
            assert_eq!((timer.when, timer.value), (Some(when), value));
        }
    }

    fn rewind(&mut self) {
        self.now = 0;
        for timer in &mut self.live {
            timer.overdue_when_set = false;
        }
    }

    fn deadline(&self, key: Key) -> Option<u64> {
        self.live.iter().find(|timer| timer.key == key)?.when
    }

    fn disarmed(&mut self, now: u64, key: Option<Key>, next_wake: Option<u64>) {
        let expired = key.map(|key| {
            let timer = self.live.iter().find(|timer| timer.key == key).unwrap();
            let (when, value) = (timer.when.unwrap(), timer.value);
            Expired { key, when, value }
        });
        self.popped(now, expired, next_wake);
        if let Some(Expired { key, value, .. }) = expired {
            self.set(key, None, value);
        }
    }

    fn popped(&mut self, now: u64, popped: Option<Expired<usize>>, next_wake: Option<u64>) {
        self.now = self.now.max(now);
        let Some(expired) = popped else {
            assert!(self.earliest().is_none_or(|when| when > self.now), "late");
            assert!(next_wake.is_none_or(|wake| wake > self.now));
            return;
        };
        let timer = self.take(expired.key).expect("a dead timer expired");
        assert_eq!(
            (timer.when, timer.value),
            (Some(expired.when), expired.value)
        );
        assert!(expired.when <= self.now, "early");
        if !timer.overdue_when_set {
            let ordered = self.live.iter().filter(|other| !other.overdue_when_set);
            assert!(ordered.filter_map(|t| t.when).all(|t| t >= expired.when));
        }
    }
}

macro_rules! agrees_with_the_model {
    ($name:ident, $new:expr, $capacity:expr, $insert:expr, $resize:expr, $audit:expr, $defer:expr) => {
        proptest! {
            #![proptest_config(Config {
                cases: 192,
                rng_seed: RngSeed::Fixed(0x71c4),
                failure_persistence: None,
                ..Config::default()
            })]

            #[test]
            fn $name(start in any_magnitude(), steps in proptest::collection::vec(step(), 1..150)) {
                let (mut wheel, mut model) = ($new, Model::default());
                let insert = |wheel: &mut _, model: &mut Model, when: Option<u64>| {
                    let value = model.issued.len();
                    match $insert(wheel, when, value) {
                        Ok::<Key, usize>(key) => {
                            assert!(!model.issued.contains(&key));
                            model.issued.push(key);
                            model.set(key, when, value);
                        }
                        Err(back) => assert_eq!((back, model.live.len()), (value, $capacity)),
                    }
                };
                for step in [Step::Pop(Time::At(start))].into_iter().chain(steps) {
                    match step {
                        Step::Insert(at) => {
                            let when = at.map(|at| model.resolve(at));
                            insert(&mut wheel, &mut model, when);
                        }
                        Step::Burst(at, gap) => (0..70).for_each(|n| {
                            let when = model.resolve(at).saturating_add(n * 37 % 70 * gap);
                            insert(&mut wheel, &mut model, Some(when));
                        }),
                        Step::Reschedule(index, at) => {
                            let Some(key) = model.pick(index) else { continue };
                            let when = at.map(|at| model.resolve(at));
                            let expected = model.take(key).map(|t| model.set(key, when, t.value));
                            assert_eq!(wheel.reschedule(key, when), expected.ok_or(StaleKey));
                        }
                        Step::Remove(index) => {
                            let Some(key) = model.pick(index) else { continue };
                            assert_eq!(wheel.remove(key), model.take(key).map(|t| t.value));
                            assert_eq!(wheel.when(key), Err(StaleKey));
                        }
                        Step::Replace(_, _) if model.live.is_empty() => continue,
                        Step::Replace(index, at) => {
                            let key = index.get(&model.live).key;
                            assert_eq!(wheel.remove(key), model.take(key).map(|t| t.value));
                            let when = at.map(|at| model.resolve(at));
                            insert(&mut wheel, &mut model, when);
                        }
                        Step::Thin(one_in) => model.live.retain(|timer| {
                            let stays = timer.value % one_in == 0;
                            if !stays {
                                assert_eq!(wheel.remove(timer.key), Some(timer.value));
                            }
                            stays
                        }),
                        Step::Pop(now) => {
                            let now = model.resolve(now);
                            model.popped(now, wheel.pop_expired(now), wheel.next_wake());
                        }
                        Step::PopWithin(now, mut budget) => {
                            let now = model.resolve(now);
                            match wheel.pop_expired_within(now, &mut budget) {
                                Ok(popped) => model.popped(now, popped, wheel.next_wake()),
                                Err(OutOfBudget) => {
                                    model.now = model.now.max(now);
                                    assert_eq!(budget, 0);
                                }
                            }
                        }
                        Step::PopEarliest(times) => {
                            (0..times).for_each(|_| model.popped_earliest(wheel.pop_earliest()));
                        }
                        Step::Retain(one_in) => {
                            let mut unseen = Vec::from_iter(model.live.iter().map(|t| t.key));
                            wheel.retain(|key, &mut value| {
                                assert_eq!(model.issued[value], key);
                                unseen.swap_remove(unseen.iter().position(|&k| k == key).unwrap());
                                value % one_in == 0
                            });
                            assert_eq!(unseen, []);
                            model.live.retain(|timer| timer.value % one_in == 0);
                        }
                        Step::Clone => wheel = wheel.clone(),
                        Step::Rewind => {
                            wheel.rewind();
                            model.rewind();
                        }
                        Step::Disarm(now) => {
                            let now = model.resolve(now);
                            let (key, when) = wheel.disarm_expired(now).unzip();
                            assert_eq!(when, key.and_then(|key| model.deadline(key)));
                            model.disarmed(now, key, wheel.next_wake());
                        }
                        Step::DisarmWithin(now) => {
                            let (now, mut budget) = (model.resolve(now), usize::MAX);
                            let key = wheel.disarm_expired_within(now, &mut budget).unwrap();
                            model.disarmed(now, key, wheel.next_wake());
                        }
                        Step::Scatter(spread) => {
                            for timer in core::mem::take(&mut model.live) {
                                let delay = timer.value as u64 * 7_919 % spread;
                                let when = timer.when.map(|when| when.saturating_add(delay));
                                assert_eq!(wheel.reschedule(timer.key, when), Ok(()));
                                model.set(timer.key, when, timer.value);
                            }
                        }
                        Step::Defer(most) => {
                            let now = wheel.next_wake().unwrap_or(0);
                            match wheel.pop_expired_within(now, &mut 1) {
                                Ok(popped) => model.popped(now, popped, wheel.next_wake()),
                                Err(OutOfBudget) => model.now = model.now.max(now),
                            }
                            while let moved @ 1.. = $defer(&mut wheel, most) {
                                assert!(moved <= most);
                            }
                        }
                        Step::Wake => {
                            let now = wheel.next_wake().unwrap_or(0);
                            while let Some(expired) = wheel.pop_expired(now) {
                                model.popped(now, Some(expired), None);
                            }
                            model.popped(now, None, wheel.next_wake());
                        }
                        Step::Shrink => $resize(&mut wheel, None),
                        Step::Reserve(more) => $resize(&mut wheel, Some(more)),
                        Step::Clear => {
                            wheel.clear();
                            model.live.clear();
                            model.rewind();
                        }
                    }

                    let armed = model.live.iter().filter(|t| t.when.is_some()).count();
                    invariants::check(&wheel.hierarchy, armed);
                    $audit(&wheel);
                    assert_eq!(wheel.next_wake().is_some(), armed > 0);
                    assert!(wheel.next_wake() <= model.earliest(), "next_wake is late");
                    assert_eq!(wheel.len(), model.live.len());
                    assert_eq!(wheel.is_empty(), model.live.is_empty());
                    assert_eq!(wheel.iter().count(), model.live.len());
                    assert!(wheel.iter().all(|(key, &value)| model.issued[value] == key));
                    let to_change = Vec::from_iter(wheel.iter_mut().map(|(k, value)| (k, *value)));
                    assert!(wheel.iter().map(|(key, &value)| (key, value)).eq(to_change));
                    for timer in &model.live {
                        assert_eq!(wheel.when(timer.key), Ok(timer.when));
                        assert_eq!(wheel.get(timer.key), Some(&timer.value));
                    }
                }
                while let Some(expired) = wheel.pop_expired(u64::MAX) {
                    model.popped(u64::MAX, Some(expired), None);
                }
                model.popped(u64::MAX, None, wheel.next_wake());
            }
        }
    };
}

agrees_with_the_model!(
    a_growing_wheel_agrees_with_the_model,
    Wheel::new(),
    usize::MAX,
    |wheel: &mut Wheel<usize>, when, value| Ok(wheel.insert(when, value)),
    |wheel: &mut Wheel<usize>, more| match more {
        Some(more) => wheel.reserve(more),
        None => wheel.shrink_to_fit(),
    },
    |wheel: &Wheel<usize>| wheel.hierarchy.storage.audit_room(),
    |_, _| 0
);

agrees_with_the_model!(
    a_fixed_wheel_agrees_with_the_model,
    FixedWheel::<usize, 100>::new(),
    100,
    FixedWheel::<usize, 100>::try_insert,
    |_, _: Option<usize>| (),
    |_| (),
    FixedWheel::defer_sorting
);
