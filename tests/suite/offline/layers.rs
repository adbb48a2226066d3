//! Enforces the import rules of docs/architecture.md.

use std::{collections::BTreeSet, fs, path::Path, sync::LazyLock};

use regex::Regex;

use crate::support::ROOT;

/// Each may import the modules before it.
const CORE: &[&str] = &[
    "util",
    "yaml",
    "image",
    "workload",
    "ledger",
    "config",
    "policy",
    "violations",
    "report",
    "dashboard",
];

/// Every other module: the last core module that it may import, and its imports outside the core.
const OUTER_LAYERS: &[(&str, &str, &[&str])] = &[
    ("kubernetes", "report", &[]),
    ("admission", "report", &[]),
    ("server", "dashboard", &["kubernetes", "admission"]),
    ("git", "util", &[]),
    ("cache", "util", &[]),
    ("registry", "util", &["image", "cache"]),
    ("fetch", "config", &["git", "cache", "registry"]),
    ("gitops", "config", &["git", "cache", "registry", "fetch"]),
    (
        "commands",
        "dashboard",
        &[
            "kubernetes",
            "admission",
            "git",
            "cache",
            "registry",
            "fetch",
            "gitops",
        ],
    ),
];

/// External crates, and the only modules that may import them.
const RESTRICTED_CRATES: &[(&str, &[&str])] = &[
    ("clap", &["cli"]),
    ("clap_complete", &["cli"]),
    ("indicatif", &["cli", "gitops"]),
    ("kube", &["kubernetes", "server", "commands", "cli"]),
];

/// Returns `None` if `module` has no layer.
fn list_allowed_modules(module: &str) -> Option<Vec<&'static str>> {
    let get_core_up_to = |last: &str| Some(&CORE[..=CORE.iter().position(|name| *name == last)?]);
    match OUTER_LAYERS.iter().find(|(name, ..)| *name == module) {
        Some((name, last, others)) => Some([get_core_up_to(last)?, others, &[name]].concat()),
        None => get_core_up_to(module).map(<[_]>::to_vec),
    }
}

/// Returns every path in `source`, with the groups of `use` trees expanded.
fn list_paths(source: &str) -> BTreeSet<String> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"//.*|"(?:\\(?s:.)|[^"\\])*"|'\\?.'|(\w+|::|\S)"#).unwrap());
    let mut paths = BTreeSet::new();
    // The path before each open brace, which is empty unless the brace starts a `use` group.
    let mut prefixes: Vec<String> = Vec::new();
    let mut path = String::new();
    for token in TOKEN
        .captures_iter(source)
        .filter_map(|groups| groups.get(1))
    {
        let token = token.as_str();
        let is_identifier = token.starts_with(|c: char| c.is_alphabetic() || c == '_');
        if token == "::" || is_identifier && path.ends_with("::") {
            path += token;
            continue;
        }
        let finished = std::mem::take(&mut path);
        match token {
            "{" if finished.ends_with("::") => {
                prefixes.push(finished);
                continue;
            }
            "{" => prefixes.push(String::new()),
            "}" => _ = prefixes.pop(),
            _ if is_identifier => path = prefixes.last().cloned().unwrap_or_default() + token,
            _ => {}
        }
        if finished.contains("::") {
            paths.insert(finished);
        }
    }
    paths
}

/// `file` is relative to `src/`.
fn list_forbidden_imports(file: &str, source: &str) -> Vec<String> {
    let module_path: Vec<_> = file
        .trim_suffix(".rs")
        .trim_suffix("/mod")
        .split('/')
        .collect();
    let module = module_path[0];
    if ["lib", "main", "cli"].contains(&module) {
        return Vec::new();
    }
    let allowed_modules =
        list_allowed_modules(module).unwrap_or_else(|| panic!("src/{module} has no layer"));
    let crate_root = "super::".repeat(module_path.len());
    let is_forbidden = |path: &String| {
        let get_first_segment = |path: &str| path.split("::").next().unwrap().to_owned();
        if let Some(rest) = path
            .strip_prefix("crate::")
            .or(path.strip_prefix(&crate_root))
        {
            let imported = get_first_segment(rest);
            let is_module = imported == "cli" || list_allowed_modules(&imported).is_some();
            return is_module && !allowed_modules.contains(&&*imported);
        }
        let crate_name = get_first_segment(path);
        RESTRICTED_CRATES
            .iter()
            .any(|(name, modules)| *name == crate_name && !modules.contains(&module))
    };
    list_paths(source)
        .into_iter()
        .filter(is_forbidden)
        .collect()
}

#[test]
fn no_module_has_a_forbidden_import() {
    let source_directory = Path::new(ROOT).join("src");
    let mut file_count = 0;
    let mut violations = Vec::new();
    for entry in ignore::Walk::new(&source_directory) {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|extension| extension == "rs") {
            let file = path
                .strip_prefix(&source_directory)
                .unwrap()
                .to_str()
                .unwrap();
            let imports = list_forbidden_imports(file, &fs::read_to_string(&path).unwrap());
            violations.extend(
                imports
                    .iter()
                    .map(|import| format!("src/{file} imports {import}")),
            );
            file_count += 1;
        }
    }
    assert!(file_count > 100, "only {file_count} files were found");
    assert!(violations.is_empty(), "{}", violations.join("\n"));
}

#[test]
fn forbidden_imports_are_detected_in_every_syntax() {
    for (file, source, expected) in [
        (
            "server/app.rs",
            "use crate::{util::text, gitops::{Unit}};",
            "crate::gitops::Unit",
        ),
        ("server/app.rs", "use crate::{fetch, util};", "crate::fetch"),
        ("server/mod.rs", "use super::git::Git;", "super::git::Git"),
        (
            "ledger/date.rs",
            "fn f() { crate::policy::load(); }",
            "crate::policy::load",
        ),
        (
            "gitops/mod.rs",
            "use crate::policy::{Policy};",
            "crate::policy::Policy",
        ),
        (
            "report/mod.rs",
            "#[derive(clap::ValueEnum)] enum E {}",
            "clap::ValueEnum",
        ),
        ("policy/mod.rs", "use kube::*;", "kube::"),
    ] {
        assert_eq!(list_forbidden_imports(file, source), [expected], "{source}");
    }
}

#[test]
fn comments_and_strings_are_not_imports() {
    let source = indoc::indoc! {r#"
        // See crate::server::serve.
        const TEXT: &str = "clap::Parser";
    "#};
    assert!(list_forbidden_imports("util/text.rs", source).is_empty());
}
