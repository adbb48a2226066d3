//! Seeded proptest strategies, shared by the property tests and the differential test.

use chrono::NaiveDate;
use polexc::{
    admission::{
        response::{AdmissionResponse, Reason},
        review::{Review, ReviewRequest},
    },
    ledger::{Ledger, scope::Scope},
    policy::{ExemptionSource, Policy, request::EvaluationContext},
    util::clock::EvaluationTime,
    workload::kind::BuiltInKind,
};
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::{Value, json};

use crate::support::{format_entry, objects::*};

pub const DATE: NaiveDate = NaiveDate::from_ymd_opt(2026, 10, 1).unwrap();
pub const NAMES: [&str; 4] = ["web", "web-1", "api", "run-a"];

pub fn create_runner(cases: u32) -> TestRunner {
    let config = Config {
        cases,
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    };
    TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]))
}

pub fn check_property<S: Strategy>(cases: u32, inputs: S, check: impl Fn(S::Value)) {
    let case = |input| {
        check(input);
        Ok(())
    };
    create_runner(cases).run(&inputs, case).unwrap();
}

/// Evaluates `review` in an enforced namespace on `DATE`, with `operator` as a trusted user.
pub fn evaluate_review(review: &Value, ledger: &str) -> AdmissionResponse {
    let mut policy = build_policy(&[ledger.to_owned()]);
    policy.config.trusted_users.push("operator".into());
    let context = EvaluationContext {
        now: EvaluationTime {
            date: DATE,
            instant: DATE.and_time(Default::default()).and_utc(),
        },
        labels: &Default::default(),
        evidence: &Default::default(),
    };
    let body = review.to_string();
    let review = Review::parse(body.as_bytes(), &policy.config.kinds).unwrap();
    match &review.request {
        ReviewRequest::Workload(write) => write.evaluate_request(&review.user, &policy, context),
        _ => AdmissionResponse::allow(Reason::NotJudged),
    }
}

pub fn generate_image() -> impl Strategy<Value = String> {
    let name = select(
        &[
            "app",
            "nginx",
            "docker.io/library/nginx",
            "reg:5000/app",
            "a/latest/b",
            "auto",
        ][..],
    );
    let pinned = select(vec![
        ":1.2".into(),
        ":latest-1".into(),
        ":LATEST".into(),
        format!("@{DIGEST}"),
        format!(":latest@{DIGEST}"),
    ]);
    let possibly_floating =
        select(&["", ":latest", ":main", ":", ":latest@"][..]).prop_map(String::from);
    (name, prop_oneof![3 => pinned, 2 => possibly_floating])
        .prop_map(|(name, suffix)| format!("{name}{suffix}"))
}

pub fn generate_object() -> impl Strategy<Value = Value> {
    let owners = select(
        &[
            None,
            None,
            Some(("batch/v1", "CronJob")),
            Some(("apps/v1", "ReplicaSet")),
            Some(("x.example/v1", "Rollout")),
        ][..],
    );
    let images = (
        vec(generate_image(), 1..3),
        vec(generate_image(), 0..2),
        vec(proptest::option::of(generate_image()), 0..2),
    );
    (select(BuiltInKind::ALL), select(&NAMES[..]), images, owners).prop_map(
        |(kind, name, (containers, init, volumes), owner)| {
            let mut object = build_workload(
                kind,
                "shop",
                name,
                &containers.iter().map(String::as_str).collect::<Vec<_>>(),
            );
            get_pod_spec_mut(&mut object)["initContainers"] =
                build_containers("i", &init.iter().map(String::as_str).collect::<Vec<_>>());
            let volume = |image: Option<String>| match image {
                Some(image) => json!({"name": "v", "image": {"reference": image}}),
                None => json!({"name": "v", "emptyDir": {}}),
            };
            get_pod_spec_mut(&mut object)["volumes"] = volumes.into_iter().map(volume).collect();
            owner
                .into_iter()
                .fold(object, |object, (api_version, kind)| {
                    with_owner(object, api_version, kind, "web", "u")
                })
        },
    )
}

pub fn generate_ledger_entries() -> impl Strategy<Value = Vec<String>> {
    let selectors = &[
        "web",
        "api@nginx",
        "deploy/web",
        "pod/run-*@app+nginx",
        "rollout/web",
        "job/web-1@app",
        "sts/w*@reg:5000/app",
    ];
    let targets = (
        select(&["shop", "shop", "ci", "outside"][..]),
        select(&selectors[..]),
    );
    btree_map(
        targets,
        select(&["2026-09-30", "2026-10-01", "2027-06-01"][..]),
        0..9,
    )
    .prop_map(|entries| {
        entries
            .iter()
            .map(|((namespace, workload), expires)| format_entry(namespace, workload, expires))
            .collect()
    })
}

pub fn build_policy(entries: &[String]) -> Policy {
    let ledger = Ledger::parse("ledger", entries.concat().as_bytes()).unwrap();
    let scope = Scope::parse("scope", b"shop warn\nci").unwrap().into();
    Policy {
        exemption_source: ExemptionSource::Ledger(ledger.into()),
        scope,
        ..Policy::default()
    }
}
