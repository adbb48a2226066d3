//! Renders the chart's objects, for servers that run outside a Pod.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{ROOT, process::CommandOutput, workdir::Workdir};

pub const WEBHOOKS_PATH: &str =
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";

pub fn run_helm(dir: &Workdir, subcommand: &str, arguments: &str) -> CommandOutput {
    dir.run_program(
        "helm",
        &format!("{subcommand} polexc '{ROOT}/charts/polexc' --namespace polexc {arguments}"),
    )
}

pub fn render_objects(dir: &Workdir, arguments: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(&run_helm(dir, "template", arguments).assert_success()).unwrap()
}

/// The chart's webhook configuration, with a loopback URL in place of the Service.
pub fn render_webhook(dir: &Workdir, port: u16, values: &str) -> Value {
    let mut configuration = render_objects(
        dir,
        &format!("--set ledger='#' --show-only templates/webhook.yaml {values}"),
    )
    .remove(0);
    for entry in get_webhooks_mut(&mut configuration) {
        let path = entry["clientConfig"]["service"]["path"].as_str().unwrap();
        let ca = BASE64_STANDARD.encode(dir.read("certs/ca.crt"));
        entry["clientConfig"] =
            json!({"url": format!("https://127.0.0.1:{port}{path}"), "caBundle": ca});
    }
    configuration
}

pub fn get_webhooks_mut(configuration: &mut Value) -> &mut Vec<Value> {
    configuration["webhooks"].as_array_mut().unwrap()
}
