//! Builds the specs of each pending deployer from the objects that are rendered so far.

use std::path::PathBuf;

use rayon::prelude::*;

use super::{
    Deployment, Graph, RootOrder,
    planner::{EXACT, Planner},
};
use crate::gitops::{
    argocd,
    error::RenderError,
    flux,
    manifests::ResourceKind,
    paths::join_lexically,
    render::kustomize::find_owned_directory,
    spec::Renderer,
    unit::{Destination, ResourceRef},
    unjudged::Cause,
};

/// In ascending urgency. A number is a plan's confidence.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A missing object can still be rendered by any other work.
    Invalid,
    /// A release is the most expensive render, and the least likely to own a root.
    Release(usize),
    IncompleteDeployer,
    OtherRoot,
    Deployer(usize),
    RootWithDeployers,
    FileRoot,
}

impl Priority {
    pub fn from_root_order(order: RootOrder) -> Self {
        match order {
            RootOrder::File => Self::FileRoot,
            RootOrder::Deployers => Self::RootWithDeployers,
            RootOrder::Other | RootOrder::Listed => Self::OtherRoot,
        }
    }
}

pub struct Plan {
    pub root: usize,
    pub deployer: ResourceRef,
    pub result: Result<Vec<Deployment>, RenderError>,
    pub priority: Priority,
    /// Known before the render, so a waiting deployer already owns them.
    pub owned_directories: Vec<PathBuf>,
    pub data_sources: Vec<ResourceRef>,
    pub unjudged: Vec<(Cause, String)>,
}

impl Graph<'_> {
    pub(super) fn plan_deployers(&self) -> Vec<Plan> {
        self.pending_deployers
            .par_iter()
            .map(|(root, deployer)| self.plan_deployer(*root, deployer))
            .collect()
    }

    fn plan_deployer(&self, root: usize, deployer: &ResourceRef) -> Plan {
        let mut planner = Planner {
            request: self.context.request,
            deployer,
            index: &self.index,
            roots: &self.roots,
            states: &self.states,
            root,
            confidence: EXACT,
            data_sources: Vec::new(),
            unjudged: Vec::new(),
        };
        let kind = deployer.get_resource().kind;
        let result = match kind {
            ResourceKind::Kustomization => flux::plan_kustomization(&mut planner),
            ResourceKind::HelmRelease => flux::plan_helm_release(&mut planner),
            ResourceKind::ResourceSet => flux::plan_resource_set(&mut planner),
            ResourceKind::FluxInstance => flux::plan_flux_instance(&mut planner),
            ResourceKind::Application => argocd::plan_application(&mut planner),
            ResourceKind::ApplicationSet => argocd::plan_application_set(&mut planner),
            _ => Ok(Vec::new()),
        };
        let priority = match planner.confidence {
            _ if result.is_err() => Priority::Invalid,
            confidence if kind == ResourceKind::HelmRelease => Priority::Release(confidence),
            0 => Priority::IncompleteDeployer,
            confidence => Priority::Deployer(confidence),
        };
        let mut owned_directories = Vec::new();
        let result = result.map(|deployments| {
            let deployments = deployments.into_iter();
            deployments
                .flat_map(|it| self.assign_clusters(it, deployer, &mut owned_directories))
                .collect()
        });
        Plan {
            root,
            deployer: deployer.clone(),
            result,
            priority,
            owned_directories,
            data_sources: planner.data_sources,
            unjudged: planner.unjudged,
        }
    }

    /// A deployer outside every cluster's `from` deploys to each cluster whose `from` has its path.
    fn assign_clusters(
        &self,
        deployment: Deployment,
        deployer: &ResourceRef,
        owned_directories: &mut Vec<PathBuf>,
    ) -> Vec<Deployment> {
        let (request, Deployment { spec, destination }) = (self.context.request, deployment);
        let working_tree = self.context.resolver.find_working_tree(&spec.source);
        if let (Some(root), Renderer::Kustomize(options)) = (working_tree, &spec.renderer) {
            owned_directories.extend(find_owned_directory(root, &spec.path, options));
        }
        let clusters = match (
            destination
                .cluster
                .as_deref()
                .or(deployer.unit.get_cluster()),
            working_tree,
        ) {
            (None, Some(root)) => request.list_clusters(&join_lexically(root, &spec.path)),
            (cluster, _) => vec![cluster.map(str::to_owned)],
        };
        let to_deployment = |cluster: Option<String>| {
            let mut spec = spec.clone();
            spec.capabilities = request.get_capabilities(cluster.as_deref());
            let namespace = destination.namespace.clone();
            Deployment {
                spec,
                destination: Destination { cluster, namespace },
            }
        };
        clusters.into_iter().map(to_deployment).collect()
    }
}
