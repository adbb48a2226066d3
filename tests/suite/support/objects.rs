//! Builds workload objects of any built-in kind, and AdmissionReviews for them.

use polexc::image::ImageReference;
use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

pub const DIGEST: &str = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

pub fn build_containers(prefix: &str, images: &[&str]) -> Value {
    let build_container = |(index, image)| json!({"name": format!("{prefix}{index}"), "image": image, "imagePullPolicy": "IfNotPresent"});
    images.iter().enumerate().map(build_container).collect()
}

pub fn build_workload(kind: BuiltInKind, namespace: &str, name: &str, images: &[&str]) -> Value {
    let labels =
        json!({"app": polexc::util::text::format_sha256(format!("{}/{name}", kind.name()), 12)});
    let restart_policy = if [BuiltInKind::JOB, BuiltInKind::CRON_JOB].contains(&kind) {
        "Never"
    } else {
        "Always"
    };
    let pod = json!({"containers": build_containers("c", images), "restartPolicy": restart_policy, "terminationGracePeriodSeconds": 0});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = match kind {
        BuiltInKind::POD => pod,
        BuiltInKind::JOB => json!({"template": template}),
        BuiltInKind::CRON_JOB => {
            json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template}}})
        }
        BuiltInKind::REPLICATION_CONTROLLER => json!({"selector": labels, "template": template}),
        _ => json!({"selector": {"matchLabels": labels}, "template": template}),
    };
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec})
}

pub fn build_deployment(namespace: &str, name: &str, image: &str) -> Value {
    build_workload(BuiltInKind::DEPLOYMENT, namespace, name, &[image])
}

pub fn get_name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn get_kind(object: &Value) -> BuiltInKind {
    BuiltInKind::from_group_and_name("", object["kind"].as_str().unwrap()).unwrap()
}

pub fn get_pod_spec_mut(object: &mut Value) -> &mut Value {
    match get_kind(object) {
        BuiltInKind::POD => &mut object["spec"],
        BuiltInKind::CRON_JOB => &mut object["spec"]["jobTemplate"]["spec"]["template"]["spec"],
        _ => &mut object["spec"]["template"]["spec"],
    }
}

pub fn with_owner(
    mut object: Value,
    api_version: &str,
    kind: &str,
    name: &str,
    uid: &str,
) -> Value {
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}]);
    object
}

pub fn format_collection_path(kind: BuiltInKind, namespace: &str) -> String {
    let root = if kind.api_version() == "v1" {
        "api"
    } else {
        "apis"
    };
    format!(
        "/{root}/{}/namespaces/{namespace}/{}",
        kind.api_version(),
        kind.plural()
    )
}

pub fn get_collection_path(object: &Value) -> String {
    format_collection_path(
        get_kind(object),
        object["metadata"]["namespace"].as_str().unwrap(),
    )
}

pub fn get_object_path(object: &Value) -> String {
    format!("{}/{}", get_collection_path(object), get_name(object))
}

pub fn build_review(object: &Value, old: Option<&Value>, user: &str) -> Value {
    let group = polexc::workload::kind::get_api_group(object["apiVersion"].as_str().unwrap());
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "the-uid",
        "kind": {"group": group, "version": "v1", "kind": object["kind"]},
        "namespace": object["metadata"]["namespace"].as_str().unwrap_or_default(),
        "name": object["metadata"]["name"].as_str().unwrap_or_default(),
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "userInfo": {"username": user},
        "object": object,
        "oldObject": old,
    }})
}

/// Formats `objects` as JSON documents in one YAML stream.
pub fn format_yaml_stream<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects
        .into_iter()
        .map(|object| format!("---\n{object:#}\n"))
        .collect()
}

/// Builds a Pod of the StatefulSet `owner` whose status reports `digest` for `image`.
pub fn build_running_pod(
    namespace: &str,
    owner: &str,
    index: usize,
    image: &str,
    digest: &str,
) -> Value {
    let pod = build_workload(
        BuiltInKind::POD,
        namespace,
        &format!("{owner}-{index}"),
        &[image],
    );
    let mut pod = with_owner(pod, "apps/v1", "StatefulSet", owner, owner);
    let container = json!({"name": "c0", "image": image, "imageID": format!("{}@{digest}", ImageReference::parse(image).name)});
    pod["status"] = json!({"phase": "Running", "containerStatuses": [container]});
    pod
}

/// Sets a thaw annotation that expires `hours` from now.
pub fn with_thaw(mut object: Value, hours: i64, ticket: &str) -> Value {
    let until = chrono::Utc::now() + chrono::TimeDelta::hours(hours);
    object["metadata"]["annotations"] =
        json!({"polexc.io/thawed": format!("{} {ticket}", until.to_rfc3339())});
    object
}
