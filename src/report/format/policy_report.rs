//! A namespace's violations in the fields that `openreports.io` and `wgpolicyk8s.io` reports share.

use chrono::{DateTime, NaiveDate, Utc};
use serde_json::{Value, json};

use crate::{
    ledger::entry::ExpiryState,
    policy::Policy,
    util::text::format_list,
    violations::{NamespaceViolations, Violation},
};

/// Keeps a report far below etcd's 1.5 MiB. The summary still counts every violation.
const MAX_RESULTS: usize = 500;

/// Ordered by descending severity, so `MAX_RESULTS` drops the least severe.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum ReportResult {
    Fail,
    Warn,
    Skip,
}

pub fn build_report(namespace: &NamespaceViolations, policy: &Policy, date: NaiveDate) -> Value {
    let get_result = |violation: &Violation| match violation
        .get_first_expiring_entry(policy)
        .map(|entry| entry.get_state(date))
    {
        _ if !violation.is_exempt() => ReportResult::Fail,
        Some(ExpiryState::Expired) => ReportResult::Fail,
        Some(ExpiryState::Due) => ReportResult::Warn,
        _ => ReportResult::Skip,
    };
    let mut rows: Vec<_> = namespace
        .violations
        .iter()
        .map(|violation| (get_result(violation), violation))
        .collect();
    rows.sort_by_key(|(result, _)| *result);
    let count_results = |expected| {
        rows.iter()
            .filter(|(result, _)| *result == expected)
            .count()
    };
    let results = rows.iter().take(MAX_RESULTS).map(|(result, violation)| {
        let api_version = violation.workload.kind.api_version();
let kind = violation.workload.kind.name();
        let name = &violation.workload.name;
        json!({
            "source": "polexc",
            "policy": "no-floating-images",
            "rule": "pinned-or-exempt",
            "result": result,
            // Policy Reporter drops results without a severity if a minimum severity is set.
            "severity": if *result == ReportResult::Fail { "medium" } else { "low" },
            "message": format_message(violation, policy, date),
            "resources": [{"apiVersion": api_version, "kind": kind, "namespace": namespace.name, "name": name}],
        })
    });
    json!({
        "summary": {
            "pass": 0, "error": 0,
            "fail": count_results(ReportResult::Fail), "warn": count_results(ReportResult::Warn), "skip": count_results(ReportResult::Skip),
        },
        "results": results.collect::<Vec<_>>(),
    })
}

/// Separate from `build_report`, so that the digest of a report does not depend on the time.
pub fn set_timestamps(report: &mut Value, now: DateTime<Utc>) {
    for result in report["results"].as_array_mut().into_iter().flatten() {
        result["timestamp"] = json!({"seconds": now.timestamp(), "nanos": 0});
    }
}

/// Omits the remaining days, because Policy Reporter treats a changed message as a new result.
fn format_message(violation: &Violation, policy: &Policy, date: NaiveDate) -> String {
    let relevant_images = if violation.is_exempt() {
        &violation.images
    } else {
        &violation.uncovered
    };
    let images = format_list(
        relevant_images
            .iter()
            .map(|image| crate::util::text::truncate_text(image, 200)),
        5,
    );
    match violation
        .get_first_expiring_entry(policy)
        .filter(|_| violation.is_exempt())
    {
        Some(entry) => {
            let verb = if entry.is_live_on(date) {
                "expires"
            } else {
                "expired"
            };
            format!(
                "{images} floats; the exception {} {verb} on {}",
                entry.format_summary(),
                entry.expires
            )
        }
        None => format!("{images} floats, with no exception"),
    }
}
