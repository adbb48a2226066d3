//! Validation of object names, and detection of generated ones.

/// The alphabet of the five-character suffix that the apiserver appends to `generateName`.
const GENERATED_ALPHABET: &str = "bcdfghjklmnpqrstvwxz2456789";

/// The apiserver truncates `generateName` to this length before it adds the suffix.
const MAX_GENERATE_NAME_LENGTH: usize = 58;

/// Whether `name` is a DNS subdomain, as required for objects.
pub fn is_object_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_segment)
}

/// Whether `name` is a DNS label, as required for namespaces.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_dns_segment(name)
}

fn is_random_suffix(segment: &str) -> bool {
    segment.len() == 5 && segment.chars().all(|c| GENERATED_ALPHABET.contains(c))
}

/// Returns the offset of the first segment of `name` that follows a `-` and satisfies `predicate`.
fn find_segment_start(name: &str, predicate: impl Fn(&str) -> bool) -> Option<usize> {
    let mut starts = name.match_indices('-').map(|(index, _)| index + 1);
    starts.find(|start| name[*start..].split('-').next().is_some_and(&predicate))
}

fn is_dns_segment(segment: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !segment.is_empty()
        && !segment.starts_with('-')
        && !segment.ends_with('-')
        && segment.bytes().all(is_allowed)
}

/// The prefix before the generated part of an owner's `name`. An owner reference has no `generateName`, so this is a
/// heuristic that detects a random suffix or a timestamp.
pub fn find_generated_prefix<'a>(kind: &str, name: &'a str) -> Option<&'a str> {
    // For other kinds, five consonants are more likely an abbreviation such as `pgsql`.
    let is_run = ["run", "job", "workflow"]
        .iter()
        .any(|suffix| kind.ends_with(suffix));
    let is_generated = |segment: &str| {
        let is_random = is_random_suffix(segment);
        let digit_count = segment.matches(|c: char| c.is_ascii_digit()).count();
        is_random && (is_run || digit_count > 0) || is_run && digit_count >= 8
    };
    let start = find_segment_start(name, is_generated)?;
    Some(&name[..start])
}

/// A prefix of a Pod's or Job's `name` that its next run is likely to share. It ends before the first
/// segment that looks like a counter, a hash or a random suffix, or else where `generateName` does.
pub fn find_run_prefix<'a>(name: &'a str, generate_name: Option<&str>) -> Option<&'a str> {
    let is_variable = |segment: &str| {
        let digit_count = segment.bytes().filter(u8::is_ascii_digit).count();
        let is_random = is_random_suffix(segment);
        is_random || digit_count > 0 && (digit_count == segment.len() || segment.len() >= 5)
    };
    let variable_start = find_segment_start(name, is_variable);
    let generated_start = generate_name
        .map(|prefix| prefix.get(..MAX_GENERATE_NAME_LENGTH).unwrap_or(prefix))
        .filter(|prefix| name.starts_with(prefix))
        .map(str::len);
    name.get(..variable_start.into_iter().chain(generated_start).min()?)
}

/// The Deployment name in `replica_set`, which is that name followed by a template hash.
pub fn infer_deployment_name(replica_set: &str) -> Option<&str> {
    let (name, hash) = replica_set.rsplit_once('-')?;
    let is_hash =
        (6..=10).contains(&hash.len()) && hash.chars().all(|c| GENERATED_ALPHABET.contains(c));
    is_hash.then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_prefix_ends_before_the_first_variable_segment() {
        for (name, generate_name, expected) in [
            (
                "runner-k3vq8zt1-project-12-concurrent-0-m4hx9a2e",
                None,
                Some("runner-"),
            ),
            ("spark-pi-8f3a5c7e9b1d2f40-exec-1", None, Some("spark-pi-")),
            ("migrate-7", None, Some("migrate-")),
            ("hookbcdfg", Some("hook"), Some("hook")),
            ("build-42-x7k2p", Some("build-42-"), Some("build-")),
            ("s3-backup-v2", None, None),
        ] {
            assert_eq!(find_run_prefix(name, generate_name), expected, "{name}");
        }
    }

    #[test]
    fn generated_prefix_precedes_the_random_suffix_or_timestamp() {
        assert_eq!(
            find_generated_prefix("taskrun", "build-xkcdq"),
            Some("build-")
        );
        assert_eq!(
            find_generated_prefix("taskrun", "ci-run-x7k2p-compile"),
            Some("ci-run-")
        );
        assert_eq!(
            find_generated_prefix("workflow", "nightly-1798934400"),
            Some("nightly-")
        );
        assert_eq!(find_generated_prefix("cluster", "shop-pgsql"), None);
        assert_eq!(find_generated_prefix("redis", "sessions"), None);
    }
}
