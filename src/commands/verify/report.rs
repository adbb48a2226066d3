//! Runs the probes on every selected cluster, and summarizes the results.

use anyhow::{Result, ensure};

use super::{ProbeResult, ProbeStatus, modes::ModeRow};
use crate::{
    commands::{Reporter, config::ResolvedConfig, inputs::clusters::run_on_each_cluster},
    policy::ExemptionSource,
    report::{
        ReportQuery,
        format::{Format, format_json},
        format_qualified_namespace,
    },
    util::{
        pattern::NamePattern,
        text::{format_count, format_list},
    },
    workload::namespace::Mode,
};

pub struct VerifyReport {
    results: Vec<ProbeResult>,
    /// The mode of each `[cluster/]namespace`.
    modes: Vec<(String, Mode)>,
    pub failures: Vec<String>,
}

pub fn verify_enforcement(
    config: &ResolvedConfig,
    query: &ReportQuery,
    reporter: &dyn Reporter,
) -> Result<VerifyReport> {
    ensure!(
        !config.is_from_manifests(),
        "verify needs a cluster; for manifests, use check"
    );
    let policy = config.load_policy_or(ExemptionSource::Labels)?;
    query.validate_filters(&policy, |_| true)?;
    let results_by_cluster = run_on_each_cluster(config, &policy, reporter, async |connection| {
        let (mut results, modes) = connection
            .cluster
            .run_probes(&connection.policy, query, connection.install)
            .await?;
        for result in &mut results {
            result.cluster.clone_from(&connection.name);
        }
        Ok((connection.name, results, modes))
    })?;
    let mut report = VerifyReport {
        results: Vec::new(),
        modes: Vec::new(),
        failures: Vec::new(),
    };
    let mut unenforced_clusters = Vec::new();
    for (name, results, modes) in results_by_cluster {
        report
            .modes
            .extend(modes.into_iter().map(|(namespace, mode)| {
                (format_qualified_namespace(name.as_deref(), namespace), mode)
            }));
        if results.is_empty() && query.namespaces.is_empty() {
            let location = name.map(|name| format!(" in {name}")).unwrap_or_default();
            unenforced_clusters.push(format!(
                "nothing is enforced{location}: no namespace has polexc.io/enforce=on"
            ));
        }
        report.results.extend(results);
    }
    let hole_count = report.count_results(ProbeStatus::Hole);
    let is_unprobed = |pattern: &&NamePattern| {
        report
            .results
            .iter()
            .all(|result| !pattern.matches(&result.namespace))
    };
    let unprobed = format_list(query.namespaces.iter().filter(is_unprobed), 20);
    let failures = [
        (hole_count > 0).then(|| format!("{} in enforcement", format_count(hole_count, "hole"))),
        (!unprobed.is_empty()).then(|| format!("not enforced: {unprobed}")),
    ];
    report.failures = failures
        .into_iter()
        .flatten()
        .chain(unenforced_clusters)
        .collect();
    Ok(report)
}

impl VerifyReport {
    fn count_results(&self, status: ProbeStatus) -> usize {
        self.results
            .iter()
            .filter(|probe| probe.result == status)
            .count()
    }

    /// Fails if a probe is `UNPROVEN` and no failure decides the outcome.
    pub fn ensure_conclusive(&self) -> Result<()> {
        let unproven_count = self.count_results(ProbeStatus::Unproven);
        ensure!(
            !self.failures.is_empty() || unproven_count == 0,
            "{} inconclusive; see the UNPROVEN rows",
            format_count(unproven_count, "dry run")
        );
        Ok(())
    }

    pub fn format_report(&self, format: Format, details: bool) -> String {
        let modes = ModeRow::group_namespaces(&self.modes);
        match format {
            Format::Text => self
                .results
                .chunk_by(|left, right| left.format_namespace() == right.format_namespace())
                .map(|results| format_namespace_results(results, details))
                .chain(modes.iter().map(ModeRow::format_row))
                .collect(),
            Format::Json => {
                format_json(&serde_json::json!({"trials": self.results, "modes": modes}))
            }
        }
    }
}

fn format_namespace_results(results: &[ProbeResult], details: bool) -> String {
    let namespace = results[0].format_namespace();
    let text: String = results
        .iter()
        .filter(|row| details || row.result != ProbeStatus::Ok)
        .map(|row| format!("{} {namespace} {}: {}\n", row.result, row.probe, row.detail))
        .collect();
    if text.is_empty() {
        format!(
            "OK {namespace} {}\n",
            format_count(results.len(), "dry run")
        )
    } else {
        text
    }
}
