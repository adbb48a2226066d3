//! Serves one git repository on loopback through `git http-backend`.

use std::{
    fs,
    io::Write,
    path::Path,
    process::{Command, Stdio},
};

use tempfile::TempDir;

use super::http_server::{HttpRequest, HttpResponse, HttpServer};

pub struct GitServer {
    /// `http://127.0.0.1:PORT/repository.git`. The default branch is `main`.
    pub url: String,
    pub http: HttpServer,
    directory: TempDir,
}

impl GitServer {
    pub fn start() -> Self {
        let (http, directory) = (HttpServer::start(), TempDir::new().unwrap());
        let root = directory.path().to_owned();
        http.set_handler("/repository.git/", move |request| {
            run_backend(&root, request)
        });
        let server = Self {
            url: format!("{}/repository.git", http.url),
            http,
            directory,
        };
        server.run_git(&["init", "--quiet", "--initial-branch=main"]);
        server
    }

    /// Runs git in the repository's working tree, and returns its trimmed stdout.
    #[track_caller]
    pub fn run_git(&self, arguments: &[&str]) -> String {
        let output = create_git_command(self.directory.path())
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// Commits `files`, each a path with its content, and returns the commit ID.
    pub fn commit_files(&self, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            let path = self.directory.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        self.run_git(&["add", "--all"]);
        self.run_git(&["commit", "--quiet", "--allow-empty", "--message=change"]);
        self.run_git(&["rev-parse", "HEAD"])
    }
}

fn create_git_command(directory: &Path) -> Command {
    let mut command = Command::new("git");
    command
        .current_dir(directory)
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap());
    command.env("GIT_CONFIG_NOSYSTEM", "1").args([
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
    ]);
    command
}

fn run_backend(root: &Path, request: &HttpRequest) -> HttpResponse {
    let get_header = |name| request.headers.get(name).map_or("", String::as_str);
    let mut child = create_git_command(root)
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("GIT_PROTOCOL", get_header("git-protocol")),
            ("CONTENT_TYPE", get_header("content-type")),
            ("HTTP_CONTENT_ENCODING", get_header("content-encoding")),
            ("REQUEST_METHOD", &request.method),
            ("PATH_INFO", &request.path.replacen("/repository", "/", 1)),
            ("QUERY_STRING", &request.query),
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    _ = child.stdin.take().unwrap().write_all(&request.body);
    let output = child.wait_with_output().unwrap().stdout;
    let head_length = output.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
    let head = str::from_utf8(&output[..head_length]).unwrap();
    let find_field = |prefix| head.lines().find_map(|line| line.strip_prefix(prefix));
    let status = find_field("Status: ").map_or(200, |it| it[..3].parse().unwrap());
    HttpResponse::new(status, &output[head_length + 4..]).with_header(
        "content-type",
        find_field("Content-Type: ").unwrap_or("text/plain"),
    )
}
