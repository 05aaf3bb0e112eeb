//! Refuses quotes that would make the CSV reader join rows or change an id.
//!
//! The `csv` crate has no strict mode: it finds some reading of any input.

use std::io::{self, Read};

const ADVICE: &str = "put quotes around an id that has a quote, and write the id's own quote twice";

/// Passes its input on unchanged, and fails at a stray quote.
pub(super) struct QuoteCheck<R> {
    input: R,
    state: State,
    line: u64,
    /// The line on which the latest quoted field began, and whether that field has a comma.
    opened_on: u64,
    has_comma: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    FieldStart,
    /// In a field that didn't start with a quote. A quote here is only a character.
    Unquoted,
    Quoted,
    /// Just after a quote in a quoted field: its end, unless another quote follows.
    AfterQuote,
    /// In the white space after a quoted field.
    Closed,
}

impl<R> QuoteCheck<R> {
    pub fn new(input: R) -> Self {
        QuoteCheck {
            input,
            state: State::FieldStart,
            line: 1,
            opened_on: 1,
            has_comma: false,
        }
    }

    fn check(&mut self, byte: u8) -> io::Result<()> {
        use State::*;

        self.state = match (self.state, byte) {
            (FieldStart, b'"') => {
                (self.opened_on, self.has_comma) = (self.line, false);
                Quoted
            }
            (Quoted, b'"') => {
                // Two stray quotes can make valid CSV, but the rows between them always have commas.
                if self.has_comma && self.line > self.opened_on {
                    let line = self.line;
                    return Err(self.error(&format!("a quote isn't closed until line {line}")));
                }
                AfterQuote
            }
            (Quoted, _) | (AfterQuote, b'"') => Quoted,
            (_, b',' | b'\n') => FieldStart,
            (FieldStart | Unquoted, _) => Unquoted,
            (AfterQuote | Closed, _) if byte.is_ascii_whitespace() => Closed,
            (AfterQuote | Closed, _) => return Err(self.error("text follows a closing quote")),
        };
        self.has_comma |= byte == b',';
        self.line += u64::from(byte == b'\n');
        Ok(())
    }

    fn error(&self, cause: &str) -> io::Error {
        let message = format!("line {}: {cause}: {ADVICE}", self.opened_on);
        io::Error::new(io::ErrorKind::InvalidData, message)
    }
}

impl<R: Read> Read for QuoteCheck<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.input.read(buffer)?;
        if len == 0 && !buffer.is_empty() && self.state == State::Quoted {
            return Err(self.error("a quote is never closed"));
        }
        buffer[..len]
            .iter()
            .try_for_each(|&byte| self.check(byte))?;
        Ok(len)
    }
}
