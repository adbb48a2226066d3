//! The column layout of a ledger file, which new entries must match.

pub const COLUMN_COUNT: usize = 6;

/// The delimiter and the column order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ColumnLayout {
    pub delimiter: char,
    /// The column index of each field.
    pub order: [usize; COLUMN_COUNT],
}

impl Default for ColumnLayout {
    fn default() -> Self {
        Self {
            delimiter: '|',
            order: [0, 1, 2, 3, 4, 5],
        }
    }
}

impl ColumnLayout {
    /// With the delimiter `|`, a quote is a literal character.
    pub fn has_quoting(&self) -> bool {
        self.delimiter != '|'
    }

    /// The result has no line ending.
    pub fn format_row(&self, fields: [&str; COLUMN_COUNT]) -> String {
        let mut cells = vec![""; self.order.iter().max().map_or(0, |max_index| max_index + 1)];
        self.order
            .iter()
            .zip(fields)
            .for_each(|(column, field)| cells[*column] = field);
        if !self.has_quoting() {
            return cells.join("|");
        }
        let mut writer = csv::WriterBuilder::new()
            .delimiter(self.delimiter as u8)
            .from_writer(Vec::new());
        writer
            .write_record(cells)
            .expect("writing to a Vec cannot fail");
        let bytes = writer.into_inner().expect("flushing to a Vec cannot fail");
        String::from_utf8_lossy(&bytes)
            .trim_end_matches('\n')
            .to_owned()
    }
}
