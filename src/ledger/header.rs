//! Distinguishes a file's header row and preceding titles from its entries.

/// The column name prefixes of one file format.
#[derive(Clone, Copy)]
pub struct Columns(pub &'static [&'static str]);

/// The classification of a row at the start of a file.
#[derive(Clone, Copy, PartialEq)]
pub enum LeadingRow {
    /// An empty row, a comment, or prose that may be a title.
    Ignored,
    /// Includes a header inside a comment.
    Header,
    Entry,
}

impl Columns {
    /// The index in `cells` of each column that is present, in column order.
    pub fn find_column_indexes(self, cells: &[impl AsRef<str>]) -> Vec<usize> {
        let find_column = |name: &&str| {
            let normalize_cell = |cell: &str| cell.trim_matches(['*', '#', ' ']).to_lowercase();
            cells
                .iter()
                .position(|cell| normalize_cell(cell.as_ref()).starts_with(name))
        };
        self.0.iter().filter_map(find_column).collect()
    }

    /// A cell of an entry may resemble a column name, but an entry's date always contains digits.
    pub fn is_header(self, cells: &[impl AsRef<str>]) -> bool {
        let has_digit = cells
            .iter()
            .any(|cell| cell.as_ref().contains(|c: char| c.is_ascii_digit()));
        !has_digit && self.find_column_indexes(cells).len() > self.0.len() / 2
    }
}

/// The line number of the header that ends the titles, or 0. Titles only precede entries, so the search stops at the
/// first entry.
pub fn find_end_of_titles(mut rows: impl Iterator<Item = (usize, LeadingRow)>) -> usize {
    match rows.find(|(_, row_kind)| *row_kind != LeadingRow::Ignored) {
        Some((line_number, LeadingRow::Header)) => line_number,
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn titles_end_only_at_a_header_that_comes_before_any_entry() {
        let find_end = |rows: [LeadingRow; 3]| find_end_of_titles((1..).zip(rows));
        assert_eq!(
            find_end([LeadingRow::Ignored, LeadingRow::Header, LeadingRow::Entry]),
            2
        );
        assert_eq!(
            find_end([LeadingRow::Ignored, LeadingRow::Entry, LeadingRow::Header]),
            0
        );
    }

    #[test]
    fn header_may_be_bold_or_commented() {
        let columns = Columns(&["namespace", "expir"]);
        assert_eq!(
            columns.find_column_indexes(&["**Expiry date**", "# namespace"]),
            [1, 0]
        );
        assert!(!columns.is_header(&["namespace-1", "expires"]));
    }
}
