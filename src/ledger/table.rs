//! Splits ledger text into rows of six fields. Accepts plain text, Markdown tables and spreadsheet exports.

use std::ops::Range;

use super::{
    date::parse_date,
    header::{Columns, LeadingRow, find_end_of_titles},
    layout::{COLUMN_COUNT, ColumnLayout},
};
use crate::util::text::escape_control_characters;

const DELIMITERS: [char; 4] = ['|', ';', ',', '\t'];
const FULL_WIDTH_BAR: char = '｜';

const COLUMNS: Columns = Columns(&[
    "namespace",
    "workload",
    "owner",
    "expir",
    "ticket",
    "reason",
]);
/// Beyond this count, only the presence of another non-empty cell is recorded.
const MAX_CELLS: usize = 64;
pub const HEADER: &str = "namespace|workload|owner|expires|ticket|reason";

/// Why a row cannot be split into the six fields.
#[derive(Debug, thiserror::Error)]
pub enum RowError {
    #[error("an unclosed quote spans the following rows; close it or remove it")]
    UnclosedQuote,
    #[error("a header row must name exactly the columns {HEADER}")]
    InvalidHeader,
    #[error("put the namespace column first: a row that starts with #412 would read as a comment")]
    NamespaceNotFirst,
    #[error("expected 6 fields ({HEADER}), found {field_count}; {hint}")]
    FieldCount {
        field_count: usize,
        hint: &'static str,
    },
}

/// A row that is not a comment, blank, header or title.
pub struct LedgerRow {
    pub line_number: usize,
    /// The byte range in the text, including the line ending.
    pub span: Range<usize>,
    /// In the order of `HEADER`.
    pub fields: Result<[String; COLUMN_COUNT], RowError>,
}

/// Calls `callback` for every row except comments, blank rows, headers and titles. Returns the layout in effect at the
/// end of `text`, which appended entries must use.
pub fn read_rows<E>(
    text: &str,
    mut layout: ColumnLayout,
    mut callback: impl FnMut(LedgerRow) -> Result<(), E>,
) -> Result<ColumnLayout, E> {
    layout.delimiter = detect_delimiter(text);
    let header_line_number = find_end_of_titles(
        iter_raw_rows(text, layout).map(|row| (row.line_number, row.classify_row(text))),
    );
    for row in iter_raw_rows(text, layout) {
        let fields = if row.has_unclosed_quote(text, layout.delimiter) {
            Err(RowError::UnclosedQuote)
        } else if row.is_blank() || row.line_number < header_line_number {
            continue;
        } else if COLUMNS.is_header(&row.cells) {
            match row.parse_column_order() {
                Ok(order) => {
                    layout.order = order;
                    continue;
                }
                Err(error) => Err(error),
            }
        } else {
            row.extract_fields(layout.order)
                .ok_or_else(|| row.build_field_count_error())
        };
        callback(LedgerRow {
            line_number: row.line_number,
            span: row.span,
            fields,
        })?;
    }
    Ok(layout)
}

/// Uses the first row with enough delimiters. A namespace contains no delimiter, so the one that follows it is
/// selected.
fn detect_delimiter(text: &str) -> char {
    let has_all_columns = |line: &str, delimiter: char| {
        line.matches(delimiter).count() >= COLUMN_COUNT - 1
            && line
                .split(delimiter)
                .next()
                .is_some_and(|first| !first.trim().contains(DELIMITERS))
    };
    text.split(['\n', '\r'])
        .filter(|line| !line.trim_start().starts_with('#'))
        .find_map(|line| {
            DELIMITERS
                .into_iter()
                .find(|delimiter| has_all_columns(line, *delimiter))
        })
        .unwrap_or('|')
}

struct RawRow {
    line_number: usize,
    span: Range<usize>,
    cells: Vec<String>,
}

fn iter_raw_rows(text: &str, layout: ColumnLayout) -> impl Iterator<Item = RawRow> {
    let mut reader = csv_core::ReaderBuilder::new()
        .delimiter(layout.delimiter as u8)
        .quoting(layout.has_quoting())
        .build();
    let mut buffer = vec![0; text.len() + 1];
    let mut line_number = 1;
    let mut previous_span = 0..0;
    let mut offset = 0;
    std::iter::from_fn(move || {
        let cells = read_cells(&mut reader, text, &mut offset, &mut buffer)?;
        let start = text.len()
            - text[previous_span.end..]
                .trim_start_matches(['\r', '\n'])
                .len();
        let end = offset
            + usize::from(text[..offset].ends_with('\r') && text[offset..].starts_with('\n'));
        let skipped_text = &text[previous_span.start..start];
        line_number +=
            skipped_text.matches(['\n', '\r']).count() - skipped_text.matches("\r\n").count();
        previous_span = start..end;
        Some(RawRow {
            line_number,
            span: start..end,
            cells,
        })
    })
}

/// Reads one row cell by cell, so that memory stays bounded for a row with millions of delimiters.
fn read_cells(
    reader: &mut csv_core::Reader,
    text: &str,
    offset: &mut usize,
    buffer: &mut [u8],
) -> Option<Vec<String>> {
    let mut cells = Vec::new();
    let mut length = 0;
    loop {
        let (result, read_count, written_count) =
            reader.read_field(&text.as_bytes()[*offset..], &mut buffer[length..]);
        *offset += read_count;
        length += written_count;
        let is_last = match result {
            csv_core::ReadFieldResult::Field { record_end } => record_end,
            csv_core::ReadFieldResult::End => return None,
            _ => continue,
        };
        if cells.len() < MAX_CELLS || length > 0 && cells.len() == MAX_CELLS {
            let cell = String::from_utf8_lossy(&buffer[..length]);
            let words: Vec<_> = cell
                .trim_matches(['\u{feff}', '\u{200b}'])
                .split_whitespace()
                .collect();
            if cells.len() < MAX_CELLS || !words.is_empty() {
                cells.push(words.join(" "));
            }
        }
        length = 0;
        if is_last {
            return Some(trim_empty_cells(cells));
        }
    }
}

/// Removes the empty cells produced by Markdown's outer `|` and by unused spreadsheet columns.
fn trim_empty_cells(mut cells: Vec<String>) -> Vec<String> {
    if cells.len() > COLUMN_COUNT && cells[0].is_empty() {
        cells.remove(0);
    }
    while cells.len() > COLUMN_COUNT && cells.last().is_some_and(String::is_empty) {
        cells.pop();
    }
    cells
}

impl RawRow {
    /// Whether the row is a comment, empty, or a Markdown header separator.
    fn is_blank(&self) -> bool {
        self.cells
            .first()
            .is_some_and(|first| first.starts_with('#'))
            || self
                .cells
                .iter()
                .all(|cell| cell.chars().all(|c| c == '-' || c == ':'))
    }

    fn classify_row(&self, text: &str) -> LeadingRow {
        if COLUMNS.is_header(&self.cells) {
            LeadingRow::Header
        } else if self.is_blank() || self.could_be_title(text) {
            LeadingRow::Ignored
        } else {
            LeadingRow::Entry
        }
    }

    fn parse_column_order(&self) -> Result<[usize; 6], RowError> {
        let order = COLUMNS.find_column_indexes(&self.cells);
        let order = order.try_into().ok();
        match order.filter(|order| self.extract_fields(*order).is_some()) {
            None => Err(RowError::InvalidHeader),
            Some([namespace, workload, ..]) if namespace.min(workload) > 0 => {
                Err(RowError::NamespaceNotFirst)
            }
            Some(order) => Ok(order),
        }
    }

    /// Returns `None` unless the row has every column in `order`, at least two are non-empty, and all others are empty.
    fn extract_fields(&self, order: [usize; 6]) -> Option<[String; 6]> {
        let filled = || (0..self.cells.len()).filter(|column| !self.cells[*column].is_empty());
        let matches_layout = order.iter().all(|column| *column < self.cells.len())
            && filled().count() > 1
            && filled().all(|column| order.contains(&column));
        matches_layout.then(|| {
            order.map(|column| escape_control_characters(&self.cells[column]).into_owned())
        })
    }

    /// Whether the row is a single cell of prose, and neither a malformed entry nor one with another delimiter.
    fn could_be_title(&self, text: &str) -> bool {
        let mut filled = self.cells.iter().filter(|cell| !cell.is_empty());
        let (Some(cell), None) = (filled.next(), filled.next()) else {
            return false;
        };
        let words: Vec<_> = text[self.span.clone()].split_whitespace().collect();
        !cell.contains(['|', FULL_WIDTH_BAR])
            && cell.matches(DELIMITERS).count() < COLUMN_COUNT - 1
            && cell
                .split(DELIMITERS)
                .skip(2)
                .all(|part| parse_date(part).is_err())
            && !(words.len() >= COLUMN_COUNT && parse_date(words[3]).is_ok())
    }

    fn has_unclosed_quote(&self, text: &str, delimiter: char) -> bool {
        let mut continuations = text[self.span.clone()].split(['\n', '\r']).skip(1);
        continuations.any(|line| line.matches(delimiter).count() >= COLUMN_COUNT - 1)
    }

    fn build_field_count_error(&self) -> RowError {
        let field_count = self
            .cells
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last_index| last_index + 1);
        let hint = if self.cells.iter().any(|cell| cell.contains(FULL_WIDTH_BAR)) {
            "the full-width ｜ does not separate fields, use |"
        } else if field_count > COLUMN_COUNT {
            "there is no seventh field, so take the separator out of the text or, in CSV, start its quote right after the separator"
        } else {
            "add what is missing, or start the line with # if it is a comment"
        };
        RowError::FieldCount { field_count, hint }
    }
}
