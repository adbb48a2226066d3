use std::{collections::BTreeSet, fs, path::Path};

use polexc::config::Settings;
use serde_json::Value;

use super::settings::EXAMPLE;
use crate::support::ROOT;

#[test]
fn the_cli_reference_is_current() {
    let options = clap_markdown::MarkdownOptions::new()
        .title("Command line".into())
        .show_footer(false)
        .show_table_of_contents(false);
    let generated = clap_markdown::help_markdown_custom::<polexc::cli::Cli>(&options)
        .replace("Examples:\n  ", "Examples:\n\n  ");
    let lines = generated.trim_end().lines().map(|line| {
        if line.starts_with("  polexc")
            || line.starts_with("  helm")
            || line.starts_with("  kustomize")
            || line.starts_with("  source")
        {
            format!("  {line}\n")
        } else {
            format!("{line}\n")
        }
    });
    assert_file_is_current("docs/cli.md", &lines.collect::<String>());
}

/// The part of the chart's schema that is for `polexc.yaml`: the keys that have a description.
fn build_settings_schema() -> Value {
    let chart = fs::read(Path::new(ROOT).join("charts/polexc/values.schema.json")).unwrap();
    let mut schema: Value = serde_json::from_slice(&chart).unwrap();
    let properties = schema["properties"].as_object_mut().unwrap();
    properties.retain(|_, property| property.get("description").is_some());
    schema["title"] = "polexc.yaml".into();
    schema
}

#[test]
fn the_settings_schema_is_current() {
    assert_file_is_current(
        "docs/polexc.schema.json",
        &format!("{:#}\n", build_settings_schema()),
    );
}

#[test]
fn the_settings_schema_has_the_keys_that_polexc_reads() {
    let settings: Settings = serde_saphyr::from_str(EXAMPLE).unwrap();
    assert_same_keys(
        &build_settings_schema(),
        &serde_json::to_value(settings).unwrap(),
    );
}

fn assert_same_keys(schema: &Value, value: &Value) {
    match (value, schema["properties"].as_object()) {
        (Value::Object(fields), Some(properties)) => {
            assert_eq!(
                BTreeSet::from_iter(properties.keys()),
                BTreeSet::from_iter(fields.keys())
            );
            for (key, field) in fields {
                assert_same_keys(&properties[key], field);
            }
        }
        (Value::Object(by_name), None) => {
            assert!(schema["additionalProperties"].is_object(), "{schema}");
            for entry in by_name.values() {
                assert_same_keys(&schema["additionalProperties"], entry);
            }
        }
        (Value::Array(items), _) => {
            for item in items {
                assert_same_keys(&schema["items"], item);
            }
        }
        _ => {}
    }
}

#[track_caller]
fn assert_file_is_current(file: &str, generated: &str) {
    let path = Path::new(ROOT).join(file);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, generated).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == generated,
        "run `make docs`"
    );
}

/// Returns the anchors that GitHub generates for the headings of `page`.
fn list_anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_relative_link_in_the_docs_resolves() {
    let directories = [
        "",
        "docs",
        "examples/company",
        "examples/gitops",
        "examples/lab",
    ];
    let files = directories
        .iter()
        .flat_map(|directory| fs::read_dir(Path::new(ROOT).join(directory)).unwrap());
    let pages = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let mut link_count = 0;
    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        let targets = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next());
        for target in targets.filter(|target| !target.contains("://")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let path = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_anchor =
                || list_anchors(&fs::read_to_string(&path).unwrap()).contains(&anchor.to_owned());
            assert!(
                path.exists() && (anchor.is_empty() || has_anchor()),
                "{target} in {}",
                page.display()
            );
            link_count += 1;
        }
    }
    assert!(link_count > 50, "only {link_count} links were found");
}
