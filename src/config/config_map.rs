//! The ledger, the scope and the settings as keys of a ConfigMap.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use serde::Deserialize;

use super::{
    SETTINGS_FILE,
    sources::{LEDGER_FILE, PolicySources, SCOPE_FILE, is_ledger_file},
};
use crate::util::{
    diagnostic::{Diagnostic, Diagnostics},
    source_file::SourceFile,
};

/// The data of the ledger's ConfigMap.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigMapFiles {
    pub data: BTreeMap<String, String>,
    /// kubectl and the chart store non-UTF-8 files here.
    pub binary_data: BTreeMap<String, ByteString>,
}

impl From<ConfigMap> for ConfigMapFiles {
    fn from(config_map: ConfigMap) -> Self {
        Self {
            data: config_map.data.unwrap_or_default(),
            binary_data: config_map.binary_data.unwrap_or_default(),
        }
    }
}

impl ConfigMapFiles {
    pub fn to_sources(&self, requires_ledger: bool) -> Result<PolicySources, Diagnostics> {
        let mut files: BTreeMap<_, &[u8]> = self
            .binary_data
            .iter()
            .map(|(key, bytes)| (key, &*bytes.0))
            .collect();
        files.extend(self.data.iter().map(|(key, text)| (key, text.as_bytes())));
        let mut sources = PolicySources::default();
        for (name, bytes) in files {
            let source = SourceFile {
                name: name.clone(),
                bytes: bytes.to_vec(),
            };
            match name.as_str() {
                SCOPE_FILE => sources.scope = Some(source),
                SETTINGS_FILE => sources.settings = Some(source),
                name if is_ledger_file(name) => sources.ledger.files.push(source),
                _ => {}
            }
        }
        if sources.ledger.files.is_empty() && requires_ledger {
            return Err(Diagnostic::new(LEDGER_FILE, None, "the ConfigMap has no such key").into());
        }
        sources.ledger.is_directory = sources
            .ledger
            .files
            .iter()
            .any(|file| file.name != LEDGER_FILE);
        Ok(sources)
    }
}
