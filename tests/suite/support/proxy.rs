//! A fault-injecting proxy between polexc and a test's apiserver.

use std::sync::{Arc, Mutex};

use axum::{
    Json, Router,
    body::Body,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use serde_json::json;
use tokio::sync::watch;

use super::control_plane::ControlPlane;

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// No request gets a response, and no connection is closed.
    Hang,
    /// Watches open, but their events are withheld. Other requests are forwarded.
    BlockEvents,
    /// Each chunk of a watch is delayed by this many milliseconds. Other requests are forwarded.
    DelayEvents(u64),
    /// Watches start from an expired `resourceVersion`.
    ExpiredResourceVersion,
    /// Requests whose `METHOD path` contains the substring get this status code, and matching open watches are closed.
    Status(u16, &'static str),
}

#[derive(Clone)]
struct ProxyState {
    upstream: kube::Client,
    fault: watch::Sender<Fault>,
    requests: Arc<Mutex<Vec<String>>>,
}

pub struct FaultProxy {
    state: ProxyState,
    _runtime: tokio::runtime::Runtime,
}

impl FaultProxy {
    /// Starts the proxy and writes the file `kubeconfig`, which connects through it with `token`.
    pub fn start(plane: &ControlPlane, kubeconfig: &str, token: &str) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let state = runtime.block_on(async {
            let mut config = kube::Config::new(plane.api.base_url.parse().unwrap());
            let (_, ca) =
                x509_parser::pem::parse_x509_pem(plane.read("apiserver/ca.crt").as_bytes())
                    .unwrap();
            (
                config.root_cert,
                config.default_retry,
                config.disable_compression,
            ) = (Some(vec![ca.contents]), false, true);
            let state = ProxyState {
                upstream: config.try_into().unwrap(),
                fault: watch::Sender::new(Fault::None),
                requests: Arc::default(),
            };
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            plane.write_kubeconfig(
                kubeconfig,
                &format!("http://{}", listener.local_addr().unwrap()),
                token,
            );
            tokio::spawn(
                axum::serve(
                    listener,
                    Router::new()
                        .fallback(forward_request)
                        .with_state(state.clone()),
                )
                .into_future(),
            );
            state
        });
        Self {
            state,
            _runtime: runtime,
        }
    }

    pub fn set_fault(&self, fault: Fault) {
        self.state.fault.send_replace(fault);
    }

    /// Counts the received requests whose `METHOD path` contains `substring`.
    pub fn count_requests(&self, substring: &str) -> usize {
        self.state
            .requests
            .lock()
            .unwrap()
            .iter()
            .filter(|request| request.contains(substring))
            .count()
    }
}

async fn forward_request(State(state): State<ProxyState>, request: Request) -> Response {
    let summary = format!("{} {}", request.method(), request.uri());
    state.requests.lock().unwrap().push(summary.clone());
    let is_watch = summary.contains("watch=true");
    let matches_request = move |fault: &Fault| matches!(fault, Fault::Status(_, substring) if summary.contains(substring));
    let mut faults = state.fault.subscribe();
    let fault = *faults
        .wait_for(|fault| *fault != Fault::Hang)
        .await
        .unwrap();
    if let (Fault::Status(code, _), true) = (fault, matches_request(&fault)) {
        let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "injected fault"});
        return (StatusCode::from_u16(code).unwrap(), Json(status)).into_response();
    }
    let (mut head, body) = request.into_parts();
    head.headers.remove("accept-encoding");
    if is_watch && fault == Fault::ExpiredResourceVersion {
        // The apiserver uses the first value of a repeated query parameter.
        let uri = head.uri.to_string().replace('?', "?resourceVersion=1&");
        head.uri = uri.parse().unwrap();
    }
    let body = axum::body::to_bytes(body, usize::MAX)
        .await
        .unwrap_or_default();
    let Ok(response) = state
        .upstream
        .send(Request::from_parts(head, body.into()))
        .await
    else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    response.map(|body| {
        let fault_receiver = faults.clone();
        let delay_chunk = move |chunk| {
            let mut fault_receiver = fault_receiver.clone();
            async move {
                let is_blocked = |fault: &Fault| {
                    *fault == Fault::Hang || is_watch && *fault == Fault::BlockEvents
                };
                let fault = fault_receiver
                    .wait_for(|fault| !is_blocked(fault))
                    .await
                    .map(|fault| *fault);
                if let (Ok(Fault::DelayEvents(millis)), true) = (fault, is_watch) {
                    tokio::time::sleep(std::time::Duration::from_millis(millis)).await;
                }
                chunk
            }
        };
        let abort_signal = async move { _ = faults.wait_for(matches_request).await };
        let end = futures_util::stream::once(async { Ok(Default::default()) });
        Body::from_stream(
            Body::new(body)
                .into_data_stream()
                .chain(end)
                .then(delay_chunk)
                .take_until(abort_signal),
        )
    })
}
