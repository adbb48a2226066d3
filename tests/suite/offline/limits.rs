//! Boundary tests of each size limit and timeout. Commands run with resource limits on memory and CPU time.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::Arc,
};

use indoc::formatdoc;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde_json::json;

use super::snapshot::{assert_output, assert_outputs};
use crate::support::{
    assert_contains_all, format_active_entry, lab::serve_lab, objects::*, process::CommandOutput,
    server::Server, workdir::Workdir,
};

const MIB: usize = 1 << 20;

fn run_with_resource_limits(dir: &Workdir, command: &str) -> CommandOutput {
    dir.run_shell(&format!(
        "ulimit -d 300000 -t 60; RAYON_NUM_THREADS=2 polexc {command}"
    ))
}

fn build_review_of_size(bytes: usize) -> String {
    let mut object = build_deployment("polexc-pay", "web", "app:1");
    object["metadata"]["annotations"] = json!({"padding": "PADDING"});
    let body = build_review(&object, None, "dev").to_string();
    body.replace("PADDING", &"x".repeat(bytes + "PADDING".len() - body.len()))
}

fn open_connection(server: &Server) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    stream
        .set_read_timeout(Some(std::time::Duration::from_secs(60)))
        .unwrap();
    stream
}

/// Sends the headers of a review of this length, and none of its body.
fn send_review_headers(dir: &Workdir, server: &Server, length: usize) -> impl Read + Write + use<> {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(dir.path("certs/ca.crt")).unwrap())
        .unwrap();
    #[allow(deprecated)]
    let config = rustls::ClientConfig::builder()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connection =
        rustls::ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut stream = rustls::StreamOwned::new(connection, open_connection(server));
    write!(
        stream,
        "POST /validate HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n\r\n"
    )
    .unwrap();
    stream.flush().unwrap();
    stream
}

fn read_status_line(stream: &mut impl Read) -> String {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start).into_owned()
}

#[test]
fn the_review_size_limit_is_32_mib() {
    let (dir, server) = serve_lab("");
    let reply = server
        .https
        .send("POST", "/validate", build_review_of_size(32 * MIB));
    assert_contains_all(&reply.assert_status(200), &["\"allowed\":true"]);
    assert_eq!(
        read_status_line(&mut send_review_headers(&dir, &server, 32 * MIB + 1)),
        "HTTP/1.1 413"
    );
}

fn build_nested_arrays(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn a_skipped_review_field_has_no_depth_limit() {
    let (_dir, server) = serve_lab("");
    let body = build_review_of_size(1000).replacen(
        '{',
        &format!("{{\"deep\": {},", build_nested_arrays(MIB)),
        1,
    );
    assert_contains_all(
        &server
            .https
            .send("POST", "/validate", body)
            .assert_status(200),
        &["\"allowed\":true"],
    );
}

#[test]
fn a_deeply_nested_custom_spec_is_unreadable() {
    let (_dir, server) = serve_lab("");
    let mut rollout = build_deployment("polexc-pay", "web", "app:1");
    rollout["apiVersion"] = json!("argoproj.io/v1alpha1");
    rollout["kind"] = json!("Rollout");
    rollout["spec"]["deep"] = json!("DEEP");
    let body = build_review(&rollout, None, "dev")
        .to_string()
        .replace("\"DEEP\"", &build_nested_arrays(MIB));
    server
        .https
        .send("POST", "/validate", body)
        .assert_status(200);
    assert_eq!(
        server.get_metric(r#"polexc_reviews_total{decision="deny",reason="unreadable"}"#),
        Some(1.0)
    );
}

#[test]
#[ignore = "slow, and reads /proc"]
fn stalled_connections_do_not_block_admission_or_exhaust_memory() {
    rlimit::increase_nofile_limit(4096).unwrap();
    let (dir, server) = serve_lab("");
    let open_stalled_connection = |_| {
        let mut stream = send_review_headers(&dir, &server, 65_000);
        stream.write_all(&[b' '; 64_000]).unwrap();
        stream
    };
    let _stalled: Vec<_> = (0..1450).map(open_stalled_connection).collect();
    assert!(
        server.is_admitted("polexc-pay", "pay-batch") && !server.is_admitted("polexc-pay", "other")
    );
    let peak_rss_kib = server.daemon.read_proc_status("VmHWM");
    assert!(peak_rss_kib < 110 << 10, "{peak_rss_kib} KiB");
}

#[test]
fn a_stalled_handshake_or_review_times_out() {
    let (dir, server) = serve_lab("--timeout review=1");
    let mut handshake = open_connection(&server);
    handshake.write_all(&[0x16, 3, 1, 2]).unwrap();
    assert_eq!(
        read_status_line(&mut send_review_headers(&dir, &server, 5000)),
        "HTTP/1.1 408"
    );
    assert_eq!(handshake.read(&mut [0; 16]).unwrap(), 0);
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn large_reviews_do_not_block_admission_or_exceed_the_chart_memory_limit() {
    let (_dir, server) = serve_lab("");
    let huge = build_review_of_size(30 * MIB);
    std::thread::scope(|scope| {
        let send = || server.https.send("POST", "/validate", &huge).status;
        let senders: Vec<_> = (0..10).map(|_| scope.spawn(send)).collect();
        while !senders.iter().all(|sender| sender.is_finished()) {
            assert!(
                server.is_admitted("polexc-pay", "pay-batch")
                    && !server.is_admitted("polexc-pay", "other")
            );
        }
        assert!(
            senders
                .into_iter()
                .any(|sender| sender.join().unwrap() == 200)
        );
    });
    let peak_rss_kib = server.daemon.read_proc_status("VmHWM");
    assert!(peak_rss_kib < 256 << 10, "{peak_rss_kib} KiB");
}

#[test]
#[ignore = "slow"]
fn the_ledger_size_limit_is_16_mib() {
    let dir = Workdir::new();
    let mut text: String = (0..1000)
        .map(|index| {
            format_active_entry("shop", &format!("w{index}")).replace("only", &"x".repeat(16_000))
        })
        .collect();
    text += &"#".repeat(16 * MIB - text.len());
    dir.write("exceptions.txt", &text);
    assert_eq!(
        run_with_resource_limits(&dir, "expiry")
            .assert_success()
            .lines()
            .count(),
        1000
    );
    dir.write("exceptions.txt", text + "#");
    assert_outputs!(["expiry", "expiry /dev/zero"].map(|arguments| (
        arguments,
        run_with_resource_limits(&dir, arguments).assert_exit_code(2)
    )));
}

#[test]
#[ignore = "slow"]
fn a_ledger_line_with_millions_of_fields_is_rejected() {
    let dir = Workdir::new();
    dir.write("exceptions.txt", "|".repeat(15 * MIB) + "x");
    assert_output!(run_with_resource_limits(&dir, "expiry").assert_exit_code(2));
}

/// A YAML sequence in which each of `level_count` items has 9 aliases of the previous item.
fn build_nested_aliases(level_count: usize) -> String {
    let levels: String = (1..=level_count)
        .map(|level| format!("- &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)))
        .collect();
    format!("- &a0 [x]\n{levels}")
}

#[test]
fn the_alias_expansion_limit_is_shared_by_all_documents() {
    let dir = Workdir::new();
    let document = formatdoc! {"
        ---
        apiVersion: v1
        kind: Pod
        spec:
        {}",
        build_nested_aliases(4)
    };
    dir.write("aliases.yaml", document.repeat(41_000 / document.len()));
    let mut output = dir
        .run_shell("ulimit -d 300000 -t 5; RAYON_NUM_THREADS=2 polexc check aliases.yaml")
        .assert_exit_code(2);
    // The earlier lines are one error for each document that was parsed before the limit was reached.
    output.stderr = output.stderr.lines().last().unwrap().to_owned();
    assert_output!(output);
}

#[test]
fn the_manifest_size_limit_is_1_gib() {
    let dir = Workdir::new();
    let file = std::fs::File::create(dir.path("huge.yaml")).unwrap();
    file.set_len((1 << 30) + 1).unwrap();
    assert_output!(run_with_resource_limits(&dir, "check huge.yaml").assert_exit_code(2));
}

#[test]
fn the_manifest_depth_limit_is_128() {
    let dir = Workdir::new();
    assert_outputs!(
        [(128, 0), (129, 2), (100_000, 2)].map(|(depth, exit_code)| {
            let manifest = formatdoc! {"
            apiVersion: v1
            kind: Secret
            spec: {}",
                build_nested_arrays(depth - 1)
            };
            dir.write("deep.yaml", manifest);
            (
                depth,
                run_with_resource_limits(&dir, "check deep.yaml").assert_exit_code(exit_code),
            )
        })
    );
}

#[test]
fn exponential_alias_expansion_is_rejected() {
    let dir = Workdir::new();
    dir.write(
        "nested.yaml",
        format!("spec:\n{}", build_nested_aliases(11)),
    );
    assert_output!(run_with_resource_limits(&dir, "check nested.yaml").assert_exit_code(2));
}

#[test]
fn many_aliases_of_a_large_scalar_are_rejected() {
    let dir = Workdir::new();
    dir.write(
        "wide.yaml",
        format!("a: &a {}\nspec: [{}]", "x".repeat(MIB), "*a,".repeat(5000)),
    );
    assert_output!(run_with_resource_limits(&dir, "check wide.yaml").assert_exit_code(2));
}

#[test]
fn aliased_containers_count_toward_the_expansion_limit() {
    let dir = Workdir::new();
    let [containers, pods] = ["*a,", "*b,"].map(|alias| alias.repeat(100));
    // One such document is below the limit.
    let document = formatdoc! {"
        ---
        x: [&a {{image: a}}, &b {{kind: Pod, spec: {{containers: [{containers}]}}}}]
        items: [{pods}]
    "};
    dir.write("images.yaml", document.repeat(100));
    assert_output!(run_with_resource_limits(&dir, "scan --from images.yaml").assert_exit_code(2));
}

#[test]
fn many_documents_without_aliases_are_accepted() {
    let dir = Workdir::new();
    dir.write(
        "many.yaml",
        format_yaml_stream(&vec![build_deployment("shop", "web", "app:1"); 3000]),
    );
    assert_output!(run_with_resource_limits(&dir, "check many.yaml").assert_exit_code(0));
}
