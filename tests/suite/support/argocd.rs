//! Argo CD's controllers, repo server and commit server on a dedicated control plane.

use std::{collections::HashMap, fs, net::TcpStream, ops::Deref, thread, time::Duration};

use serde_json::{Value, json};

use super::{
    control_plane::ControlPlane,
    objects::{format_yaml_stream, get_name},
    oci_registry::{OciRegistry, REGISTRY_PASSWORD, REGISTRY_USERNAME},
    process::{Daemon, free_port, get_polexc_path},
    wait_until_with_timeout,
    workdir::Workdir,
};

pub const API_PATH: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd";
const REFRESH_ANNOTATION: &str = "argocd.argoproj.io/refresh";
const SECRET_TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";
const ISOLATION_VARIABLE: &str = "TEST_HAS_NETWORK_NAMESPACE";

/// Runs the current test again in a network namespace that has only loopback, and calls `test` there.
pub fn run_in_network_namespace(test: impl FnOnce()) {
    let name = thread::current().name().unwrap().to_owned();
    if is_in_network_namespace() {
        return test();
    }
    rerun_in_network_namespace(&["--include-ignored", "--nocapture", "--exact", &name], &[]);
}

pub fn is_in_network_namespace() -> bool {
    std::env::var_os(ISOLATION_VARIABLE).is_some()
}

/// Runs the current executable in a network namespace that has only loopback, where it must start Argo CD.
///
/// The application controller has no flag for its metrics address, and listens on every interface.
pub fn rerun_in_network_namespace(arguments: &[&str], variables: &[(&str, &str)]) {
    let dir = Workdir::new();
    let status = dir
        .build_command(
            "unshare",
            r#"--net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh"#,
        )
        .arg(std::env::current_exe().unwrap())
        .args(arguments)
        .envs(variables.iter().copied())
        .env("POLEXC_TEST_BINARY", get_polexc_path())
        .env(ISOLATION_VARIABLE, dir.path("started"))
        .status()
        .expect("cannot start unshare");
    assert!(status.success(), "the isolated process failed: {status}");
    assert!(
        dir.path("started").exists(),
        "the isolated process did not start Argo CD"
    );
}

/// Watches the namespace `argocd`. The project `default` permits everything, and the control plane is `in-cluster`.
pub struct ArgoCd {
    /// Declared first, so that they are killed before the control plane's directory is removed.
    daemons: Vec<Daemon>,
    plane: ControlPlane,
    commit_port: u16,
}

impl Deref for ArgoCd {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl ArgoCd {
    pub fn start() -> Self {
        let marker = std::env::var_os(ISOLATION_VARIABLE)
            .expect("ArgoCd::start requires run_in_network_namespace");
        fs::write(marker, "").unwrap();
        let mut argocd = Self {
            daemons: Vec::new(),
            plane: ControlPlane::start(),
            commit_port: free_port(),
        };
        argocd.install_resources();
        argocd.start_daemons();
        argocd
    }

    fn install_resources(&self) {
        let crds = ["Application", "ApplicationSet", "AppProject"].map(build_crd);
        self.apply_manifests(&format_yaml_stream(&crds))
            .assert_success();
        self.run_kubectl("wait --for condition=Established --timeout 60s crd --all")
            .assert_success();
        self.create_namespace("argocd", "");
        let labels = json!({"app.kubernetes.io/part-of": "argocd"});
        let build_metadata = |name| json!({"name": name, "namespace": "argocd", "labels": labels});
        let objects = [
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": build_metadata("argocd-cm")}),
            json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": build_metadata("argocd-secret"),
                "stringData": {"server.secretkey": "test"},
            }),
            json!({
                "apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": build_metadata("default"),
                "spec": {
                    "sourceRepos": ["*"],
                    "destinations": [{"server": "*", "namespace": "*"}],
                    "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
                },
            }),
        ];
        self.apply_manifests(&format_yaml_stream(&objects))
            .assert_success();
    }

    fn start_daemons(&mut self) {
        let (redis_port, repository_port) = (free_port(), free_port());
        let redis = format!("127.0.0.1:{redis_port}");
        let repository = format!("127.0.0.1:{repository_port}");
        let arguments = format!("--bind 127.0.0.1 --port {redis_port} --save ''");
        self.daemons.push(Daemon::start(
            &mut self.build_command("redis-server", &arguments),
            &self.path("redis.log"),
        ));
        self.start_component(
            "repo-server",
            &format!(
                "--redis {redis} --address 127.0.0.1 --port {repository_port} --parallelismlimit 4 \
                 --metrics-address 127.0.0.1 --metrics-port {}",
                free_port()
            ),
        );
        for address in [&redis, &repository] {
            wait_for_listener(address);
        }
        self.start_component(
            "applicationset-controller",
            &format!(
                "--namespace argocd --argocd-repo-server {repository} --metrics-addr 127.0.0.1:{} \
                 --probe-addr 127.0.0.1:{} --webhook-addr 127.0.0.1:{}",
                free_port(),
                free_port(),
                free_port()
            ),
        );
        self.start_component(
            "application-controller",
            &format!(
                "--namespace argocd --repo-server {repository} --repo-server-timeout-seconds 300 --redis {redis} \
                 --app-resync 3600 --metrics-port {} --commit-server 127.0.0.1:{} --hydrator-enabled",
                free_port(), self.commit_port
            ),
        );
    }

    /// The source hydrator pushes through it. Its socket has a fixed path, so only one test may start it.
    pub fn start_commit_server(&mut self) {
        let (port, metrics_port) = (self.commit_port, free_port());
        let arguments = format!(
            "--address 127.0.0.1 --port {port} --metrics-address 127.0.0.1 --metrics-port {metrics_port}"
        );
        self.start_component("commit-server", &arguments);
        wait_for_listener(&format!("127.0.0.1:{port}"));
    }

    /// The `argocd` binary contains every component, and `ARGOCD_BINARY_NAME` selects one.
    fn start_component(&mut self, name: &str, arguments: &str) {
        let mut command = self.build_command("argocd", arguments);
        command.env("ARGOCD_BINARY_NAME", format!("argocd-{name}"));
        command.envs([
            // `in-cluster` then stands for the cluster in `KUBECONFIG`.
            ("ARGOCD_FAKE_IN_CLUSTER", "true"),
            ("ARGOCD_GPG_ENABLED", "false"),
            ("ARGOCD_SYNC_WAVE_DELAY", "0"),
            ("ARGOCD_K8S_CLIENT_QPS", "500"),
            ("GOGC", "400"),
        ]);
        for (variable, directory) in [
            ("TMPDIR", "tmp"),
            ("ARGOCD_TLS_DATA_PATH", "tls"),
            ("ARGOCD_SSH_DATA_PATH", "ssh"),
            ("ARGOCD_PLUGINSOCKFILEPATH", "plugins"),
        ] {
            fs::create_dir_all(self.path(directory)).unwrap();
            command.env(variable, self.path(directory));
        }
        command.env("ARGOCD_ASK_PASS_SOCK", self.path("askpass.sock"));
        let log_path = self.path(&format!("{name}.log"));
        self.daemons.push(Daemon::start(&mut command, &log_path));
    }

    /// Lets Argo CD pull artifacts from `registry`, and charts from its `chart_path`. It must be secured, because Argo CD
    /// runs `helm pull` only with TLS.
    pub fn add_registry(&self, registry: &OciRegistry, chart_path: &str) {
        let secrets = [
            ("oci", "repo-creds", format!("oci://{}", registry.host)),
            (
                "helm",
                "repository",
                format!("{}/{chart_path}", registry.host),
            ),
        ];
        let secrets = secrets.map(|(kind, secret_type, url)| {
            json!({
                "apiVersion": "v1", "kind": "Secret",
                "metadata": {"name": kind, "namespace": "argocd", "labels": {SECRET_TYPE_LABEL: secret_type}},
                "stringData": {
                    "type": kind, "url": url, "enableOCI": (kind == "helm").to_string(),
                    "username": REGISTRY_USERNAME, "password": REGISTRY_PASSWORD,
                },
            })
        });
        self.apply_manifests(&format_yaml_stream(&secrets))
            .assert_success();
        self.write("tls/127.0.0.1", fs::read(&registry.ca_file).unwrap());
    }

    /// Waits until every ApplicationSet is expanded and every Application has synced, except that those that match
    /// `may_fail` by name can fail instead. Returns `NAME: MESSAGE` for each that failed.
    ///
    /// An error can be transient: for example, the controller compares an Application once before it normalizes the
    /// spec. So an unexpected error is retried until the timeout, and an expected one must survive a hard refresh.
    pub fn wait_for_sync(&self, may_fail: impl Fn(&str) -> bool) -> Vec<String> {
        let mut errors = Vec::new();
        let mut refresh_counts = HashMap::new();
        wait_until_with_timeout(420, "every Application has synced", || {
            // ApplicationSets are listed first, so the Applications of an expanded one are in the second list.
            let mut objects = self.list_items(&format!("{API_PATH}/applicationsets"));
            objects.extend(self.list_items(&format!("{API_PATH}/applications")));
            errors.clear();
            let mut is_finished = true;
            for object in objects.iter().filter(|it| !is_synced(it)) {
                let error = find_error(object).filter(|_| !is_refreshing(object));
                let Some(error) = error else {
                    is_finished = false;
                    continue;
                };
                let refresh_count = refresh_counts.entry(get_path(object)).or_insert(0_u32);
                if may_fail(get_name(object)) && *refresh_count > 0 {
                    errors.push(error);
                    continue;
                }
                *refresh_count += 1;
                if *refresh_count > 1 && refresh_count.is_power_of_two() {
                    eprintln!("refresh {refresh_count} of {error}");
                }
                self.request_refresh(object);
                is_finished = false;
            }
            if !is_finished {
                // Each list is megabytes of JSON, and competes with the controllers for CPU.
                thread::sleep(Duration::from_secs(1));
            }
            is_finished
        });
        errors
    }

    /// Returns the Application after a new comparison with its sources.
    pub fn refresh_application(&self, name: &str) -> Value {
        let mut application = json!({"kind": "Application", "metadata": {"name": name}});
        self.request_refresh(&application);
        wait_until_with_timeout(300, &format!("{name} is refreshed"), || {
            application = self
                .api
                .get(&get_path(&application))
                .assert_success()
                .parse_json();
            !is_refreshing(&application)
        });
        application
    }

    /// Makes the controller read the sources of an Application or ApplicationSet again.
    fn request_refresh(&self, object: &Value) {
        let annotations = match object["kind"].as_str() {
            Some("Application") => json!({REFRESH_ANNOTATION: "hard"}),
            // Any changed annotation requeues an ApplicationSet.
            _ => json!({"example.com/refresh": fastrand::u64(..).to_string()}),
        };
        let patch = json!({"metadata": {"annotations": annotations}});
        self.api
            .send_json("PATCH", &get_path(object), &patch)
            .assert_success();
    }
}

/// Returns a cluster Secret for `plane`. Argo CD identifies a cluster by its URL, so a second Secret for one control
/// plane needs another loopback `host`.
pub fn build_cluster_secret(
    plane: &ControlPlane,
    name: &str,
    host: &str,
    mut labels: Value,
) -> Value {
    labels[SECRET_TYPE_LABEL] = "cluster".into();
    let config = json!({"bearerToken": "admin", "tlsClientConfig": {"insecure": true}});
    json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": format!("cluster-{name}"), "namespace": "argocd", "labels": labels},
        "stringData": {
            "name": name,
            "server": plane.api.base_url.replace("127.0.0.1", host),
            "config": config.to_string(),
        },
    })
}

fn wait_for_listener(address: &str) {
    wait_until_with_timeout(120, &format!("{address} accepts connections"), || {
        TcpStream::connect(address).is_ok()
    });
}

fn get_path(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap().to_lowercase();
    format!("{API_PATH}/{kind}s/{}", get_name(object))
}

/// The controller removes the annotation in the patch that writes the result of the refresh.
fn is_refreshing(object: &Value) -> bool {
    !object["metadata"]["annotations"][REFRESH_ANNOTATION].is_null()
}

/// conda-forge's package has no CRDs. The controllers decode and validate the objects themselves.
fn build_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let subresources = match kind {
        "ApplicationSet" => json!({"status": {}}),
        _ => json!({}),
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.argoproj.io")},
        "spec": {
            "group": "argoproj.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{
                "name": "v1alpha1", "served": true, "storage": true, "subresources": subresources,
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    })
}

fn iter_conditions(object: &Value) -> impl Iterator<Item = &Value> {
    let conditions = object["status"]["conditions"].as_array();
    conditions.into_iter().flatten()
}

fn is_synced(object: &Value) -> bool {
    let status = &object["status"];
    // An Application without resources is in sync without an operation.
    let is_empty = status["sync"]["status"] == "Synced" && status["resources"].is_null();
    is_empty
        || status["operationState"]["phase"] == "Succeeded"
        || iter_conditions(object)
            .any(|it| it["type"] == "ResourcesUpToDate" && it["status"] == "True")
}

fn find_error(object: &Value) -> Option<String> {
    let operation = &object["status"]["operationState"];
    let has_failed = operation["phase"] == "Failed"
        || operation["phase"] == "Error"
        || operation["retryCount"].is_number();
    let condition = iter_conditions(object)
        .find(|it| it["type"].as_str().unwrap().contains("Error") && it["status"] != "False");
    let message = &condition.or(has_failed.then_some(operation))?["message"];
    Some(format!("{}: {message}", get_name(object)))
}
