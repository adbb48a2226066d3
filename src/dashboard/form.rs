//! The unparsed filters, and links that change one of them. A link contains only explicit filters,
//! so a default such as today's date never becomes part of a URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::paging::TableName;
use crate::util::text::{format_list, quote_text};

const QUERY_ENCODE_SET: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The `id` of the element that contains the tables. On a phone, it is several screens below the form.
pub const RESULTS_ID: &str = "results";

/// One input of the form.
pub struct FormInput {
    pub name: &'static str,
    pub label: &'static str,
    /// Follows the label in the form, and not in the filter's chip.
    pub label_suffix: &'static str,
    /// Describes the default.
    pub placeholder: &'static str,
}

// All are text inputs, because browsers clear a date or number input with an invalid value.
const FIELDS: [FormInput; 6] = [
    FormInput::new("q", "Search", "workload, image, ticket"),
    FormInput::new("namespace", "Namespace", "all"),
    FormInput::new("team", "Team", "all"),
    FormInput::new("owner", "Owner", "all"),
    FormInput {
        label_suffix: ", YYYY-MM-DD",
        ..FormInput::new("date", "Date", "today")
    },
    FormInput::new("limit", "Limit", "as configured"),
];

impl FormInput {
    const fn new(name: &'static str, label: &'static str, placeholder: &'static str) -> Self {
        Self {
            name,
            label,
            label_suffix: "",
            placeholder,
        }
    }
}

/// The parameters of a request, valid or not.
#[derive(Default)]
pub struct Form {
    parameters: Vec<(String, String)>,
    ignored: Vec<String>,
}

impl Form {
    /// Ignores unknown parameters, because mail and chat clients add their own to links.
    pub fn new(pairs: Vec<(String, String)>, accepted: &[&str]) -> Self {
        let (parameters, ignored): (Vec<_>, Vec<_>) = pairs
            .into_iter()
            .partition(|(name, _)| accepted.contains(&name.as_str()));
        let ignored = ignored.iter().map(|(name, _)| quote_text(name)).collect();
        Self {
            parameters,
            ignored,
        }
    }

    /// Prevents a mistyped parameter from appearing to be applied.
    pub(super) fn describe_ignored_parameters(&self) -> Option<String> {
        let names = format_list(&self.ignored, 10);
        (!names.is_empty()).then(|| format!("ignored in the address: {names}"))
    }

    fn get_value(&self, name: &str) -> &str {
        let pair = self.parameters.iter().find(|(key, _)| key == name);
        pair.map_or("", |(_, value)| value.trim())
    }

    /// Returns `None` for an invalid name too, so that submitting the form recovers from the error.
    pub(super) fn get_table(&self) -> Option<TableName> {
        self.get_value("table").parse().ok()
    }

    pub(super) fn iter_fields(&self) -> impl Iterator<Item = (&'static FormInput, &str)> {
        FIELDS
            .iter()
            .map(|field| (field, self.get_value(field.name)))
    }

    pub(super) fn iter_active_filters(&self) -> impl Iterator<Item = (&'static FormInput, &str)> {
        self.iter_fields().filter(|(_, value)| !value.is_empty())
    }

    /// Returns a URL with the active filters and `changes`, where an empty value removes a
    /// parameter. It is relative, so it works behind a proxy that adds a path prefix.
    pub(super) fn build_link(&self, changes: &[(&str, &str)]) -> String {
        let kept = self
            .iter_active_filters()
            .map(|(field, value)| (field.name, value))
            .filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let pairs: Vec<_> = kept
            .chain(changes.iter().copied())
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, QUERY_ENCODE_SET)))
            .collect();
        format!("?{}", pairs.join("&"))
    }

    pub(super) fn build_link_with(&self, name: &str, value: &str) -> String {
        self.build_link(&[(name, value)])
    }

    /// Removes one filter, and keeps the chosen table.
    pub(super) fn build_link_without(&self, name: &str) -> String {
        let table = self.get_table().map_or_default(|table| table.to_string());
        self.build_link(&[(name, ""), ("table", &table)])
    }

    /// Returns a URL that opens at `page` of `table`. An empty `page` is the first.
    pub(super) fn build_table_link(&self, table: TableName, page: &str) -> String {
        let query = self.build_link(&[("table", &table.to_string()), ("page", page)]);
        format!("{query}#{RESULTS_ID}")
    }

    /// Returns a URL for the entries of the scope and date that the form selects, which start with the expired ones.
    pub(super) fn build_expired_link(&self) -> String {
        let query = self.build_link(&[
            ("q", ""),
            ("owner", ""),
            ("table", &TableName::Lines.to_string()),
        ]);
        format!("{query}#{RESULTS_ID}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_keeps_only_the_other_filters() {
        let pairs = [("owner", "a&b"), ("date", " "), ("page", "2"), ("utm", "x")];
        let pairs = pairs.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let form = Form::new(pairs.into(), &["owner", "date", "page"]);
        assert_eq!(
            form.build_link_with("team", "shop"),
            "?owner=a%26b&team=shop"
        );
        assert_eq!(form.build_link_with("owner", ""), "?");
    }
}
