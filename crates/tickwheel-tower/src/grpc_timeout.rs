//! The `grpc-timeout` header of gRPC over HTTP/2: one to eight digits, and then a unit, which is
//! `H`ours, `M`inutes, `S`econds, `m`illiseconds, `u` for microseconds or `n`anoseconds.

use std::fmt;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

/// The header's name.
pub const NAME: HeaderName = HeaderName::from_static("grpc-timeout");

const MOST_DIGITS: usize = 8;
const LARGEST_COUNT: u32 = 10_u32.pow(MOST_DIGITS as u32) - 1;

/// Finest first.
const UNITS: [(u8, Duration); 6] = [
    (b'n', Duration::from_nanos(1)),
    (b'u', Duration::from_micros(1)),
    (b'm', Duration::from_millis(1)),
    (b'S', Duration::from_secs(1)),
    (b'M', Duration::from_secs(60)),
    (b'H', Duration::from_secs(3600)),
];

/// Writes `limit` in the finest unit that it fits. It rounds down, so it never grants more time.
///
/// ```
/// use std::time::Duration;
/// use tickwheel_tower::grpc_timeout::encode;
///
/// assert_eq!(encode(Duration::from_nanos(250_000_999)), "250000u");
/// assert_eq!(encode(Duration::MAX), "99999999H");
/// ```
pub fn encode(limit: Duration) -> HeaderValue {
    let largest = u128::from(LARGEST_COUNT);
    let (count, letter) = UNITS
        .iter()
        .map(|(letter, unit)| (limit.as_nanos() / unit.as_nanos(), *letter))
        .find(|(count, _)| *count <= largest)
        .unwrap_or((largest, b'H'));
    let text = format!("{count}{}", char::from(letter));
    HeaderValue::try_from(text).expect("digits and a letter are a valid header value")
}

/// Reads a value of the header. Zero is taken to mean that no time is left.
///
/// ```
/// use std::time::Duration;
/// use tickwheel_tower::grpc_timeout::{ParseError, parse};
///
/// assert_eq!(parse("250m"), Ok(Duration::from_millis(250)));
/// assert_eq!(parse("5s"), Err(ParseError::UnknownUnit(b's')));
/// ```
pub fn parse(value: impl AsRef<[u8]>) -> Result<Duration, ParseError> {
    let (&last, digits) = value.as_ref().split_last().ok_or(ParseError::Empty)?;
    if last.is_ascii_digit() {
        return Err(ParseError::NoUnit);
    }
    let Some((_, unit)) = UNITS.iter().find(|(letter, _)| *letter == last) else {
        return Err(ParseError::UnknownUnit(last));
    };
    if let Some(&stray) = digits.iter().find(|byte| !byte.is_ascii_digit()) {
        return Err(ParseError::NotADigit(stray));
    }
    let append = |count, digit: &u8| count * 10 + u32::from(digit - b'0');
    match digits.len() {
        0 => Err(ParseError::NoDigits),
        1..=MOST_DIGITS => Ok(*unit * digits.iter().fold(0, append)),
        length => Err(ParseError::TooManyDigits(length)),
    }
}

/// The least of the well-formed values in `headers`, and its text.
pub(crate) fn shortest(headers: &HeaderMap) -> Option<(Duration, &HeaderValue)> {
    let values = headers.get_all(NAME).into_iter();
    let limits = values.filter_map(|value| Some((parse(value).ok()?, value)));
    limits.min_by_key(|(limit, _)| *limit)
}

/// Why [`parse`] refused a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParseError {
    /// The value is empty.
    Empty,
    /// It ends in a digit.
    NoUnit,
    /// It ends in this byte, which is no unit.
    UnknownUnit(u8),
    /// Nothing stands before the unit.
    NoDigits,
    /// This byte stands before the unit.
    NotADigit(u8),
    /// It has this many digits, which is over eight.
    TooManyDigits(usize),
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CHOICES: &str = "H, M, S, m, u or n";
        f.write_str("grpc-timeout ")?;
        match self {
            Self::Empty => f.write_str("is empty"),
            Self::NoUnit => write!(f, "has no unit: it must end in {CHOICES}"),
            Self::UnknownUnit(byte) => {
                write!(f, "ends in '{}', not in {CHOICES}", byte.escape_ascii())
            }
            Self::NoDigits => f.write_str("has no digits before its unit"),
            Self::NotADigit(byte) => {
                write!(f, "has '{}' where a digit belongs", byte.escape_ascii())
            }
            Self::TooManyDigits(length) => {
                write!(f, "has {length} digits, and the most is {MOST_DIGITS}")
            }
        }
    }
}

impl std::error::Error for ParseError {}
