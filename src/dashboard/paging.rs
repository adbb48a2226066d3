//! Which rows of each table a page shows, and the links to the others.

use std::{
    num::{NonZeroUsize, ParseIntError},
    ops::Range,
};

use strum::{Display, EnumString, VariantNames};

use super::form::Form;
use crate::util::text::quote_text;

/// The number of rows per table in the overview, most severe first.
const PREVIEW_ROWS: usize = 10;
const PAGE_ROWS: usize = 100;

/// The value of the parameter `table`.
#[derive(Debug, Clone, Copy, PartialEq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum TableName {
    Teams,
    Thawed,
    Lines,
    Unmanaged,
    Mixed,
    Exempt,
    Unused,
    Owners,
    Namespaces,
}

impl TableName {
    pub(super) fn get_title(self) -> &'static str {
        match self {
            Self::Teams => "Teams",
            Self::Thawed => "Thawed workloads",
            Self::Lines => "Exceptions",
            Self::Unmanaged => "Unmanaged violations",
            Self::Mixed => "Mixed builds",
            Self::Exempt => "Exempt violations",
            Self::Unused => "Unused and orphan lines",
            Self::Owners => "Owners",
            Self::Namespaces => "Namespaces",
        }
    }
}

/// The value of the parameter `page`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PageChoice {
    Number(NonZeroUsize),
    All,
}

#[derive(Debug, thiserror::Error)]
#[error("{} is neither a number from 1 nor all", quote_text(text))]
pub struct InvalidPageError {
    text: String,
    source: ParseIntError,
}

impl PageChoice {
    pub fn parse(text: &str) -> Result<Self, InvalidPageError> {
        if text == "all" {
            return Ok(Self::All);
        }
        text.parse()
            .map(Self::Number)
            .map_err(|source| InvalidPageError {
                text: text.to_owned(),
                source,
            })
    }
}

/// The requested tables and rows.
#[derive(Debug, Clone, Copy)]
pub struct Paging {
    /// `None` selects every table.
    pub table: Option<TableName>,
    pub page: Option<PageChoice>,
}

/// The range of visible rows in one table.
pub(super) struct PageWindow {
    pub name: TableName,
    pub total: usize,
    pub shown: Range<usize>,
    /// `None` for a preview, or if all rows were requested.
    page: Option<usize>,
}

/// The shown rows of one table.
pub(super) struct Paged<Row> {
    pub window: PageWindow,
    pub rows: Vec<Row>,
}

impl Paging {
    pub(super) const ALL_ROWS: Self = Self {
        table: None,
        page: Some(PageChoice::All),
    };

    pub(super) fn is_table_shown(self, name: TableName) -> bool {
        self.table.is_none_or(|table| table == name)
    }

    pub(super) fn select_page<Row>(self, name: TableName, mut rows: Vec<Row>) -> Paged<Row> {
        let window = self.compute_window(name, rows.len());
        let rows = rows.drain(window.shown.clone()).collect();
        Paged { window, rows }
    }

    fn compute_window(self, name: TableName, total: usize) -> PageWindow {
        let page = match self.page {
            // The table may have shrunk since the link was made.
            Some(PageChoice::Number(page)) => Some(page.get().min(get_last_page(total))),
            Some(PageChoice::All) => None,
            None => self.table.map(|_| 1),
        };
        let shown = match page {
            _ if !self.is_table_shown(name) => 0..0,
            Some(page) => (page - 1) * PAGE_ROWS..total.min(page * PAGE_ROWS),
            None if self.page == Some(PageChoice::All) => 0..total,
            None => 0..total.min(PREVIEW_ROWS),
        };
        PageWindow {
            name,
            total,
            shown,
            page,
        }
    }
}

impl PageWindow {
    pub fn is_partial(&self) -> bool {
        self.shown.len() < self.total
    }

    pub fn is_paged(&self) -> bool {
        self.page.is_some()
    }

    pub fn build_link(&self, form: &Form, page: &str) -> String {
        form.build_table_link(self.name, page)
    }

    /// Returns the label and URL of each link to other pages.
    pub fn list_links(&self, form: &Form) -> Vec<(&'static str, String)> {
        let Some(page) = self.page else {
            return vec![("Show more", self.build_link(form, ""))];
        };
        let last = get_last_page(self.total);
        let steps = [
            ("First", 1),
            ("Previous", page - 1),
            ("Next", page + 1),
            ("Last", last),
        ];
        steps
            .into_iter()
            .filter(|(_, target)| *target != page && (1..=last).contains(target))
            .map(|(label, target)| (label, self.build_link(form, &target.to_string())))
            .chain([("All on one page", self.build_link(form, "all"))])
            .collect()
    }
}

fn get_last_page(total: usize) -> usize {
    total.div_ceil(PAGE_ROWS).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn out_of_range_page_is_clamped_to_the_last() {
        let paging = Paging {
            table: Some(TableName::Lines),
            page: Some(PageChoice::Number(NonZeroUsize::MAX)),
        };
        let shown = |total| paging.compute_window(TableName::Lines, total).shown;
        assert_eq!([shown(0), shown(100), shown(134)], [0..0, 0..100, 100..134]);
    }
}
