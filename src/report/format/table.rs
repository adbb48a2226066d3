//! Text tables: space-separated for scripts, or aligned under a header for a terminal.

use std::fmt::{Display, Write};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TableLayout {
    /// Cells separated by one space, without a header.
    Plain,
    /// Padded cells under a header.
    Aligned,
}

pub struct TableWriter<const COLUMNS: usize> {
    layout: TableLayout,
    header: [&'static str; COLUMNS],
    /// The rows of a plain table, which need no buffering.
    text: String,
    /// The cells and the detail lines of each row of an aligned table.
    rows: Vec<([String; COLUMNS], String)>,
}

impl<const COLUMNS: usize> TableWriter<COLUMNS> {
    pub fn new(header: [&'static str; COLUMNS], layout: TableLayout) -> Self {
        Self {
            layout,
            header,
            text: String::new(),
            rows: Vec::new(),
        }
    }

    /// `details` holds complete lines, which follow the row and do not affect column widths.
    pub fn add_row(&mut self, cells: [&dyn Display; COLUMNS], details: String) {
        match self.layout {
            TableLayout::Aligned => self.rows.push((cells.map(ToString::to_string), details)),
            TableLayout::Plain => {
                for (column, cell) in cells.iter().enumerate() {
                    _ = write!(self.text, "{cell}");
                    self.text
                        .push(if column + 1 < COLUMNS { ' ' } else { '\n' });
                }
                self.text += &details;
            }
        }
    }

    /// A table without rows has no header.
    pub fn into_text(mut self) -> String {
        if self.rows.is_empty() {
            return self.text;
        }
        self.rows
            .insert(0, (self.header.map(str::to_owned), String::new()));
        let mut widths = [0; COLUMNS];
        for (cells, _) in &self.rows {
            for (width, cell) in widths.iter_mut().zip(cells) {
                *width = cell.chars().count().max(*width);
            }
        }
        for (cells, details) in &self.rows {
            let line: String = cells
                .iter()
                .zip(widths)
                .map(|(cell, width)| format!("{cell:width$}  "))
                .collect();
            self.text.extend([line.trim_end(), "\n", details]);
        }
        self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_owners(layout: TableLayout) -> String {
        let mut table = TableWriter::new(["OWNER", "TICKET"], layout);
        table.add_row([&"Team Pay", &"PAY-1"], "  a long detail line\n".into());
        table.add_row([&"ops", &"OPS-22"], String::new());
        table.into_text()
    }

    #[test]
    fn aligned_cell_with_a_space_stays_in_its_column() {
        let expected = indoc::indoc! {"
            OWNER     TICKET
            Team Pay  PAY-1
              a long detail line
            ops       OPS-22
        "};
        assert_eq!(format_owners(TableLayout::Aligned), expected);
    }

    #[test]
    fn plain_table_has_no_header_or_padding() {
        assert_eq!(
            format_owners(TableLayout::Plain),
            "Team Pay PAY-1\n  a long detail line\nops OPS-22\n"
        );
    }

    #[test]
    fn empty_table_has_no_header() {
        assert_eq!(
            TableWriter::new(["OWNER"], TableLayout::Aligned).into_text(),
            ""
        );
    }
}
