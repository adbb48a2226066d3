//! The two listeners, and the runtime that serves their requests.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use axum::{Router, serve::Listener};
use hyper::{Request, body::Incoming, server::conn::http1};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::{GracefulShutdown, Watcher},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpSocket,
    runtime::Runtime,
    sync::watch,
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tower::ServiceExt;

use super::{
    ServerError,
    app::App,
    connections::{ConnectionActivity, Connections},
    routes,
};

/// Four threads serve 100,000 reviews per second; one per core on a large node would only use more memory.
const MAX_THREADS: usize = 4;
/// Also the idle timeout. It exceeds the apiserver's 90 s, so the server never closes a connection while a review is
/// being sent on it.
const HEADER_TIMEOUT: Duration = Duration::from_secs(120);
/// The buffer limit per connection.
const MAX_BUFFER_BYTES: usize = 64 << 10;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// The bound addresses, with port 0 resolved.
#[derive(Debug, Clone, Copy)]
pub struct Addresses {
    pub https: SocketAddr,
    pub http: Option<SocketAddr>,
}

/// The running listeners. Dropping them closes every connection.
pub struct Listeners {
    pub addresses: Addresses,
    stop: watch::Sender<()>,
    servers: JoinSet<io::Result<()>>,
    runtime: Option<Runtime>,
}

impl Listeners {
    pub fn start(app: &Arc<App>) -> Result<Self, ServerError> {
        let https = bind_listener(app.options.listen)?;
        let http = app.options.http_listen.map(bind_listener).transpose()?;
        let addresses = Addresses {
            https: https.local_addr()?,
            http: http.as_ref().map(TcpListener::local_addr).transpose()?,
        };
        let thread_count = std::thread::available_parallelism()?
            .get()
            .clamp(2, MAX_THREADS);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(thread_count)
            .enable_all()
            .build()?;
        let stop = watch::Sender::new(());
        let mut servers = JoinSet::new();
        let https_server = run_accept_loop(
            https,
            routes::build_https_router(app),
            Some(app.clone()),
            stop.subscribe(),
        );
        servers.spawn_on(https_server, runtime.handle());
        if let Some(http) = http {
            servers.spawn_on(
                run_accept_loop(http, routes::build_http_router(app), None, stop.subscribe()),
                runtime.handle(),
            );
        }
        tracing::info!(https = %addresses.https, http = addresses.http.map(tracing::field::display), "listening");
        Ok(Self {
            addresses,
            stop,
            servers,
            runtime: Some(runtime),
        })
    }

    /// Resolves only if a listener stops before shutdown.
    pub async fn wait_for_failure(&mut self) -> io::Error {
        match self.servers.join_next().await {
            Some(Ok(Err(error))) => error,
            _ => io::Error::other("a listener ended"),
        }
    }

    /// Stops accepting, and finishes the requests in flight.
    pub async fn shut_down(mut self) {
        self.stop.send_replace(());
        while self.servers.join_next().await.is_some() {}
    }
}

impl Drop for Listeners {
    fn drop(&mut self) {
        // Dropping a `Runtime` blocks, which is not allowed inside the calling runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Accepts connections until `stop` changes. With `tls`, serves that app's certificate.
async fn run_accept_loop(
    listener: TcpListener,
    routes: Router,
    tls: Option<Arc<App>>,
    mut stop: watch::Receiver<()>,
) -> io::Result<()> {
    let mut listener = tokio::net::TcpListener::from_std(listener)?;
    let mut connections = Connections::default();
    let shutdown = GracefulShutdown::new();
    loop {
        // axum's `accept` retries transient errors, such as file descriptor exhaustion.
        let (stream, _) = tokio::select! {
            accepted = Listener::accept(&mut listener) => accepted,
            _ = stop.changed() => break,
        };
        _ = stream.set_nodelay(true);
        let routes = routes.clone();
        let watcher = shutdown.watcher();
        let tls = tls.clone();
        connections
            .spawn_connection(async |activity| {
                let Some(app) = tls else {
                    return serve_connection(stream, routes, activity, watcher).await;
                };
                let handshake = TlsAcceptor::from(app.identity.get_server_config()).accept(stream);
                if let Ok(Ok(stream)) = timeout(app.options.timeouts.review, handshake).await {
                    serve_connection(stream, routes, activity, watcher).await;
                }
            })
            .await;
    }
    drop(listener);
    _ = timeout(SHUTDOWN_TIMEOUT, shutdown.shutdown()).await;
    Ok(())
}

async fn serve_connection<S>(
    stream: S,
    routes: Router,
    activity: Arc<ConnectionActivity>,
    watcher: Watcher,
) where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let service = ServiceExt::<Request<Incoming>>::map_response(routes, move |response| {
        activity.record_response();
        response
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_TIMEOUT)
        .max_buf_size(MAX_BUFFER_BYTES)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service));
    // A client disconnect is not a server error.
    _ = watcher.watch(connection).await;
}

fn bind_listener(address: SocketAddr) -> Result<TcpListener, ServerError> {
    let open_socket = || {
        let (socket, address) = match address.ip() {
            IpAddr::V4(_) => (TcpSocket::new_v4()?, address),
            IpAddr::V6(ip) => match TcpSocket::new_v6() {
                // The chart listens on [::], which must also work on a node with IPv6 disabled.
                Err(_) if ip.is_unspecified() => (
                    TcpSocket::new_v4()?,
                    (Ipv4Addr::UNSPECIFIED, address.port()).into(),
                ),
                socket => (socket?, address),
            },
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // With the default backlog of 128, a connection burst delays the next client by one second.
        socket.listen(4096)?.into_std()
    };
    open_socket().map_err(|error| ServerError::Listen(address, error))
}
