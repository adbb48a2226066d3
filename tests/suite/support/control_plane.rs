//! A real control plane on free loopback ports. It has no node, so Pods stay Pending.

use std::{collections::BTreeMap, ops::Deref};

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use super::{
    EMPTY_LEDGER,
    chart::{self, WEBHOOKS_PATH},
    http::{Client, HttpResponse},
    objects::{build_deployment, format_collection_path, get_collection_path, get_object_path},
    pool::{Controllers, PlaneLease},
    process::{CommandOutput, Daemon, free_port, run_command},
    server::Server,
    wait_until, wait_until_with_timeout,
    workdir::Workdir,
};

pub const SERVICE_ACCOUNT: &str = "system:serviceaccount:polexc:polexc";

pub struct ControlPlane {
    pub daemons: BTreeMap<&'static str, Daemon>,
    apiserver_arguments: String,
    etcd_arguments: String,
    /// Authenticated as cluster admin. The token `dev` is a user with no permissions.
    pub api: Client,
    pub(super) etcd: Client,
    dir: Workdir,
    /// Set if the daemons belong to the pool.
    lease: Option<PlaneLease>,
}

impl Deref for ControlPlane {
    type Target = Workdir;

    fn deref(&self) -> &Workdir {
        &self.dir
    }
}

impl ControlPlane {
    /// Leases a pooled control plane with no controllers. It has `PREINSTALLED_CRDS`, the chart's RBAC and no other
    /// test's objects.
    pub fn acquire() -> Self {
        Self::from_lease(PlaneLease::acquire(Controllers::Disabled))
    }

    /// Like `acquire`, with kube-controller-manager running.
    pub fn acquire_with_controllers() -> Self {
        Self::from_lease(PlaneLease::acquire(Controllers::Enabled))
    }

    fn from_lease(lease: PlaneLease) -> Self {
        let pooled = lease.get_plane();
        let dir = Workdir::new();
        dir.write("apiserver/ca.crt", pooled.read("apiserver/ca.crt"));
        let plane = Self {
            daemons: BTreeMap::new(),
            apiserver_arguments: pooled.apiserver_arguments.clone(),
            etcd_arguments: pooled.etcd_arguments.clone(),
            api: pooled.api.clone(),
            etcd: pooled.etcd.clone(),
            dir,
            lease: Some(lease),
        };
        plane.write_kubeconfig("kubeconfig", &plane.api.base_url, "admin");
        plane
    }

    /// Starts a dedicated control plane, for a test that restarts or reconfigures it, modifies its initial objects, or
    /// installs a CRD, a mutating webhook or an admission policy.
    pub fn start() -> Self {
        Self::start_on("127.0.0.1", "")
    }

    /// Logs every request except the apiserver's own to `audit.log`.
    pub fn start_with_audit_log() -> Self {
        Self::start_on(
            "127.0.0.1",
            "--audit-policy-file audit.json --audit-log-path audit.log",
        )
    }

    pub fn start_on(address: &str, extra_arguments: &str) -> Self {
        let dir = Workdir::new();
        dir.run_polexc(&format!("certs apiserver --host {address} 10.96.0.1"))
            .assert_success();
        let key = rcgen::KeyPair::generate().unwrap();
        dir.write("accounts.key", key.serialize_pem());
        dir.write("accounts.pub", key.public_key_pem());
        dir.write(
            "tokens.csv",
            "admin,admin,admin,system:masters\ndev,dev,dev\n",
        );
        let rules =
            json!([{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}]);
        let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
        dir.write("audit.json", audit.to_string());

        let port = free_port();
        let etcd = free_port();
        let peer = free_port();
        let etcd = format!("http://127.0.0.1:{etcd}");
        let peer = format!("http://127.0.0.1:{peer}");
        // The apiserver refuses to publish a loopback address as its Service's endpoint.
        let reconciler = if address == "127.0.0.1" {
            "none"
        } else {
            "lease"
        };
        let apiserver_arguments = format!(
            "--etcd-servers {etcd} --bind-address {address} --advertise-address {address} --secure-port {port} \
             --tls-cert-file apiserver/tls.crt --tls-private-key-file apiserver/tls.key --token-auth-file tokens.csv \
             --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/16 --endpoint-reconciler-type {reconciler} \
             --service-account-issuer https://localhost --service-account-key-file accounts.pub \
             --service-account-signing-key-file accounts.key --feature-gates AllAlpha=false{} {extra_arguments}",
            if has_image_volumes(&dir) {
                ",ImageVolume=true"
            } else {
                ""
            }
        );
        let api = Client::new(
            format!("https://{address}:{port}"),
            &dir.read("apiserver/ca.crt"),
        )
        .with_bearer_token("admin");
        let etcd_arguments = format!(
            "--data-dir etcd --listen-client-urls {etcd} --advertise-client-urls {etcd} \
     --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        let mut plane = Self {
            daemons: BTreeMap::new(),
            apiserver_arguments,
            etcd_arguments,
            api,
            etcd: Client::new(etcd, ""),
            dir,
            lease: None,
        };
        plane.write_kubeconfig("kubeconfig", &plane.api.base_url, "admin");
        plane.start_etcd_and_apiserver();
        plane
    }

    pub fn start_daemon(&mut self, program: &'static str, arguments: &str) {
        assert!(
            self.lease.is_none(),
            "starting {program} requires ControlPlane::start"
        );
        let daemon = Daemon::start(
            &mut self.build_command(program, arguments),
            &self.path(&format!("{program}.log")),
        );
        self.daemons.insert(program, daemon);
    }

    pub fn start_apiserver(&mut self) {
        self.start_daemon("kube-apiserver", &self.apiserver_arguments.clone());
        wait_until_with_timeout(120, "the apiserver is ready", || {
            self.api.get("/readyz").is_success()
                && self.api.get("/api/v1/namespaces/default").is_success()
        });
    }

    pub fn kill_apiserver(&mut self) {
        self.daemons
            .remove("kube-apiserver")
            .expect("no apiserver was started by this ControlPlane");
    }

    fn start_etcd_and_apiserver(&mut self) {
        self.start_daemon(
            "etcd",
            &format!("--unsafe-no-fsync {}", self.etcd_arguments),
        );
        self.start_apiserver();
    }

    /// Stops etcd and the apiserver, runs `script` in the parent of etcd's data directory, and restarts both.
    pub fn run_while_stopped(&mut self, script: &str) {
        self.kill_apiserver();
        self.daemons.remove("etcd").unwrap().terminate();
        self.run_shell(script).assert_success();
        self.start_etcd_and_apiserver();
    }

    pub fn with_controllers(mut self) -> Self {
        self.start_daemon(
            "kube-controller-manager",
            "--kubeconfig kubeconfig --secure-port 0 --leader-elect=false --use-service-account-credentials \
             --service-account-private-key-file accounts.key --root-ca-file apiserver/ca.crt --kube-api-qps 200",
        );
        wait_until_with_timeout(90, "the controllers run", || {
            self.api
                .get("/api/v1/namespaces/default/serviceaccounts/default")
                .is_success()
        });
        self
    }

    pub fn has_image_volumes(&self) -> bool {
        self.apiserver_arguments.contains("ImageVolume")
    }

    pub fn write_kubeconfig(&self, file: &str, server: &str, token: &str) {
        let cluster =
            json!({"server": server, "certificate-authority": self.path("apiserver/ca.crt")});
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token.trim()}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        });
        self.write(file, config.to_string());
    }

    #[track_caller]
    pub fn run_kubectl(&self, arguments: &str) -> CommandOutput {
        self.run_program("kubectl", arguments)
    }

    #[track_caller]
    pub fn apply_manifests(&self, manifests: &str) -> CommandOutput {
        run_command(
            &mut self.build_command("kubectl", "apply --filename -"),
            manifests,
        )
    }

    /// An empty `mode` omits the `polexc.io/enforce` label.
    #[track_caller]
    pub fn create_namespace(&self, name: &str, mode: &str) {
        let labels = if mode.is_empty() {
            json!({})
        } else {
            json!({"polexc.io/enforce": mode})
        };
        self.api
            .send_json(
                "POST",
                "/api/v1/namespaces",
                &json!({"metadata": {"name": name, "labels": labels}}),
            )
            .assert_success();
        // Pod admission requires the default ServiceAccount, and the controller that creates it may not be running.
        self.api.send_json(
            "POST",
            &format!("/api/v1/namespaces/{name}/serviceaccounts"),
            &json!({"metadata": {"name": "default"}}),
        );
    }

    /// Also finalizes the namespace, because the namespace controller may not be running.
    #[track_caller]
    pub fn delete_namespace(&self, name: &str) {
        let path = format!("/api/v1/namespaces/{name}");
        wait_until("the namespace is deleted", || {
            let mut namespace = self.api.send("DELETE", &path, ()).parse_json();
            namespace["spec"] = json!({});
            self.api
                .send_json("PUT", &format!("{path}/finalize"), &namespace);
            self.api.get(&path).status == 404
        });
    }

    /// `key` is the label name without the `polexc.io/` prefix.
    pub fn set_label(&self, namespace: &str, key: &str, value: Option<&str>) -> HttpResponse {
        let patch = json!({"metadata": {"labels": {format!("polexc.io/{key}"): value}}});
        self.api
            .send_json("PATCH", &format!("/api/v1/namespaces/{namespace}"), &patch)
    }

    pub fn get_label(&self, namespace: &str, key: &str) -> Option<String> {
        let stored = self
            .api
            .get(&format!("/api/v1/namespaces/{namespace}"))
            .parse_json();
        stored["metadata"]["labels"][format!("polexc.io/{key}")]
            .as_str()
            .map(str::to_owned)
    }

    #[track_caller]
    pub fn wait_for_label(&self, namespace: &str, key: &str, value: Option<&str>) {
        wait_until(&format!("{namespace} has {key}={value:?}"), || {
            self.get_label(namespace, key).as_deref() == value
        });
    }

    pub fn create_object(&self, object: &Value) -> HttpResponse {
        self.api
            .send_json("POST", &get_collection_path(object), object)
    }

    pub fn dry_run_create(&self, object: &Value) -> HttpResponse {
        self.api.send_json(
            "POST",
            &format!("{}?dryRun=All", get_collection_path(object)),
            object,
        )
    }

    pub fn patch_object(&self, object: &Value, patch: Value) -> HttpResponse {
        self.api
            .send_json("PATCH", &get_object_path(object), &patch)
    }

    #[track_caller]
    pub fn patch_status(&self, object: &Value, status: Value) {
        let path = format!("{}/status", get_object_path(object));
        self.api
            .send_json("PATCH", &path, &json!({"status": status}))
            .assert_success();
    }

    pub fn list_items(&self, path: &str) -> Vec<Value> {
        let response = self.api.get(path);
        // An API that is not installed yet has no items.
        if response.status == 404 {
            Vec::new()
        } else {
            response.assert_success().parse_json()["items"]
                .as_array()
                .unwrap()
                .clone()
        }
    }

    pub fn list_objects(&self, kind: BuiltInKind, namespace: &str) -> Vec<Value> {
        self.list_items(&format_collection_path(kind, namespace))
    }

    /// Replaces any webhook configuration with the same name.
    #[track_caller]
    pub fn register_webhook(&self, configuration: &Value) {
        self.api.send(
            "DELETE",
            &format!(
                "{WEBHOOKS_PATH}/{}",
                configuration["metadata"]["name"].as_str().unwrap()
            ),
            (),
        );
        self.api
            .send_json("POST", WEBHOOKS_PATH, configuration)
            .assert_success();
    }

    /// Registers the chart's webhook configuration and waits for a denial in `namespace`, which must be enforced.
    #[track_caller]
    pub fn enable_webhook(&self, server: &Server, namespace: &str, values: &str) {
        self.register_webhook(&chart::render_webhook(self, server.port, values));
        self.wait_for_denial(namespace);
    }

    #[track_caller]
    pub fn wait_for_denial(&self, namespace: &str) {
        wait_until("the webhook denies a floating image", || {
            self.dry_run_create(&build_deployment(namespace, "canary", "app:latest"))
                .is_denied()
        });
    }

    /// Installs the chart's RBAC, writes `polexc.kubeconfig` for its ServiceAccount, and returns that account's token.
    pub fn install_chart_rbac(&self) -> String {
        let token = match &self.lease {
            Some(lease) => lease.get_service_account_token().to_owned(),
            None => self.create_chart_service_account(),
        };
        self.write_kubeconfig("polexc.kubeconfig", &self.api.base_url, &token);
        token
    }

    fn create_chart_service_account(&self) -> String {
        self.create_namespace("polexc", "");
        let templates = "--set ledger='#' --show-only templates/rbac.yaml --show-only templates/serviceaccount.yaml";
        self.apply_manifests(&chart::run_helm(self, "template", templates).assert_success())
            .assert_success();
        self.run_kubectl("create token polexc --namespace polexc --duration 2h")
            .assert_success()
    }

    /// Starts a server with only the chart's permissions. An empty `ledger` means no entries.
    pub fn start_server(&self, ledger: &str, arguments: &str) -> Server {
        if !self.path("polexc.kubeconfig").exists() {
            self.install_chart_rbac();
        }
        self.write(
            "exceptions.txt",
            if ledger.is_empty() {
                EMPTY_LEDGER
            } else {
                ledger
            },
        );
        Server::start(self, &format!("--kubeconfig polexc.kubeconfig {arguments}"))
    }

    /// Starts a server and enables its webhook. The namespace `shop` must exist and be enforced.
    #[track_caller]
    pub fn start_enforcement(&self, ledger: &str) -> Server {
        let server = self.start_server(ledger, "");
        self.enable_webhook(&server, "shop", "");
        server
    }

    pub fn read_audit_log(&self) -> Vec<Value> {
        self.read("audit.log")
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect()
    }

    /// Counts the audit log's write requests from the chart's ServiceAccount.
    pub fn count_polexc_writes(&self) -> usize {
        let is_write =
            |event: &&Value| !matches!(event["verb"].as_str(), Some("get" | "list" | "watch"));
        self.read_audit_log()
            .iter()
            .filter(|event| event["user"]["username"] == SERVICE_ACCOUNT)
            .filter(is_write)
            .count()
    }
}

fn has_image_volumes(dir: &Workdir) -> bool {
    !dir.run_program("kube-apiserver", "--version")
        .assert_success()
        .contains("v1.30.")
}
