//! Builds a policy from the unparsed ledger, scope and settings of files or a ConfigMap.

use std::sync::Arc;

use super::{ExemptionSource, Policy};
use crate::{
    config::{
        SETTINGS_FILE, Settings,
        sources::{PolicySources, is_blank},
    },
    ledger::{Ledger, entry::LedgerEntry, scope::Scope},
    util::diagnostic::{Diagnostic, Diagnostics},
};

impl Policy {
    /// Combines `self.config` with `sources`. `self.limit` overrides the limit in the settings. Returns the diagnostics
    /// of all files together.
    pub fn load_sources(&self, sources: &PolicySources) -> Result<Self, Diagnostics> {
        let settings = sources
            .settings
            .as_ref()
            .map(Settings::parse)
            .transpose()?
            .unwrap_or_default();
        let clusters = settings.clusters.into_iter();
        let cluster_limits = clusters.filter_map(|(name, cluster)| Some((name, cluster.limit?)));
        let mut policy = Self {
            cluster_limits: Arc::new(cluster_limits.collect()),
            teams: settings.teams.unwrap_or_default().into(),
            limit: self.limit.or(settings.limit),
            ..self.clone()
        };
        let mut diagnostics = Vec::new();
        if let ExemptionSource::Ledger(_) = self.exemption_source {
            let message = "the file is empty, as after a command that failed; to have no exceptions, put a # comment in it";
            let blank_files = sources.ledger.files.iter().filter(|file| is_blank(file));
            diagnostics.extend(blank_files.map(|file| Diagnostic::new(&file.name, None, message)));
            match Ledger::parse_all(&sources.ledger, !policy.teams.is_empty()) {
                Ok(ledger) => {
                    diagnostics.extend(policy.validate_teams(&ledger));
                    policy.exemption_source = ExemptionSource::Ledger(ledger.into());
                }
                Err(errors) => diagnostics.extend(errors.0),
            }
        }
        match sources
            .scope
            .as_ref()
            .map(|file| Scope::parse(&file.name, &file.bytes))
            .transpose()
        {
            Ok(scope) => policy.scope = scope.unwrap_or_default().into(),
            Err(errors) => diagnostics.extend(errors.0),
        }
        Diagnostics(diagnostics).into_result(policy)
    }

    /// Files and teams must correspond one to one, and a file may name only its own team's namespaces.
    fn validate_teams(&self, ledger: &Ledger) -> Vec<Diagnostic> {
        if !ledger.is_directory || self.teams.is_empty() {
            return Vec::new();
        }
        let mut diagnostics = Vec::new();
        for (team, _) in self.teams.iter() {
            if !ledger
                .files
                .iter()
                .any(|file| file.team.as_deref() == Some(team))
            {
                let message = format!(
                    "the team {team} has no ledger file; add one, with a # comment if it has no lines"
                );
                diagnostics.push(Diagnostic::new(&format!("{team}.txt"), None, message));
            }
        }
        for file in ledger.files.iter().filter(|file| {
            file.team
                .as_ref()
                .is_some_and(|team| self.teams.get(team).is_none())
        }) {
            diagnostics.push(Diagnostic::new(
                &file.name,
                None,
                format!("{SETTINGS_FILE} has no team of this file's name"),
            ));
        }
        diagnostics.extend(
            ledger
                .entries()
                .iter()
                .filter_map(|entry| self.validate_team_namespace(entry)),
        );
        diagnostics
    }

    fn validate_team_namespace(&self, entry: &LedgerEntry) -> Option<Diagnostic> {
        let team = entry.team.as_ref()?;
        let namespaces = &entry.namespace_selector.namespace;
        let owning_team = self.find_pattern_team(namespaces);
        // A pattern covers only the team's own namespaces, so including one of them is sufficient.
        let includes_team_namespace = self
            .teams
            .get(team)?
            .namespaces
            .iter()
            .any(|team_pattern| namespaces.includes(team_pattern));
        if owning_team == Some(team) || includes_team_namespace {
            return None;
        }
        let owning_team = owning_team.map_or("no team".to_owned(), |owning_team| {
            format!("the team {owning_team}")
        });
        Some(entry.to_diagnostic(format!(
            "{namespaces} belongs to {owning_team}, and this is the file of {team}"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{
        config_map::ConfigMapFiles,
        sources::{LEDGER_FILE, RETIRED_FILE},
    };

    const TEAMS: &str =
        "teams: {shop: {namespaces: [shop, 'pr-shop-*']}, platform: {namespaces: ['*']}}";

    fn load_files(files: &[(&str, &str)]) -> Result<Policy, String> {
        let complete_row = |text: &str| {
            if text.contains('|') {
                format!("{text}|o|2027-01-01|T|reason")
            } else {
                text.into()
            }
        };
        let data = files
            .iter()
            .map(|(key, text)| (key.to_string(), complete_row(text)))
            .collect();
        let sources = ConfigMapFiles {
            data,
            ..Default::default()
        }
        .to_sources(true);
        sources
            .and_then(|sources| Policy::default().load_sources(&sources))
            .map_err(|diagnostics| diagnostics.to_string())
    }

    #[test]
    fn empty_ledger_is_invalid_but_a_comment_is_valid() {
        for text in ["", "\u{feff}\r\n"] {
            assert!(
                load_files(&[(LEDGER_FILE, text)])
                    .unwrap_err()
                    .contains("is empty")
            );
        }
        assert!(load_files(&[(LEDGER_FILE, "# none"), (RETIRED_FILE, "anything")]).is_ok());
    }

    #[test]
    fn files_and_teams_match_one_to_one() {
        let diagnostics = load_files(&[
            (SETTINGS_FILE, TEAMS),
            ("shop.txt", "#"),
            ("shopp.txt", "#"),
        ])
        .unwrap_err();
        assert!(
            diagnostics.contains("platform has no ledger file")
                && diagnostics.contains("shopp.txt: polexc.yaml has no team")
        );
        assert!(load_files(&[(SETTINGS_FILE, TEAMS), (LEDGER_FILE, "shop|web")]).is_ok());
    }

    #[test]
    fn team_file_applies_only_to_team_namespaces() {
        let load_team_files = |shop, platform| {
            load_files(&[
                (SETTINGS_FILE, TEAMS),
                ("shop.txt", shop),
                ("platform.txt", platform),
            ])
        };
        assert_eq!(
            load_team_files("#", "shop|web").unwrap_err(),
            "platform.txt:1: shop belongs to the team shop, and this is the file of platform"
        );
        assert!(load_team_files("ci-*|pod/web@app", "#").is_err());
        let policy = load_team_files("pr-*|pod/web@app", "sh*|pod/web@app").unwrap();
        assert_eq!(
            ["pr-shop-1", "pr-2", "shop", "shelf"]
                .map(|name| policy.iter_namespace_entries(name).count()),
            [1, 0, 0, 1]
        );
    }
}
