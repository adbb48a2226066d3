//! The parsed input files of one render. A file can have thousands of findings, so it is parsed once.

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::scalars::{Scalar, list_scalars};
use crate::{
    gitops::{
        paths::{canonicalize_path, read_text},
        render::kustomize::is_kustomization,
    },
    util::once_map::OnceMap,
    yaml::{Node, parser::parse_documents},
};

/// An object in a local file, before any transformation.
#[derive(Debug, Clone)]
pub struct Declaration {
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) namespace: String,
    pub path: PathBuf,
    /// `None` if the whole file is the content of a generated ConfigMap or Secret.
    pub line: Option<u32>,
}

pub(super) struct Document {
    pub line: u32,
    /// `None` for a document that is no Kubernetes object.
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
    scalars: Vec<Scalar>,
}

pub struct FileIndex {
    pub(super) declarations: Vec<Declaration>,
    /// Indexes into `declarations`.
    indexes_by_name: HashMap<String, Vec<usize>>,
    documents: OnceMap<PathBuf, Arc<[Document]>>,
}

impl fmt::Debug for FileIndex {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.declarations.fmt(formatter)
    }
}

impl FileIndex {
    pub(super) fn new(files: Vec<&Path>) -> Self {
        let declarations = Vec::from_iter(files.into_iter().flat_map(read_declarations));
        let mut indexes_by_name = HashMap::<_, Vec<_>>::new();
        for (index, declaration) in declarations.iter().enumerate() {
            indexes_by_name
                .entry(declaration.name.clone())
                .or_default()
                .push(index);
        }
        Self {
            declarations,
            indexes_by_name,
            documents: OnceMap::default(),
        }
    }

    /// Returns the declarations of `kind` that are called `name`, or else all of that kind.
    pub(super) fn list_candidates(&self, kind: &str, name: &str) -> Vec<&Declaration> {
        let indexes = self.indexes_by_name.get(name).into_iter().flatten();
        let has_kind = |it: &&Declaration| it.kind == kind;
        let exact = Vec::from_iter(
            indexes
                .map(|index| &self.declarations[*index])
                .filter(has_kind),
        );
        match exact.is_empty() {
            true => self.declarations.iter().filter(has_kind).collect(),
            false => exact,
        }
    }

    /// `score_document` returns `None` for a document that cannot set the image.
    pub(super) fn read_layer(
        &self,
        path: &Path,
        score_document: impl Fn(&Document) -> Option<usize>,
    ) -> (PathBuf, Vec<Scalar>) {
        let documents = self
            .documents
            .get_or_compute(path.to_owned(), || read_documents(path));
        let mut scalars = Vec::new();
        for (document, document_score) in documents
            .iter()
            .filter_map(|it| Some((it, score_document(it)?)))
        {
            scalars.extend(document.scalars.iter().map(|it| Scalar {
                document_score,
                ..it.clone()
            }));
        }
        (path.to_owned(), scalars)
    }
}

fn read_documents(path: &Path) -> Arc<[Document]> {
    let text = read_text(path);
    let to_document = |node: &Node| Document {
        line: node.line,
        api_version: Some(&node["apiVersion"])
            .filter(|it| !it.is_null())
            .map(|it| it.text().to_owned()),
        kind: node["kind"].text().to_owned(),
        name: node["metadata"]["name"].text().to_owned(),
        scalars: list_scalars(node),
    };
    parse_documents(&text)
        .unwrap_or_default()
        .iter()
        .map(to_document)
        .collect()
}

fn read_declarations(path: &Path) -> Vec<Declaration> {
    let text = read_text(path);
    let mut declarations = Vec::new();
    for document in parse_documents(&text).unwrap_or_default() {
        let mut add_declaration = |kind: &str, metadata: &Node, path, line| {
            let [name, namespace] =
                ["name", "namespace"].map(|key| metadata[key].text().to_owned());
            declarations.push(Declaration {
                kind: kind.to_owned(),
                name,
                namespace,
                path,
                line,
            });
        };
        if !is_kustomization(path) {
            add_declaration(
                document["kind"].text(),
                &document["metadata"],
                path.to_owned(),
                Some(document.line),
            );
            continue;
        }
        for (field, kind) in [
            ("configMapGenerator", "ConfigMap"),
            ("secretGenerator", "Secret"),
        ] {
            for generator in document[field].items() {
                for file in generator["files"]
                    .items()
                    .iter()
                    .filter_map(|it| it.text().rsplit('=').next())
                {
                    let path = canonicalize_path(&path.with_file_name(file));
                    add_declaration(kind, generator, path, None);
                }
                add_declaration(kind, generator, path.to_owned(), Some(generator.line));
            }
        }
    }
    declarations
}
