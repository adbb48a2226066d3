//! Control planes that are reused between tests, because a start costs about 3 s of CPU.
//!
//! A test has exclusive use of its control plane, so it can use fixed names, register the chart's webhook
//! configuration and assert on cluster-wide reports. The pool therefore grows to at most one control plane per test
//! thread and per `Controllers` value. When a lease is dropped, every object that the test created is deleted directly
//! in etcd, which covers all kinds and waits for neither finalizers nor the namespace controller.

use std::{
    collections::BTreeMap,
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{
    chart::WEBHOOKS_PATH, control_plane::ControlPlane, custom::PREINSTALLED_CRDS, wait_until,
};

/// The default of etcd's `--max-txn-ops`.
const MAX_TRANSACTION_OPERATIONS: usize = 128;
/// Resources that the apiserver or the garbage collector keeps using for some time after their deletion.
const UNRESETTABLE_RESOURCES: [&str; 3] = [
    "customresourcedefinitions",
    "mutatingwebhookconfigurations",
    "validatingadmissionpolicies",
];
/// Initial objects under these etcd prefixes are checked for modification. Controllers update some of the others.
const IMMUTABLE_PREFIXES: [&str; 2] = ["/registry/namespaces/", "/registry/clusterrolebindings/"];

static IDLE_PLANES: Mutex<Vec<PooledPlane>> = Mutex::new(Vec::new());

/// Whether kube-controller-manager runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Controllers {
    Enabled,
    Disabled,
}

struct PooledPlane {
    plane: ControlPlane,
    controllers: Controllers,
    service_account_token: String,
    /// The `mod_revision` of each etcd key before the first test.
    initial_revisions: BTreeMap<String, Value>,
    _directory_watchdog: Child,
}

impl PooledPlane {
    fn start(controllers: Controllers) -> Self {
        let mut plane = ControlPlane::start();
        let directory_watchdog = spawn_directory_watchdog(&plane);
        for crd in PREINSTALLED_CRDS {
            crd.install(&plane);
        }
        let service_account_token = plane.install_chart_rbac();
        if controllers == Controllers::Enabled {
            plane = plane.with_controllers();
            wait_for_namespace_defaults(&plane);
        }
        Self {
            initial_revisions: list_revisions(&plane),
            plane,
            controllers,
            service_account_token,
            _directory_watchdog: directory_watchdog,
        }
    }

    fn list_created_keys(&self) -> Vec<String> {
        let keys = list_revisions(&self.plane).into_keys();
        keys.filter(|key| !self.initial_revisions.contains_key(key))
            .collect()
    }

    fn assert_resettable(&self) {
        let revisions = list_revisions(&self.plane);
        let modified = self.initial_revisions.iter().filter(|(key, revision)| {
            IMMUTABLE_PREFIXES
                .iter()
                .any(|prefix| key.starts_with(prefix))
                && revisions.get(*key) != Some(revision)
        });
        let unresettable = revisions.iter().filter(|(key, _)| {
            UNRESETTABLE_RESOURCES
                .iter()
                .any(|resource| key.contains(resource))
                && !self.initial_revisions.contains_key(*key)
        });
        let keys: Vec<_> = modified.chain(unresettable).map(|(key, _)| key).collect();
        assert!(
            keys.is_empty(),
            "a pooled control plane cannot undo writes to {keys:?}; use ControlPlane::start"
        );
    }

    fn reset(&self) {
        self.assert_resettable();
        delete_keys(&self.plane, &self.list_created_keys());
        wait_for_webhook_cache(&self.plane);
        // A controller may have created an object before it observed the deletion of the owner.
        wait_until("etcd has only the initial keys", || {
            let keys = self.list_created_keys();
            delete_keys(&self.plane, &keys);
            keys.is_empty()
        });
    }
}

/// Exclusive use of a pooled control plane.
pub struct PlaneLease(Option<Box<PooledPlane>>);

impl PlaneLease {
    pub fn acquire(controllers: Controllers) -> Self {
        let idle = IDLE_PLANES
            .lock()
            .unwrap()
            .extract_if(.., |pooled| pooled.controllers == controllers)
            .next();
        Self(Some(Box::new(
            idle.unwrap_or_else(|| PooledPlane::start(controllers)),
        )))
    }

    pub fn get_plane(&self) -> &ControlPlane {
        &self.0.as_ref().unwrap().plane
    }

    pub fn get_service_account_token(&self) -> &str {
        &self.0.as_ref().unwrap().service_account_token
    }
}

impl Drop for PlaneLease {
    fn drop(&mut self) {
        // After a failure the state is unknown, so the control plane is stopped, which also prints its logs.
        if let Some(pooled) = self.0.take()
            && !std::thread::panicking()
        {
            pooled.reset();
            IDLE_PLANES.lock().unwrap().push(*pooled);
        }
    }
}

/// Statics are never dropped, so a child process removes the directory when its stdin closes at process exit. The
/// delay lets each `Daemon`'s watchdog kill its process first.
fn spawn_directory_watchdog(plane: &ControlPlane) -> Child {
    Command::new("sh")
        .args([
            "-c",
            r#"trap '' INT TERM; read -r _; sleep 1; rm -rf -- "$0""#,
        ])
        .arg(plane.path(""))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

/// Controllers recreate these objects, so they must be among the initial keys.
fn wait_for_namespace_defaults(plane: &ControlPlane) {
    let namespace_count = plane.list_items("/api/v1/namespaces").len();
    for (resource, name) in [
        ("serviceaccounts", "default"),
        ("configmaps", "kube-root-ca.crt"),
    ] {
        let path = format!("/api/v1/{resource}?fieldSelector=metadata.name={name}");
        wait_until(&format!("every namespace has {resource}/{name}"), || {
            plane.list_items(&path).len() == namespace_count
        });
    }
}

/// Returns the `mod_revision` of each object's key, except in `kube-system`, where the control plane keeps its own state.
fn list_revisions(plane: &ControlPlane) -> BTreeMap<String, Value> {
    let request = json!({
        "key": BASE64_STANDARD.encode("/registry/"),
        "range_end": BASE64_STANDARD.encode("/registry0"),
        "keys_only": true,
    });
    let response = plane
        .etcd
        .send_json("POST", "/v3/kv/range", &request)
        .assert_success()
        .parse_json();
    let parse_pair = |pair: &Value| {
        let key = BASE64_STANDARD
            .decode(pair["key"].as_str().unwrap())
            .unwrap();
        (
            String::from_utf8(key).unwrap(),
            pair["mod_revision"].clone(),
        )
    };
    let pairs = response["kvs"].as_array().unwrap().iter().map(parse_pair);
    pairs
        .filter(|(key, _)| !key.contains("/kube-system/"))
        .collect()
}

fn delete_keys(plane: &ControlPlane, keys: &[String]) {
    for chunk in keys.chunks(MAX_TRANSACTION_OPERATIONS) {
        let operations: Value = chunk
            .iter()
            .map(|key| json!({"request_delete_range": {"key": BASE64_STANDARD.encode(key)}}))
            .collect();
        plane
            .etcd
            .send_json("POST", "/v3/kv/txn", &json!({"success": operations}))
            .assert_success();
    }
}

/// The apiserver observes webhook configurations in order, so once a new one is in effect, all earlier deletions are
/// too. The new one matches only the probe request, and the caller deletes it.
fn wait_for_webhook_cache(plane: &ControlPlane) {
    let labels = json!({"example.com/barrier": fastrand::u64(..).to_string()});
    let configuration = json!({
        "metadata": {"name": "barrier"},
        "webhooks": [{
            "name": "barrier.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            // The apiserver's own certificate is untrusted without a `caBundle`, so the call fails immediately.
            "clientConfig": {"url": plane.api.base_url},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}],
            "objectSelector": {"matchLabels": labels},
        }],
    });
    plane
        .api
        .send_json("POST", WEBHOOKS_PATH, &configuration)
        .assert_success();
    let probe = json!({"metadata": {"name": "probe", "labels": labels}});
    wait_until("the barrier webhook is called", || {
        let response = plane.api.send_json(
            "POST",
            "/api/v1/namespaces/default/configmaps?dryRun=All",
            &probe,
        );
        response.body.contains("failed calling webhook")
    });
}
