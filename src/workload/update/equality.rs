//! Structural and semantic equality of trees.

use std::collections::HashMap;

use crate::yaml::Node;

/// Fields for which 0 means unset. For other pod template fields, such as `runAsUser`, 0 is significant.
const OMITTED_WHEN_ZERO: [&str; 7] = [
    "divisor",
    "failureThreshold",
    "hostPort",
    "initialDelaySeconds",
    "periodSeconds",
    "successThreshold",
    "timeoutSeconds",
];

/// Compares keys in order, which is valid because the apiserver serializes both objects with the same encoder.
pub fn is_equal(left: &Node, right: &Node) -> bool {
    left.text() == right.text()
        && left
            .entries()
            .map(|(key, _)| key)
            .eq(right.entries().map(|(key, _)| key))
        && left.items().len() == right.items().len()
        && left
            .children()
            .zip(right.children())
            .all(|(left, right)| is_equal(left, right))
}

/// Ignores empty fields and quantity formatting, which change when an operator round-trips an object through Go types.
pub fn is_semantically_equal(left: &Node, right: &Node) -> bool {
    compare_nodes(left, right, is_unset, false)
}

/// The apiserver adds defaults to a ReplicaSet's pod spec, but not to that of the Rollout that it came from.
pub fn is_same_pod_spec(left: &Node, right: &Node) -> bool {
    compare_nodes(
        left,
        right,
        |entry| is_unset(entry) || is_default(entry),
        false,
    )
}

fn compare_nodes(
    left: &Node,
    right: &Node,
    is_ignored: fn((&str, &Node)) -> bool,
    is_quantity: bool,
) -> bool {
    let [left_entries, right_entries] = [left, right].map(|node| {
        node.entries()
            .filter(|entry| !is_ignored(*entry))
            .collect::<HashMap<_, _>>()
    });
    let is_same_quantity = || {
        parse_quantity(left.text())
            .is_some_and(|amount| Some(amount) == parse_quantity(right.text()))
    };
    let is_same_entry = |(key, value): (&&str, &&Node)| {
        let is_quantity = is_quantity || matches!(*key, "resources" | "sizeLimit" | "overhead");
        right_entries
            .get(key)
            .is_some_and(|other| compare_nodes(value, other, is_ignored, is_quantity))
    };
    (left.text() == right.text() || is_quantity && is_same_quantity())
        && left.items().len() == right.items().len()
        && left
            .items()
            .iter()
            .zip(right.items())
            .all(|(left, right)| compare_nodes(left, right, is_ignored, is_quantity))
        && left_entries.len() == right_entries.len()
        && left_entries.iter().all(is_same_entry)
}

/// Whether the value is a Go zero value, which serialization may add or omit.
fn is_unset((key, value): (&str, &Node)) -> bool {
    match value.text() {
        "0" => OMITTED_WHEN_ZERO.contains(&key),
        "" | "false" => value.items().is_empty() && value.entries().all(is_unset),
        _ => false,
    }
}

/// Whether the apiserver fills in this value where a pod spec omits the field.
fn is_default((key, value): (&str, &Node)) -> bool {
    matches!(
        (key, value.text()),
        ("apiVersion", "v1")
            | ("defaultMode", "420")
            | ("dnsPolicy", "ClusterFirst")
            | ("expirationSeconds", "3600")
            | ("failureThreshold", "3")
            | ("imagePullPolicy" | "pullPolicy", "Always" | "IfNotPresent")
            | ("path", "/")
            | ("periodSeconds", "10")
            | ("protocol", "TCP")
            | ("restartPolicy", "Always")
            | ("schedulerName", "default-scheduler")
            | ("scheme", "HTTP")
            // A deprecated copy of `serviceAccountName`.
            | ("serviceAccount", _)
            | ("successThreshold" | "timeoutSeconds", "1")
            | ("terminationGracePeriodSeconds", "30")
            | ("terminationMessagePath", "/dev/termination-log")
            | ("terminationMessagePolicy", "File")
            | ("volumeMode", "Filesystem")
    )
}

/// Parses a Kubernetes quantity into milli-units.
fn parse_quantity(text: &str) -> Option<u128> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let get_exponent = |letter: &str| {
        Some(
            ["", "K", "M", "G", "T", "P"]
                .iter()
                .position(|unit_prefix| unit_prefix.eq_ignore_ascii_case(letter))?
                as i32,
        )
    };
    let factor = match unit.strip_suffix('i') {
        _ if unit == "m" => 0.001,
        Some(letter) => 1024f64.powi(get_exponent(letter)?),
        None => 1000f64.powi(get_exponent(unit)?),
    };
    Some((number.parse::<f64>().ok()? * factor * 1000.0).round() as u128)
}
