//! Renders the roots, then what their Flux and Argo CD objects deploy, until nothing is left.
//!
//! Each round runs the most urgent class of pending work. The order lets deployers claim their files
//! before those are rendered with defaults, and lets a reference wait for the object that it names.

mod batch;
mod ownership;
mod plan;
mod planner;

use std::{
    collections::{HashMap, HashSet},
    path::Path,
    sync::Arc,
};

pub use self::planner::{Deployment, Planner};
use self::{
    ownership::{Claims, RootState},
    plan::{Plan, Priority},
    planner::ResourceIndex,
};
use super::{
    CHART_FILE, RepositoryRequest, Unit, argocd,
    error::RenderError,
    render::{RenderContext, Rendered, Usage},
    spec::{RenderSpec, Renderer},
    unit::{Destination, ResourceRef},
    unjudged::Cause,
};

const MAX_DEPTH: usize = 32;
const MAX_DEPLOYMENT_COUNT: usize = 100_000;

/// Something that is deployed unless a deployer owns it.
pub struct Root {
    pub destination: Destination,
    spec: Arc<RenderSpec>,
    file: Arc<Path>,
    order: RootOrder,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RootOrder {
    File,
    /// Its files contain deployers.
    Deployers,
    Other,
    /// The settings deploy it, so no deployer can own it.
    Listed,
}

impl Root {
    pub fn new(
        request: &RepositoryRequest,
        mut spec: RenderSpec,
        file: &Path,
        destination: Destination,
        order: RootOrder,
    ) -> Self {
        if order != RootOrder::File {
            spec.capabilities = request.get_capabilities(destination.cluster.as_deref());
        }
        Self {
            destination,
            spec: Arc::new(spec),
            file: file.into(),
            order,
        }
    }
}

/// The deployer's ID, its spec and the destination. Equal keys deploy the same objects.
type DeploymentKey = (String, Arc<RenderSpec>, Destination);

struct Graph<'a> {
    context: &'a RenderContext<'a>,
    roots: Vec<Root>,
    states: Vec<RootState>,
    claims: Claims,
    index: ResourceIndex,
    renders: HashMap<Arc<RenderSpec>, Arc<Rendered>>,
    /// Each with its root. A deployer's unit comes before those that it deploys.
    units: Vec<(usize, Arc<Unit>)>,
    deployed: HashSet<(usize, DeploymentKey)>,
    pending_roots: Vec<usize>,
    pending_deployers: Vec<(usize, ResourceRef)>,
}

/// Returns the units that are deployed, each once.
pub fn render_graph(context: &RenderContext, roots: Vec<Root>) -> Vec<Arc<Unit>> {
    let mut graph = Graph {
        context,
        states: vec![RootState::Live; roots.len()],
        pending_roots: (0..roots.len()).collect(),
        roots,
        claims: Claims::default(),
        index: ResourceIndex::new(),
        renders: HashMap::new(),
        units: Vec::new(),
        deployed: HashSet::new(),
        pending_deployers: Vec::new(),
    };
    while graph.run_round() {}
    graph.into_deployed_units()
}

impl Graph<'_> {
    /// Returns `false` if no live root has pending work.
    fn run_round(&mut self) -> bool {
        let mut plans = self.plan_deployers();
        if self.update_states(&plans) {
            plans = self.plan_deployers();
        }
        let get_root_priority = |root: usize| Priority::from_root_order(self.roots[root].order);
        let is_live = |root: usize| self.states[root] != RootState::Owned;
        let root_priorities = self
            .pending_roots
            .iter()
            .filter(|it| is_live(**it))
            .map(|it| get_root_priority(*it));
        let plan_priorities = plans
            .iter()
            .filter(|it| is_live(it.root))
            .map(|it| it.priority);
        let Some(priority) = root_priorities.chain(plan_priorities).max() else {
            return false;
        };
        let (roots, pending_roots) = self
            .pending_roots
            .iter()
            .partition(|it| is_live(**it) && get_root_priority(**it) == priority);
        let (ready, waiting): (Vec<_>, Vec<_>) = plans
            .into_iter()
            .partition(|it| is_live(it.root) && it.priority == priority);
        self.pending_roots = pending_roots;
        self.pending_deployers = waiting
            .into_iter()
            .map(|it| (it.root, it.deployer))
            .collect();
        let mut units = self.create_root_units(roots);
        for plan in ready {
            self.create_deployed_units(plan, &mut units);
        }
        self.render_units(units);
        true
    }

    /// Returns whether a state changed.
    fn update_states(&mut self, plans: &[Plan]) -> bool {
        let mut claims = self.claims.clone();
        for plan in plans {
            plan.owned_directories
                .iter()
                .for_each(|directory| claims.add_claim(directory, plan.root));
        }
        let files = self
            .roots
            .iter()
            .map(|root| (root.order != RootOrder::Listed).then_some(&*root.file));
        let states = claims.compute_states(&Vec::from_iter(files));
        std::mem::replace(&mut self.states, states) != self.states
    }

    fn create_root_units(&self, roots: Vec<usize>) -> Vec<(usize, Unit)> {
        let unrendered = Arc::<Rendered>::default();
        let create_unit = |root: &Root| Unit {
            spec: root.spec.clone(),
            rendered: unrendered.clone(),
            destination: root.destination.clone(),
            root_file: root.file.clone(),
            deployer: None,
            data_sources: Vec::new(),
            unjudged: Vec::new(),
        };
        roots
            .into_iter()
            .map(|index| (index, create_unit(&self.roots[index])))
            .collect()
    }

    /// Adds to `units` those that need a render. An excluded or invalid deployer gets one at once.
    fn create_deployed_units(&mut self, plan: Plan, units: &mut Vec<(usize, Unit)>) {
        let request = self.context.request;
        let id = plan.deployer.format_id(&request.default_namespace);
        let cluster = plan.deployer.unit.get_cluster();
        let ancestors = std::iter::successors(Some(&plan.deployer.unit), |unit| {
            Some(&unit.deployer.as_ref()?.unit)
        });
        // A deployer that renders itself has been followed already, unless that changes its path.
        let is_repeated = |unit: &Arc<Unit>| {
            let mut deployments = plan.result.iter().flatten();
            unit.deployer
                .as_ref()
                .is_some_and(|it| it.format_id(&request.default_namespace) == id)
                && deployments
                    .all(|it| it.spec.path == unit.spec.path && it.destination == unit.destination)
        };
        if plan.result.is_ok() && ancestors.clone().any(is_repeated) {
            return;
        }
        let create_unit = |spec, destination, rendered| Unit {
            spec,
            rendered: Arc::new(rendered),
            destination,
            root_file: plan.deployer.unit.root_file.clone(),
            deployer: Some(plan.deployer.clone()),
            data_sources: plan.data_sources.clone(),
            unjudged: plan.unjudged.clone(),
        };
        let file =
            (!request.exclusions.is_empty()).then(|| plan.deployer.locate_declaration().path);
        let mut rendered = Rendered::default();
        match (
            file.as_ref()
                .and_then(|file| request.exclusions.find_glob(file)),
            plan.result,
        ) {
            (Some(glob), _) => {
                rendered.usage = Usage {
                    unjudged: vec![(Cause::Excluded, glob.to_owned())],
                    ..Usage::default()
                }
            }
            (None, Err(error)) => rendered.error = Some(error),
            _ if ancestors.count() > MAX_DEPTH || self.deployed.len() >= MAX_DEPLOYMENT_COUNT => {
                let message = format!(
                    "deployers exceed the limit of {MAX_DEPTH} levels or {MAX_DEPLOYMENT_COUNT} renders"
                );
                rendered.error = Some(RenderError::InvalidSpec(message));
            }
            (None, Ok(deployments)) => {
                for Deployment { spec, destination } in deployments {
                    let spec = Arc::new(spec);
                    if self
                        .deployed
                        .insert((plan.root, (id.clone(), spec.clone(), destination.clone())))
                    {
                        units.push((
                            plan.root,
                            create_unit(spec, destination, Rendered::default()),
                        ));
                    }
                }
                return;
            }
        }
        let spec = RenderSpec::new(
            self.roots[plan.root].spec.source.clone(),
            "",
            Renderer::Text {
                manifests: String::new(),
                patches: Vec::new(),
            },
        );
        let destination = Destination {
            cluster: cluster.map(str::to_owned),
            namespace: None,
        };
        let mut unit = create_unit(Arc::new(spec), destination, rendered);
        unit.unjudged.clear();
        self.add_unit(plan.root, unit);
    }

    fn render_units(&mut self, mut units: Vec<(usize, Unit)>) {
        let specs: HashSet<_> = units
            .iter()
            .map(|(_, unit)| &unit.spec)
            .filter(|it| !self.renders.contains_key(*it))
            .collect();
        let specs: Vec<_> = specs.into_iter().cloned().collect();
        let mut results = batch::render_specs(self.context, &specs, false);
        // Plain files are streamed without their ConfigMaps and Secrets unless a deployer can read them.
        let has_deployer = |it: &Rendered| {
            it.manifests
                .resources
                .iter()
                .any(|it| it.kind.is_deployer())
        };
        if results.iter().any(has_deployer)
            || self.roots.iter().any(|root| root.order != RootOrder::File)
        {
            for (spec, rendered) in specs.iter().zip(&mut results) {
                if rendered.manifests.has_dropped_data && spec.path.is_file() {
                    *rendered = self.context.render_spec(spec, true);
                }
            }
        }
        self.renders
            .extend(specs.into_iter().zip(results.into_iter().map(Arc::new)));
        for (_, unit) in &mut units {
            unit.rendered = self.renders[&unit.spec].clone();
        }
        argocd::remove_overridden_objects(&mut units, &self.context.request.default_namespace);
        for (root, unit) in units {
            self.add_unit(root, unit);
        }
    }

    fn add_unit(&mut self, root: usize, unit: Unit) {
        let unit = Arc::new(unit);
        if unit.deployer.is_some() {
            let usage = &unit.rendered.usage;
            for path in usage
                .files
                .iter()
                .chain(&usage.directories)
                .chain(&usage.target.find_file())
            {
                self.claims.add_claim(path, root);
            }
        } else {
            let own_file = unit.get_target().find_file();
            let is_chart = own_file.as_ref().is_some_and(|it| it.ends_with(CHART_FILE));
            // A `file://` dependency is deployed with its parent's values, and a command's chart with the command's.
            if is_chart || matches!(unit.spec.renderer, Renderer::Command(_)) {
                let files = unit.rendered.usage.files.iter();
                files
                    .filter(|it| it.ends_with(CHART_FILE) && Some(*it) != own_file.as_ref())
                    .for_each(|it| self.claims.add_claim(it, root));
            }
        }
        for (index, resource) in unit.get_manifests().resources.iter().enumerate() {
            let reference = ResourceRef {
                unit: unit.clone(),
                index,
            };
            if resource.kind.is_deployer() {
                self.pending_deployers.push((root, reference));
                continue;
            }
            let namespace = reference.get_namespace(&self.context.request.default_namespace);
            let key = (namespace.to_owned(), resource.get_name().to_owned());
            self.index
                .entry(resource.kind)
                .or_default()
                .entry(key)
                .or_default()
                .push((root, reference));
        }
        self.units.push((root, unit));
    }

    fn into_deployed_units(mut self) -> Vec<Arc<Unit>> {
        let default_namespace = &self.context.request.default_namespace;
        self.units
            .retain(|(root, _)| self.states[*root] != RootState::Owned);
        self.units
            .sort_by_key(|(root, unit)| (unit.deployer.is_some(), *root));
        let is_seed = |root: usize, unit: &Unit| {
            self.states[root] == RootState::Bootstrap && unit.deployer.is_none()
        };
        // A bootstrap root's deployer is replaced by the version that its own cluster reconciles.
        let deployers = self
            .units
            .iter()
            .filter_map(|(root, unit)| Some((*root, unit.deployer.as_ref()?)));
        let reconciled: HashSet<_> = deployers
            .filter(|(root, deployer)| !is_seed(*root, &deployer.unit))
            .filter(|(_, deployer)| {
                let mut ancestors = std::iter::successors(deployer.unit.deployer.as_ref(), |it| {
                    it.unit.deployer.as_ref()
                });
                ancestors.all(|it| {
                    it.format_id(default_namespace) != deployer.format_id(default_namespace)
                })
            })
            .map(|(root, deployer)| (root, deployer.format_id(default_namespace)))
            .collect();
        let mut replaced = HashSet::new();
        let mut keys = HashSet::new();
        let mut units = Vec::new();
        for (root, unit) in &self.units {
            let Some(deployer) = &unit.deployer else {
                units.extend((!is_seed(*root, unit) || unit.has_failed()).then(|| unit.clone()));
                continue;
            };
            let id = deployer.format_id(default_namespace);
            let is_replaced =
                is_seed(*root, &deployer.unit) && reconciled.contains(&(*root, id.clone()));
            let overridden_indexes = &unit.rendered.overridden_indexes;
            if is_replaced || replaced.contains(&Arc::as_ptr(&deployer.unit)) {
                replaced.insert(Arc::as_ptr(unit));
            } else if keys.insert((id, &unit.spec, &unit.destination, overridden_indexes)) {
                units.push(unit.clone());
            }
        }
        units
    }
}
