//! The script of examples/ci/github-reminders.yaml, with a webhook on loopback.

use chrono::{Days, Utc};
use serde_json::Value;

use crate::support::{
    ROOT, assert_contains_all, format_active_entry, format_entry,
    http_server::{HttpResponse, HttpServer},
    objects::build_deployment,
    process::CommandOutput,
    workdir::Workdir,
};

/// `pay` has an expired line, `shop` a due one, and `web` neither.
fn write_repository() -> Workdir {
    let dir = Workdir::new();
    dir.write(
        "polexc.yaml",
        "teams: {pay: {namespaces: [pay]}, shop: {namespaces: [shop]}, web: {namespaces: [web]}}",
    );
    let due_date = Utc::now().date_naive() + Days::new(10);
    dir.write(
        "exceptions/pay.txt",
        format_entry("pay", "batch", "2020-01-01"),
    );
    dir.write(
        "exceptions/shop.txt",
        format!("shop|cart|@owner|{due_date}|OPS-1|a \"quoted\" $(reason)\n")
            + &format_active_entry("shop", "later"),
    );
    dir.write("exceptions/web.txt", format_active_entry("web", "site"));
    dir.write(
        "apps.yaml",
        build_deployment("shop", "unmanaged", "app").to_string(),
    );
    dir
}

/// Returns the script's output and the posted messages.
fn run_script(dir: &Workdir, response_status: u16) -> (CommandOutput, Vec<Value>) {
    let server = HttpServer::start();
    server.set_response("/hook", HttpResponse::new(response_status, ""));
    let text =
        std::fs::read_to_string(format!("{ROOT}/examples/ci/github-reminders.yaml")).unwrap();
    let workflow: Value = serde_saphyr::from_str(&text).unwrap();
    let steps = workflow["jobs"]["remind"]["steps"].as_array().unwrap();
    let script = steps.iter().find_map(|step| step["run"].as_str()).unwrap();
    let output = dir.run_shell(&format!("WEBHOOK_URL={}/hook\n{script}", server.url));
    let requests = server.take_requests().into_iter();
    let messages = requests.map(|request| serde_json::from_slice(&request.body).unwrap());
    (output, messages.collect())
}

#[test]
#[ignore = "needs curl and jq"]
fn each_team_gets_only_its_expired_and_due_lines() {
    let (output, messages) = run_script(&write_repository(), 200);
    output.assert_success();
    let [pay, shop] = &messages[..] else {
        panic!("expected 2 messages: {messages:?}");
    };
    assert_eq!([&pay["channel"], &shop["channel"]], ["pay", "shop"]);
    assert_contains_all(
        pay["text"].as_str().unwrap(),
        &["| EXPIRED | `pay/batch` |"],
    );
    let text = shop["text"].as_str().unwrap();
    assert_contains_all(text, &["| DUE | `shop/cart` |", "`a \"quoted\" $(reason)`"]);
    for unexpected in ["pay/batch", "later", "unmanaged"] {
        assert!(!text.contains(unexpected), "{text}");
    }
}

#[test]
#[ignore = "needs curl and jq"]
fn a_rejected_post_or_an_invalid_ledger_fails_the_job() {
    let dir = write_repository();
    let (output, messages) = run_script(&dir, 404);
    output
        .assert_exit_code(1)
        .assert_stderr_contains(&["reminder for pay", "reminder for shop"]);
    assert_eq!(messages.len(), 2);

    dir.write("exceptions/web.txt", "invalid");
    let (output, messages) = run_script(&dir, 200);
    output
        .assert_exit_code(1)
        .assert_stderr_contains(&["web.txt:1"]);
    assert!(messages.is_empty());
}
