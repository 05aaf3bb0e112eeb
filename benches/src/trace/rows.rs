//! Reads a trace's CSV, a row at a time.

use std::io::{Chain, Read};

use anyhow::{Context, bail, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

use super::micros;
use super::quotes::QuoteCheck;
use crate::contenders::interface::Action;

const COLUMNS: [&str; 4] = ["time_us", "op", "id", "limit_us"];

/// One row, as it was written.
pub(super) struct Row<'a> {
    pub time: u64,
    pub action: Action,
    pub id: &'a [u8],
    /// Zero for a cancellation.
    pub limit: u64,
}

pub(super) struct Rows<R> {
    reader: Reader<Chain<QuoteCheck<R>, &'static [u8]>>,
    record: ByteRecord,
    /// Where each of `COLUMNS` is in a record.
    positions: [usize; 4],
    header_len: usize,
}

impl<R: Read> Rows<R> {
    /// Reads the header. It may have other columns too, and any order.
    pub fn new(csv: R) -> anyhow::Result<Self> {
        // The reader's own record positions are wrong after a blank line or a CRLF. So every record
        // is made to end with a line feed, from which `line` counts back. Trimming drops the CR.
        let reader = ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .terminator(Terminator::Any(b'\n'))
            .from_reader(QuoteCheck::new(csv).chain(&b"\n"[..]));
        let mut rows = Rows {
            reader,
            record: ByteRecord::new(),
            positions: [0; 4],
            header_len: 0,
        };
        ensure!(rows.advance()?, "the file is empty");
        let header = rows.find_columns();
        header.with_context(|| format!("line {}", rows.line()))?;
        Ok(rows)
    }

    fn find_columns(&mut self) -> anyhow::Result<()> {
        self.header_len = self.record.len();
        for (position, column) in self.positions.iter_mut().zip(COLUMNS) {
            let is_it = |name: &[u8]| name.trim_ascii().eq_ignore_ascii_case(column.as_bytes());
            let mut found = (0..self.header_len).filter(|&index| is_it(&self.record[index]));
            *position = found.next().with_context(|| {
                let header = quoted(&Vec::from_iter(&self.record).join(&b','));
                let wanted = COLUMNS.join(",");
                format!("the header {header} has no column {column}: it should be {wanted}, in UTF-8, with commas and LF or CRLF")
            })?;
            ensure!(
                found.next().is_none(),
                "the header has two columns {column}"
            );
        }
        Ok(())
    }

    /// Goes to the next record that isn't blank, and says whether there was one.
    pub fn advance(&mut self) -> anyhow::Result<bool> {
        while self.reader.read_byte_record(&mut self.record)? {
            if !self.record.as_slice().trim_ascii().is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The line on which the record starts.
    pub fn line(&self) -> u64 {
        let inside = self.record.as_slice().iter().filter(|&&byte| byte == b'\n');
        self.reader.position().line() - 1 - inside.count() as u64
    }

    pub fn row(&self) -> anyhow::Result<Row<'_>> {
        let mut surplus = self.record.iter().skip(self.header_len);
        ensure!(
            surplus.all(|field| field.trim_ascii().is_empty()),
            "there are more fields than the header has: put quotes around an id with a comma"
        );
        let field = |position| self.record.get(position).unwrap_or_default().trim_ascii();
        let [time, op, id, limit] = self.positions.map(field);
        let time = micros::time(time)?;
        let action = action(op)?;
        ensure!(!id.is_empty(), "the id is empty");
        let limit = match action {
            Action::Cancel => 0,
            _ => micros::limit(limit)?,
        };
        Ok(Row {
            time,
            action,
            id,
            limit,
        })
    }
}

fn action(op: &[u8]) -> anyhow::Result<Action> {
    let known = [
        ("arm", Action::Arm),
        ("move", Action::Move),
        ("cancel", Action::Cancel),
    ];
    for (name, action) in known {
        if op.eq_ignore_ascii_case(name.as_bytes()) {
            return Ok(action);
        }
    }
    bail!("the op {} is not arm, move or cancel", quoted(op))
}

/// The start of a user's text, with control characters escaped, for a message.
pub(super) fn quoted(text: &[u8]) -> String {
    const MOST_BYTES: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(MOST_BYTES)]);
    let ellipsis = if text.len() > MOST_BYTES { "…" } else { "" };
    format!("{start:?}{ellipsis}")
}
