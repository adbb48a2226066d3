//! The Helm chart's rendered objects and its installation.

use serde_json::Value;

use crate::support::{
    assert_contains_all, chart::*, control_plane::ControlPlane, server::Server, wait_until,
    workdir::Workdir,
};

const MONITORING_VALUES: &str = "--set monitoring.serviceMonitor.enabled=true,monitoring.prometheusRule.enabled=true,\
                          monitoring.grafanaDashboard.enabled=true";

fn find_object<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects
        .iter()
        .find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name}"))
}

fn list_webhook_names(configuration: &Value) -> Vec<&Value> {
    let entries = configuration["webhooks"].as_array().unwrap();
    entries.iter().map(|entry| &entry["name"]).collect()
}

#[test]
#[ignore = "needs helm"]
fn rendering_is_deterministic_and_passes_check() {
    let dir = Workdir::with_lab();
    let render = || {
        run_helm(
            &dir,
            "template",
            &format!("--set-file ledger=exceptions.txt {MONITORING_VALUES}"),
        )
        .assert_success()
    };
    assert_eq!(render(), render());
    assert!(!render().contains("caBundle"));
    dir.write(
        "values.yaml",
        "{ledger: '#', image: {tag: 20261001}, excludeNamespaces: null, floatingTags: null, trustUsers: null}",
    );
    assert_contains_all(
        &run_helm(&dir, "template", "--values values.yaml").assert_success(),
        &["polexc:20261001"],
    );
    dir.run_polexc_with_stdin("check -", render())
        .assert_stderr_contains(&["1 workload checked"])
        .assert_success();
}

#[test]
#[ignore = "needs helm"]
fn null_exclusions_mean_the_default_and_an_empty_list_means_none() {
    let dir = Workdir::new();
    for (value, excluded) in [("null", "kube-system,polexc"), ("[]", "polexc")] {
        dir.write("values.yaml", format!("excludeNamespaces: {value}"));
        let rendered =
            run_helm(&dir, "template", "--set ledger='#' --values values.yaml").assert_success();
        assert_contains_all(&rendered, &[&format!("--exclude-namespace={excluded}\n")]);
    }
}

#[test]
#[ignore = "needs helm"]
fn invalid_values_are_rejected() {
    let cases = [
        ("", "exactly one of"),
        ("--set ledger=", "is empty"),
        ("--set ledger='#',scopePath=scope.txt", "polexc values"),
        ("--set ledger='#',labelsOnly=true", "exactly one of"),
        ("--set ledger='#',replicas=3", "replicas"),
        ("--set ledger='#',image.tag=latest", "floats"),
        ("--set ledger='#',image.tag=null", "floats"),
        ("--set 'ledgerFiles.scope\\.txt=shop'", "not a ledger file"),
        ("--set ledger='#',hostNetwork=true", "another port"),
        (
            "--set ledger='#',tls.mode=secret,tls.secretName=mine",
            "tls.caBundle",
        ),
        ("--set \"ledger=#,floatingTags={a')}\"", "floatingTags"),
    ];
    for (values, expected_error) in cases {
        run_helm(&Workdir::new(), "template", values)
            .assert_exit_code(1)
            .assert_stderr_contains(&[expected_error]);
    }
}

#[test]
#[ignore = "needs helm"]
fn cert_manager_and_monitoring_objects_reference_rendered_objects() {
    let objects = render_objects(
        &Workdir::new(),
        &format!("--set ledger='#',tls.mode=cert-manager {MONITORING_VALUES}"),
    );
    let get_string = |value: &Value| value.as_str().unwrap().to_owned();
    let certificate = &find_object(&objects, "Certificate", "polexc")["spec"];
    let issuer = find_object(
        &objects,
        "Issuer",
        &get_string(&certificate["issuerRef"]["name"]),
    );
    assert_eq!(
        issuer["spec"]["ca"]["secretName"],
        find_object(&objects, "Certificate", "polexc-ca")["spec"]["secretName"]
    );
    let pod = &find_object(&objects, "Deployment", "polexc")["spec"]["template"]["spec"];
    assert_eq!(
        pod["volumes"][0]["secret"]["secretName"],
        certificate["secretName"]
    );
    let webhook = find_object(&objects, "ValidatingWebhookConfiguration", "polexc");
    assert_eq!(
        webhook["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "polexc/polexc"
    );

    let endpoint = &find_object(&objects, "ServiceMonitor", "polexc")["spec"]["endpoints"][0];
    assert_eq!(
        endpoint["tlsConfig"]["serverName"],
        certificate["dnsNames"][0]
    );
    find_object(
        &objects,
        "Secret",
        &get_string(&endpoint["authorization"]["credentials"]["name"]),
    );
    assert_eq!(
        find_object(&objects, "PrometheusRule", "polexc")["spec"]["groups"][0]["name"],
        "polexc"
    );
    assert_contains_all(
        &get_string(&find_object(&objects, "ConfigMap", "polexc-grafana")["data"]["polexc.json"]),
        &["polexc_debt"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn every_variant_installs_under_the_restricted_profile_except_host_network() {
    let plane = ControlPlane::start();
    plane.create_namespace("polexc", "");
    plane
        .run_kubectl("label ns polexc pod-security.kubernetes.io/warn=restricted")
        .assert_success();
    let upgrade = |values: &str| run_helm(&plane, "upgrade --install", values).assert_exit_code(0);
    for values in [
        "ledger='#',networkPolicy.enabled=true,limit=0",
        "labelsOnly=true,scope=shop",
        "existingConfigMap=mine",
        "ledger='#'",
    ] {
        let output = upgrade(&format!("--set {values}"));
        assert!(!output.stderr.contains("PodSecurity"), "{}", output.stderr);
        assert_contains_all(&output.stdout, &["Nothing is enforced"]);
        // Webhook order matters, so an upgrade must insert new webhooks at their rendered index, not append them.
        let rendered = render_objects(&plane, &format!("--set {values}"));
        assert_eq!(
            list_webhook_names(
                &plane
                    .api
                    .get(&format!("{WEBHOOKS_PATH}/polexc"))
                    .parse_json()
            ),
            list_webhook_names(find_object(
                &rendered,
                "ValidatingWebhookConfiguration",
                "polexc"
            ))
        );
    }
    upgrade("--set ledger='#',hostNetwork=true,port=9443").assert_stderr_contains(&["PodSecurity"]);
}

#[test]
#[ignore = "needs a control plane"]
fn service_account_has_minimal_permissions() {
    let plane = ControlPlane::acquire();
    plane.install_chart_rbac();
    let is_allowed = |request: &str| {
        plane
            .run_kubectl(&format!(
                "auth can-i {request} --as system:serviceaccount:polexc:polexc"
            ))
            .exit_code
            == 0
    };
    assert!(is_allowed("update secret/polexc-tls -n polexc") && is_allowed("patch namespaces"));
    let denied = [
        "list secrets -A",
        "get secret/other -n polexc",
        "create secrets -n polexc",
        "patch deployments -A",
        "patch validatingwebhookconfiguration/other",
    ];
    assert!(!denied.into_iter().any(is_allowed));
}

#[test]
#[ignore = "needs helm"]
fn a_limit_does_not_change_the_deployment() {
    let dir = Workdir::new();
    for source in ["ledger='#'", "existingConfigMap=mine"] {
        let render = |limits: &str| {
            let values = format!("--set {source},clusterName=prod{limits}");
            find_object(&render_objects(&dir, &values), "Deployment", "polexc").clone()
        };
        assert_eq!(
            render(",limit=3,clusters.prod.limit=2"),
            render(",limit=4"),
            "{source}"
        );
    }
}

#[test]
#[ignore = "needs helm"]
fn a_limit_in_the_values_must_be_in_the_existing_config_map() {
    let dir = Workdir::with_lab();
    let objects = render_objects(&dir, "--set existingConfigMap=mine,limit=3");
    let deployment = find_object(&objects, "Deployment", "polexc").to_string();
    assert!(deployment.contains("--require-limit"), "{deployment}");

    dir.write("polexc.yaml", "limit: 3\n");
    let server = Server::start(&dir, "--from cluster.yaml --require-limit");
    dir.write("polexc.yaml", "# none\n");
    wait_until("/debt names the missing limit", || {
        let response = server.http.get("/debt");
        response.status == 503 && response.body.contains("ConfigMap's polexc.yaml")
    });
}
