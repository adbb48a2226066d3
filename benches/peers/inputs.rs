//! Workloads and ledgers from a seed.

use fastrand::Rng;
use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use crate::support::{
    format_entry,
    objects::{build_workload, get_pod_spec_mut},
    workdir::Workdir,
};

pub fn generate_word(rng: &mut Rng, lengths: std::ops::Range<usize>) -> String {
    (0..rng.usize(lengths)).map(|_| rng.lowercase()).collect()
}

/// The first container has `image`; the others are pinned.
pub fn generate_workload(
    rng: &mut Rng,
    kind: BuiltInKind,
    image: &str,
    container_count: usize,
    variables: usize,
) -> Value {
    let mut images = vec!["registry.example/sidecar:1.4"; container_count];
    images[0] = image;
    let mut object = build_workload(kind, "", "", &images);
    for container in get_pod_spec_mut(&mut object)["containers"]
        .as_array_mut()
        .unwrap()
    {
        let generate_variable = |index| json!({"name": format!("{}_{index}", generate_word(rng, 8..16).to_uppercase()), "value": generate_word(rng, 20..50)});
        container["env"] = (0..variables).map(generate_variable).collect();
    }
    object
}

/// Twenty Deployments per namespace. The first two have a floating image, and the first has a ledger entry.
pub struct Fleet {
    pub seed: u64,
    pub namespace_count: usize,
}

impl Fleet {
    pub const DEPLOYMENTS_PER_NAMESPACE: usize = 20;

    pub fn format_namespace(index: usize) -> String {
        format!("team-{index}")
    }

    pub fn generate_manifest(&self, namespace: usize, index: usize) -> String {
        let rng = &mut Rng::with_seed(
            self.seed << 32 | (namespace * Self::DEPLOYMENTS_PER_NAMESPACE + index) as u64,
        );
        let tag = if index < 2 {
            "latest".to_owned()
        } else {
            format!("1.{}.{}", rng.u8(..), rng.u8(..))
        };
        let team = generate_word(rng, 5..12);
        let name = format!("app-{index}");
        let namespace = Self::format_namespace(namespace);
        let generate_variable = |variable_index| {
            format!(
                "        - name: {}_{variable_index}\n          value: {}-x\n",
                generate_word(rng, 8..16).to_uppercase(),
                generate_word(rng, 10..40)
            )
        };
        let variables: String = (0..18).map(generate_variable).collect();
        format!(
            "---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  namespace: {namespace}
  labels:
    app: {name}
    team: t{team}
spec:
  replicas: 2
  selector:
    matchLabels:
      app: {name}
  template:
    metadata:
      labels:
        app: {name}
    spec:
      containers:
      - name: app
        image: registry.example/{namespace}/{name}:{tag}
        ports:
        - containerPort: 8080
        readinessProbe:
          httpGet:
            path: /ready
            port: 8080
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        env:
{variables}"
        )
    }

    pub fn write_manifests(&self, dir: &Workdir) {
        for namespace in 0..self.namespace_count {
            let documents: String = (0..Self::DEPLOYMENTS_PER_NAMESPACE)
                .map(|index| self.generate_manifest(namespace, index))
                .collect();
            dir.write(
                &format!("manifests/{}.yaml", Self::format_namespace(namespace)),
                documents,
            );
        }
    }

    pub fn generate_expiry(rng: &mut Rng) -> String {
        (chrono::Utc::now().date_naive() + chrono::Days::new(rng.u64(2..360))).to_string()
    }

    pub fn generate_ledger(&self) -> String {
        let rng = &mut Rng::with_seed(self.seed);
        let generate_entry = |index| {
            format_entry(
                &Self::format_namespace(index),
                "app-0",
                &Self::generate_expiry(rng),
            )
            .replace("team-a", &format!("owner-{}", index % 40))
        };
        (0..self.namespace_count).map(generate_entry).collect()
    }
}
