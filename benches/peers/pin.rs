//! `pin` beside a loop of crane, and `pin --write` on one large file beside many small ones.

use std::{thread, time::Duration};

use polexc::registry::compute_digest;
use serde_json::json;

use crate::{
    measure::{compute_median, measure_command, measure_millis, print_row, print_table_header},
    support::{
        http_server::{HttpResponse, HttpServer},
        process::get_polexc_path,
        repository::format_deployment_yaml,
        workdir::Workdir,
    },
};

const IMAGE_COUNT: usize = 100;
const TAG_COUNT: usize = 1000;
const LATENCY: Duration = Duration::from_millis(20);
const WORKLOAD_COUNT: usize = 500;

/// Tries the versions in the same order as `pin`, and prints the same references.
const CRANE_LOOP: &str = r#"
while read -r image; do
  digest=$(crane digest "$image:latest")
  for tag in $(crane ls "$image" | grep -v latest | sort -rV); do
    if [[ $(crane digest "$image:$tag") == "$digest" ]]; then echo "$image:$tag@$digest"; break; fi
  done
done < images.txt"#;

pub fn run_benchmark(seed: u64) {
    measure_resolution(seed);
    measure_writes(seed);
}

/// In each repository, `latest` is one of the five highest of `tag_count` versions.
fn start_registry(seed: u64, tag_count: usize, latency: Duration) -> HttpServer {
    let server = HttpServer::start();
    let tags = (0..tag_count)
        .map(|index| format!("1.{index}.0"))
        .chain(["latest".to_owned()]);
    let tag_list = json!({"tags": Vec::from_iter(tags)}).to_string();
    server.set_handler("/v2/", move |request| {
        thread::sleep(latency);
        let Some((repository, tag)) = request.path.split_once("/manifests/") else {
            return HttpResponse::new(200, tag_list.clone());
        };
        let index: u64 = repository.trim_start_matches("/v2/app-").parse().unwrap();
        let latest = format!(
            "1.{}.0",
            tag_count - fastrand::Rng::with_seed(seed + index).usize(1..=5)
        );
        let manifest = json!([repository, if tag == "latest" { &latest } else { tag }]).to_string();
        let digest = compute_digest(manifest.as_bytes());
        HttpResponse::new(200, manifest)
            .with_header("content-type", "application/vnd.oci.image.manifest.v1+json")
            .with_header("docker-content-digest", &digest)
    });
    server
}

/// Returns the images, and a Deployment for each.
fn build_workloads(registry: &HttpServer, count: usize) -> (Vec<String>, Vec<String>) {
    let host = registry.url.trim_start_matches("http://");
    let build_workload = |index| {
        let image = format!("{host}/app-{index}");
        let manifest = format_deployment_yaml("shop", &format!("app-{index}"), &image);
        (image, manifest)
    };
    (0..count).map(build_workload).unzip()
}

fn measure_resolution(seed: u64) {
    let registry = start_registry(seed, TAG_COUNT, LATENCY);
    let (images, manifests) = build_workloads(&registry, IMAGE_COUNT);
    let dir = Workdir::new();
    dir.write("images.txt", images.join("\n") + "\n");
    dir.write("apps.yaml", manifests.join("---\n"));
    let mut references = String::new();
    let crane_millis = measure_millis(|| references = dir.run_shell(CRANE_LOOP).assert_success());
    let crane_request_count = registry.take_requests().len();
    let (pin_millis, _, rows) =
        measure_command(&dir, &get_polexc_path(), "pin --from apps.yaml", 0);
    let requests = registry.take_requests();
    assert_eq!(
        references.lines().filter(|it| rows.contains(it)).count(),
        IMAGE_COUNT
    );
    assert!(
        requests
            .iter()
            .all(|it| it.method == "HEAD" || !it.path.contains("/manifests/"))
    );
    print_table_header(
        "100 images with 1,000 tags each, at 20 ms a request",
        &["", "ms", "Requests"],
    );
    print_row(
        "A loop of `crane ls` and `crane digest`",
        [
            format!("{crane_millis:.0}"),
            crane_request_count.to_string(),
        ],
    );
    print_row(
        "`pin`",
        [
            format!("{pin_millis:.0} ({:.2} of that)", pin_millis / crane_millis),
            requests.len().to_string(),
        ],
    );
}

fn measure_writes(seed: u64) {
    let registry = start_registry(seed, 5, Duration::ZERO);
    let (_, manifests) = build_workloads(&registry, WORKLOAD_COUNT);
    let measure_layout = |workloads_per_file: usize| {
        let (millis, peaks): (Vec<_>, Vec<_>) = (0..5)
            .map(|_| {
                let dir = Workdir::new();
                for (index, chunk) in manifests.chunks(workloads_per_file).enumerate() {
                    dir.write(&format!("apps/{index}.yaml"), chunk.join("---\n"));
                }
                let (millis, peak_mib, _) = measure_command(
                    &dir,
                    &get_polexc_path(),
                    "pin --from apps --write apps --keep-tag",
                    0,
                );
                dir.run_polexc("check apps").assert_success();
                (millis, peak_mib)
            })
            .unzip();
        (compute_median(&millis), compute_median(&peaks))
    };
    let (many_millis, many_mib) = measure_layout(1);
    let (one_millis, one_mib) = measure_layout(WORKLOAD_COUNT);
    print_table_header("`pin --write` on 500 workloads", &["", "ms", "Peak MiB"]);
    print_row(
        "In 500 files",
        [format!("{many_millis:.0}"), format!("{many_mib:.0}")],
    );
    print_row(
        "In one file",
        [
            format!("{one_millis:.0} ({:.2} of that)", one_millis / many_millis),
            format!("{one_mib:.0}"),
        ],
    );
}
