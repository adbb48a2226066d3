//! Lists the changed keys of the settings and the changed lines of the scope.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Action, ChangeRow, Comparison, revision::Revision};
use crate::{
    config::{DEFAULT_MAX_AGE_DAYS, SETTINGS_FILE, sources::SCOPE_FILE},
    util::source_file::decode_text,
    yaml::parser,
};

/// The first path segment of a scope entry. It is not a key of the settings.
const SCOPE_KEY: &str = "scope";

/// Each configured value, by its key path.
type SettingValues = BTreeMap<Vec<String>, Value>;

impl Comparison<'_> {
    pub(super) fn build_setting_rows(&self) -> Vec<ChangeRow> {
        let old = self.base.collect_values();
        let new = self.head.collect_values();
        let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let changed = paths
            .into_iter()
            .filter(|path| old.get(*path) != new.get(*path));
        let row = |path: &Vec<String>| {
            let old = old.get(path);
            let new = new.get(path);
            let side = if new.is_some() {
                &self.head
            } else {
                &self.base
            };
            let (file, line) = side.locate_setting(path);
            ChangeRow {
                action: Action::Setting,
                id: path.join("."),
                file: file.to_owned(),
                line,
                detail: format!("{} -> {}", format_value(old), format_value(new)),
                remediations: Vec::new(),
                needs_review: may_loosen(path, old, new),
                exception: None,
            }
        };
        changed.map(row).collect()
    }
}

impl Revision {
    fn collect_values(&self) -> SettingValues {
        let mut values = SettingValues::new();
        let settings =
            serde_json::to_value(&self.config.settings).expect("settings have only string keys");
        flatten_value(Vec::new(), settings, &mut values);
        for entry in self.policy.scope.entries() {
            let mode = entry
                .mode
                .map_or("listed".to_owned(), |mode| mode.to_string());
            values.insert(vec![SCOPE_KEY.into(), entry.format_selector()], mode.into());
        }
        values
    }

    fn locate_setting(&self, path: &[String]) -> (&str, Option<usize>) {
        if path[0] == SCOPE_KEY {
            return (self.scope_file.as_deref().unwrap_or(SCOPE_FILE), None);
        }
        let Some(file) = &self.settings_file else {
            return (SETTINGS_FILE, None);
        };
        // The line is optional: `Settings::parse` has already reported any error in the file.
        let text = decode_text(&file.name, &file.bytes).ok();
        let documents = text
            .as_deref()
            .and_then(|text| parser::parse_documents(text).ok());
        let root = documents.as_ref().and_then(|documents| documents.first());
        let value = root.map(|root| path.iter().fold(root, |parent, key| &parent[key.as_str()]));
        let line = value.map(|value| value.line as usize);
        (&file.name, line.filter(|line| *line > 0))
    }
}

fn flatten_value(path: Vec<String>, value: Value, values: &mut SettingValues) {
    match value {
        Value::Null => {}
        // Only at the top level does an empty list differ from an unset one.
        Value::Array(items) if items.is_empty() && path.len() > 1 => {}
        Value::Object(fields) => {
            for (key, field) in fields {
                flatten_value([&path[..], &[key]].concat(), field, values);
            }
        }
        value => _ = values.insert(path, value),
    }
}

fn format_value(value: Option<&Value>) -> String {
    match value {
        None => "unset".to_owned(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    }
}

/// Returns true unless the change is known not to loosen the policy.
fn may_loosen(path: &[String], old: Option<&Value>, new: Option<&Value>) -> bool {
    let is_increased = |unset: u64| {
        let [old, new] = [old, new].map(|value| value.and_then(Value::as_u64).unwrap_or(unset));
        new > old
    };
    let keys: Vec<_> = path.iter().map(String::as_str).collect();
    match keys[..] {
        ["limit"] | ["teams" | "clusters", _, "limit"] => is_increased(u64::MAX),
        ["maxAgeDays"] => is_increased(DEFAULT_MAX_AGE_DAYS.into()),
        ["teams", _, "maxAgeDays"] => old.is_none() || is_increased(u64::MAX),
        ["helpUrl"] => false,
        [SCOPE_KEY, _] => new.is_none_or(|mode| mode != "on"),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raising_or_removing_a_limit_needs_review() {
        let loosens = |key: &str, old: Option<u64>, new: Option<u64>| {
            let [old, new] = [old, new].map(|number| number.map(Value::from));
            may_loosen(&[key.to_owned()], old.as_ref(), new.as_ref())
        };
        assert!(loosens("limit", Some(4), Some(5)) && loosens("limit", Some(4), None));
        assert!(!loosens("limit", Some(5), Some(4)) && !loosens("limit", None, Some(4)));
        assert!(loosens("maxAgeDays", None, Some(366)) && !loosens("maxAgeDays", None, Some(90)));
    }
}
