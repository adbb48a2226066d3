use std::time::Duration;

use polexc::fetch::{GitRevision, SourceRef};

use super::{Fixture, read_source_file};
use crate::support::{git_server::GitServer, http_server::HttpResponse, process::free_port};

fn create_git_source(url: &str, revision: GitRevision) -> SourceRef {
    SourceRef::Git {
        url: url.into(),
        revision,
    }
}

#[test]
fn each_kind_of_revision_resolves_to_its_commit() {
    use GitRevision::{Branch, Commit, DefaultBranch, Name, Reference, SemVer, Tag};
    let server = GitServer::start();
    let old_commit = server.commit_files(&[("a/file", "old")]);
    server.run_git(&["tag", "--annotate", "--message=release", "v1.0.0"]);
    server.run_git(&["update-ref", "refs/pull/1/head", "HEAD"]);
    let new_commit = server.commit_files(&[("a/file", "new")]);
    server.run_git(&["tag", "v2.0.0"]);
    for (revision, expected_content) in [
        (DefaultBranch, "new"),
        (Branch("main".into()), "new"),
        (Tag("v1.0.0".into()), "old"),
        (Commit(old_commit.clone()), "old"),
        (Reference("refs/pull/1/head".into()), "old"),
        (SemVer(">=1".into()), "new"),
        (Name("HEAD".into()), "new"),
        (Name("v1.0.0".into()), "old"),
        (Name(old_commit[..8].into()), "old"),
        (Name("1.*".into()), "old"),
    ] {
        let fixture = Fixture::new();
        let resolved = fixture.resolve_source(&create_git_source(&server.url, revision.clone()));
        let expected_commit = if expected_content == "old" {
            &old_commit
        } else {
            &new_commit
        };
        assert_eq!(
            resolved.digest.as_ref(),
            Some(expected_commit),
            "{revision:?}"
        );
        assert_eq!(read_source_file(&resolved, "a/file"), expected_content);
        assert!(!resolved.path.join(".git").exists());
    }
}

#[test]
fn a_branch_is_resolved_again_and_a_commit_needs_no_request() {
    let (mut fixture, server) = (Fixture::new(), GitServer::start());
    let source = create_git_source(&server.url, GitRevision::Branch("main".into()));
    let commits = ["old", "new"].map(|content| {
        let commit = server.commit_files(&[("file", content)]);
        assert_eq!(
            read_source_file(&fixture.resolve_source(&source), "file"),
            content
        );
        create_git_source(&server.url, GitRevision::Commit(commit))
    });
    server.http.take_requests();
    fixture.resolve_source(&commits[1]);
    fixture.options.is_offline = true;
    assert_eq!(
        read_source_file(&fixture.resolve_source(&commits[0]), "file"),
        "old"
    );
    assert_eq!(
        read_source_file(&fixture.resolve_source(&source), "file"),
        "new"
    );
    fixture.assert_error(
        &create_git_source(&server.url, GitRevision::DefaultBranch),
        "--offline",
    );
    assert!(server.http.take_requests().is_empty());
}

#[test]
fn attributes_do_not_change_the_tree() {
    let (fixture, server) = (Fixture::new(), GitServer::start());
    server.commit_files(&[
        (".gitattributes", "file export-ignore eol=crlf\n"),
        ("file", "a\n"),
    ]);
    let resolved =
        fixture.resolve_source(&create_git_source(&server.url, GitRevision::DefaultBranch));
    assert_eq!(read_source_file(&resolved, "file"), "a\n");
}

#[test]
fn a_redirect_is_followed_with_credentials() {
    let (fixture, server) = (Fixture::new(), GitServer::start());
    server.commit_files(&[("file", "a")]);
    server.http.require_basic_auth("user", "secret");
    let location = "/repository.git/info/refs?service=git-upload-pack";
    server.http.set_response(
        "/moved/",
        HttpResponse::new(301, "").with_header("location", location),
    );
    let create_source = |user_info| {
        let url = format!(
            "{}/moved",
            server.http.url.replace("//", &format!("//{user_info}"))
        );
        create_git_source(&url, GitRevision::DefaultBranch)
    };
    fixture.assert_error(&create_source(""), "denied access to git");
    fixture.assert_error(&create_source("user:wrong-secret@"), "denied access to git");
    fixture.resolve_source(&create_source("user:secret@"));
}

#[test]
fn missing_revisions_and_failing_servers_are_reported() {
    let (mut fixture, server) = (Fixture::new(), GitServer::start());
    server.commit_files(&[("file", "a")]);
    fixture.assert_error(
        &create_git_source(&server.url, GitRevision::Branch("x".into())),
        "has no branch \"x\"",
    );
    fixture.assert_error(
        &create_git_source(&server.url, GitRevision::Commit("1".repeat(40))),
        "has no commit",
    );
    let create_source = |url: String| create_git_source(&url, GitRevision::DefaultBranch);
    fixture.assert_error(
        &create_source(format!("{}/missing", server.http.url)),
        "not found",
    );
    fixture.assert_error(
        &create_source(format!("http://127.0.0.1:{}/a", free_port())),
        "git cannot connect",
    );
    fixture.assert_error(
        &create_source(fixture.directory.path().display().to_string()),
        "invalid source",
    );
    server
        .http
        .set_response("/repository.git/", HttpResponse::new(0, ""));
    fixture.options.timeout = Duration::from_millis(300);
    fixture.assert_error(&create_source(server.url.clone()), "--timeout fetch=");
}
