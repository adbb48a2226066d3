//! Flattens a document to its scalars, including those of the YAML that it embeds in strings.

use std::sync::Arc;

use crate::yaml::{Node, parser::parse_documents};

/// The keys under which a deployer holds Helm values.
const VALUES_KEYS: [&str; 3] = ["values", "valuesObject", "valuesInline"];

#[derive(Debug, Clone)]
pub struct Scalar {
    /// From the root of the document, or of the Helm values. A list element adds its name or index.
    pub keys: Arc<[String]>,
    pub text: Arc<str>,
    pub line: u32,
    /// Whether `keys` can be a path in Helm values.
    pub is_value: bool,
    /// How well the document's name matches the object that is searched for.
    pub document_score: usize,
}

struct Flattener {
    scalars: Vec<Scalar>,
}

pub fn list_scalars(document: &Node) -> Vec<Scalar> {
    let mut flattener = Flattener {
        scalars: Vec::new(),
    };
    flattener.visit_node(document, &[], is_values(document), None);
    flattener.scalars
}

fn is_values(document: &Node) -> bool {
    // A kustomization can omit its kind.
    let has_kustomization_list = ["resources", "images", "helmCharts"]
        .iter()
        .any(|key| !document[key].items().is_empty());
    document.is_map() && document["apiVersion"].is_null() && !has_kustomization_list
}

impl Flattener {
    /// `line_offset` is set inside embedded YAML.
    fn visit_node(&mut self, node: &Node, keys: &[&str], is_value: bool, line_offset: Option<u32>) {
        // Scalars are listed in descending precedence, and Argo CD's does not follow the key order.
        let mut entries = Vec::from_iter(node.entries());
        entries.sort_by_key(|(key, _)| (*key != "parameters", *key != "valuesObject"));
        for (key, child) in entries {
            match VALUES_KEYS.contains(&key) && !is_value {
                true => self.visit_node(child, &[], true, line_offset),
                false => self.visit_node(child, &[keys, &[key]].concat(), is_value, line_offset),
            }
        }
        for (index, item) in node.items().iter().enumerate() {
            let (name, index) = (item["name"].text(), index.to_string());
            match keys.last() {
                Some(&"parameters") if !is_value => self.visit_node(
                    &item["value"],
                    &Vec::from_iter(name.split('.')),
                    true,
                    line_offset,
                ),
                _ => self.visit_node(
                    item,
                    &[keys, &[if name.is_empty() { &index } else { name }]].concat(),
                    is_value,
                    line_offset,
                ),
            }
        }
        let (text, line) = (node.text(), node.line + line_offset.unwrap_or_default());
        if text.contains(": ") && line_offset.is_none() {
            for document in parse_documents(text).unwrap_or_default() {
                self.visit_node(
                    &document,
                    &[],
                    is_values(&document),
                    Some(line.saturating_sub(1)),
                );
            }
        } else if node.is_leaf() && !node.is_null() {
            self.scalars.push(Scalar {
                keys: keys.iter().map(|key| key.to_string()).collect(),
                text: text.trim().into(),
                line,
                is_value,
                document_score: 0,
            });
        }
    }
}
