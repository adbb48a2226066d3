//! An HTTP/1.1 server on loopback that records requests and can inject faults.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, Weak},
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use polexc::registry::compute_digest;

type Handler = Arc<dyn Fn(&HttpRequest) -> HttpResponse + Send + Sync>;

#[derive(Clone, Debug)]
pub struct HttpRequest {
    pub method: String,
    pub path: String,
    pub query: String,
    /// Names are lowercase.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl HttpRequest {
    pub fn has_credentials(&self, username: &str, password: &str) -> bool {
        let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
        self.headers.get("authorization") == Some(&format!("Basic {encoded}"))
    }
}

#[derive(Clone)]
pub struct HttpResponse {
    status: u16,
    headers: HashMap<String, String>,
    body: Vec<u8>,
}

impl HttpResponse {
    /// Status 0 sends nothing and keeps the connection open.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let headers = HashMap::from([("content-length".into(), body.len().to_string())]);
        Self {
            status,
            headers,
            body,
        }
    }

    /// `name` must be lowercase. A `content-length` above the body's makes the client wait.
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }
}

#[derive(Default)]
struct State {
    handlers: HashMap<String, Handler>,
    requests: Vec<HttpRequest>,
    credentials: Option<(String, String)>,
    index_entries: HashMap<String, Vec<serde_json::Value>>,
}

/// Dropping the server closes its port.
pub struct HttpServer {
    /// `http://127.0.0.1:PORT`.
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl HttpServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::default();
        let weak_state = Arc::downgrade(&state);
        thread::spawn(move || {
            while let Ok((stream, _)) = listener.accept()
                && weak_state.strong_count() > 0
            {
                let state = weak_state.clone();
                thread::spawn(move || serve_connection(&stream, &state));
            }
        });
        Self { url, state }
    }

    /// Handles every path that starts with `prefix`. The longest prefix wins.
    pub fn set_handler(
        &self,
        prefix: &str,
        handler: impl Fn(&HttpRequest) -> HttpResponse + Send + Sync + 'static,
    ) {
        self.state
            .lock()
            .unwrap()
            .handlers
            .insert(prefix.into(), Arc::new(handler));
    }

    pub fn set_response(&self, prefix: &str, response: HttpResponse) {
        self.set_handler(prefix, move |_| response.clone());
    }

    /// Serves `content` with an `ETag`, and answers conditional requests.
    pub fn set_file(&self, path: &str, content: impl Into<Vec<u8>>) {
        let content = content.into();
        let etag = format!("\"{}\"", compute_digest(&content));
        self.set_handler(path, move |request| {
            match request.headers.get("if-none-match") {
                Some(value) if *value == etag => HttpResponse::new(304, ""),
                _ => HttpResponse::new(200, content.clone()).with_header("etag", &etag),
            }
        });
    }

    /// Serves `archive` as `/NAME-VERSION.tgz`, and adds it to `/index.yaml`.
    pub fn add_chart(&self, name: &str, version: &str, archive: &[u8]) {
        let file_name = format!("{name}-{version}.tgz");
        self.set_file(&format!("/{file_name}"), archive);
        let entry = serde_json::json!({
            "apiVersion": "v2", "name": name, "version": version, "urls": [file_name],
            "digest": compute_digest(archive).trim_start_matches("sha256:"),
        });
        let mut state = self.state.lock().unwrap();
        state
            .index_entries
            .entry(name.into())
            .or_default()
            .push(entry);
        let index = serde_json::json!({"apiVersion": "v1", "entries": state.index_entries});
        drop(state);
        self.set_file("/index.yaml", index.to_string());
    }

    pub fn require_basic_auth(&self, username: &str, password: &str) {
        self.state.lock().unwrap().credentials = Some((username.into(), password.into()));
    }

    /// Returns the requests received since the last call.
    pub fn take_requests(&self) -> Vec<HttpRequest> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        self.state = Arc::default();
        // The connection unblocks `accept`.
        _ = TcpStream::connect(self.url.trim_start_matches("http://"));
    }
}

/// Returns a gzip-compressed tar archive of `files`, each a path with its content.
pub fn build_archive(files: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        builder
            .append_data(&mut header, path, content.as_bytes())
            .unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

/// Returns a chart archive with a `Chart.yaml` and `files`, whose paths are relative to it.
pub fn build_chart(name: &str, version: &str, files: &[(&str, &str)]) -> Vec<u8> {
    let metadata = format!("apiVersion: v2\nname: {name}\nversion: {version}\n");
    let files = [&[("Chart.yaml", metadata.as_str())], files].concat();
    let paths = Vec::from_iter(files.iter().map(|(path, _)| format!("{name}/{path}")));
    build_archive(&Vec::from_iter(
        paths
            .iter()
            .zip(files)
            .map(|(path, file)| (path.as_str(), file.1)),
    ))
}

fn serve_connection(mut stream: &TcpStream, state: &Weak<Mutex<State>>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        // As a real server does, answer a TLS handshake in plain HTTP. crane waits 300 ms for a connection that just closes.
        if !reader.fill_buf().ok()?.first()?.is_ascii_uppercase() {
            return stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").ok();
        }
        let request = read_request(&mut reader)?;
        let response = route_request(&*state.upgrade()?, &request);
        if response.status == 0 {
            return io::copy(&mut reader, &mut io::sink()).ok().map(drop);
        }
        let headers: String = response
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let mut bytes =
            format!("HTTP/1.1 {} Status\r\n{headers}\r\n", response.status).into_bytes();
        if request.method != "HEAD" {
            bytes.extend(response.body);
        }
        stream.write_all(&bytes).ok()?;
    }
}

fn route_request(state: &Mutex<State>, request: &HttpRequest) -> HttpResponse {
    let mut state = state.lock().unwrap();
    state.requests.push(request.clone());
    if let Some((username, password)) = &state.credentials
        && !request.has_credentials(username, password)
    {
        return HttpResponse::new(401, "").with_header("www-authenticate", "Basic realm=\"test\"");
    }
    let handlers = state
        .handlers
        .iter()
        .filter(|(prefix, _)| request.path.starts_with(*prefix));
    let handler = handlers
        .max_by_key(|(prefix, _)| prefix.len())
        .map(|(_, it)| Arc::clone(it));
    drop(state);
    handler.map_or_else(|| HttpResponse::new(404, ""), |handler| handler(request))
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> Option<HttpRequest> {
    let mut lines = reader
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty());
    let request_line = lines.next()?;
    let headers: HashMap<_, _> = lines
        .filter_map(|line| {
            line.split_once(':')
                .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        })
        .collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(Ok(0), |it| it.parse())
            .ok()?
    ];
    reader.read_exact(&mut body).ok()?;
    let mut fields = request_line.split(' ');
    let (method, target) = (fields.next()?.into(), fields.next()?);
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Some(HttpRequest {
        method,
        path: path.into(),
        query: query.into(),
        headers,
        body,
    })
}
