//! Decides which files belong to a chart.

use std::{collections::HashMap, path::Path};

use crate::gitops::CHART_FILE;

/// Memoizes the chart that contains each directory.
#[derive(Default)]
pub struct ChartOwners<'a>(HashMap<&'a Path, Option<&'a Path>>);

impl<'a> ChartOwners<'a> {
    /// Manifests beside `Chart.yaml` have no owner, because Helm does not render them.
    pub fn find_owner(&mut self, file: &'a Path) -> Option<&'a Path> {
        let name = file.file_name()?.to_string_lossy();
        let is_chart_file = ["Chart.", "values", "requirements."]
            .iter()
            .any(|prefix| name.starts_with(prefix));
        self.find_enclosing_chart(file)
            .filter(|chart| is_chart_file || file.parent() != Some(chart))
    }

    /// A subchart is rendered with its parent.
    fn find_enclosing_chart(&mut self, path: &'a Path) -> Option<&'a Path> {
        let directory = path.parent()?;
        if let Some(chart) = self.0.get(directory) {
            return *chart;
        }
        let own_chart = directory.join(CHART_FILE).is_file().then_some(directory);
        let is_subchart = directory
            .parent()
            .is_some_and(|parent| parent.ends_with("charts"));
        let contains_directory = |chart: &&Path| {
            let names = ["templates", "charts", "crds", "ci", "files"];
            names
                .iter()
                .any(|name| directory.starts_with(chart.join(name)))
        };
        let outer_chart = self
            .find_enclosing_chart(directory)
            .filter(contains_directory);
        let chart = if is_subchart {
            outer_chart.or(own_chart)
        } else {
            own_chart.or(outer_chart)
        };
        self.0.insert(directory, chart);
        chart
    }
}
