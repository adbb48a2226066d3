//! Fetches and renders a set of specs concurrently.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;

use crate::gitops::{
    render::{RenderContext, Rendered},
    spec::{RenderSpec, Renderer, Source},
};

/// Fetching waits on the network, so it does not depend on the number of cores.
const MAX_CONCURRENT_FETCHES: usize = 8;

/// Returns the results in the order of `specs`.
pub fn render_specs(
    context: &RenderContext,
    specs: &[Arc<RenderSpec>],
    keeps_data: bool,
) -> Vec<Rendered> {
    let remote_sources = specs
        .iter()
        .map(|spec| &spec.source)
        .filter(|it| !matches!(it, Source::Local(_)));
    let sources = Vec::from_iter(remote_sources.collect::<HashSet<_>>());
    map_on_threads("fetching", &sources, MAX_CONCURRENT_FETCHES, |source| {
        // The render reports the memoized error.
        _ = context.resolver.resolve_source(source);
    });
    let render = |spec: &Arc<RenderSpec>| context.render_spec(spec, keeps_data);
    if specs
        .iter()
        .all(|spec| matches!(spec.renderer, Renderer::File { .. }))
    {
        return specs.par_iter().with_max_len(1).map(render).collect();
    }
    // A rayon worker that blocked on a memoized source could steal a task that waits for the same one.
    // The extra thread prepares inputs while the others wait for renderers.
    map_on_threads("rendering", specs, rayon::current_num_threads() + 1, render)
}

fn map_on_threads<T: Sync, R: Send>(
    label: &'static str,
    items: &[T],
    thread_count: usize,
    map: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    // indicatif draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {pos}/{len}")
        .expect("the template is valid");
    let progress = ProgressBar::new(items.len() as u64)
        .with_style(style)
        .with_prefix(label)
        .with_finish(ProgressFinish::AndClear);
    let next_index = AtomicUsize::new(0);
    let run_worker = || {
        let indexes = std::iter::repeat_with(|| next_index.fetch_add(1, Ordering::Relaxed));
        let results = indexes.map_while(|index| Some((index, map(items.get(index)?))));
        results.inspect(|_| progress.inc(1)).collect::<Vec<_>>()
    };
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..thread_count.min(items.len()))
            .map(|_| scope.spawn(run_worker))
            .collect();
        let results = workers.into_iter().map(|worker| worker.join());
        results
            .flat_map(|it| it.unwrap_or_else(|payload| std::panic::resume_unwind(payload)))
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
