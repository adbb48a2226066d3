//! Schemaless CRDs, and helpers that send the requests of their operators.

use serde_json::{Value, json};

use super::{
    control_plane::ControlPlane,
    http::{Client, HttpResponse},
    objects::{build_deployment, get_collection_path, with_owner},
    wait_until,
};

pub const CRDS_PATH: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const OPERATOR: &str = "system:serviceaccount:operators:operator";

pub const ROLLOUT: Crd = Crd::new("argoproj.io", "Rollout", "rollouts");
pub const EXPERIMENT: Crd = Crd::new("argoproj.io", "Experiment", "experiments");
pub const CLONE_SET: Crd = Crd::new("apps.kruise.io", "CloneSet", "clonesets");
pub const JOB_SET: Crd = Crd::new("jobset.x-k8s.io", "JobSet", "jobsets");
pub const SPARK_APPLICATION: Crd =
    Crd::new("spark.example", "SparkApplication", "sparkapplications");
pub const SCALED_JOB: Crd = Crd::new("keda.sh", "ScaledJob", "scaledjobs");
pub const REDIS: Crd = Crd::new("databases.example", "Redis", "redises");
pub const TASK_RUN: Crd = Crd::new("tekton.dev", "TaskRun", "taskruns");
pub const DEPLOYMENT_CONFIG: Crd =
    Crd::new("apps.openshift.io", "DeploymentConfig", "deploymentconfigs");

/// The CRDs of every pooled control plane.
pub const PREINSTALLED_CRDS: [Crd; 9] = [
    ROLLOUT,
    EXPERIMENT,
    CLONE_SET,
    JOB_SET,
    SPARK_APPLICATION,
    SCALED_JOB,
    REDIS,
    TASK_RUN,
    DEPLOYMENT_CONFIG,
];

/// A namespaced custom kind with the version `v1`.
pub struct Crd {
    group: &'static str,
    kind: &'static str,
    plural: &'static str,
}

impl Crd {
    pub const fn new(group: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self {
            group,
            kind,
            plural,
        }
    }

    pub fn format_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    pub fn build_version(name: &str, is_stored: bool) -> Value {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        json!({"name": name, "served": true, "storage": is_stored, "schema": {"openAPIV3Schema": schema}})
    }

    pub fn install(&self, plane: &ControlPlane) {
        self.install_version(plane, "v1");
    }

    pub fn install_version(&self, plane: &ControlPlane, version: &str) {
        let crd = json!({"metadata": {"name": self.format_name()}, "spec": {
            "group": self.group,
            "scope": "Namespaced",
            "names": {"kind": self.kind, "plural": self.plural},
            "versions": [Self::build_version(version, true)],
        }});
        plane
            .api
            .send_json("POST", CRDS_PATH, &crd)
            .assert_success();
        let discovery = format!("/apis/{}/{version}", self.group);
        wait_until("the CRD is served", || {
            plane.api.get(&discovery).body.contains(self.plural)
        });
    }

    pub fn format_collection_path(&self, namespace: &str) -> String {
        let Self { group, plural, .. } = self;
        format!("/apis/{group}/v1/namespaces/{namespace}/{plural}")
    }

    /// An object in the namespace `shop`.
    pub fn build_object(&self, name: &str, spec: Value) -> Value {
        json!({
            "apiVersion": format!("{}/v1", self.group),
            "kind": self.kind,
            "metadata": {"name": name, "namespace": "shop"},
            "spec": spec,
        })
    }

    pub fn create_object(&self, plane: &ControlPlane, name: &str, spec: Value) -> HttpResponse {
        let object = self.build_object(name, spec);
        plane
            .api
            .send_json("POST", &self.format_collection_path("shop"), &object)
    }
}

/// The spec of a Rollout, which is a Deployment's.
pub fn build_rollout_spec(name: &str, image: &str) -> Value {
    build_deployment("shop", name, image)["spec"].take()
}

/// The spec of a Rollout that takes its pod template from the Deployment `name`.
pub fn build_workload_ref_spec(name: &str) -> Value {
    json!({"workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}})
}

/// Sets the controller reference of `child`. `owner` must be a stored object, which has a UID.
pub fn build_child(owner: &Value, child: Value) -> Value {
    let get_string = |pointer| owner.pointer(pointer).unwrap().as_str().unwrap();
    let [version, kind, name, uid] =
        ["/apiVersion", "/kind", "/metadata/name", "/metadata/uid"].map(get_string);
    with_owner(child, version, kind, name, uid)
}

/// Impersonates `user` in `system:masters`, so only polexc can deny a request.
pub fn impersonate_user(plane: &ControlPlane, user: &str) -> Client {
    let api = plane.api.with_header("impersonate-user", user);
    api.with_header("impersonate-group", "system:masters")
}

pub fn create_as_user(plane: &ControlPlane, user: &str, object: &Value) -> HttpResponse {
    impersonate_user(plane, user).send_json("POST", &get_collection_path(object), object)
}

/// Returns the collection path of a Rollout or of an object of a built-in kind.
pub fn get_any_collection_path(object: &Value) -> String {
    match object["kind"].as_str() {
        Some("Rollout") => {
            ROLLOUT.format_collection_path(object["metadata"]["namespace"].as_str().unwrap())
        }
        _ => get_collection_path(object),
    }
}
