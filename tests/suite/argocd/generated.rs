//! Seeded combinations of options. They use the files that `add_fixtures` adds.

use fastrand::Rng;
use serde_json::{Value, json};

use super::corpus::{Corpus, build_deployment, merge_fields};

pub fn add_generated_cases(corpus: &mut Corpus, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    for index in 0..8 {
        add_helm_case(corpus, rng, &format!("seeded-helm-{index}"));
    }
    for index in 0..6 {
        add_kustomize_case(corpus, rng, &format!("seeded-kustomize-{index}"));
    }
    for index in 0..4 {
        add_directory_case(corpus, rng, &format!("seeded-directory-{index}"));
    }
    for index in 0..6 {
        add_application_set_case(corpus, rng, index);
    }
}

/// Keeps each of `items` with a probability of one half, in random order.
fn select_items<T>(rng: &mut Rng, items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut selected = Vec::from_iter(items.into_iter().filter(|_| rng.bool()));
    rng.shuffle(&mut selected);
    selected
}

fn select_fields(rng: &mut Rng, object: Value) -> Value {
    let fields = select_items(rng, object.as_object().unwrap().clone());
    fields.into_iter().collect()
}

/// Returns values that set some tags to `layer`, so that an image shows which layer has precedence.
fn generate_values(rng: &mut Rng, layer: &str) -> Value {
    let tags = json!({"a": layer, "b": layer, "c": layer, "d": layer, "e": layer});
    json!({"tags": select_fields(rng, tags)})
}

fn generate_parameters(rng: &mut Rng, layer: &str) -> Vec<Value> {
    let keys = select_items(rng, ["a", "a", "b", "c"]).into_iter();
    keys.map(|key| {
        let value = rng.choice([layer, layer, "12", "true", "1.10"]);
        json!({"name": format!("tags.{key}"), "value": value, "forceString": rng.bool()})
    })
    .collect()
}

/// Adds some of the override files in `directory`, with the content that `generate_options` returns.
fn add_override_files(
    corpus: &mut Corpus,
    rng: &mut Rng,
    (directory, name): (&str, &str),
    generate_options: impl Fn(&mut Rng, &str) -> Value,
) {
    for suffix in select_items(rng, ["", &format!("-{name}"), "-other"]) {
        let options = generate_options(rng, &format!("override{suffix}"));
        corpus.add_file(&format!("{directory}/.argocd-source{suffix}.yaml"), options);
    }
}

fn add_helm_case(corpus: &mut Corpus, rng: &mut Rng, name: &str) {
    let directory = format!("seeded/{name}/chart");
    corpus.add_chart(&directory);
    corpus.add_file(&format!("{directory}/tag.txt"), "file-parameter");
    for layer in ["relative", "absolute", "reference"] {
        corpus.add_file(
            &format!("seeded/{name}/{layer}.yaml"),
            generate_values(rng, layer),
        );
    }
    let has_reference = rng.bool();
    let mut files = vec![
        "values.yaml".to_owned(),
        "values-prod.yaml".to_owned(),
        "../relative.yaml".to_owned(),
        format!("/seeded/{name}/absolute.yaml"),
        "missing.yaml".to_owned(),
    ];
    files.extend(has_reference.then(|| format!("$values/seeded/{name}/reference.yaml")));
    let optional_fields = json!({
        "values": generate_values(rng, "values").to_string(),
        "valuesObject": generate_values(rng, "object"),
        "parameters": generate_parameters(rng, "parameter"),
        "fileParameters": [{"name": "tags.c", "path": "tag.txt"}],
        "releaseName": "release",
    });
    let helm = merge_fields(
        json!({"valueFiles": select_items(rng, files), "ignoreMissingValueFiles": true}),
        select_fields(rng, optional_fields),
    );
    add_override_files(corpus, rng, (&directory, name), |rng, layer| {
        let fields = json!({
            "parameters": generate_parameters(rng, layer),
            "valuesObject": generate_values(rng, layer),
        });
        json!({"helm": select_fields(rng, fields)})
    });
    let mut sources = vec![corpus.build_source(&directory, json!({"helm": helm}))];
    sources
        .extend(has_reference.then(|| json!({"repoURL": corpus.repository.url, "ref": "values"})));
    corpus.add_application(name, &sources);
}

fn generate_image_overrides(rng: &mut Rng, tag: &str) -> Vec<String> {
    let names = select_items(rng, ["a", "b", "c", "mirror/a"]).into_iter();
    names
        .map(|name| match rng.u8(..5) {
            0 => format!("{name}:{tag}"),
            1 => format!("{name}=other/{name}"),
            2 => format!("{name}=other/{name}:{tag}"),
            3 => format!("{name}=*:{tag}"),
            _ => format!("{name}@sha256:{:064}", 2),
        })
        .collect()
}

fn add_kustomize_case(corpus: &mut Corpus, rng: &mut Rng, name: &str) {
    let directory = format!("seeded/{name}");
    corpus.add_deployment(
        &format!("{directory}/web.yaml"),
        "web",
        &["a:1", "b:1", "c"],
    );
    corpus.add_file(
        &format!("{directory}/extra/job.yaml"),
        build_deployment("extra", &["b:1"]),
    );
    let component = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "resources": ["job.yaml"]});
    corpus.add_file(&format!("{directory}/extra/kustomization.yaml"), component);
    let build_patches = |image: &str| {
        let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]);
        json!([{"target": {"kind": "Deployment", "name": "web"}, "patch": patch.to_string()}])
    };
    let images = [
        json!({"name": "a", "newName": "mirror/a", "newTag": "own"}),
        json!({"name": "b", "newTag": "own"}),
        json!({"name": "c", "newName": "mirror/c"}),
    ];
    let own_fields = json!({"namePrefix": "own-", "nameSuffix": "-own", "patches": build_patches("a:own-patch")});
    let kustomization = merge_fields(
        json!({"resources": ["web.yaml"], "images": select_items(rng, images)}),
        select_fields(rng, own_fields),
    );
    corpus.add_file(&format!("{directory}/kustomization.yaml"), kustomization);
    let optional_fields = json!({
        "namePrefix": "app-", "nameSuffix": "-app", "namespace": name,
        "patches": build_patches("c:app-patch"),
        "components": ["extra", "missing"],
        "replicas": [{"name": "web", "count": 2}],
        "commonLabels": {"team": "shop"}, "commonAnnotations": {"team": "shop"},
    });
    let kustomize = merge_fields(
        json!({"images": generate_image_overrides(rng, "app"), "ignoreMissingComponents": true}),
        select_fields(rng, optional_fields),
    );
    add_override_files(corpus, rng, (&directory, name), |rng, layer| {
        let fields =
            json!({"images": generate_image_overrides(rng, layer), "namePrefix": "override-"});
        json!({"kustomize": select_fields(rng, fields)})
    });
    corpus.add_path_application(name, &directory, json!({"kustomize": kustomize}));
}

/// Every `include` matches `a.yaml` and no `exclude` does, so that the case deploys a workload.
fn add_directory_case(corpus: &mut Corpus, rng: &mut Rng, name: &str) {
    let directory = json!({
        "recurse": rng.u8(..4) > 0,
        "include": rng.choice(["", "*.yaml", "{a.yaml,x/*}", "?.y*ml", "[ax]*", "**.yaml"]),
        "exclude": rng.choice(["", "x/*", "*test*", "{b.yml,*.json}", "*/a.yaml", "x/**/*.yml"]),
    });
    corpus.add_path_application(name, "plain", json!({"directory": directory}));
}

/// `index` selects the generator and the template syntax, so that every seed has each pair.
fn add_application_set_case(corpus: &mut Corpus, rng: &mut Rng, index: usize) {
    let is_go_template = index.is_multiple_of(2);
    let format_tag =
        |key: &str| format!("{{{{ {}{key} }}}}", if is_go_template { "." } else { "" });
    let mut generate_list = |layer: &str, ids: &[&str]| {
        let elements = ids.iter().map(|id| {
            let optional_fields = json!({"tag": layer, "values": {layer: id}});
            let tier = if *id == "x" || rng.bool() {
                "prod"
            } else {
                "test"
            };
            merge_fields(
                json!({"id": id, "tier": tier}),
                select_fields(rng, optional_fields),
            )
        });
        json!({"list": {"elements": Vec::from_iter(elements)}})
    };
    let base = generate_list("base", &["x", "y"]);
    let mut generator = match index / 2 {
        0 => base,
        1 => {
            let second =
                json!({"list": {"elements": [{"zone": format!("eu-{}", format_tag("id"))}]}});
            json!({"matrix": {"generators": [base, second]}})
        }
        _ => {
            let children = [
                base,
                generate_list("second", &["y", "z"]),
                generate_list("third", &["x", "y"]),
            ];
            json!({"merge": {"mergeKeys": ["id"], "generators": children}})
        }
    };
    // Every selector matches the element `x`.
    let selectors = [
        json!({"matchLabels": {"tier": "prod"}}),
        json!({"matchExpressions": [{"key": "id", "operator": "In", "values": ["x", "z"]}]}),
        json!({"matchExpressions": [{"key": "values.base", "operator": "NotIn", "values": ["y"]}]}),
    ];
    if rng.bool() {
        generator["selector"] = rng.choice(selectors).unwrap();
    }
    let mut spec = json!({"goTemplate": is_go_template, "generators": [generator]});
    if rng.bool() {
        let helm = json!({"valueFiles": ["values-prod.yaml"], "parameters": [{"name": "tags.b", "value": format_tag("id")}]});
        spec["templatePatch"] = json!({"spec": {"source": {"helm": helm}}})
            .to_string()
            .into();
    }
    let tags = json!({
        "a": format_tag("tag"), "b": format_tag("tier"), "c": format_tag("zone"),
        "d": if is_go_template { format_tag("values") } else { format_tag("values.base") },
    });
    corpus.add_application_set(
        &format!("seeded-set-{index}"),
        &format_tag("id"),
        tags,
        spec,
    );
}
