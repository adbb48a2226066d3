//! The roots that `manifests.charts` and `manifests.commands` list.

use std::path::PathBuf;

use super::Discovery;
use crate::gitops::{
    CHART_FILE, RepositoryRequest,
    graph::{Root, RootOrder},
    paths::{canonicalize_path, find_working_tree},
    spec::{HelmOptions, RenderSpec, Renderer, Source, ValuesLayer},
    unit::Destination,
};

impl Discovery {
    /// Adds the charts and commands in the settings that the requested paths cover.
    pub(super) fn add_listed_roots(&mut self, request: &RepositoryRequest) {
        let paths: Vec<_> = request
            .paths
            .iter()
            .map(|path| canonicalize_path(path))
            .collect();
        let is_covered = |own_path: &PathBuf, other_paths: &[PathBuf], cluster: &Option<String>| {
            let cluster_roots = cluster
                .iter()
                .filter_map(|name| request.clusters.get(name))
                .flat_map(|it| &it.roots);
            let mut inputs = [own_path]
                .into_iter()
                .chain(other_paths)
                .chain(cluster_roots);
            request.is_complete
                || paths.iter().any(|path| path.starts_with(own_path))
                || inputs.any(|input| paths.iter().any(|path| input.starts_with(path)))
        };
        for chart in request
            .charts
            .iter()
            .filter(|it| is_covered(&it.directory, &it.values_files, &it.cluster))
        {
            let source = Source::Local(find_working_tree(&request.settings_directory));
            let to_layer = |path: &PathBuf| ValuesLayer::File {
                source: source.clone(),
                path: path.clone(),
                key: None,
            };
            let options = HelmOptions {
                release: chart.release.clone(),
                namespace: chart.namespace.clone(),
                values: chart.values_files.iter().map(to_layer).collect(),
                renders_upgrade: true,
                ..HelmOptions::default()
            };
            let spec = RenderSpec::new(source, &chart.directory, Renderer::Helm(options.into()));
            let destination = Destination {
                cluster: chart.cluster.clone(),
                namespace: Some(chart.namespace.clone()),
            };
            self.roots.push(Root::new(
                request,
                spec,
                &chart.directory.join(CHART_FILE),
                destination,
                RootOrder::Listed,
            ));
        }
        for command in request
            .commands
            .iter()
            .filter(|it| is_covered(&it.path, &[], &it.cluster))
        {
            if let Some(glob) = request.exclusions.find_glob(&command.path) {
                self.exclusions.insert(glob.to_owned());
                continue;
            }
            let source = Source::Local(find_working_tree(&request.settings_directory));
            let spec = RenderSpec::new(
                source,
                &command.path,
                Renderer::Command(command.arguments.clone()),
            );
            let destination = Destination {
                cluster: command.cluster.clone(),
                namespace: None,
            };
            self.roots.push(Root::new(
                request,
                spec,
                &command.path,
                destination,
                RootOrder::Other,
            ));
        }
    }
}
