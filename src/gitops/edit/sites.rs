//! Finds the scalars that can hold an image, its tag or its repository, and ranks them.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    path::Path,
};

use crate::{
    gitops::placeholder::has_placeholder,
    image::ImageReference,
    yaml::{Node, edit::Segment, parser::parse_documents},
};

/// The keys beside a tag that name its repository.
const REPOSITORY_KEYS: [&str; 5] = ["newName", "repository", "repo", "image", "name"];
/// These often equal a tag such as `main` or an image name, and never set an image.
const IGNORED_KEYS: [&str; 10] = [
    "annotations",
    "branch",
    "chart",
    "env",
    "labels",
    "matchLabels",
    "namespace",
    "ref",
    "revision",
    "targetRevision",
];

/// A scalar whose last token is a tag or an image name that is searched for.
pub struct Site {
    pub path: Vec<Segment>,
    pub text: String,
    pub line: u32,
    /// The keys of the enclosing map, each with its text if it is a scalar.
    pub siblings: Vec<(String, String)>,
    /// The enclosing keys and names, normalized.
    words: Vec<String>,
}

/// By last token.
#[derive(Default)]
pub struct SiteIndex(HashMap<String, Vec<Site>>);

/// An image to pin, as the sites are matched against it.
pub struct Query<'a> {
    pub old: ImageReference<'a>,
    pub new: ImageReference<'a>,
    /// The normalized names of its cluster, deployers, workload and container.
    pub identity: String,
}

/// What a site holds, in ascending certainty that it sets the image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The tag, under a key that does not suggest one.
    Variable,
    Tag,
    /// The repository. A chart supplies the tag.
    Repository,
    /// The tag, beside the repository.
    QualifiedTag,
    Reference,
}

struct SiteCollector<'t> {
    tokens: &'t HashSet<&'t str>,
    index: SiteIndex,
    path: Vec<Segment>,
    words: Vec<String>,
}

impl SiteIndex {
    /// Skips a document that SOPS encrypted, because an edit would invalidate its MAC.
    /// `file` is only used for ranking, by its name and that of its directory.
    pub fn from_text(text: &str, file: &Path, tokens: &HashSet<&str>) -> Self {
        let names = [file.file_stem(), file.parent().and_then(Path::file_name)];
        let mut collector = SiteCollector {
            tokens,
            index: Self::default(),
            path: Vec::new(),
            words: Vec::from_iter(
                names
                    .into_iter()
                    .flatten()
                    .map(|it| it.to_string_lossy().into_owned()),
            ),
        };
        collector.visit_stream(text);
        collector.index
    }

    /// Returns the sites for which `query` has a role.
    pub fn iter_matches<'s>(
        &'s self,
        query: &Query,
        is_selected: impl Fn(&Site) -> bool,
    ) -> impl Iterator<Item = (&'s Site, Role)> {
        let sites = query
            .list_tokens()
            .into_iter()
            .filter_map(|it| self.0.get(it))
            .flatten();
        sites
            .filter(move |site| is_selected(site))
            .filter_map(|site| Some((site, query.classify_site(site)?)))
    }
}

impl SiteCollector<'_> {
    fn visit_stream(&mut self, text: &str) {
        let documents = parse_documents(text).unwrap_or_default();
        for (index, document) in documents
            .iter()
            .enumerate()
            .filter(|(_, it)| it["sops"].is_null())
        {
            self.visit_child(document, Segment::Index(index), document);
        }
    }

    fn visit_child(&mut self, parent: &Node, segment: Segment, node: &Node) {
        let word_count = self.words.len();
        let metadata = &node["metadata"];
        let names = [&node["name"], &metadata["name"], &metadata["namespace"]];
        self.words.extend(
            names
                .iter()
                .filter(|it| it.is_string())
                .map(|it| it.text().to_owned()),
        );
        self.path.push(segment);
        for (key, child) in node
            .entries()
            .filter(|(key, _)| !IGNORED_KEYS.contains(key))
        {
            self.visit_child(node, key.into(), child);
        }
        for (index, child) in node.items().iter().enumerate() {
            self.visit_child(node, Segment::Index(index), child);
        }
        let text = node.text();
        if text.contains(": ") || text.contains("\":") {
            // The root of a stream can be a string too, so recursion is bounded by the parent's type.
            if !parent.is_leaf() {
                self.path.push(Segment::Embedded);
                self.visit_stream(text);
                self.path.pop();
            }
        } else if self.tokens.contains(get_last_token(text)) {
            self.add_site(parent, node);
        }
        self.path.pop();
        self.words.truncate(word_count);
    }

    fn add_site(&mut self, parent: &Node, node: &Node) {
        let siblings = Vec::from_iter(
            parent
                .entries()
                .map(|(key, it)| (key.to_owned(), it.text().to_owned())),
        );
        let words = iter_keys(&self.path)
            .chain(self.words.iter().map(String::as_str))
            .chain(parent.children().map(Node::text));
        let mut words = Vec::from_iter(words.filter(|it| !it.is_empty()).map(normalize_words));
        words.sort();
        words.dedup();
        let sites = self
            .index
            .0
            .entry(get_last_token(node.text()).to_owned())
            .or_default();
        sites.push(Site {
            path: self.path.clone(),
            text: node.text().to_owned(),
            line: node.line,
            siblings,
            words,
        });
    }
}

impl Site {
    /// Returns `""` for an item of a list.
    pub fn get_key(&self) -> &str {
        match self.path.last() {
            Some(Segment::Key(key)) => key,
            _ => "",
        }
    }

    /// Returns the first sibling whose lowercase key ends with one of `suffixes`.
    pub fn find_sibling(&self, suffixes: &[&str]) -> Option<&(String, String)> {
        self.siblings
            .iter()
            .find(|(key, _)| suffixes.iter().any(|it| key.to_lowercase().ends_with(it)))
    }
}

impl<'a> Query<'a> {
    pub fn list_tokens(&self) -> Vec<&'a str> {
        let mut tokens = vec![get_last_token(self.old.name), self.old.tag];
        tokens.retain(|it| !it.is_empty());
        tokens.dedup();
        tokens
    }

    /// Formats `TAG@DIGEST`.
    pub fn format_version(&self) -> String {
        format!("{}@{}", self.new.tag, self.new.digest)
    }

    /// Returns the text of `site` with the new tag and digest, or `None` if it has no tag to replace.
    pub fn rewrite_site(&self, site: &Site, role: Role) -> Option<String> {
        let body = trim_value(&site.text);
        let head = match self.old.tag {
            _ if role == Role::Repository => return None,
            "" => format!("{body}:"),
            tag => body.strip_suffix(tag)?.to_owned(),
        };
        Some([&head, &self.format_version(), &site.text[body.len()..]].concat())
    }

    /// Sorts by role, and then by how many of the names around a site the image's own names contain.
    pub fn rank_matches<T>(&self, matches: &mut [(T, &Site, Role)]) {
        matches.sort_by_cached_key(|(_, site, role)| {
            let shared_words = site.words.iter().filter(|it| self.identity.contains(*it));
            Reverse((*role, shared_words.map(String::len).sum::<usize>()))
        });
    }

    fn classify_site(&self, site: &Site) -> Option<Role> {
        let (key, body) = (site.get_key(), trim_value(&site.text));
        let is_own_name = |text: &str| get_last_token(text) == get_last_token(self.old.name);
        let Some(head) = body
            .strip_suffix(self.old.tag)
            .filter(|_| get_last_token(body) == self.old.tag)
        else {
            let is_name = ["name", "newName"].contains(&key);
            return match self.old.tag.is_empty()
                && site.find_sibling(&["tag"]).is_none()
                && !is_name
            {
                true if key.to_lowercase().contains("image") || body.contains('/') => {
                    Some(Role::Reference)
                }
                true => Some(Role::Variable),
                false => Some(Role::Repository),
            };
        };
        if key == "name" || head.ends_with('/') {
            return None;
        }
        if let Some(name) = head.strip_suffix(':') {
            return (is_own_name(name) || has_placeholder(name)).then_some(Role::Reference);
        }
        let mut siblings = site.siblings.iter();
        if siblings.any(|(key, text)| REPOSITORY_KEYS.contains(&&**key) && is_own_name(text)) {
            return Some(Role::QualifiedTag);
        }
        if site
            .find_sibling(&["repository"])
            .is_some_and(|(_, it)| !it.is_empty() && !has_placeholder(it))
        {
            return None;
        }
        let parameter_name = site.find_sibling(&["name"]).filter(|_| key == "value");
        let label = [parameter_name.map_or(key, |(_, name)| name), head]
            .concat()
            .to_lowercase();
        Some(match label.contains("tag") || label.contains("version") {
            true => Role::Tag,
            false => Role::Variable,
        })
    }
}

pub fn iter_keys(path: &[Segment]) -> impl Iterator<Item = &str> {
    path.iter().filter_map(|segment| match segment {
        Segment::Key(key) => Some(key.as_str()),
        _ => None,
    })
}

/// Returns `text` in lowercase with a dash around each word, so that `app-1` is not part of `app-10`.
pub fn normalize_words(text: &str) -> String {
    format!("-{text}-")
        .to_lowercase()
        .replace(|it: char| !it.is_ascii_alphanumeric(), "-")
}

/// Removes the closing brace of a variable's default, as in `${TAG:=latest}`.
fn trim_value(text: &str) -> &str {
    text.trim_end().trim_end_matches('}')
}

fn get_last_token(text: &str) -> &str {
    let token = trim_value(text).rsplit([':', '=', '/']).next();
    token.unwrap_or_default().trim_start_matches('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_rewrites(image: &str, text: &str) -> Vec<String> {
        let query = Query {
            old: ImageReference::parse(image),
            new: ImageReference::parse("app:2@d"),
            identity: normalize_words("shop app-1"),
        };
        let index = SiteIndex::from_text(
            text,
            Path::new(""),
            &HashSet::from_iter(query.list_tokens()),
        );
        let mut matches = Vec::from_iter(
            index
                .iter_matches(&query, |_| true)
                .map(|(site, role)| ((), site, role)),
        );
        query.rank_matches(&mut matches);
        let format_match = |(_, site, role): (_, &Site, _)| {
            Some(format!("{} {}", site.line, query.rewrite_site(site, role)?))
        };
        matches.into_iter().filter_map(format_match).collect()
    }

    #[test]
    fn only_the_tag_of_a_value_is_replaced() {
        let text = "- ${REGISTRY}/app:main\n- old=r/app:main\n- ${TAG:-main}\n- other:main\n- {branch: main}\n- heads/main";
        assert_eq!(
            list_rewrites("r/app:main", text),
            ["1 ${REGISTRY}/app:2@d", "2 old=r/app:2@d", "3 ${TAG:-2@d}"]
        );
        assert_eq!(
            list_rewrites("r/app", "- {name: app, image: r/app}"),
            ["1 r/app:2@d"]
        );
    }

    #[test]
    fn the_element_with_the_workload_name_ranks_first() {
        let text =
            "- {id: app-10, tag: main}\n- {id: app-1, tag: main}\n- {repository: other, tag: main}";
        assert_eq!(list_rewrites("web:main", text), ["2 2@d", "1 2@d"]);
    }

    #[test]
    fn an_encrypted_document_has_no_sites() {
        assert!(list_rewrites("app:main", "image: app:main\nsops: {mac: x}").is_empty());
    }
}
