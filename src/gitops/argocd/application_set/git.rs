//! The `git` generator.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    rc::Rc,
};

use serde_json::{Map, Value, json};

use super::{
    ApplicationSetError, RepositoryReader,
    parameters::{
        check_parameter_set_count, convert_to_object, flatten_parameters, get_list, get_string,
        iterate_entries, normalize_name, parse_yaml,
    },
    path_filter::{PathFilter, PatternSyntax},
    renderer::Renderer,
};

struct Listing {
    files: Vec<String>,
    directories: BTreeSet<String>,
}

pub struct GitGenerator<'a> {
    reader: &'a dyn RepositoryReader,
    renderer: Renderer,
    /// Keyed by URL and revision, since a matrix runs its second child repeatedly.
    listings: HashMap<(String, String), Rc<Listing>>,
}

impl<'a> GitGenerator<'a> {
    pub fn new(reader: &'a dyn RepositoryReader, renderer: Renderer) -> Self {
        Self {
            reader,
            renderer,
            listings: HashMap::new(),
        }
    }

    pub fn generate_parameters(
        &mut self,
        generator: &Value,
    ) -> Result<Vec<Value>, ApplicationSetError> {
        let url = get_string(generator, "repoURL");
        let revision = match get_string(generator, "revision") {
            "" => "HEAD",
            revision => revision,
        };
        let mut parameter_sets = Vec::new();
        let renderer = self.renderer;
        let mut add_parameter_set = |content, directory: &str, filename: Option<&str>| {
            check_parameter_set_count(parameter_sets.len() + 1)?;
            let prefix = get_string(generator, "pathParamPrefix");
            let parameters = build_parameters(content, directory, filename, prefix, renderer);
            parameter_sets.push(renderer.append_values(parameters, &generator["values"])?);
            Ok::<_, ApplicationSetError>(())
        };
        match (
            get_list(generator, "directories"),
            get_list(generator, "files"),
        ) {
            ([], []) => {
                let expected = "a map with `directories` or `files`";
                return Err(ApplicationSetError::new_invalid_field("git", expected));
            }
            ([], patterns) => {
                let filter = PathFilter::new(patterns, PatternSyntax::Pathspec)?;
                let listing = self.load_listing(url, revision)?;
                for path in listing.files.iter().filter(|path| filter.is_match(path)) {
                    let (directory, filename) = path.rsplit_once('/').unwrap_or((".", path));
                    for content in self.read_objects(url, revision, path)? {
                        add_parameter_set(content, directory, Some(filename))?;
                    }
                }
            }
            (patterns, _) => {
                let filter = PathFilter::new(patterns, PatternSyntax::Glob)?;
                let listing = self.load_listing(url, revision)?;
                for path in listing
                    .directories
                    .iter()
                    .filter(|path| filter.is_match(path))
                {
                    add_parameter_set(Map::new(), path, None)?;
                }
            }
        }
        Ok(parameter_sets)
    }

    fn load_listing(
        &mut self,
        url: &str,
        revision: &str,
    ) -> Result<Rc<Listing>, ApplicationSetError> {
        match self.listings.entry((url.to_owned(), revision.to_owned())) {
            Entry::Occupied(entry) => Ok(Rc::clone(entry.get())),
            Entry::Vacant(entry) => {
                let files = self.reader.list_files(url, revision).map_err(|reason| {
                    ApplicationSetError::ListFiles {
                        url: url.to_owned(),
                        revision: revision.to_owned(),
                        reason,
                    }
                })?;
                let directories = list_directories(&files);
                Ok(Rc::clone(
                    entry.insert(Rc::new(Listing { files, directories })),
                ))
            }
        }
    }

    fn read_objects(
        &self,
        url: &str,
        revision: &str,
        path: &str,
    ) -> Result<Vec<Map<String, Value>>, ApplicationSetError> {
        let text = self
            .reader
            .read_file(url, revision, path)
            .map_err(|reason| ApplicationSetError::ReadFile {
                url: url.to_owned(),
                path: path.to_owned(),
                reason,
            })?;
        let items = match parse_yaml(&text, path)? {
            Value::Array(items) => items,
            document => vec![document],
        };
        let objects: Option<_> = items.into_iter().map(convert_to_object).collect();
        objects
            .ok_or_else(|| ApplicationSetError::new_invalid_field(path, "a map or a list of maps"))
    }
}

/// Omits hidden directories and their descendants, as the repo server does by default.
fn list_directories(files: &[String]) -> BTreeSet<String> {
    let directories: BTreeSet<_> = files
        .iter()
        .flat_map(|file| {
            file.match_indices('/')
                .map(|(index, _)| &file[..index])
                .take_while(|directory| !get_basename(directory).starts_with('.'))
        })
        .collect();
    directories.into_iter().map(str::to_owned).collect()
}

fn get_basename(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, basename)| basename)
}

/// Adds the `path` parameters to the `content` of a file.
fn build_parameters(
    mut content: Map<String, Value>,
    directory: &str,
    filename: Option<&str>,
    prefix: &str,
    renderer: Renderer,
) -> Map<String, Value> {
    let basename = get_basename(directory);
    let mut path = json!({"basename": basename, "basenameNormalized": normalize_name(basename)});
    if let Some(filename) = filename {
        path["filename"] = filename.into();
        path["filenameNormalized"] = normalize_name(filename).into();
    }
    if renderer.is_go_template {
        path["path"] = directory.into();
        path["segments"] = directory.split('/').collect();
        match prefix {
            "" => content.insert("path".to_owned(), path),
            _ => content.insert(prefix.to_owned(), json!({"path": path})),
        };
        return content;
    }
    let mut parameters = flatten_parameters(&content.into());
    let key = match prefix {
        "" => "path".to_owned(),
        _ => format!("{prefix}.path"),
    };
    for (field, value) in iterate_entries(&path) {
        parameters.insert(format!("{key}.{field}"), value.clone());
    }
    for (index, segment) in directory.split('/').enumerate() {
        parameters.insert(format!("{key}[{index}]"), segment.into());
    }
    parameters.insert(key, directory.into());
    parameters
}

#[cfg(test)]
mod tests {
    use super::{
        super::test_support::{generate_parameters, get_error_message},
        *,
    };

    #[test]
    fn omits_excluded_and_hidden_directories() {
        let entry = "git: {directories: [{path: apps/old, exclude: true}, {path: apps/*}]}";
        let expected = json!([{
            "path": "apps/cart", "path.basename": "cart", "path.basenameNormalized": "cart",
            "path[0]": "apps", "path[1]": "cart",
        }]);
        assert_eq!(generate_parameters(entry, false), expected);
    }

    #[test]
    fn nests_path_parameters_under_the_prefix() {
        let entry = "git: {files: [{path: apps/cart/*.yaml}], pathParamPrefix: app}";
        let expected = json!([{"image": {"tag": 1}, "app": {"path": {
            "path": "apps/cart/env", "basename": "env", "basenameNormalized": "env",
            "filename": "Prod.yaml", "filenameNormalized": "prod.yaml",
            "segments": ["apps", "cart", "env"],
        }}}]);
        assert_eq!(generate_parameters(entry, true), expected);
    }

    #[test]
    fn yields_one_parameter_set_per_list_item() {
        let parameter_sets = generate_parameters("git: {files: [{path: list.json}]}", false);
        assert_eq!(parameter_sets[1]["a.b"], "2");
        assert_eq!(parameter_sets[1]["path"], ".");
    }

    #[test]
    fn reports_invalid_input() {
        for (entry, expected) in [
            ("git: {}", "`directories` or `files`"),
            ("git: {files: [{path: apps/old}]}", "apps/old/notes.txt"),
            (
                "git: {revision: v9, files: [{path: a}]}",
                "unknown revision",
            ),
        ] {
            assert!(get_error_message(entry).contains(expected), "{entry}");
        }
    }
}
