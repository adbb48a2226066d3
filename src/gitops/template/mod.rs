//! Go templates with the Sprig subset that ApplicationSets and ResourceSets use.

mod arguments;
mod collections;
mod conversion;
mod functions;
mod letter_case;
mod mutation;
mod strings;
mod syntax_tree;
mod versions;
mod yaml_writer;

use std::{
    collections::BTreeSet,
    fmt,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
};

use gotmpl::{MissingKey, Template};
use serde_json::Value;

use self::{
    arguments::{Arguments, create_error, measure_value},
    conversion::{convert_from_json, convert_to_json, prepare_output},
    mutation::{MapStore, find_mutator},
    syntax_tree::Hooks,
};
pub use self::{conversion::format_float, yaml_writer::format_yaml};

const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// Limits the sum of all function results, since a variable can grow without any output.
const MAX_ALLOCATED_BYTES: usize = 8 * MAX_OUTPUT_BYTES;
const MAX_ITERATIONS: u64 = 100_000;
/// Built-ins whose result can be larger than their arguments.
const EXPANDING_BUILTINS: [&str; 6] = ["print", "printf", "println", "html", "js", "urlquery"];
const TEMPLATE_NAME: &str = "template";
/// These are not identifiers, so no template can call them.
const OUTPUT_HOOK: &str = "<output>";
const READ_HOOK: &str = "<read>";

#[derive(Debug, Clone, Copy)]
pub struct TemplateOptions<'a> {
    pub delimiters: (&'a str, &'a str),
    pub is_missing_key_error: bool,
    /// Whether an integer in the data is an `int64` instead of a `float64`.
    pub keeps_integers: bool,
    /// The name of a zero-argument function that returns the data, such as `inputs`.
    /// It also selects the Flux Operator's length limit for `slugify` instead of Argo CD's.
    pub data_function: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error("invalid template: {0}")]
    Syntax(String),
    #[error("template execution failed: {0}")]
    Execution(String),
    #[error("template output exceeds {MAX_OUTPUT_BYTES} bytes")]
    OutputTooLarge,
}

/// Renders `text` with `data` as the dot. Calling an unknown function is an error.
pub fn execute_template(
    text: &str,
    data: &Value,
    options: &TemplateOptions,
) -> Result<String, TemplateError> {
    if !text.contains(options.delimiters.0) {
        return Ok(text.to_owned());
    }
    let data = convert_from_json(data, options.keeps_integers);
    render_template(text, &data, options, &SharedStore::default())
}

/// Returns `data` as the execution of `text` leaves it, if that differs.
pub fn find_modified_data(text: &str, data: &Value, options: &TemplateOptions) -> Option<Value> {
    if !text.contains(options.delimiters.0) || !has_mutator(text) {
        return None;
    }
    let (data, store) = (
        convert_from_json(data, options.keeps_integers),
        SharedStore::default(),
    );
    render_template(text, &data, options, &store).ok()?;
    let modified = store.lock_store().read_value(&data).ok()?;
    (modified != data).then(|| convert_to_json(&modified))
}

#[derive(Clone, Default)]
struct SharedStore(Arc<Mutex<MapStore>>);

impl SharedStore {
    fn lock_store(&self) -> MutexGuard<'_, MapStore> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn render_template(
    text: &str,
    data: &gotmpl::Value,
    options: &TemplateOptions,
    store: &SharedStore,
) -> Result<String, TemplateError> {
    let (left, right) = options.delimiters;
    let read_store = store.clone();
    let mut template = Template::new(TEMPLATE_NAME)
        .delims(left, right)
        .max_range_iters(MAX_ITERATIONS)
        .func(OUTPUT_HOOK, |values| {
            Arguments(values).get_value(0).map(prepare_output)
        })
        .func(READ_HOOK, move |values| {
            read_store
                .lock_store()
                .read_value(Arguments(values).get_value(0)?)
        });
    template = register_functions(template, text, options, store);
    if options.is_missing_key_error {
        template = template.missing_key(MissingKey::Error);
    }
    let hooks = Hooks {
        on_output: OUTPUT_HOOK,
        on_read: has_mutator(text).then_some(READ_HOOK),
    };
    if let Some(name) = options.data_function {
        let (data, store) = (data.clone(), store.clone());
        template = template.func(name, move |_| match hooks.on_read {
            Some(_) => store.lock_store().read_value(&data),
            None => Ok(data.clone()),
        });
    }
    let template = template
        .parse(text)
        .map_err(|error| TemplateError::Syntax(error.to_string()))?;
    let template = hooks.insert_calls(template);
    let mut output = BoundedOutput::default();
    // A template that is only whitespace and comments has no name.
    let result = match template.lookup(TEMPLATE_NAME) {
        Some(_) => template.execute_template_fmt(&mut output, TEMPLATE_NAME, data),
        None => template.execute_fmt(&mut output, data),
    };
    match result {
        _ if output.has_overflowed => Err(TemplateError::OutputTooLarge),
        Err(error) => Err(TemplateError::Execution(error.to_string())),
        Ok(()) => Ok(output.text),
    }
}

fn iter_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric())
}

fn has_mutator(text: &str) -> bool {
    iter_words(text).any(|word| find_mutator(word).is_some())
}

/// Registers only the functions named in `text`, because most templates are one short string.
fn register_functions(
    mut template: Template,
    text: &str,
    options: &TemplateOptions,
    store: &SharedStore,
) -> Template {
    let budget = Arc::new(AtomicUsize::new(MAX_ALLOCATED_BYTES));
    for word in BTreeSet::from_iter(iter_words(text)) {
        let function = match word {
            "slugify" if options.data_function.is_some() => Some(strings::slugify_label as _),
            _ => functions::find_function(word),
        };
        let mutator = find_mutator(word);
        if function.is_none() && mutator.is_none() && !EXPANDING_BUILTINS.contains(&word) {
            continue;
        }
        let (name, budget, store) = (word.to_owned(), Arc::clone(&budget), store.clone());
        template = template.func(word, move |values| {
            let args = Arguments(values);
            let result = match (function, mutator) {
                (Some(function), _) => function(args),
                (_, Some(mutator)) => {
                    let mut store = store.lock_store();
                    mutator(&mut store, args).and_then(|()| store.read_value(args.get_value(0)?))
                }
                _ => functions::call_builtin(&name, values),
            };
            let result = result.map_err(|error| match error {
                gotmpl::TemplateError::Exec(reason) => create_error(format!("{name}: {reason}")),
                other => other,
            })?;
            let size = measure_value(&result)?;
            let remaining = budget.load(Ordering::Relaxed).checked_sub(size);
            let remaining = remaining.ok_or_else(|| {
                create_error(format!(
                    "function results exceed {MAX_ALLOCATED_BYTES} bytes"
                ))
            })?;
            budget.store(remaining, Ordering::Relaxed);
            Ok(result)
        });
    }
    template
}

#[derive(Default)]
struct BoundedOutput {
    text: String,
    has_overflowed: bool,
}

impl fmt::Write for BoundedOutput {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.text.len() + text.len() > MAX_OUTPUT_BYTES {
            self.has_overflowed = true;
            return Err(fmt::Error);
        }
        self.text.push_str(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render_text(text: &str) -> Result<String, TemplateError> {
        let options = TemplateOptions {
            delimiters: ("{{", "}}"),
            is_missing_key_error: true,
            keeps_integers: true,
            data_function: Some("inputs"),
        };
        execute_template(
            text,
            &json!({"name": "My_App", "map": {"a": {"b": 1}}, "list": ["x", "z"]}),
            &options,
        )
    }

    #[test]
    fn evaluates_functions() {
        for (expression, expected) in [
            ("inputs.name | lower | quote", r#""my_app""#),
            (".name | normalize", "my-app"),
            (r#"slugify "Fix: a/b & c""#, "fix-a-b-and-c"),
            (r#"slugify 7 "feat/long-name""#, "feat"),
            (r#"get . "absent" | default 3 | add 1"#, "4"),
            (r#"dig "a" "b" 0 .map"#, "1"),
            (r#"dig "a" "c" 7 .map"#, "7"),
            (".map | toYaml | nindent 2", "\n  a:\n    b: 1"),
            (
                r#"merge (dict "a" (dict "b" 2 "c" 3)) .map | toJson"#,
                r#"{"a":{"b":2,"c":3}}"#,
            ),
            (r#"append .list "x" | uniq | join ",""#, "x,z"),
            (r#"(split "/" "a/b")._1"#, "b"),
            (r#"regexReplaceAll "^v(.*)" "v1.2" "${1}-x""#, "1.2-x"),
            (r#"trunc -2 "abc" | b64enc | b64dec"#, "bc"),
            (r#"printf "%s-%02d" (base "a/b/") (int "3")"#, "b-03"),
            (r#"dir "a/b/../c/d""#, "a/c"),
            (r#"(fromYaml "a: [1]").a | first"#, "1"),
            (r#"ternary 1 2 (hasKey . "map")"#, "1"),
        ] {
            assert_eq!(
                render_text(&format!("{{{{ {expression} }}}}")).unwrap(),
                expected,
                "{expression}"
            );
        }
    }

    #[test]
    fn renders_a_template_without_actions() {
        assert_eq!(render_text(" {{/* comment */}}").unwrap(), " ");
    }

    #[test]
    fn the_data_function_returns_modified_data() {
        let text = r#"{{ $_ := set inputs.map "c" 2 }}{{ inputs.map.c }}{{ .map.c }}"#;
        assert_eq!(render_text(text).unwrap(), "22");
    }

    #[test]
    fn rejects_invalid_templates() {
        for text in [
            "{{ now }}",
            "{{ 1 | uuidv4 }}",
            "{{ .absent }}",
            "{{ inputs.absent }}",
            "{{ div 1 0 }}",
            "{{ trunc }}",
            "{{ if",
        ] {
            assert!(render_text(text).is_err(), "{text}");
        }
    }

    #[test]
    fn bounds_memory_and_iterations() {
        for text in [
            r#"{{ repeat 99999999999 "a" }}"#,
            r#"{{ range 17 }}{{ repeat 1048576 "a" }}{{ end }}"#,
            r#"{{ $x := "a" }}{{ range 64 }}{{ $x = print $x $x }}{{ end }}"#,
            "{{ $x := 1 }}{{ range 9999 }}{{ $x = list $x }}{{ end }}",
            "{{ range 999999999 }}{{ end }}",
            r#"{{ $x := dict }}{{ set $x "self" $x }}"#,
            r#"{{ $x := set (dict) "a" (until 200000) }}{{ range 20 }}{{ len $x }}{{ end }}"#,
        ] {
            assert!(render_text(text).is_err(), "{text}");
        }
    }
}
