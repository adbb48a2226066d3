//! Reloads the ledger and scope from their files or their ConfigMap, and the manifests of `--from`.

use std::{sync::Arc, time::Instant};

use k8s_openapi::api::core::v1::ConfigMap;

use super::{
    app::App,
    options::ManifestSource,
    poll::{POLL_INTERVAL, poll_changes},
};
use crate::{
    config::{config_map::ConfigMapFiles, files::PolicyFiles},
    kubernetes::{Cluster, ObjectName, object_watch::ObjectWatch},
    util::diagnostic::Diagnostic,
};

pub async fn watch_policy_files(app: &App, files: &PolicyFiles) -> ! {
    poll_changes(
        || files.read_sources(),
        |sources| app.reload_policy(sources),
    )
    .await
}

pub async fn watch_manifests(app: &App, mut source: Box<dyn ManifestSource>) -> ! {
    let mut interval = POLL_INTERVAL;
    loop {
        tokio::time::sleep(interval).await;
        let start = Instant::now();
        let task = tokio::task::spawn_blocking(move || (source.read_if_changed(), source));
        let result;
        (result, source) = task
            .await
            .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        match result {
            // Polling a large tree takes at most 2% of a core.
            None => interval = POLL_INTERVAL.max(start.elapsed() * 50),
            Some(Ok(snapshot)) => {
                app.store.replace_snapshot(snapshot);
                app.manifest_error.store(None);
                tracing::info!("reloaded the manifests");
            }
            Some(Err(error)) => {
                let message = format!("cannot reload the manifests: {error:#}");
                tracing::error!("{message}");
                app.manifest_error.store(Some(Arc::new(message)));
            }
        }
    }
}

pub async fn watch_config_map(app: &App, cluster: &Cluster, name: &ObjectName) -> ! {
    let Some(health) = &app.config_map_watch else {
        std::future::pending::<!>().await;
    };
    let config_map = ObjectWatch::<ConfigMap>::default();
    let mut changes = config_map.0.subscribe();
    let reload_loop = async {
        loop {
            _ = changes.changed().await;
            let sources = match changes.borrow_and_update().clone().flatten() {
                Some(config_map) => ConfigMapFiles::from(config_map)
                    .to_sources(app.options.base_policy.ledger().is_some()),
                None => Err(
                    Diagnostic::new(&name.to_string(), None, "there is no such ConfigMap").into(),
                ),
            };
            app.reload_policy(sources);
        }
    };
    tokio::select! {
        never = config_map.watch_object(cluster, Some(&name.namespace), &name.name, health) => never,
        never = reload_loop => never,
    }
}
