//! The namespaces in each mode.

use serde::Serialize;

use crate::workload::namespace::Mode;

/// The namespaces whose label has one mode.
#[derive(Serialize)]
pub struct ModeRow {
    mode: Mode,
    count: usize,
    /// `[cluster/]namespace`.
    namespaces: Vec<String>,
}

impl ModeRow {
    /// Returns a row for every mode, including those that no namespace has.
    pub fn group_namespaces(modes: &[(String, Mode)]) -> [Self; 4] {
        [Mode::On, Mode::Warn, Mode::Audit, Mode::Off].map(|mode| {
            let namespaces: Vec<_> = modes
                .iter()
                .filter(|(_, namespace_mode)| *namespace_mode == mode)
                .map(|(name, _)| name.clone())
                .collect();
            Self {
                mode,
                count: namespaces.len(),
                namespaces,
            }
        })
    }

    /// Omits the names of enforced namespaces, which have rows of their own.
    pub fn format_row(&self) -> String {
        let Self {
            mode,
            count,
            namespaces,
        } = self;
        if *mode == Mode::On || namespaces.is_empty() {
            return format!("MODE {mode} {count}\n");
        }
        format!("MODE {mode} {count}: {}\n", namespaces.join(" "))
    }
}
