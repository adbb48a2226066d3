//! The commands of the CI examples, on the commits that each kind of pipeline checks out.

use super::*;
use crate::support::ROOT;

#[test]
fn the_gitlab_example_does_not_blame_a_request_for_the_target_branch() {
    let example = std::fs::read_to_string(format!("{ROOT}/examples/ci/gitlab-ci.yaml")).unwrap();
    let command = example
        .lines()
        .filter_map(|it| it.trim().strip_prefix("- "))
        .find(|it| it.starts_with("polexc diff"));
    let change = Change::new("");
    change.write_deployment("api.yaml", "api:1");
    change.commit_base();
    change.run_script("git branch request; git tag fork-point");
    change.write_deployment("web.yaml", "web");
    change.commit_base();
    change.run_script("git switch -q request");
    change.write_deployment("api.yaml", "api:2");
    change.commit_base();
    let run_pipeline = |target_commit: &str| {
        let variables = format!(
            "CI_MERGE_REQUEST_DIFF_BASE_SHA=fork-point CI_MERGE_REQUEST_TARGET_BRANCH_SHA={target_commit}"
        );
        change.run_shell(&format!("{variables}; {}", command.unwrap()))
    };
    assert_eq!(run_pipeline("").assert_success(), "DEBT 0 -> 0\nGATE OK\n");
    change.run_script("git switch -q --detach main; git merge -q --no-ff -m merge request");
    assert_eq!(
        run_pipeline("main").assert_success(),
        "DEBT 1 -> 1\nGATE OK\n"
    );
}
