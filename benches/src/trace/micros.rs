//! Reads a whole number of microseconds, however a program or a spreadsheet has written it.

use anyhow::{Context, ensure};

use super::rows::quoted;

/// Every whole number below this is exact as an `f64`.
const EXACT_FLOATS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// From here on, a spreadsheet saves a number with an `E` and only its first few digits.
const ROUNDED_BY_SPREADSHEETS: u64 = 100_000_000_000;

/// A `time_us`. Rounded times would put many rows at one instant, so they are refused.
pub(super) fn time(field: &[u8]) -> anyhow::Result<u64> {
    let time = whole_number("time_us", field)?;
    if let Some(exponent) = field.iter().position(|&byte| byte == b'E') {
        let digits = field[..exponent]
            .iter()
            .filter(|byte| byte.is_ascii_digit());
        ensure!(
            time < ROUNDED_BY_SPREADSHEETS || digits.count() > time.ilog10() as usize,
            "time_us is {}, which a spreadsheet has rounded: save the column with all its digits",
            quoted(field)
        );
    }
    Ok(time)
}

/// A `limit_us`.
pub(super) fn limit(field: &[u8]) -> anyhow::Result<u64> {
    whole_number("limit_us", field)
}

fn whole_number(column: &str, field: &[u8]) -> anyhow::Result<u64> {
    ensure!(!field.is_empty(), "{column} is empty");
    let text = String::from_utf8_lossy(field);
    ensure!(
        !may_have_a_thousands_separator(&text),
        "{column} is {}, whose point may separate thousands or decimals: write it without one",
        quoted(field)
    );
    parse(&text).with_context(|| {
        let field = quoted(field);
        format!("{column} is {field}, where a whole number of microseconds is needed, with no separators and below 2^64")
    })
}

/// Whether it is like `30.000`.
fn may_have_a_thousands_separator(text: &str) -> bool {
    text.split_once('.').is_some_and(|(before, after)| {
        let is_group = after.len() == 3 && after.bytes().all(|byte| byte.is_ascii_digit());
        is_group && matches!(before.parse(), Ok(1..=999_u32))
    })
}

fn parse(text: &str) -> Option<u64> {
    let digits = match text.split_once('.') {
        Some((digits, decimals)) if decimals.bytes().all(|byte| byte == b'0') => digits,
        _ => text,
    };
    digits.parse().ok().or_else(|| {
        let number: f64 = text.parse().ok()?;
        let is_whole = number.fract() == 0.0 && (0.0..EXACT_FLOATS).contains(&number);
        is_whole.then_some(number as u64)
    })
}
