use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tickwheel_tower::grpc_timeout::{ParseError, encode, parse};

const LONGEST: Duration = Duration::from_secs(99_999_999 * 3600);

/// The spec's grammar, written another way.
fn model(text: &[u8]) -> Option<Duration> {
    let text = std::str::from_utf8(text).ok()?;
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let count: u64 = digits.parse().ok().filter(|_| digits.len() <= 8)?;
    Some(match unit {
        "H" => Duration::from_secs(count * 3600),
        "M" => Duration::from_secs(count * 60),
        "S" => Duration::from_secs(count),
        "m" => Duration::from_millis(count),
        "u" => Duration::from_micros(count),
        "n" => Duration::from_nanos(count),
        _ => return None,
    })
}

fn limit_of_any_magnitude() -> impl Strategy<Value = Duration> {
    (0..=Duration::MAX.as_nanos(), 0..94_u32).prop_map(|(nanos, shift)| {
        let nanos = nanos >> shift;
        Duration::new(
            (nanos / 1_000_000_000) as u64,
            (nanos % 1_000_000_000) as u32,
        )
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn encoding_is_well_formed_never_grants_more_and_loses_little(limit in limit_of_any_magnitude()) {
        let granted = model(encode(limit).as_bytes()).unwrap();
        prop_assert!(granted <= limit);
        prop_assert!(limit.min(LONGEST) - granted <= limit.min(LONGEST) / 100_000);
    }

    #[test]
    fn a_well_formed_value_is_read_and_written_back_exactly(text in "[0-9]{1,8}[HMSmun]") {
        let limit = parse(&text).unwrap();
        prop_assert_eq!(Some(limit), model(text.as_bytes()));
        prop_assert_eq!(parse(encode(limit)), Ok(limit));
    }

    #[test]
    fn near_misses_are_judged_as_the_grammar_does(text in "[-+ ]?[0-9]{0,11}[. é٣]?[HMSmunhsN]{0,2}") {
        prop_assert_eq!(parse(&text).ok(), model(text.as_bytes()));
    }

    #[test]
    fn any_bytes_are_judged_as_the_grammar_does(bytes: Vec<u8>) {
        prop_assert_eq!(parse(&bytes).ok(), model(&bytes));
    }
}

#[test]
fn encoding_changes_unit_only_when_the_digits_run_out() {
    let cases = [
        (Duration::ZERO, "0n"),
        (Duration::from_nanos(99_999_999), "99999999n"),
        (Duration::from_millis(100), "100000u"),
        (Duration::from_secs(100), "100000m"),
        (Duration::from_secs(100_000), "100000S"),
        (Duration::from_secs(100_000_000), "1666666M"),
        (Duration::from_secs(6_000_000_000), "1666666H"),
        (LONGEST, "99999999H"),
        (Duration::MAX, "99999999H"),
    ];
    for (limit, text) in cases {
        assert_eq!(encode(limit), text);
    }
}

#[test]
fn an_error_names_its_cause() {
    use ParseError::*;
    let cases = [
        ("", Empty, "is empty"),
        (
            "15",
            NoUnit,
            "has no unit: it must end in H, M, S, m, u or n",
        ),
        (
            "5s",
            UnknownUnit(b's'),
            "ends in 's', not in H, M, S, m, u or n",
        ),
        ("S", NoDigits, "has no digits before its unit"),
        ("+5S", NotADigit(b'+'), "has '+' where a digit belongs"),
        ("1.5S", NotADigit(b'.'), "has '.' where a digit belongs"),
        ("5µS", NotADigit(0xc2), r"has '\xc2' where a digit belongs"),
        (
            "123456789n",
            TooManyDigits(9),
            "has 9 digits, and the most is 8",
        ),
    ];
    for (text, error, message) in cases {
        assert_eq!(parse(text), Err(error));
        assert_eq!(error.to_string(), format!("grpc-timeout {message}"));
    }
}
