//! The server: listeners, reloading, the sync loop and shutdown.
//!
//! Requests are served on a dedicated runtime. The watches and writers share the calling thread, so a long list or a
//! slow sync cannot delay admission.

mod app;
pub mod cluster_reader;
mod connections;
mod counters;
mod listener;
mod metrics;
pub mod options;
mod policy_reports;
mod poll;
mod reload;
pub mod requirements;
mod routes;
mod sync;
mod thaws;
pub mod tls;

use std::{io, net::SocketAddr, sync::Arc};

use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::signal::unix::{SignalKind, signal};

pub use self::listener::Addresses;
use self::{
    app::App,
    listener::Listeners,
    options::{CertificateSource, ObjectSource, PolicySource, ServerOptions},
};
use crate::util::diagnostic::Diagnostics;

/// Why the server failed to start or stopped.
#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error(transparent)]
    Policy(#[from] Diagnostics),
    #[error(transparent)]
    Tls(#[from] tls::TlsError),
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("the server stopped: {0}")]
    Stopped(#[from] io::Error),
}

/// Serves until SIGTERM or SIGINT.
pub async fn serve(
    options: ServerOptions,
    mut objects: ObjectSource,
    on_listening: impl FnOnce(Addresses),
) -> Result<(), ServerError> {
    let source = match &mut objects {
        ObjectSource::Manifests(_, source) => source.take(),
        ObjectSource::Cluster(_) => None,
    };
    let app = Arc::new(App::new(options, objects)?);
    let mut tasks = build_background_tasks(&app);
    tasks.extend(source.map(|source| reload::watch_manifests(&app, source).boxed_local()));
    run_until_shutdown(&app, tasks, on_listening).await
}

async fn run_until_shutdown(
    app: &Arc<App>,
    tasks: Vec<Task<'_>>,
    on_listening: impl FnOnce(Addresses),
) -> Result<(), ServerError> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut listeners = Listeners::start(app)?;
    app.options
        .clock
        .format_warning()
        .inspect(|warning| tracing::warn!("{warning}"));
    on_listening(listeners.addresses);

    let drain_on_signal = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        // Endpoints are updated shortly after SIGTERM, so the server keeps serving and only closes keep-alive
        // connections.
        tracing::info!("shutting down");
        app.start_draining();
        tokio::time::sleep(app.options.shutdown_delay).await;
    };
    // Tasks never return, and a panic in one propagates here, so the process cannot keep running without its sync.
    tokio::select! {
        () = drain_on_signal => {}
        error = listeners.wait_for_failure() => return Err(error.into()),
        (never, ..) = futures_util::future::select_all(tasks) => match never {},
    }
    listeners.shut_down().await;
    if let Some(election) = &app.election
        && let Err(error) = election.release_lease().await
    {
        tracing::warn!(%error, "could not release the Lease; it will expire");
    }
    Ok(())
}

type Task<'a> = LocalBoxFuture<'a, !>;

fn build_background_tasks(app: &Arc<App>) -> Vec<Task<'_>> {
    let ServerOptions {
        policy_source: source,
        certificate,
        policy_reports,
        ..
    } = &app.options;
    let mut tasks = Vec::new();
    if let PolicySource::Files(files) = source {
        tasks.push(reload::watch_policy_files(app, files).boxed_local());
    }
    if let CertificateSource::Directory(directory) = certificate {
        tasks.push(app.identity.watch_directory(directory).boxed_local());
    }
    let (Some(cluster), Some(watches)) = (&app.cluster, &app.watches) else {
        return tasks;
    };
    tasks.push(watches.run_watches(&app.store, cluster).boxed_local());
    tasks.push(thaws::run_thaw_recorder(app, cluster).boxed_local());
    tasks.extend(
        app.election
            .iter()
            .map(|election| election.run_election().boxed_local()),
    );
    if let PolicySource::ConfigMap(name) = source {
        tasks.push(reload::watch_config_map(app, cluster, name).boxed_local());
    }
    if let CertificateSource::Managed(managed) = certificate {
        tasks.push(
            tls::managed::run_certificate_controller(
                managed,
                &app.identity,
                || app.is_leader(),
                cluster,
            )
            .boxed_local(),
        );
    }
    if app.is_sync_enabled() {
        tasks.push(sync::run_label_sync(app, cluster).boxed_local());
        tasks.extend(
            policy_reports
                .then(|| policy_reports::run_report_publisher(app, cluster).boxed_local()),
        );
    }
    tasks
}

#[cfg(test)]
mod tests {
    use std::{net::TcpStream, panic::AssertUnwindSafe, time::Duration};

    use super::{options::ManagedCertificate, *};
    use crate::util::timeouts::Timeouts;

    #[tokio::test]
    async fn task_panic_closes_the_listeners() {
        let secret = "polexc/tls".parse().unwrap();
        let options = ServerOptions {
            base_policy: crate::policy::Policy::default(),
            policy_source: PolicySource::Files(crate::config::files::PolicyFiles::default()),
            clock: crate::util::clock::Clock::SYSTEM,
            certificate: CertificateSource::Managed(ManagedCertificate {
                secret,
                webhook_configuration: "x".into(),
                hosts: vec![],
            }),
            lease: None,
            timeouts: Timeouts::default(),
            policy_reports: false,
            requires_limit: false,
            listen: ([127, 0, 0, 1], 0).into(),
            http_listen: None,
            shutdown_delay: Duration::ZERO,
        };
        let app =
            Arc::new(App::new(options, ObjectSource::Manifests(Default::default(), None)).unwrap());
        let mut tasks = build_background_tasks(&app);
        let mut address = None;
        tasks.push(async { panic!("a bug in a loop") }.boxed_local());
        let server = AssertUnwindSafe(run_until_shutdown(&app, tasks, |addresses| {
            address = Some(addresses.https)
        }));
        assert!(server.catch_unwind().await.is_err());
        let is_closed = |_| {
            std::thread::sleep(Duration::from_millis(20));
            TcpStream::connect(address.unwrap()).is_err()
        };
        assert!((0..500).any(is_closed));
    }
}
