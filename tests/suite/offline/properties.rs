//! Property tests.

use std::sync::Arc;

use polexc::{
    admission::response::Decision,
    commands::check::Checker,
    image::{FloatingTags, normalize_repository},
    ledger::{Ledger, retire::retire_entries},
    policy::{ExemptionSource, Policy, label_plan::LabelPlan},
    report::{
        ReportQuery,
        debt::{Debt, Gate},
    },
    util::pattern::NamePattern,
    violations::ViolationIndex,
    workload::{
        inventory::Inventory,
        namespace::{Labels, Namespace, Namespaces, sanitize_label_value},
        object::{BuiltInObject, WorkloadObject},
        snapshot::Snapshot,
    },
};
use proptest::{
    self,
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
};
use serde_json::Value;

use super::generators::*;
use crate::support::{objects::*, workdir::Workdir};

#[test]
fn images_are_read_as_the_oci_parser_reads_them() {
    let references = r"((docker\.io|localhost|a\.example(:5000)?)/)?(library/|team/)?(app|latest)(:(latest|1\.2|Latest))?(@sha256:[0-9a-f]{64})?";
    check_property(500, (references, references), |(first, second)| {
        let [a, b] = [&first, &second]
            .map(|text| text.parse::<oci_spec::distribution::Reference>().unwrap());
        assert_eq!(
            FloatingTags::default().is_floating(&first),
            a.digest().is_none() && a.tag() == Some("latest")
        );
        let is_same = (a.registry(), a.repository()) == (b.registry(), b.repository());
        assert_eq!(
            normalize_repository(&first) == normalize_repository(&second),
            is_same
        );
    });
}

#[test]
fn any_ticket_becomes_a_valid_label_value() {
    check_property(500, "\\PC{1,90}", |ticket| {
        let value = sanitize_label_value(&ticket);
        assert!(
            value.len() <= 63
                && value
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        );
        assert!(
            value.starts_with(|c: char| c.is_ascii_alphanumeric())
                && value.ends_with(|c: char| c.is_ascii_alphanumeric())
        );
    });
}

fn labels_strategy() -> impl Strategy<Value = Labels> {
    let keys = select(
        &[
            "enforce",
            "exempt-web",
            "exempt-api",
            "exempt-stray",
            "other",
        ][..],
    );
    let values = select(&["on", "OPS-1", "MANUAL"][..]).prop_map(String::from);
    btree_map(
        keys.prop_map(|key| format!("polexc.io/{key}")),
        values,
        0..5,
    )
}

#[test]
fn a_second_sync_plans_nothing() {
    let inputs = (
        generate_ledger_entries(),
        select(&["shop", "ci", "outside"][..]),
        labels_strategy(),
    );
    check_property(300, inputs, |(lines, name, labels)| {
        let policy = build_policy(&lines);
        let plan = LabelPlan::new(&policy, DATE);
        let mut namespace = Namespace {
            name: name.into(),
            labels: labels.clone(),
            ..Namespace::default()
        };
        for (key, value) in plan
            .list_changes(&namespace)
            .iter()
            .map(|change| change.to_label())
        {
            namespace.labels.remove(&key);
            namespace.labels.extend(value.map(|value| (key, value)));
        }
        assert_eq!(plan.list_changes(&namespace), []);
        assert_eq!(
            namespace.labels.get("polexc.io/other"),
            labels.get("polexc.io/other")
        );
        for workload in NAMES
            .into_iter()
            .chain(["stray"])
            .filter(|_| name != "outside")
        {
            let expects_label = policy.entries().iter().any(|line| {
                line.namespace_selector.namespace.matches(name)
                    && line.is_live_on(DATE)
                    && line.workload.name.as_exact() == Some(workload)
            });
            let label = format!("polexc.io/exempt-{workload}");
            assert_eq!(namespace.labels.contains_key(&label), expects_label);
        }
    });
}

#[test]
fn retire_keeps_every_other_byte() {
    let comments = vec(select(&["", "\n", "# note, \"x\n", "|||||\n"][..]), 9);
    let inputs = (
        generate_ledger_entries(),
        comments,
        any::<[bool; 9]>(),
        select(&["\n", "\r\n"][..]),
        select(&["", "\u{feff}"][..]),
    );
    check_property(300, inputs, |(lines, comments, is_chosen, newline, bom)| {
        let build_ledger = |keep: &dyn Fn(usize) -> bool| {
            let rows = lines.iter().enumerate().map(|(row_index, row)| {
                format!(
                    "{}{}",
                    comments[row_index],
                    if keep(row_index) { row } else { "" }
                )
            });
            format!("{bom}{}", rows.collect::<String>().replace('\n', newline))
        };
        let before = build_ledger(&|_| true);
        let ledger = Ledger::parse("ledger", before.as_bytes()).unwrap();
        let chosen: Vec<_> = ledger
            .entries()
            .iter()
            .filter(|line| is_chosen[line.index])
            .collect();
        let after = retire_entries(&before, "", &chosen, DATE);
        assert_eq!(
            after.ledger,
            build_ledger(&|row_index| !is_chosen[row_index])
        );
        let moved: Vec<_> = chosen
            .iter()
            .map(|line| lines[line.index].trim_end())
            .collect();
        assert_eq!(after.retired.lines().skip(1).collect::<Vec<_>>(), moved);
        assert_eq!(
            retire_entries(&before, &after.retired, &chosen, DATE).retired,
            after.retired
        );
    });
}

fn read_snapshot(dir: &Workdir, objects: &[Value]) -> Snapshot {
    dir.write("all.yaml", format_yaml_stream(objects));
    let request = polexc::gitops::RepositoryRequest::new(vec![dir.path("all.yaml")]);
    request.read_repository().unwrap().build_snapshot(|_| true)
}

#[test]
fn report_totals_are_consistent() {
    let dir = Workdir::new();
    let inputs = (
        generate_ledger_entries(),
        vec(generate_object(), 1..10),
        0..12usize,
    );
    check_property(100, inputs, |(lines, objects, limit)| {
        let snapshot = read_snapshot(&dir, &objects);
        let policy = build_policy(&lines);
        let index = ViolationIndex::new(&policy, &snapshot.namespaces, &snapshot.inventory);
        let query = ReportQuery {
            limit: Some(limit),
            ..ReportQuery::from_date(DATE)
        };
        let debt = Debt::new(&policy, &index, &query).unwrap();
        let max_exception_count = debt
            .lines
            .iter()
            .map(|row| row.usage.unwrap().workloads.max(1))
            .sum();
        assert!((lines.len()..=max_exception_count).contains(&debt.exceptions));
        assert_eq!(
            debt.debt,
            debt.exceptions + debt.iter_unmanaged_rows().count()
        );
        assert_eq!(
            debt.gate == Gate::Ok,
            debt.debt <= limit && !lines.concat().contains("2026-09-30")
        );
        let rows = debt.scan.namespaces.iter();
        let violation_count: usize = rows.map(|row| row.exempt + row.unmanaged).sum();
        assert_eq!(violation_count, debt.scan.violations.iter().count());
        let count_debt = |name: &str| {
            let query = ReportQuery {
                namespaces: vec![NamePattern::new(name)],
                ..ReportQuery::from_date(DATE)
            };
            Debt::new(&policy, &index, &query).unwrap().debt
        };
        let out_of_scope_count = lines.concat().matches("outside|").count();
        assert_eq!(
            count_debt("shop") + count_debt("ci") + out_of_scope_count,
            debt.debt
        );
    });
}

#[test]
fn a_manually_added_label_does_not_lower_the_debt() {
    let dir = Workdir::new();
    check_property(
        100,
        (generate_ledger_entries(), vec(generate_object(), 1..10)),
        |(lines, objects)| {
            let Snapshot {
                mut namespaces,
                inventory,
                ..
            } = read_snapshot(&dir, &objects);
            let policy = build_policy(&lines);
            let expected = ViolationIndex::new(&policy, &namespaces, &inventory);
            let shop = Arc::make_mut(namespaces.get_mut("shop").unwrap());
            shop.labels
                .extend(NAMES.map(|name| (format!("polexc.io/exempt-{name}"), "MANUAL".into())));
            assert_eq!(
                ViolationIndex::new(&policy, &namespaces, &inventory),
                expected
            );
        },
    );
}

const NAMESPACES: [&str; 4] = ["ci", "other", "outside", "shop"];

/// The label of a Namespace object, and a workload in that namespace. Either can exist without the other.
type NamespaceState = (Option<(&'static str, &'static str)>, Option<Value>);

fn states_strategy() -> impl Strategy<Value = Vec<NamespaceState>> {
    let labels = select(
        &[
            None,
            Some(("enforce", "on")),
            Some(("enforce", "off")),
            Some(("exempt-web", "T")),
        ][..],
    );
    vec(
        (labels, proptest::option::of(generate_object())),
        NAMESPACES.len(),
    )
}

/// `states` has one item for each of `NAMESPACES`.
fn build_cluster(states: &[NamespaceState]) -> (Namespaces, Inventory) {
    let mut namespaces = Namespaces::new();
    let mut inventory = Inventory::default();
    for (name, (label, object)) in NAMESPACES.into_iter().zip(states) {
        if let Some((key, value)) = *label {
            let labels = [(format!("polexc.io/{key}"), value.to_owned())].into();
            let namespace = Namespace {
                name: name.into(),
                labels,
                ..Default::default()
            };
            namespaces.insert(name.into(), namespace.into());
        }
        if let Some(object) = object {
            let parsed = serde_json::from_value::<BuiltInObject>(object.clone()).unwrap();
            let workload = WorkloadObject {
                namespace: name.into(),
                ..parsed.into_workload(get_kind(object))
            };
            inventory.get_table_mut(&workload.id.kind).insert(workload);
        }
    }
    (namespaces, inventory)
}

#[test]
fn an_updated_index_equals_a_new_one() {
    let inputs = (
        generate_ledger_entries(),
        any::<[bool; 2]>(),
        states_strategy(),
        states_strategy(),
        any::<[bool; 4]>(),
    );
    check_property(
        300,
        inputs,
        |(lines, [has_ledger, has_scope], mut states, new_states, is_changed)| {
            let mut policy = build_policy(&lines);
            if !has_scope {
                policy.scope = Default::default();
                policy.config.excluded_namespaces = vec![NamePattern::new("outside")];
            }
            if !has_ledger {
                policy.exemption_source = ExemptionSource::Labels;
            }
            let old = build_cluster(&states);
            let changed_positions = (0..NAMESPACES.len()).filter(|position| is_changed[*position]);
            for position in changed_positions.clone() {
                states[position] = new_states[position].clone();
            }
            let new = build_cluster(&states);
            let changed_names = changed_positions.map(|position| NAMESPACES[position]);
            let mut index = ViolationIndex::new(&policy, &old.0, &old.1);
            index.update_namespaces(&policy, &new.0, &new.1, changed_names.collect());
            assert_eq!(index, ViolationIndex::new(&policy, &new.0, &new.1));
        },
    );
}

#[test]
fn check_and_the_webhook_agree() {
    let dir = Workdir::new();
    let refusals = std::cell::Cell::new(0);
    check_property(
        300,
        (generate_ledger_entries(), generate_object()),
        |(lines, object)| {
            dir.write("one.yaml", format_yaml_stream([&object]));
            let policy = &Policy {
                scope: Default::default(),
                ..build_policy(&lines)
            };
            let checker = Checker {
                policy,
                date: DATE,
                shared_workloads: &Default::default(),
                pin_flags: "",
            };
            let repository = polexc::gitops::RepositoryRequest::new(vec![dir.path("one.yaml")])
                .read_repository()
                .unwrap();
            let check = checker.check_unit(&repository, &repository.units[0], None);
            let answer = evaluate_review(&build_review(&object, None, "dev"), &lines.concat());
            assert_eq!(
                (check.workloads, check.refused),
                (1, usize::from(answer.decision == Decision::Deny))
            );
            refusals.set(refusals.get() + check.refused);
        },
    );
    assert!(
        (50..250).contains(&refusals.get()),
        "both verdicts must be common: {refusals:?}"
    );
}
