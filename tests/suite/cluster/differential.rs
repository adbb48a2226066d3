//! The chart's match conditions against the verdict, through a real apiserver.
//!
//! Each write is sent to three namespaces. In `direct`, a webhook with no matchConditions returns the verdict itself.
//! In `shop`, the chart's webhook must return the same. In `down`, the chart's webhook points to a closed port, which
//! shows the requests that the conditions skip.

use chrono::{TimeDelta, Utc};
use proptest::{prelude::*, sample::select, strategy::ValueTree};
use serde_json::{Value, json};
use strum::VariantArray;

use crate::{
    offline::generators::{create_runner, generate_image, generate_object},
    support::{
        chart,
        control_plane::ControlPlane,
        custom::{get_any_collection_path, impersonate_user},
        format_active_entry, format_entry,
        http::HttpResponse,
        objects::*,
        process::free_port,
        server::Server,
        wait_until,
    },
};

const NAMESPACES: [&str; 3] = ["direct", "shop", "down"];
const REVISION_ANNOTATION: &str = "deployment.kubernetes.io/revision";
const THAW_ANNOTATION: &str = "polexc.io/thawed";
const RESTORE_USER: &str = "system:serviceaccount:velero:velero";
const NODE_USER: &str = "system:node:worker-1";
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
const USERS: [&str; 8] = [
    RESTORE_USER,
    NODE_USER,
    "dev",
    "dev",
    "dev",
    "operator",
    "system:serviceaccount:kube-system:replicaset-controller",
    "system:kube-controller-manager",
];

#[derive(Debug, Clone, Copy, PartialEq, VariantArray)]
enum Edit {
    Nothing,
    Finalizer,
    LastApplied,
    Label,
    Annotation,
    Template,
    Image,
    Debug,
    DropRevision,
    ChangeRevision,
    Thaw,
    MalformedThaw,
    DropThaw,
    Scale,
    ScaleAndThaw,
    ScaleAndTemplate,
}

fn build_thaw_value(hours: i64) -> Value {
    json!(format!(
        "{} INC-1",
        (Utc::now() + TimeDelta::hours(hours)).to_rfc3339()
    ))
}

/// Applies `edit` to `stored`, and returns the path suffix of the subresource to update.
fn apply_edit(stored: &mut Value, edit: Edit, image: &str) -> &'static str {
    let kind = stored["kind"].clone();
    if matches!(
        edit,
        Edit::Scale | Edit::ScaleAndThaw | Edit::ScaleAndTemplate
    ) {
        // The apiserver drops the field that a kind does not have.
        stored["spec"]["replicas"] = json!(7);
        stored["spec"]["suspend"] = json!(true);
        edit_metadata(&mut stored["metadata"], Edit::Label);
    }
    let spec = match kind.as_str() {
        Some("Rollout") => &mut stored["spec"]["template"]["spec"],
        _ => get_pod_spec_mut(stored),
    };
    match edit {
        Edit::Template | Edit::ScaleAndTemplate => {
            spec["tolerations"] = json!([{"operator": "Exists"}])
        }
        Edit::Debug if kind == "Pod" => {
            spec["ephemeralContainers"] = build_containers("e", &[image]);
            return "/ephemeralcontainers";
        }
        Edit::Image | Edit::Debug => spec["containers"][0]["image"] = json!(image),
        _ => edit_metadata(&mut stored["metadata"], edit),
    }
    ""
}

fn edit_metadata(metadata: &mut Value, edit: Edit) {
    let annotations = metadata["annotations"].as_object_mut().unwrap();
    let last_applied = "kubectl.kubernetes.io/last-applied-configuration";
    match edit {
        Edit::Finalizer => metadata["finalizers"] = json!([]),
        Edit::Label => metadata["labels"]["a"] = json!("b"),
        Edit::LastApplied => _ = annotations.insert(last_applied.into(), json!("{}")),
        Edit::Annotation | Edit::Scale => _ = annotations.insert("a".into(), json!("")),
        Edit::DropRevision => _ = annotations.remove(REVISION_ANNOTATION),
        Edit::ChangeRevision => _ = annotations.insert(REVISION_ANNOTATION.into(), json!("2")),
        Edit::Thaw | Edit::ScaleAndThaw => {
            _ = annotations.insert(THAW_ANNOTATION.into(), build_thaw_value(2))
        }
        Edit::MalformedThaw => _ = annotations.insert(THAW_ANNOTATION.into(), json!("true")),
        Edit::DropThaw => _ = annotations.remove(THAW_ANNOTATION),
        _ => {}
    }
}

/// A generated object, and the update that `user` makes to it.
#[derive(Debug)]
struct Case {
    index: usize,
    object: Value,
    user: &'static str,
    edit: Edit,
    image: String,
    is_deleted: bool,
}

impl Case {
    fn is_custom(&self) -> bool {
        self.object["kind"] == "Rollout"
    }

    fn is_mirror(&self) -> bool {
        !self.index.is_multiple_of(3)
    }

    fn build_object(&self, namespace: &str, name_prefix: &str) -> Value {
        let mut object = self.object.clone();
        object["metadata"]["namespace"] = json!(namespace);
        object["metadata"]["name"] = json!(format!("{name_prefix}-{}", self.index));
        object
    }

    fn format_old_path(&self, namespace: &str) -> String {
        format!(
            "{}/old-{}",
            get_any_collection_path(&self.build_object(namespace, "old")),
            self.index
        )
    }

    fn store_old_object(&self, plane: &ControlPlane, namespace: &str) {
        let mut object = self.build_object(namespace, "old");
        if self.index.is_multiple_of(5) {
            object["metadata"]["annotations"][THAW_ANNOTATION] = build_thaw_value(1);
        }
        plane
            .api
            .send_json("POST", &get_any_collection_path(&object), &object)
            .assert_success();
        if self.is_deleted {
            plane
                .api
                .send("DELETE", &self.format_old_path(namespace), ())
                .assert_success();
        }
    }

    fn dry_run_create(&self, plane: &ControlPlane, namespace: &str) -> HttpResponse {
        let mut object = self.build_object(namespace, "new");
        if self.is_mirror() {
            object["metadata"]["annotations"][MIRROR_ANNOTATION] = json!("0f");
            object["spec"]["nodeName"] = json!("worker-1");
        }
        let path = format!("{}?dryRun=All", get_any_collection_path(&object));
        impersonate_user(plane, self.user).send_json("POST", &path, &object)
    }

    fn dry_run_update(&self, plane: &ControlPlane, namespace: &str) -> HttpResponse {
        let path = self.format_old_path(namespace);
        let mut stored = plane.api.get(&path).parse_json();
        let subresource = apply_edit(&mut stored, self.edit, &self.image);
        impersonate_user(plane, self.user).send_json(
            "PUT",
            &format!("{path}{subresource}?dryRun=All"),
            &stored,
        )
    }

    /// Whether `operation` must succeed while polexc is down.
    fn must_skip_webhook(&self, operation: &str) -> bool {
        let Self { object, user, .. } = self;
        let is_controller = !["dev", RESTORE_USER, NODE_USER].contains(user);
        let is_harmless = match self.edit {
            Edit::Nothing | Edit::Finalizer | Edit::LastApplied | Edit::DropRevision => true,
            Edit::Label | Edit::Annotation | Edit::ChangeRevision => self.is_custom(),
            Edit::Scale => !self.is_custom() && object["kind"] != "DaemonSet",
            _ => false,
        };
        !self.is_custom() && get_kind(object).is_child() && is_controller
            || *user == RESTORE_USER
            || operation == "create"
                && *user == NODE_USER
                && self.is_mirror()
                && object["kind"] == "Pod"
            || operation == "update" && (self.is_deleted || is_harmless)
    }
}

fn generate_cases(count: usize, has_image_volumes: bool) -> Vec<Case> {
    let strategy = (
        generate_object(),
        select(&USERS[..]),
        select(Edit::VARIANTS),
        generate_image(),
        proptest::bool::weighted(0.1),
    );
    let mut runner = create_runner(1);
    let generate_case = |index: usize| {
        let (mut object, user, edit, image, is_deleted) =
            strategy.new_tree(&mut runner).unwrap().current();
        object["metadata"]["finalizers"] = json!(["example.com/hold"]);
        if !has_image_volumes {
            get_pod_spec_mut(&mut object)["volumes"] = json!([]);
        }
        object["metadata"]["annotations"] = json!({REVISION_ANNOTATION: "1"});
        if index.is_multiple_of(2) && object["apiVersion"] == "apps/v1" {
            object["apiVersion"] = json!("argoproj.io/v1");
            object["kind"] = json!("Rollout");
        }
        Case {
            index,
            object,
            user,
            edit,
            image: image.to_string(),
            is_deleted,
        }
    };
    (0..count).map(generate_case).collect()
}

fn format_ledger() -> String {
    let all_images = "app+nginx+reg:5000/app+a/latest/b+auto";
    let format_entries = |namespace| {
        [
            format_active_entry(namespace, "rollout/web@app"),
            format_active_entry(namespace, "deploy/old-*@nginx"),
            format_active_entry(namespace, &format!("sts/new-*@{all_images}")),
            format_active_entry(namespace, &format!("cj/old-*@{all_images}")),
            format_entry(namespace, "web", "2020-01-01"),
        ]
    };
    NAMESPACES.map(format_entries).concat().concat()
}

fn register_webhooks(plane: &ControlPlane, server: &Server, values: &str) {
    for namespace in NAMESPACES {
        let port = if namespace == "down" {
            free_port()
        } else {
            server.port
        };
        let mut webhook = chart::render_webhook(
            plane,
            port,
            &format!("--set trustUsers={{operator}} {values}"),
        );
        webhook["metadata"]["name"] = namespace.into();
        let entries = chart::get_webhooks_mut(&mut webhook);
        entries.retain(|entry| {
            entry["name"] == "enforce.polexc.io" || entry["name"] == "custom.polexc.io"
        });
        for entry in entries {
            // Under Ignore, a call that fails would look like one that is skipped.
            entry["failurePolicy"] = json!("Fail");
            entry["namespaceSelector"] =
                json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
            if namespace == "direct" {
                entry["matchConditions"] = json!([]);
            }
        }
        plane.register_webhook(&webhook);
        wait_until("the webhook configuration is in effect", || {
            !plane
                .dry_run_create(&build_deployment(namespace, "canary", "app"))
                .is_success()
        });
    }
}

fn compare_conditions_with_verdict(case_count: usize, flags: &str, values: &str) {
    let plane = ControlPlane::acquire();
    let cases = generate_cases(case_count, plane.has_image_volumes());
    for namespace in NAMESPACES {
        plane.create_namespace(namespace, "on");
        cases
            .iter()
            .for_each(|case| case.store_old_object(&plane, namespace));
    }
    let server = plane.start_server(&format_ledger(), &format!("--trust-user operator {flags}"));
    register_webhooks(&plane, &server, values);

    let mut outcome_counts = std::collections::BTreeMap::new();
    for case in &cases {
        let create = |namespace| case.dry_run_create(&plane, namespace);
        let update = |namespace| case.dry_run_update(&plane, namespace);
        for (operation, responses) in [
            ("create", NAMESPACES.map(create)),
            ("update", NAMESPACES.map(update)),
        ] {
            let [verdict, through_chart, while_down] =
                responses.each_ref().map(HttpResponse::classify_admission);
            assert_eq!(through_chart, verdict, "{operation} {case:?}");
            assert!(
                while_down != "admitted" || verdict == "admitted",
                "the conditions skip a request that the verdict denies: {operation} {case:?}"
            );
            assert!(
                !case.must_skip_webhook(operation) || while_down != "call_failed",
                "the request must succeed while polexc is down: {operation} {case:?}"
            );
            *outcome_counts
                .entry((case.is_custom(), operation, verdict, while_down))
                .or_insert(0) += 1;
        }
    }
    for operation in ["create", "update"] {
        for (verdict, while_down) in [
            ("admitted", "admitted"),
            ("admitted", "call_failed"),
            ("denied", "call_failed"),
        ] {
            let get_count =
                |is_custom| outcome_counts.get(&(is_custom, operation, verdict, while_down));
            assert!(
                get_count(false) >= Some(&3) && get_count(true).is_some(),
                "too few cases of one outcome: {outcome_counts:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs a control plane"]
fn conditions_match_the_verdict_with_default_values() {
    compare_conditions_with_verdict(400, "", "");
}

#[test]
#[ignore = "needs a control plane"]
fn conditions_match_the_verdict_with_a_floating_tag_and_a_pattern() {
    compare_conditions_with_verdict(
        250,
        "--floating-tag main --floating-tag *-1",
        "--set floatingTags={main,*-1}",
    );
}

#[test]
#[ignore = "needs a control plane"]
fn conditions_match_the_verdict_with_every_tag_floating() {
    compare_conditions_with_verdict(250, "--floating-tag *", "--set floatingTags={*}");
}
