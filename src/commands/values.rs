//! `polexc values`: converts the policy files to values for the Helm chart.

use std::{borrow::Cow, collections::BTreeMap};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{Reporter, config::ResolvedConfig, lint::check_config_map_size};
use crate::{
    config::{SETTINGS_FILE, sources::SCOPE_FILE},
    ledger::HEADER,
    report::{ReportQuery, debt::describe_ignored_limits, expiry::describe_ignored_clusters},
    util::source_file::{SourceFile, decode_text},
};

pub fn build_chart_values(config: &ResolvedConfig, reporter: &dyn Reporter) -> Result<Value> {
    let sources = config.get_policy_files(true).read_sources()?;
    let policy = config.build_base_policy().load_sources(&sources)?;
    // Values without a scope would remove the installed scope and its pinned modes.
    let default_scope_path = config.get_settings_directory().join(SCOPE_FILE);
    ensure!(
        sources.scope.is_some() || !default_scope_path.exists(),
        "{} would be omitted; set scopePath in {SETTINGS_FILE}, pass --scope, or remove the file",
        default_scope_path.display()
    );
    if let Some(diagnostic) = check_config_map_size(&sources) {
        bail!(diagnostic);
    }
    let text = |source: &SourceFile| decode_text(&source.name, &source.bytes).map(Cow::into_owned);
    let mut files = BTreeMap::new();
    for source in &sources.ledger.files {
        files.insert(source.file_name(), text(source)?);
    }
    let settings = &config.settings;
    let mut values = json!({
        "scope": sources.scope.as_ref().map(text).transpose()?,
        "limit": policy.limit,
        "floatingTags": config.get_floating_tags(),
        "excludeNamespaces": config.get_excluded_namespaces(),
        "customKinds": config.get_custom_kinds(),
        "trustUsers": settings.trust_users,
        "restoreUsers": settings.restore_users,
        "helpUrl": settings.help_url,
        "teams": settings.teams,
        "clusterName": policy.config.cluster,
    });
    for (name, limit) in policy.cluster_limits.iter() {
        values["clusters"][name] = json!({"limit": limit});
    }
    if sources.ledger.is_directory {
        values["ledgerFiles"] = json!(files);
    } else {
        values["ledger"] = files
            .into_values()
            .next()
            .unwrap_or_else(|| format!("# {HEADER}\n"))
            .into();
    }
    // In Helm, a null value deletes the chart's default.
    remove_nulls(&mut values);
    let query = ReportQuery::default();
    let warnings = [
        describe_ignored_clusters(&policy, &query),
        describe_ignored_limits(&policy, &query),
    ];
    for warning in warnings.into_iter().flatten() {
        reporter.report_warning(&warning);
    }
    Ok(values)
}

fn remove_nulls(value: &mut Value) {
    if let Some(map) = value.as_object_mut() {
        map.retain(|_, value| !value.is_null());
        map.values_mut().for_each(remove_nulls);
    }
}
