//! A copy of one of examples/gitops as a repository of its own, with the chart in a registry on loopback.

use std::{fs, ops::Deref};

use super::{ROOT, assert_contains_all, git::Repo, oci_registry::OciRegistry};

pub const SETTINGS_PATH: &str = "policy/polexc.yaml";
const REPOSITORY_URL: &str = "https://git.example/platform/gitops";
const CHART_VERSION: &str = env!("CARGO_PKG_VERSION");

pub struct GitOpsExample {
    repo: Repo,
    pub registry: OciRegistry,
}

impl Deref for GitOpsExample {
    type Target = Repo;

    fn deref(&self) -> &Repo {
        &self.repo
    }
}

impl GitOpsExample {
    /// Follows the examples' README. The result is committed, and has `url` as its remote.
    pub fn create(deployer: &str, url: &str) -> Self {
        let (repo, registry) = (Repo::new(), OciRegistry::start_secured());
        let arguments = format!("package '{ROOT}/charts/polexc'");
        repo.run_program("helm", &arguments).assert_success();
        let archive = fs::read(repo.path(&format!("polexc-{CHART_VERSION}.tgz"))).unwrap();
        registry.push_chart("polexc/charts/polexc", CHART_VERSION, &archive);
        let host = &registry.host;
        repo.run_shell(&format!(
            r"rm ./*.tgz; cp -R '{ROOT}/examples/gitops/{deployer}/.' .
            sed -i '/^# These let the example render/,$d' {SETTINGS_PATH}
            sed -i 's/|20[0-9-]*|/|2999-01-01|/' policy/exceptions/*
            find . -name '*.yaml' -exec sed -i 's,registry.example/polexc,{host}/polexc,; s,{REPOSITORY_URL},{url},' {{}} +
            printf '.*/\nkubeconfig\n' >.git/info/exclude
            git remote add origin {url}"
        ))
        .assert_success();
        repo.commit_all("2030-01-01");
        Self { repo, registry }
    }

    #[track_caller]
    pub fn replace_text(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert_contains_all(&text, &[old]);
        self.write(path, text.replace(old, new));
    }

    /// Returns the variable assignments that let a shell command pull the chart.
    pub fn format_environment(&self) -> String {
        format!(
            "SSL_CERT_FILE='{}' HELM_REGISTRY_CONFIG='{}' POLEXC_CONFIG={SETTINGS_PATH}",
            self.registry.ca_file.display(),
            self.registry.docker_config_path.display()
        )
    }
}
