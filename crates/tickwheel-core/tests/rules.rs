//! The wheels' promises, one example each. The model tests inside the crate cover them at random.

use tickwheel_core::{FixedWheel, Key, OutOfBudget, StaleKey, Wheel};

/// Deadlines on and beside every digit boundary.
fn edges() -> impl Iterator<Item = u64> {
    (0..64)
        .flat_map(|bit| [(1 << bit) - 1, 1 << bit, (1 << bit) + 1])
        .chain([u64::MAX - 1, u64::MAX])
}

macro_rules! for_each_wheel {
    ($module:ident, $wheel:ty, $insert:expr) => {
        mod $module {
            use super::*;

            const INSERT: fn(&mut $wheel, Option<u64>, u64) -> Key = $insert;

            fn arm(wheel: &mut $wheel, when: u64) -> Key {
                INSERT(wheel, Some(when), when)
            }

            /// Pops all that is due, and counts the timers touched on the way.
            fn cost_of_popping(wheel: &mut $wheel, now: u64) -> usize {
                let mut budget = usize::MAX;
                while wheel
                    .pop_expired_within(now, &mut budget)
                    .unwrap()
                    .is_some()
                {}
                usize::MAX - budget
            }

            #[test]
            fn a_timer_is_due_exactly_at_its_deadline() {
                for when in edges().filter(|&when| when > 0) {
                    let mut wheel = <$wheel>::default();
                    let key = arm(&mut wheel, when);
                    assert_eq!(wheel.pop_expired(when - 1), None);
                    let expired = wheel.pop_expired(when).unwrap();
                    assert_eq!((expired.key, expired.when), (key, when));
                }
            }

            #[test]
            fn debug_output_shows_the_size_and_the_next_wake() {
                let mut wheel = <$wheel>::new();
                arm(&mut wheel, 7);
                let shown = format!("{wheel:?}");
                assert!(
                    shown.contains("len: 1") && shown.contains("Some(7)"),
                    "{shown}"
                );
            }

            #[test]
            fn time_never_goes_back() {
                let mut wheel = <$wheel>::default();
                wheel.pop_expired(100);
                arm(&mut wheel, 100);
                assert_eq!(wheel.pop_expired(0).unwrap().when, 100);
            }

            #[test]
            fn clear_sets_the_time_back_to_zero() {
                let mut wheel = <$wheel>::default();
                wheel.pop_expired(u64::MAX);
                wheel.clear();
                arm(&mut wheel, 1);
                assert_eq!(wheel.pop_expired(0), None);
                assert_eq!(wheel.pop_expired(1).unwrap().when, 1);
            }

            #[test]
            fn overdue_timers_are_due_exactly_after_a_rewind() {
                let mut wheel = <$wheel>::default();
                wheel.pop_expired(10);
                [10, 10, 3]
                    .into_iter()
                    .for_each(|when| _ = arm(&mut wheel, when));
                wheel.rewind();
                arm(&mut wheel, 5);
                for when in [3, 5, 10] {
                    assert_eq!(wheel.pop_expired_within(when - 1, &mut 99), Ok(None));
                    let expired = wheel.pop_expired_within(when, &mut 99).unwrap();
                    assert_eq!(expired.unwrap().when, when);
                }
            }

            #[test]
            fn taking_the_earliest_timer_makes_no_other_due() {
                let mut wheel = <$wheel>::default();
                let unarmed = INSERT(&mut wheel, None, 0);
                let mut deadlines: Vec<u64> = edges().map(|when| when.max(1)).collect();
                for &when in &deadlines {
                    let key = arm(&mut wheel, 1 << 20);
                    wheel.reschedule(key, when).unwrap();
                }
                deadlines.sort_unstable();
                for when in deadlines {
                    assert_eq!(wheel.pop_earliest().unwrap().when, when);
                    let early = arm(&mut wheel, 1);
                    assert_eq!(wheel.pop_expired(0), None);
                    wheel.remove(early);
                }
                assert_eq!(wheel.pop_earliest(), None);
                assert!(wheel.contains(unarmed));
            }

            #[test]
            fn a_clone_has_the_same_keys_and_time_and_its_own_timers() {
                let mut wheel = <$wheel>::default();
                wheel.pop_expired(100);
                let key = arm(&mut wheel, 50);
                let mut clone = wheel.clone();
                wheel.iter_mut().for_each(|(_, value)| *value += 1);
                assert_eq!(wheel.remove(key), Some(51));
                let expired = clone.pop_expired(0).unwrap();
                assert_eq!((expired.key, expired.value), (key, 50));
            }

            #[test]
            fn a_removal_costs_the_timer_that_is_left_at_most_one_more_wake() {
                let mut wheel = <$wheel>::default();
                let removed = arm(&mut wheel, 1_000_000);
                arm(&mut wheel, 1_000_005);
                wheel.remove(removed);
                let wake = wheel.next_wake().unwrap();
                assert!([1_000_000, 1_000_005].contains(&wake));
                assert_eq!(wheel.pop_expired(1_000_000), None);
                assert_eq!(wheel.next_wake(), Some(1_000_005));
            }

            #[test]
            fn moved_timers_come_out_in_deadline_order() {
                let mut wheel = <$wheel>::default();
                let mut deadlines: Vec<u64> = edges().collect();
                for &when in deadlines.iter().rev() {
                    let key = arm(&mut wheel, 1 << 20);
                    wheel.reschedule(key, when).unwrap();
                }
                deadlines.sort_unstable();
                let popped = std::iter::from_fn(|| wheel.pop_expired(u64::MAX));
                assert_eq!(popped.map(|e| e.when).collect::<Vec<_>>(), deadlines);
            }

            #[test]
            fn a_lone_timer_costs_one_wake_and_one_touch() {
                for when in edges() {
                    let mut wheel = <$wheel>::default();
                    arm(&mut wheel, when);
                    assert_eq!(wheel.next_wake(), Some(when));
                    assert_eq!(cost_of_popping(&mut wheel, u64::MAX), 1);
                    assert_eq!(wheel.next_wake(), None);
                }
            }

            #[test]
            fn a_timer_does_not_inherit_the_wake_of_a_removed_one() {
                let mut wheel = <$wheel>::default();
                let removed = arm(&mut wheel, 1_000_000);
                wheel.remove(removed);
                arm(&mut wheel, 1_000_005);
                assert_eq!(wheel.next_wake(), Some(1_000_005));
            }

            #[test]
            fn timers_are_filed_by_the_latest_time_given() {
                for far_timer in [None, Some(u64::MAX)] {
                    let (mut wheel, now) = (<$wheel>::default(), 1 << 50);
                    INSERT(&mut wheel, far_timer, 0);
                    wheel.pop_expired(now);
                    (1..=10).for_each(|ahead| _ = arm(&mut wheel, now + ahead));
                    assert_eq!(cost_of_popping(&mut wheel, now + 10), 10);
                }
            }

            #[test]
            fn moving_later_leaves_the_work_until_the_old_time() {
                let mut wheel = <$wheel>::default();
                let key = arm(&mut wheel, 10);
                (11..10_000).for_each(|when| wheel.reschedule(key, when).unwrap());
                assert_eq!(wheel.next_wake(), Some(10));
                assert_eq!(cost_of_popping(&mut wheel, 10), 1);
                assert_eq!(wheel.next_wake(), Some(9_999));
            }

            #[test]
            fn an_unarmed_timer_is_kept_but_never_due() {
                let mut wheel = <$wheel>::default();
                let key = INSERT(&mut wheel, None, 7);
                assert_eq!((wheel.next_wake(), wheel.len()), (None, 1));
                assert_eq!(wheel.pop_expired(u64::MAX), None);
                *wheel.get_mut(key).unwrap() += 1;
                wheel.reschedule(key, 0).unwrap();
                assert_eq!(wheel.pop_expired(0).unwrap().value, 8);
            }

            #[test]
            fn a_key_dies_with_its_timer() {
                let endings: [fn(&mut $wheel, Key); 3] = [
                    |wheel, key| _ = wheel.remove(key),
                    |wheel, _| _ = wheel.pop_expired(5),
                    |wheel, _| wheel.clear(),
                ];
                for end in endings {
                    let mut wheel = <$wheel>::default();
                    let old = arm(&mut wheel, 5);
                    end(&mut wheel, old);
                    let new = arm(&mut wheel, 9);
                    assert_eq!(wheel.reschedule(old, 1), Err(StaleKey));
                    assert_eq!(wheel.get_mut(old), None);
                    assert_eq!(wheel.remove(old), None);
                    assert!(!wheel.contains(old) && wheel.contains(new));
                }
            }

            #[test]
            fn a_bounded_pop_stops_at_its_budget() {
                let mut wheel = <$wheel>::default();
                let keys: Vec<Key> = (0..100).map(|_| arm(&mut wheel, 10)).collect();
                keys.iter().for_each(|&k| wheel.reschedule(k, 500).unwrap());
                for _ in 0..3 {
                    assert_eq!(wheel.pop_expired_within(10, &mut 30), Err(OutOfBudget));
                }
                let mut budget = 30;
                assert_eq!(wheel.pop_expired_within(10, &mut budget), Ok(None));
                assert_eq!(budget, 20);
            }
        }
    };
}

for_each_wheel!(growing, Wheel<u64>, |wheel, at, value| wheel
    .insert(at, value));
for_each_wheel!(fixed, FixedWheel<u64, 256>, |wheel, at, value| {
    wheel.try_insert(at, value).unwrap()
});

#[test]
fn giving_memory_back_revives_no_key() {
    let mut wheel = Wheel::new();
    let taken = wheel.insert(1, 'a');
    assert_eq!(wheel.take_all().collect::<String>(), "a");
    assert_eq!(wheel.next_wake(), None);
    let removed = wheel.insert(1, 'b');
    wheel.remove(removed);
    wheel.shrink_to_fit();
    wheel.insert(1, 'c');
    assert!(!wheel.contains(taken) && !wheel.contains(removed));
}

#[test]
fn take_all_sets_the_time_back_to_zero() {
    let mut wheel = Wheel::new();
    wheel.pop_expired(u64::MAX);
    drop(wheel.take_all());
    wheel.insert(1, ());
    assert_eq!(wheel.pop_expired(0), None);
    assert_eq!(wheel.pop_expired(1).unwrap().when, 1);
}

#[test]
fn cloning_a_wheel_puts_no_page_on_the_stack() {
    let mut wheel = Wheel::new();
    (0..3_000).for_each(|when| _ = wheel.insert(when, (String::new(), [0u8; 1_000])));
    let run = move || wheel.clone().len();
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(run);
    assert_eq!(thread.unwrap().join().unwrap(), 3_000);
}

/// A removal puts off some of its work, for an insert that may never come.
#[test]
fn a_removed_timer_is_gone_whatever_follows() {
    let next_steps: [fn(&mut Wheel<u64>); 6] = [
        |_| (),
        |wheel| wheel.reserve(10_000),
        |wheel| wheel.shrink_to_fit(),
        |wheel| wheel.rewind(),
        |wheel| *wheel = wheel.clone(),
        |wheel| wheel.retain(|_, _| true),
    ];
    // Around the size at which a wheel changes to pages.
    for timers in [3, 2_048, 2_049] {
        for next in next_steps {
            let mut wheel = Wheel::new();
            let keys = Vec::from_iter((0..timers).map(|n| wheel.insert(10_000 + n, n)));
            assert_eq!(wheel.remove(keys[1]), Some(1));
            next(&mut wheel);
            assert_eq!(wheel.len() as u64, timers - 1);
            (timers..timers + 100).for_each(|n| _ = wheel.insert(10_000 + n, n));
            assert!(!wheel.contains(keys[1]));
            let values = std::iter::from_fn(|| wheel.pop_expired(u64::MAX)).map(|e| e.value);
            assert!(values.eq((0..timers + 100).filter(|&n| n != 1)));
        }
    }
}

#[test]
fn an_impossible_capacity_is_ignored() {
    let mut wheel = Wheel::with_capacity(usize::MAX);
    wheel.insert(1, [0u8; 1 << 16]);
    wheel.reserve(usize::MAX);
    wheel.reserve(4_000_000_000);
    assert_eq!(wheel.len(), 1);
}

#[test]
fn keys_are_eight_bytes_and_survive_as_numbers() {
    assert_eq!((size_of::<Key>(), size_of::<Option<Key>>()), (8, 8));
    let mut wheel = Wheel::new();
    for key in [(); 3].map(|()| wheel.insert(1, ())) {
        assert_eq!(Key::from_bits(key.to_bits()), Some(key));
    }
    assert_eq!(Key::from_bits(0), None);
    assert!(!wheel.contains(Key::from_bits(u64::MAX).unwrap()));
}

#[test]
fn a_fixed_wheel_takes_under_a_kilobyte_plus_24_bytes_a_timer() {
    fn check<T>() {
        let fixed = size_of::<FixedWheel<T, 0>>();
        let each = (size_of::<FixedWheel<T, 100>>() - fixed) / 100;
        assert!(fixed <= 1000 && each <= 24 + size_of::<T>());
    }
    check::<()>();
    check::<u8>();
    check::<u64>();
    check::<u128>();
    check::<std::task::Waker>();
}

#[test]
fn the_largest_fixed_wheel_uses_every_slot() {
    let run = || {
        let mut wheel = Box::new(FixedWheel::<(), 65_000>::new());
        (0..65_000).for_each(|n| _ = wheel.try_insert(u64::MAX - n, ()).unwrap());
        assert_eq!(wheel.try_insert(0, ()), Err(()));
        std::iter::from_fn(|| wheel.pop_expired(u64::MAX)).count()
    };
    let thread = std::thread::Builder::new().stack_size(32 << 20).spawn(run);
    assert_eq!(thread.unwrap().join().unwrap(), 65_000);
}

#[test]
fn a_fixed_wheel_goes_straight_to_a_crowded_tick() {
    let mut wheel = FixedWheel::<(), 100>::new();
    // The second lap reuses the bucket, whose old minimum must be forgotten.
    for when in [0x1_2345, 0x11_2345] {
        wheel.pop_expired(when - 0x1_2345);
        wheel.try_insert(when + 0x2_0000, ()).unwrap();
        (0..50).for_each(|_| _ = wheel.try_insert(when, ()).unwrap());
        assert_eq!(wheel.next_wake(), Some(when));
        for _ in 0..50 {
            assert!(wheel.pop_expired_within(when, &mut 1).unwrap().is_some());
        }
        assert!(wheel.pop_expired(when + 0x2_0000).is_some() && wheel.is_empty());
    }
}

#[test]
fn errors_name_their_cause() {
    assert!(StaleKey.to_string().contains("expired or been removed"));
    assert!(OutOfBudget.to_string().contains("budget ran out"));
}

#[test]
fn a_disarmed_timer_keeps_its_slot_and_comes_due_only_once() {
    let mut wheel = FixedWheel::<u64, 20>::new();
    let deadlines = (0..20).map(|n| 5_000 - n * 37);
    let mut keys: Vec<_> = deadlines
        .map(|when| wheel.try_insert(when, when).unwrap())
        .collect();
    let mut refusals = 0;
    loop {
        match wheel.disarm_expired_within(5_000, &mut 1) {
            Ok(Some(key)) => {
                assert_eq!(Some(key), keys.pop());
                assert_eq!(wheel.when(key), Ok(None));
            }
            Ok(None) => break,
            Err(OutOfBudget) => refusals += 1,
        }
    }
    assert!(keys.is_empty() && refusals > 0);
    assert_eq!(wheel.next_wake(), None);
    assert_eq!(wheel.try_insert(1, 1), Err(1));
}

/// Too many for the model tests, and enough that a drain reads ahead.
#[test]
fn a_large_wheel_drains_in_order_while_timers_are_replaced() {
    let scattered = |n: u64| n * 7_919 % 60_000;
    let mut wheel = Wheel::new();
    let mut keys: Vec<_> = (0..40_000).map(|n| wheel.insert(scattered(n), n)).collect();
    let mut expected: Vec<_> = (0..40_000).map(|n| (scattered(n), n)).collect();
    let mut expired = Vec::new();
    while let Some(timer) = wheel.pop_expired(u64::MAX) {
        expired.push((timer.when, timer.value));
        let n = expired.len() - 1;
        if n % 3 == 0 && wheel.remove(keys[n]).is_some() {
            // Overdue, so its place in the order is open.
            expected[n].0 = u64::MAX;
            keys[n] = wheel.insert(u64::MAX, n as u64);
        }
    }
    let untouched = expired.iter().filter(|(when, _)| *when != u64::MAX);
    assert!(untouched.is_sorted());
    expired.sort_unstable();
    expected.sort_unstable();
    assert_eq!(expired, expected);
}
