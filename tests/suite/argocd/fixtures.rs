//! Fixed cases, each for one rule of Argo CD.

use polexc::workload::kind::BuiltInKind;
use serde_json::{Value, json};

use super::corpus::{Corpus, build_application, build_deployment, merge_fields};
use crate::support::objects::{build_workload, format_yaml_stream};

pub fn add_fixtures(corpus: &mut Corpus) {
    corpus.add_chart("charts/web");
    add_revision_cases(corpus);
    add_helm_cases(corpus);
    add_kustomize_cases(corpus);
    add_directory_cases(corpus);
    add_duplicate_cases(corpus);
    add_hook_cases(corpus);
    add_git_generator_cases(corpus);
    add_cluster_generator_cases(corpus);
    add_rejected_cases(corpus);
}

fn add_revision_cases(corpus: &mut Corpus) {
    let mut commits = Vec::new();
    for version in ["v1.0.0", "v1.1.0", "v2.0.0"] {
        let manifest = build_deployment("web", &[&format!("web:{version}")]).to_string();
        let files = [("versioned/web.json", manifest.as_str())];
        commits.push(corpus.repository.commit_files(&files));
        corpus.repository.run_git(&["tag", "-am", version, version]);
    }
    corpus.repository.run_git(&["branch", "release"]);
    corpus.add_file("versioned/web.json", build_deployment("web", &["web:main"]));
    for (name, revision) in [
        ("revision-branch", "release"),
        ("revision-commit", &commits[0]),
        ("revision-range", "v1.*"),
        ("revision-tag", "v1.0.0"),
    ] {
        corpus.add_path_application(name, "versioned", json!({"targetRevision": revision}));
    }
    let manifest = build_deployment("web", &["web:other"]).to_string();
    corpus.other_repository.commit_files(&[
        ("versioned/web.json", &manifest),
        ("values.yaml", "tags: {b: other-repository}"),
    ]);
    let options = json!({"repoURL": corpus.other_repository.url});
    corpus.add_path_application("other-repository", "versioned", options);
}

fn add_helm_cases(corpus: &mut Corpus) {
    corpus.add_file("values/1.yaml", "tags: {a: one, b: one, d: one}");
    corpus.add_file("values/2.yaml", "tags: {a: two, e: two}");
    corpus.add_file("values/helm-variables.yaml", "tags: {f: by-name}");
    let parameters = json!([
        {"name": "tags.a", "value": "$ARGOCD_APP_NAME.${ARGOCD_APP_NAMESPACE}.$UNKNOWN.$$x"},
        {"name": "tags.b", "value": "x,y"},
        {"name": "tags.c", "value": "{x,y}"},
        {"name": "tags.d", "value": "$ARGOCD_APP_SOURCE_PATH-$ARGOCD_APP_SOURCE_TARGET_REVISION"},
        {"name": "tags.e", "value": "x\\,y-$ARGOCD_APP_PROJECT_NAME"},
    ]);
    for (name, helm) in [
        (
            "helm-variables",
            json!({"parameters": parameters, "valueFiles": ["/values/$ARGOCD_APP_NAME.yaml"]}),
        ),
        ("helm-glob", json!({"valueFiles": ["/values/[0-9].yaml"]})),
        (
            "helm-overlapping-glob",
            json!({"valueFiles": ["/values/1.yaml", "/values/*.yaml"]}),
        ),
        (
            "helm-capabilities",
            json!({"kubeVersion": "1.31.0", "apiVersions": ["example.com/v1"], "namespace": "other"}),
        ),
    ] {
        corpus.add_path_application(name, "charts/web", json!({"helm": helm}));
    }
    let options = json!({"directory": {"recurse": false}, "kustomize": {}});
    corpus.add_path_application("helm-empty-options", "charts/web", options);

    let sources = [
        json!({
            "repoURL": corpus.chart_repository.url, "chart": "web", "targetRevision": "1.x",
            "helm": {"valueFiles": ["values-prod.yaml", "$own/values/1.yaml", "$other/values.yaml"]},
        }),
        json!({"repoURL": corpus.repository.url, "ref": "own"}),
        json!({"repoURL": corpus.other_repository.url, "targetRevision": "main", "ref": "other"}),
    ];
    corpus.add_application("helm-references", &sources);

    let dependency = json!({"name": "web", "version": "^1", "repository": corpus.chart_repository.url, "alias": "store"});
    let metadata = json!({"apiVersion": "v2", "name": "parent", "version": "1.0.0", "dependencies": [dependency]});
    corpus.add_file("charts/parent/Chart.yaml", metadata);
    corpus.add_file("charts/parent/values.yaml", "store: {tags: {a: parent}}");
    corpus.add_path_application("helm-dependency", "charts/parent", json!({}));

    let options = json!({"helm": {"values": "tags: {a: TAG}"}});
    let source = corpus.build_source("charts/web", options);
    let child = format_yaml_stream(&[build_application("app-of-apps-child", &[source])]);
    let template = child.replace("TAG", "{{ .Values.tag }}");
    corpus.add_file("charts/apps/templates/child.yaml", template);
    let metadata = "apiVersion: v2\nname: apps\nversion: 1.0.0\n";
    corpus.add_file("charts/apps/Chart.yaml", metadata);
    let options = json!({"helm": {"values": "tag: from-parent"}});
    corpus.add_path_application("app-of-apps", "charts/apps", options);
}

fn add_kustomize_cases(corpus: &mut Corpus) {
    let digest = format!("sha256:{:064}", 1);
    let images = ["a:1", "b:1", "c:1", "d:1", "e:1", "f", "host:5000/g:1"];
    corpus.add_deployment("kustomize/web.yaml", "web", &images);
    let entries = json!([
        {"name": "f", "newName": "e"},
        {"name": "a", "newName": "mirror/a", "newTag": "2"},
        {"name": "b", "newName": "mirror/b", "newTag": "2"},
        {"name": "c", "newName": "mirror/c", "newTag": "2"},
        {"name": "d", "newName": "mirror/d", "digest": digest},
        {"name": "e", "newTag": "2"},
    ]);
    let kustomization = json!({"resources": ["web.yaml"], "namePrefix": "own-", "images": entries});
    corpus.add_file("kustomize/kustomization.yaml", kustomization);
    corpus.add_path_application("kustomize-detected", "kustomize", json!({}));
    for (name, images) in [
        (
            "kustomize-images",
            json!([
                "a:3",
                "b=other/b",
                format!("c@{digest}"),
                "d:3",
                "host:5000/g:$ARGOCD_APP_NAME"
            ]),
        ),
        (
            "kustomize-wildcards",
            json!([
                "a=*:3",
                "b=other/b:*",
                format!("c=other/c:3@{digest}"),
                "d=*:3@*",
                "e:4",
                "e:5"
            ]),
        ),
    ] {
        corpus.add_path_application(name, "kustomize", json!({"kustomize": {"images": images}}));
    }
}

fn add_directory_cases(corpus: &mut Corpus) {
    for (index, path) in [
        "a.yaml",
        "b.yml",
        "test.yaml",
        ".hidden.yaml",
        "c.txt",
        "x/a.yaml",
        "x/test.yaml",
        "x/y/b.yml",
    ]
    .iter()
    .enumerate()
    {
        corpus.add_deployment(
            &format!("plain/{path}"),
            &format!("web-{index}"),
            &["web:1"],
        );
    }
    corpus.add_file("plain/d.json", build_deployment("json", &["web:1"]));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [build_deployment("item", &["web:1"])]});
    corpus.add_file("plain/list.yaml", list);
    let skipped = build_deployment("skipped", &["web:1"]);
    corpus.add_file(
        "plain/skipped.yaml",
        format!("# +argocd:skip-file-rendering\n{skipped}"),
    );
    corpus.add_path_application("directory-detected", "plain", json!({}));
    let options = json!({"directory": {"recurse": true, "exclude": "**/test.yaml"}});
    corpus.add_path_application("directory-double-star", "./plain/", options);
}

fn add_duplicate_cases(corpus: &mut Corpus) {
    corpus.add_deployment("duplicates/first/web.yaml", "web", &["web:first"]);
    corpus.add_deployment("duplicates/first/api.yaml", "api", &["api:first"]);
    corpus.add_deployment("duplicates/second/web.yaml", "web", &["web:second"]);
    let [first, second] =
        ["first", "second"].map(|it| corpus.build_source(&format!("duplicates/{it}"), json!({})));
    corpus.add_application("duplicate-sources", &[first.clone(), second.clone()]);
    corpus.add_application(
        "duplicate-repeated",
        &[first.clone(), second.clone(), first.clone()],
    );

    // Argo CD walks `a/` before `a.yaml`, and fills in the namespace before it compares objects.
    let namespace = json!({"metadata": {"namespace": "duplicate-files"}});
    let explicit = merge_fields(build_deployment("web", &["web:nested"]), namespace);
    corpus.add_file("duplicates/files/a/web.yaml", explicit);
    corpus.add_deployment("duplicates/files/a.yaml", "web", &["web:top"]);
    let documents = ["api:1", "api:2"].map(|image| build_deployment("api", &[image]));
    corpus.add_file("duplicates/files/b.yaml", format_yaml_stream(&documents));
    let options = json!({"directory": {"recurse": true}});
    corpus.add_path_application("duplicate-files", "duplicates/files", options);

    for (file, source) in [("a", first), ("b", second)] {
        let child = build_application("duplicate-applications-child", &[source]);
        corpus.add_file(&format!("duplicates/applications/{file}.yaml"), child);
    }
    corpus.add_path_application(
        "duplicate-applications",
        "duplicates/applications",
        json!({}),
    );
}

/// Argo CD waits for a hook to be healthy. It has no health check for a ReplicationController, so that needs no node.
fn add_hook_cases(corpus: &mut Corpus) {
    let objects = [
        ("web", json!({})),
        ("install", json!({"helm.sh/hook": "post-install,test"})),
        (
            "sync",
            json!({"helm.sh/hook": "test", "argocd.argoproj.io/hook": "Sync"}),
        ),
        ("test", json!({"helm.sh/hook": "test"})),
        (
            "rollback",
            json!({"helm.sh/hook": "pre-rollback,post-rollback"}),
        ),
        ("skip", json!({"argocd.argoproj.io/hook": "Skip"})),
    ]
    .map(|(name, annotations)| {
        let metadata = json!({"metadata": {"annotations": annotations, "namespace": null}});
        merge_fields(
            build_workload(BuiltInKind::REPLICATION_CONTROLLER, "", name, &["web:1"]),
            metadata,
        )
    });
    corpus.add_file("hooks/templates/all.yaml", format_yaml_stream(&objects));
    corpus.add_file(
        "hooks/Chart.yaml",
        "apiVersion: v2\nname: hooks\nversion: 1.0.0\n",
    );
    corpus.add_file(
        "hooks/kustomization.yaml",
        "resources: [templates/all.yaml]",
    );
    let options = json!({"helm": {"releaseName": "hooks"}});
    corpus.add_path_application("hooks-helm", "hooks", options);
    corpus.add_path_application("hooks-kustomize", "hooks", json!({}));
    corpus.add_path_application("hooks-directory", "hooks/templates", json!({}));
}

fn add_git_generator_cases(corpus: &mut Corpus) {
    corpus.add_file(
        "teams/Red_Team/config.json",
        json!({"id": "red", "image": {"tag": 1.5}, "zones": ["x"]}),
    );
    corpus.add_file(
        "teams/blue/eu/config.json",
        json!([{"id": "blue", "image": {"tag": true}}, {"id": "cyan", "image": {"tag": 123_456}}]),
    );
    corpus.add_file(
        "teams/old/config.json",
        json!({"id": "old", "image": {"tag": "old"}}),
    );
    corpus.add_file("teams/.hidden/README", "");
    let url = corpus.repository.url.clone();
    let build_generators = |fields: Value| json!([{"git": merge_fields(json!({"repoURL": url, "revision": "HEAD"}), fields)}]);
    let directories = json!([{"path": "teams/old", "exclude": true}, {"path": "teams/*"}]);
    let files = json!([{"path": "teams/*.json"}, {"path": "teams/old/*.json", "exclude": true}]);
    corpus.add_application_set(
        "git-directories-fast",
        "{{path.basenameNormalized}}",
        json!({"a": "{{path}}", "b": "{{ path[1] }}", "c": "{{values.base}}", "d": "{{unknown}}"}),
        json!({"generators": build_generators(json!({"directories": directories, "values": {"base": "x-{{path.basename}}"}}))}),
    );
    corpus.add_application_set(
        "git-directories-go",
        "{{.team.path.basenameNormalized}}",
        json!({"a": "{{.team.path.path}}", "b": "{{index .team.path.segments 1}}", "c": "{{.unknown}}"}),
        json!({"goTemplate": true, "generators": build_generators(json!({"directories": directories, "pathParamPrefix": "team"}))}),
    );
    corpus.add_application_set(
        "git-files-fast",
        "{{id}}",
        json!({"a": "{{image.tag}}", "b": "{{path}}-{{path.filename}}", "c": "{{zones.0}}"}),
        json!({"generators": build_generators(json!({"files": files}))}),
    );
    corpus.add_application_set(
        "git-files-go",
        "{{.id}}",
        json!({"a": "{{.image.tag}}", "b": "{{.path.path}}-{{.path.filenameNormalized}}", "c": "{{.zones}}"}),
        json!({"goTemplate": true, "generators": build_generators(json!({"files": files}))}),
    );
}

fn add_cluster_generator_cases(corpus: &mut Corpus) {
    corpus.add_application_set(
        "clusters-all",
        "{{nameNormalized}}",
        json!({"a": "{{metadata.labels.tier}}", "b": "{{values.cluster}}"}),
        json!({"generators": [{"clusters": {"values": {"cluster": "x-{{name}}"}}}]}),
    );
    corpus.add_application_set(
        "clusters-selected",
        "{{.name}}",
        json!({"a": "{{.metadata.labels.tier}}"}),
        json!({
            "goTemplate": true,
            "generators": [{"clusters": {"selector": {"matchLabels": {"tier": "prod"}}}}],
            "template": {"spec": {"destination": {"server": "{{.server}}"}}},
        }),
    );
    let overrides =
        json!({"selector": {"matchLabels": {"tier": "test"}}, "values": {"tag": "test"}});
    let all = json!({"selector": {"matchExpressions": [{"key": "tier", "operator": "Exists"}]}, "values": {"tag": "base"}});
    corpus.add_application_set(
        "clusters-merged",
        "{{name}}",
        json!({"a": "{{values.tag}}"}),
        json!({"generators": [{"merge": {"mergeKeys": ["server"], "generators": [{"clusters": all}, {"clusters": overrides}]}}]}),
    );
}

fn add_rejected_cases(corpus: &mut Corpus) {
    let options = json!({"helm": {"releaseName": "web"}, "directory": {"recurse": true}});
    corpus.add_path_application("rejected-two-tools", "charts/web", options);
    let options = json!({"helm": {"valueFiles": ["missing.yaml"]}});
    corpus.add_path_application("rejected-value-file", "charts/web", options);
    corpus.add_path_application("rejected-path", "missing", json!({}));
    let list = json!({"list": {"elements": [{"id": "x"}]}});
    let patch = "spec: {source: {helm: {valuesObject: {tags: {b: patch}}}}}";
    corpus.add_application_set(
        "rejected-values-patch",
        "{{id}}",
        json!({"a": "template"}),
        json!({"generators": [list], "templatePatch": patch}),
    );
    corpus.add_application_set(
        "rejected-missing-key",
        "{{.id}}",
        json!({"a": "{{.missing}}"}),
        json!({"generators": [list], "goTemplate": true, "goTemplateOptions": ["missingkey=error"]}),
    );
}
