//! The dashboard: one page, served or saved. The templates escape every value.

pub mod bar_chart;
mod filter;
pub mod form;
pub mod gate_summary;
pub mod html;
pub mod paging;
pub mod remediation;
mod search;
mod tables;
mod timeline;

use askama::Template;
use chrono::NaiveDate;

use self::{
    form::{Form, RESULTS_ID},
    gate_summary::{GateSummary, has_own_limit},
    html::{CONTENT_SECURITY_POLICY, SCRIPT, STYLE},
    paging::Paging,
    tables::Tables,
};
use crate::{
    report::{
        debt::Debt,
        format::{DocumentFormat, ReportContext, format_json, markdown, text},
    },
    util::text::{escape_control_characters, format_count, format_list},
};

/// Further failures of a gate are collapsed.
const MAX_VISIBLE_FAILURES: usize = 3;

/// The server's inputs for one dashboard request.
pub struct DashboardRequest<'a> {
    pub form: &'a Form,
    pub search: &'a str,
    pub paging: Paging,
    /// Today's debt of the whole scope with the server's limits, regardless of the query.
    pub overall_debt: &'a Debt<'a>,
    /// Reasons why the figures may be wrong. If there are any, the gate is shown as unknown.
    pub errors: Vec<String>,
    pub warning: Option<String>,
}

/// The whole document.
#[derive(Default, Template)]
#[template(path = "page.html")]
pub struct Dashboard<'a> {
    /// `None` for a saved file, which has no server for forms and links.
    form: Option<&'a Form>,
    errors: Vec<String>,
    notes: Vec<String>,
    gates: Vec<GateSummary<'a>>,
    /// Today's date, if the figures are for another date.
    differing_today: Option<NaiveDate>,
    body: Option<DashboardBody<'a>>,
}

/// The figures and tables, which an error page lacks.
struct DashboardBody<'a> {
    context: &'a ReportContext<'a>,
    debt: &'a Debt<'a>,
    tables: Tables<'a>,
}

impl<'a> Dashboard<'a> {
    /// Builds a standalone page with every row and no form.
    pub fn from_report(debt: &'a Debt<'a>, context: &'a ReportContext<'a>) -> Self {
        let tables = Tables::new(debt, context, "", Paging::ALL_ROWS);
        Self {
            notes: debt.scan.notes.clone(),
            gates: vec![GateSummary::from_report(debt, context.query)],
            body: Some(DashboardBody {
                context,
                debt,
                tables,
            }),
            ..Self::default()
        }
    }

    pub fn from_request(
        debt: &'a Debt<'a>,
        context: &'a ReportContext<'a>,
        request: DashboardRequest<'a>,
    ) -> Self {
        let today = request.overall_debt.date;
        let gates = match context.policy.ledger() {
            None => Vec::new(),
            Some(_) if request.errors.is_empty() => {
                GateSummary::from_request(request.overall_debt, debt, context.query, request.form)
            }
            Some(_) => vec![GateSummary::unknown()],
        };
        let notes = [
            request.warning,
            request.form.describe_ignored_parameters(),
            filter::describe_owner_filter(context),
        ];
        let notes = notes.into_iter().flatten().chain(debt.scan.notes.clone());
        let tables = Tables::new(debt, context, request.search, request.paging);
        Self {
            form: Some(request.form),
            errors: request.errors,
            notes: notes.collect(),
            gates,
            differing_today: (debt.date != today).then_some(today),
            body: Some(DashboardBody {
                context,
                debt,
                tables,
            }),
        }
    }

    /// Builds a page that shows `message` under the submitted form.
    pub fn from_error(form: &'a Form, message: String) -> Self {
        Self {
            form: Some(form),
            errors: vec![message],
            ..Self::default()
        }
    }

    /// Whether the page opens at the tables. A request for other figures opens at the top, and so does an alert.
    fn has_results_anchor(&self, tables: &Tables) -> bool {
        self.errors.is_empty() && (tables.has_search || tables.paging.table.is_some())
    }

    fn is_filtered(&self) -> bool {
        self.form
            .is_some_and(|form| form.iter_active_filters().next().is_some())
    }
}

impl DashboardBody<'_> {
    fn has_ledger(&self) -> bool {
        self.context.policy.ledger().is_some()
    }

    /// Describes the namespaces that the figures count.
    fn describe_selection(&self) -> String {
        let query = self.context.query;
        let namespaces = format_list(&query.namespaces, usize::MAX);
        match (&query.team, namespaces.is_empty()) {
            (None, true) => "the whole scope".to_owned(),
            (None, false) => namespaces,
            (Some(team), true) => format!("the team {team}"),
            (Some(team), false) => format!("the team {team} in {namespaces}"),
        }
    }

    fn get_limit(&self) -> Option<usize> {
        self.debt
            .limit
            .filter(|_| has_own_limit(self.context.query))
    }

    /// Returns `figure` as a percentage of the debt or the limit, whichever is larger.
    fn get_bar_percent(&self, figure: &usize) -> f32 {
        let span = self.debt.debt.max(self.get_limit().unwrap_or(0)).max(1);
        *figure as f32 * 100.0 / span as f32
    }
}

fn format_days_left(days_left: &i64) -> String {
    let days = format_count(days_left.unsigned_abs() as usize, "day");
    match days_left {
        ..0 => format!("{days} ago"),
        0 => "last day".to_owned(),
        _ => format!("in {days}"),
    }
}

impl Debt<'_> {
    pub fn format_report(
        &self,
        format: DocumentFormat,
        details: bool,
        context: &ReportContext,
    ) -> String {
        match format {
            DocumentFormat::Text => text::format_debt(self, details),
            DocumentFormat::Json => format_json(self),
            DocumentFormat::Markdown => markdown::format_debt(self),
            DocumentFormat::Html => Dashboard::from_report(self, context).to_string(),
        }
    }
}
