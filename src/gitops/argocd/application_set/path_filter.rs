//! Matches paths against the `directories` or `files` patterns of a `git` generator.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use serde_json::Value;

use super::{ApplicationSetError, parameters::get_string};

#[derive(Clone, Copy, PartialEq)]
pub enum PatternSyntax {
    /// Go's `path.Match`: `*` stops at `/`.
    Glob,
    /// `git ls-files`: `*` crosses `/`, and a directory matches every file below it.
    Pathspec,
}

struct Pattern {
    matcher: GlobMatcher,
    /// A pathspec also matches as a literal path.
    literal: Option<String>,
    is_exclusion: bool,
}

pub struct PathFilter(Vec<Pattern>);

impl PathFilter {
    /// Each of `items` has a `path` and an optional `exclude`.
    pub fn new(items: &[Value], syntax: PatternSyntax) -> Result<Self, ApplicationSetError> {
        let patterns = items.iter().map(|item| compile_pattern(item, syntax));
        patterns.collect::<Result<_, _>>().map(Self)
    }

    /// An exclusion wins regardless of its order.
    pub fn is_match(&self, path: &str) -> bool {
        let mut matching = self
            .0
            .iter()
            .filter(|pattern| pattern.is_match(path))
            .peekable();
        matching.peek().is_some() && matching.all(|pattern| !pattern.is_exclusion)
    }
}

impl Pattern {
    fn is_match(&self, path: &str) -> bool {
        self.matcher.is_match(path)
            || self
                .literal
                .as_ref()
                .is_some_and(|literal| Path::new(path).starts_with(literal))
    }
}

fn compile_pattern(item: &Value, syntax: PatternSyntax) -> Result<Pattern, ApplicationSetError> {
    let text = get_string(item, "path");
    let literal = (syntax == PatternSyntax::Pathspec).then(|| {
        let segments = text
            .split('/')
            .filter(|segment| !matches!(*segment, "" | "."));
        segments.collect::<Vec<_>>().join("/")
    });
    let glob = GlobBuilder::new(&translate_pattern(literal.as_deref().unwrap_or(text)))
        .literal_separator(syntax == PatternSyntax::Glob)
        .backslash_escape(true)
        .build()
        .map_err(|error| ApplicationSetError::InvalidPattern {
            pattern: text.to_owned(),
            reason: error.kind().to_string(),
        })?;
    Ok(Pattern {
        matcher: glob.compile_matcher(),
        literal,
        is_exclusion: item["exclude"] == true,
    })
}

/// Disables globset's `**` and `{a,b}`, which neither syntax has.
fn translate_pattern(pattern: &str) -> String {
    let mut translated = String::new();
    let mut characters = pattern.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '*' if characters.peek() == Some(&'*') => {}
            '{' | '}' => translated.extend(['\\', character]),
            '\\' => translated.extend(std::iter::once('\\').chain(characters.next())),
            _ => translated.push(character),
        }
    }
    translated
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{
        PatternSyntax::{Glob, Pathspec},
        *,
    };

    #[test]
    fn matches_each_syntax() {
        for (syntax, pattern, path, expected) in [
            (Glob, "a/*", "a/b", true),
            (Glob, "a/**", "a/b/c", false),
            (Glob, "a/{b,c}", "a/b", false),
            (Glob, "a/[^b]", "a/c", true),
            (Pathspec, "./a/*.json", "a/b/c.json", true),
            (Pathspec, "a/**/c.json", "a/c.json", false),
            (Pathspec, "a/", "a/b/c.json", true),
            (Pathspec, "a", "ab/c.json", false),
            (Pathspec, ".", "a/c.json", true),
        ] {
            let filter = PathFilter::new(&[json!({"path": pattern})], syntax).unwrap();
            assert_eq!(filter.is_match(path), expected, "{pattern} {path}");
        }
    }

    #[test]
    fn rejects_an_unclosed_character_class() {
        assert!(PathFilter::new(&[json!({"path": "a/["})], Glob).is_err());
    }
}
