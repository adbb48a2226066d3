//! JUnit XML, which GitLab and Jenkins show as test results.

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{CheckReport, rule::Level};
use crate::util::text::{escape_control_characters, format_count};

pub fn format_check_report(report: &CheckReport) -> String {
    let mut suite = TestSuite::new("polexc check");
    for finding in &report.findings {
        let name = format!(
            "{}/{} {} (line {})",
            finding.namespace, finding.workload, finding.container, finding.line
        );
        let text = format!("{}:{}: {}", finding.file, finding.line, finding.message);
        let failure = (finding.level == Level::Error).then_some(NonSuccessKind::Failure);
        suite.add_test_case(build_test_case(&finding.file, &name, failure, &text));
    }
    for error in &report.errors {
        suite.add_test_case(build_test_case(
            &error.file,
            "the file can be read",
            Some(NonSuccessKind::Error),
            &error.to_string(),
        ));
    }
    for message in report.unjudged.format_summary() {
        suite.add_test_case(TestCase::new(message, TestCaseStatus::skipped()));
    }
    // CI servers treat a report without test cases as invalid.
    if report.workloads > report.refused {
        let name = format!(
            "{} admitted",
            format_count(report.workloads - report.refused, "workload")
        );
        suite.add_test_case(TestCase::new(name, TestCaseStatus::success()));
    }
    let mut document = Report::new("polexc");
    document.add_test_suite(suite);
    document.to_string().expect("writing to memory cannot fail")
}

fn build_test_case(
    file: &str,
    name: &str,
    failure: Option<NonSuccessKind>,
    text: &str,
) -> TestCase {
    let text = &*escape_control_characters(text);
    let mut status = failure.map_or(TestCaseStatus::success(), TestCaseStatus::non_success);
    status.set_message(text).set_description(text);
    let mut test_case = TestCase::new(&*escape_control_characters(name), status);
    test_case.set_classname(&*escape_control_characters(file));
    if failure.is_none() {
        test_case.set_system_out(text);
    }
    test_case
}
