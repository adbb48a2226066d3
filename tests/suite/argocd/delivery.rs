//! Argo CD installs polexc from examples/gitops/argocd, and then syncs through its webhook.

use serde_json::Value;

use crate::support::{
    argocd::{ArgoCd, run_in_network_namespace},
    chart::WEBHOOKS_PATH,
    format_active_entry,
    git_server::GitServer,
    gitops_example::{GitOpsExample, SETTINGS_PATH},
    http::Client,
    process::{Daemon, free_port, get_polexc_path},
    wait_until_with_timeout,
};

const DEPLOYMENT_PATH: &str = "/apis/apps/v1/namespaces/polexc/deployments/polexc";
const APPLICATIONS: [&str; 2] = ["polexc", "shop"];
const TIMEOUT_SECONDS: u64 = 300;

struct Delivery {
    argocd: ArgoCd,
    example: GitOpsExample,
    remote: GitServer,
}

impl Delivery {
    fn start() -> Self {
        let (argocd, remote) = (ArgoCd::start(), GitServer::start());
        remote.run_git(&["config", "http.receivepack", "true"]);
        remote.run_git(&["config", "receive.denyCurrentBranch", "ignore"]);
        let example = GitOpsExample::create("argocd", &remote.url);
        example
            .run_program("git", "push origin main")
            .assert_success();
        argocd.add_registry(&example.registry, "polexc/charts");
        for name in APPLICATIONS {
            let manifest = example.read(&format!("applications/{name}.yaml"));
            argocd.apply_manifests(&manifest).assert_success();
        }
        argocd.wait_for_sync(|_| false);
        Self {
            argocd,
            example,
            remote,
        }
    }

    fn get_object(&self, path: &str) -> Value {
        self.argocd.api.get(path).assert_success().parse_json()
    }

    /// There is no kubelet, so this runs the Deployment's command, on the Service's address. That address is added to
    /// the loopback interface of the test's network namespace.
    fn start_server(&self) -> (Daemon, Client) {
        let service = self.get_object("/api/v1/namespaces/polexc/services/polexc");
        let address = service["spec"]["clusterIP"].as_str().unwrap();
        let argocd = &self.argocd;
        argocd
            .run_program("ip", &format!("address add {address}/32 dev lo"))
            .assert_success();
        let token = argocd
            .run_kubectl("create token polexc --namespace polexc")
            .assert_success();
        argocd.write_kubeconfig("polexc.kubeconfig", &argocd.api.base_url, &token);
        let deployment = self.get_object(DEPLOYMENT_PATH);
        let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array();
        let arguments = arguments.unwrap().iter().map(|it| it.as_str().unwrap());
        let http_address = format!("127.0.0.1:{}", free_port());
        let mut command = argocd.build_command(&get_polexc_path(), "");
        command
            .args(arguments.filter(|it| !it.starts_with("--listen=")))
            .args([
                "--listen",
                &format!("{address}:443"),
                "--http-listen",
                &http_address,
            ])
            .args(["--kubeconfig", "polexc.kubeconfig"]);
        let daemon = Daemon::start(&mut command, &argocd.path("polexc.log"));
        (daemon, Client::new(format!("http://{http_address}"), ""))
    }

    /// Pushes the working tree, and refreshes each Application as a git webhook would.
    fn merge_changes(&self) {
        self.example.commit_all("2030-01-02");
        self.example
            .run_program("git", "push origin main")
            .assert_success();
        for name in APPLICATIONS {
            self.argocd.refresh_application(name);
        }
    }

    /// Waits until a new comparison finds each Application in sync with the last commit.
    fn wait_until_in_sync(&self) {
        let commit = self.remote.run_git(&["rev-parse", "main"]);
        for name in APPLICATIONS {
            wait_until_with_timeout(TIMEOUT_SECONDS, &format!("{name} is in sync"), || {
                let application = self.argocd.refresh_application(name);
                let sync = &application["status"]["sync"];
                application["operation"].is_null()
                    && sync["status"] == "Synced"
                    && (sync["revision"] == commit || sync["revisions"][1] == commit)
            });
        }
    }

    fn list_sync_start_times(&self) -> [String; 2] {
        APPLICATIONS.map(|name| {
            let application = self.argocd.refresh_application(name);
            application["status"]["operationState"]["startedAt"]
                .as_str()
                .unwrap()
                .to_owned()
        })
    }
}

#[test]
#[ignore = "needs Argo CD"]
fn a_merged_ledger_change_reaches_the_webhook_without_a_restart() {
    run_in_network_namespace(|| {
        let delivery = Delivery::start();
        let (argocd, example) = (&delivery.argocd, &delivery.example);
        delivery.wait_until_in_sync();
        let sync_start_times = delivery.list_sync_start_times();

        // The server patches the `caBundle` and labels the namespace, and neither is drift that Argo CD reverts.
        let (_server, http) = delivery.start_server();
        argocd.wait_for_label("shop", "enforce", Some("on"));
        argocd.wait_for_denial("shop");
        delivery.wait_until_in_sync();
        assert_eq!(delivery.list_sync_start_times(), sync_start_times);
        let get_ca_bundle = || {
            let configuration = delivery.get_object(&format!("{WEBHOOKS_PATH}/polexc"));
            let bundle = configuration["webhooks"][0]["clientConfig"]["caBundle"].as_str();
            (
                bundle.unwrap().to_owned(),
                configuration["metadata"]["generation"].clone(),
            )
        };
        let ca_bundle = get_ca_bundle();
        let pod_template = delivery.get_object(DEPLOYMENT_PATH)["spec"]["template"].take();

        let manifest = example
            .read("apps/shop/search.yaml")
            .replace("search", "cart");
        example.write("apps/shop/cart.yaml", manifest);
        delivery.merge_changes();
        wait_until_with_timeout(TIMEOUT_SECONDS, "the sync shows the denial", || {
            let application = argocd.refresh_application("shop");
            let message = application["status"]["operationState"]["message"].to_string();
            [
                "enforce.polexc.io",
                "denied the request",
                "vendor.example/cart:latest",
                "shop|deployment/cart",
            ]
            .iter()
            .all(|it| message.contains(it))
        });

        let ledger = example.read("policy/exceptions/shop.txt")
            + &format_active_entry("shop", "deployment/cart");
        example.write("policy/exceptions/shop.txt", ledger);
        example.replace_text(SETTINGS_PATH, "limit: 5", "limit: 7");
        delivery.merge_changes();
        delivery.wait_until_in_sync();
        delivery.get_object("/apis/apps/v1/namespaces/shop/deployments/cart");
        wait_until_with_timeout(TIMEOUT_SECONDS, "the server has the new limit", || {
            http.get("/metrics")
                .body
                .contains("\npolexc_debt_limit 7\n")
        });
        assert_eq!(
            delivery.get_object(DEPLOYMENT_PATH)["spec"]["template"],
            pod_template
        );
        assert_eq!(get_ca_bundle(), ca_bundle);
        assert_eq!(argocd.get_label("shop", "enforce").as_deref(), Some("on"));
    });
}
