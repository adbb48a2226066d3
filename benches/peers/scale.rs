//! A cluster of 1,000 namespaces and 20,000 Deployments, and the same with ReplicaSets and 50,000 Pods on top.

use polexc::{util::text::format_sha256, workload::kind::BuiltInKind};
use serde_json::{Value, json};

use crate::{
    cli::format_command_cost,
    inputs::Fleet,
    measure::{print_row, print_table_header, read_peak_mib, sample_median},
    serving::{self, Measurements},
    support::{
        chart, control_plane::ControlPlane, custom::build_child, objects::*, server::Server,
    },
};

pub const NAMESPACE_COUNT: usize = 1000;
const WRITER_COUNT: usize = 8;
const LIST_PATHS: [&str; 3] = [
    "/apis/apps/v1/deployments",
    "/apis/apps/v1/replicasets",
    "/api/v1/pods",
];

pub fn run_benchmark(seed: u64) {
    let fleet = Fleet {
        seed,
        namespace_count: NAMESPACE_COUNT,
    };
    let lab_measurements = measure_lab_commands();
    let plane = ControlPlane::start();
    let token = plane.install_chart_rbac();
    for_each_namespace(|index| add_deployments(&plane, &fleet, index));
    crate::sync::run_benchmark(&plane, &fleet);
    let before = serving::measure_server(&plane, &token, &LIST_PATHS[..1]);
    let fleet_measurements = measure_commands(&plane, &Server::start(&plane, ""), "team-0");

    for_each_namespace(|index| add_pods(&plane, &Fleet::format_namespace(index)));
    let without_digests = measure_first_scan_mib(&plane);
    for_each_namespace(|index| start_pods(&plane, &Fleet::format_namespace(index)));
    let with_digests = measure_first_scan_mib(&plane);
    let after = serving::measure_server(&plane, &token, &LIST_PATHS);

    print_table_header(
        "The server at scale",
        &[
            "",
            "20,000 Deployments",
            "with 10,000 ReplicaSets and 50,000 Pods",
        ],
    );
    print_comparison(before, after);
    print_table_header(
        "Commands on a cluster",
        &[
            "Command",
            "The lab",
            "20,000 Deployments, 10 namespaces enforced",
        ],
    );
    print_comparison(lab_measurements, fleet_measurements);
    print_table_header("pin, with the Pods", &["Command", ""]);
    fleet.write_manifests(&plane);
    for arguments in [
        "pin --offline",
        "pin --offline team-0/app-0",
        "pin --offline --write manifests --dry-run",
    ] {
        print_row(
            &format!("`{arguments}`"),
            [format_command_cost(&plane, arguments, 0, 3)],
        );
    }
    drop(plane);

    print_table_header("Peak memory at the first scan", &["", "MiB"]);
    print_row(
        "50,000 Pods that have not started",
        [format!("{without_digests:.1}")],
    );
    print_row(
        "The same, with their builds",
        [format!(
            "{with_digests:.1} ({:.2} of that)",
            with_digests / without_digests
        )],
    );
    print_row(
        "500 Pods of 200 kB",
        [format!("{:.1}", measure_large_pods_mib())],
    );
}

fn print_comparison(left: Measurements, right: Measurements) {
    for ((label, left), (_, right)) in left.into_iter().zip(right) {
        print_row(&label, [left, right]);
    }
}

fn measure_lab_commands() -> Measurements {
    let lab = ControlPlane::start();
    lab.copy_lab();
    lab.run_kubectl("apply -f cluster.yaml").assert_success();
    lab.run_kubectl("create serviceaccount default -n polexc-pay")
        .assert_success();
    lab.set_label("polexc-pay", "enforce", Some("on"))
        .assert_success();
    let server = lab.start_server(&lab.read("exceptions.txt"), "");
    measure_commands(&lab, &server, "polexc-pay")
}

pub fn for_each_namespace(operation: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..WRITER_COUNT {
            let operation = &operation;
            scope.spawn(move || {
                (first..NAMESPACE_COUNT)
                    .step_by(WRITER_COUNT)
                    .for_each(operation)
            });
        }
    });
}

fn add_deployments(plane: &ControlPlane, fleet: &Fleet, namespace: usize) {
    plane.create_namespace(
        &Fleet::format_namespace(namespace),
        if namespace < 10 { "on" } else { "" },
    );
    for index in 0..Fleet::DEPLOYMENTS_PER_NAMESPACE {
        let manifest = serde_saphyr::from_str(&fleet.generate_manifest(namespace, index)).unwrap();
        plane.create_object(&manifest).assert_success();
    }
}

/// Half of the Deployments, the floating ones among them, get a ReplicaSet with five Pods.
fn add_pods(plane: &ControlPlane, namespace: &str) {
    let create_child = |kind: BuiltInKind, parent: &Value, suffix: usize, spec: &Value| {
        let name = format!("{}-{suffix}", parent["metadata"]["name"].as_str().unwrap());
        let mut object = build_workload(kind, namespace, &name, &[]);
        object["spec"] = spec.clone();
        plane
            .create_object(&build_child(parent, object))
            .assert_success()
            .parse_json()
    };
    for deployment in &mut plane.list_objects(BuiltInKind::DEPLOYMENT, namespace)[..10] {
        // List items have no `apiVersion` or `kind`.
        deployment["apiVersion"] = BuiltInKind::DEPLOYMENT.api_version().into();
        deployment["kind"] = BuiltInKind::DEPLOYMENT.name().into();
        let spec = &deployment["spec"];
        let set_spec = json!({"selector": spec["selector"], "template": spec["template"]});
        let replica_set = create_child(BuiltInKind::REPLICA_SET, deployment, 0, &set_spec);
        for index in 0..5 {
            create_child(
                BuiltInKind::POD,
                &replica_set,
                index,
                &spec["template"]["spec"],
            );
        }
    }
}

/// Sets each Pod's status as a kubelet would, with one digest per image.
fn start_pods(plane: &ControlPlane, namespace: &str) {
    for mut pod in plane.list_objects(BuiltInKind::POD, namespace) {
        let image = pod["spec"]["containers"][0]["image"].as_str().unwrap();
        let container = json!({
            "name": "app",
            "image": image,
            "imageID": format!("{}@sha256:{}", polexc::image::ImageReference::parse(image).name, format_sha256(image, 64)),
            "containerID": format!("containerd://{}", format_sha256(pod["metadata"].to_string(), 64)),
        });
        pod["status"] = json!({"phase": "Running", "containerStatuses": [container]});
        pod["kind"] = BuiltInKind::POD.name().into();
        plane
            .api
            .send_json("PUT", &format!("{}/status", get_object_path(&pod)), &pod)
            .assert_success();
    }
}

fn measure_large_pods_mib() -> f64 {
    let plane = ControlPlane::start();
    plane.create_namespace("shop", "");
    for index in 0..500 {
        let mut pod = build_workload(BuiltInKind::POD, "shop", &format!("p{index}"), &["app"]);
        pod["metadata"]["annotations"] = json!({"padding": "x".repeat(200_000)});
        plane.create_object(&pod).assert_success();
    }
    plane.write("exceptions.txt", crate::support::EMPTY_LEDGER);
    measure_first_scan_mib(&plane)
}

fn measure_first_scan_mib(plane: &ControlPlane) -> f64 {
    sample_median(5, || read_peak_mib(&Server::start(plane, "").daemon))
}

fn measure_commands(
    plane: &ControlPlane,
    server: &Server,
    enforced_namespace: &str,
) -> Measurements {
    plane.enable_webhook(server, enforced_namespace, "");
    let commands = [
        ("scan", 0),
        ("debt --limit 0", 1),
        ("init", 0),
        ("lint --cluster --max-days 9999", 0),
        ("retire --unused", 0),
        ("pin --offline", 1),
        ("apply -A", 0),
        ("verify", 0),
    ];
    let measurements = commands.map(|(arguments, exit_code)| {
        (
            format!("`{arguments}`"),
            format_command_cost(plane, arguments, exit_code, 7),
        )
    });
    plane
        .api
        .send("DELETE", &format!("{}/polexc", chart::WEBHOOKS_PATH), ())
        .assert_success();
    measurements.into()
}
