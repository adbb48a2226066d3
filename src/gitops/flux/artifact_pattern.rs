//! Finds the output of an ArtifactGenerator that has a given name. With `pathPattern`, names have
//! `{CAPTURE}` placeholders, whose values then follow from the requested name.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::gitops::json::ValueExt;

static ESCAPED_PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\\{(\w+)\\\}").expect("the pattern is valid"));

/// Returns the copy operations of the artifact `id` (`NAMESPACE/NAME`). `namespace` is the generator's.
pub fn find_copy_operations(spec: &Value, namespace: &str, id: &str) -> Option<Vec<Value>> {
    spec["artifacts"].get_items().iter().find_map(|artifact| {
        let namespace = artifact["namespace"].find_text().unwrap_or(namespace);
        let captures = match_template(&format!("{namespace}/{}", artifact["name"].get_text()), id)?;
        let mut operations = artifact["copy"].get_items().to_vec();
        for field in operations
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .flat_map(|it| it.values_mut())
        {
            if let Value::String(path) = field {
                for (name, value) in &captures {
                    *path = path.replace(&format!("{{{name}}}"), value);
                }
            }
        }
        Some(operations)
    })
}

/// Returns each placeholder's name and value, if `text` is an expansion of `template`.
fn match_template(template: &str, text: &str) -> Option<Vec<(String, String)>> {
    if !template.contains('{') {
        return (template == text).then(Vec::new);
    }
    let escaped = regex::escape(template);
    let names = ESCAPED_PLACEHOLDER
        .captures_iter(&escaped)
        .map(|it| it[1].to_owned());
    let pattern = format!(
        "^{}$",
        ESCAPED_PLACEHOLDER.replace_all(&escaped, "([a-z0-9._-]+)")
    );
    let values = Regex::new(&pattern).ok()?.captures(text)?;
    Some(
        names
            .zip(
                values
                    .iter()
                    .skip(1)
                    .flatten()
                    .map(|it| it.as_str().to_owned()),
            )
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn captures_in_the_name_are_substituted_in_the_paths() {
        let copy = json!([{"from": "@repo/{team}/{app}/**", "to": "@artifact/"}]);
        let spec =
            json!({"artifacts": [{"name": "app-{app}", "namespace": "{team}", "copy": copy}]});
        let operations = find_copy_operations(&spec, "flux-system", "shop/app-cart").unwrap();
        assert_eq!(operations[0]["from"], "@repo/shop/cart/**");
        assert_eq!(
            find_copy_operations(&spec, "flux-system", "shop/cart"),
            None
        );
    }
}
