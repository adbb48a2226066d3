//! The gate summaries. Only the gate of the whole scope can be green. The served page always shows
//! it for today and the server's limits, regardless of the query.

use super::{form::Form, paging::TableName};
use crate::{
    ledger::entry::ExpiryState,
    report::{
        ReportQuery,
        debt::{Debt, Gate},
    },
};

/// The table of entries has the others.
const MAX_LISTED_EXPIRED_ENTRIES: usize = 3;

/// One gate at the top of the page.
#[derive(Default)]
pub struct GateSummary<'a> {
    pub id: &'static str,
    pub title: String,
    pub status: String,
    pub css_class: &'static str,
    pub summary: String,
    pub expired_count: usize,
    /// The ID and the owner of the first expired entries.
    pub expired_entries: Vec<String>,
    /// The URL of a table with every expired entry.
    pub expired_link: String,
    /// The failures other than expired entries.
    pub failures: &'a [String],
}

/// Whether the debt's limit applies to the selection of `query`. The limit of the scope or of a
/// team does not apply to a subset of its namespaces.
pub fn has_own_limit(query: &ReportQuery) -> bool {
    query.limit.is_some() || query.namespaces.is_empty()
}

impl<'a> GateSummary<'a> {
    /// Returns the overall gate, followed by the gate of `query` if it differs.
    pub fn from_request(
        overall_debt: &'a Debt,
        requested_debt: &'a Debt,
        query: &ReportQuery,
        form: &Form,
    ) -> Vec<Self> {
        let title = format!("Pipeline gate today, {}", overall_debt.date);
        let mut overall_gate = Self::for_whole_scope(title, overall_debt);
        overall_gate.summary.insert_str(0, "whole scope: ");
        overall_gate.expired_link = Form::default().build_expired_link();
        let mut gates = vec![overall_gate];
        if !query.is_default_gate(overall_debt.date) && has_own_limit(query) {
            let status = match requested_debt.gate {
                Gate::Ok => "Would pass",
                Gate::Fail => "Would fail",
            };
            let title = format!("A gate on this view alone, on {}", requested_debt.date);
            gates.push(Self {
                id: "view-gate",
                status: status.to_owned(),
                expired_link: form.build_expired_link(),
                ..Self::for_selection(title, requested_debt)
            });
        }
        gates
    }

    /// A saved report may cover only part of the cluster, in which case it has no overall gate.
    pub fn from_report(debt: &'a Debt, query: &ReportQuery) -> Self {
        if query.is_filtered() {
            let title = format!("Gate on this part of the scope alone, on {}", debt.date);
            Self::for_selection(title, debt)
        } else {
            Self::for_whole_scope(format!("Pipeline gate on {}", debt.date), debt)
        }
    }

    pub fn unknown() -> Self {
        Self {
            id: "gate",
            title: "Pipeline gate".to_owned(),
            status: "Unknown".to_owned(),
            summary: "these are the last good figures".to_owned(),
            ..Self::default()
        }
    }

    fn for_whole_scope(title: String, debt: &'a Debt) -> Self {
        let mut gate = Self::for_selection(title, debt);
        if debt.gate == Gate::Ok {
            gate.css_class = "OK";
        }
        gate
    }

    fn for_selection(title: String, debt: &'a Debt) -> Self {
        let limit_text = debt
            .limit
            .map_or("no cap".to_owned(), |limit| format!("limit {limit}"));
        let expired = debt
            .lines
            .iter()
            .filter(|row| row.state == ExpiryState::Expired);
        let expired = expired
            .take(MAX_LISTED_EXPIRED_ENTRIES)
            .map(|row| format!("{} (owner {})", row.format_id(), row.owner));
        Self {
            id: "gate",
            title,
            status: format!("GATE {}", debt.gate),
            css_class: if debt.gate == Gate::Fail { "FAIL" } else { "" },
            summary: format!("debt {}, {limit_text}, {} expired", debt.debt, debt.expired),
            expired_count: debt.expired,
            expired_entries: expired.collect(),
            expired_link: format!("#{}-table", TableName::Lines),
            // The failure for expired entries is the first, if there is one.
            failures: &debt.failures[usize::from(debt.expired > 0)..],
        }
    }
}
