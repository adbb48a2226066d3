//! Detects an unfinished rollout from a stored status. The status fields differ by controller.

use crate::{workload::kind::BuiltInKind, yaml::Node};

/// Whether the status of `object` shows an unfinished rollout. `kind` is `None` for a custom resource.
pub fn is_rolling_out(object: &Node, kind: Option<BuiltInKind>) -> bool {
    let status = &object["status"];
    let fields_differ = |left: &str, right: &str| status[left].text() != status[right].text();
    let get_count = |key: &str| status[key].number().unwrap_or(0);
    let Some(observed_generation) = status["observedGeneration"].number() else {
        return false;
    };
    if Some(observed_generation) < object["metadata"]["generation"].number() {
        return true;
    }
    // This condition persists while a finished rollout scales or replaces a Pod. It also persists while Recreate waits
    // for the old Pods to terminate, but then `updatedReplicas` is 0.
    let has_finished = status["conditions"]
        .items()
        .iter()
        .any(|condition| condition["reason"].text() == "NewReplicaSetAvailable");
    if has_finished && get_count("updatedReplicas") > 0 {
        return false;
    }
    if !status["updateRevision"].is_null() && !status["currentRevision"].is_null() {
        // Under OnDelete, `currentRevision` may stay behind after every Pod has been replaced.
        let ready_count = get_count("updatedReplicas").min(get_count("readyReplicas"));
        let is_replaced = ready_count > 0 && ready_count >= get_count("replicas");
        return fields_differ("updateRevision", "currentRevision") && !is_replaced;
    }
    if !status["stableRS"].is_null() {
        return fields_differ("stableRS", "currentPodHash");
    }
    if !status["desiredNumberScheduled"].is_null() {
        return get_count("updatedNumberScheduled").min(get_count("numberAvailable"))
            < get_count("desiredNumberScheduled");
    }
    let desired_count = object["spec"]["replicas"]
        .number()
        .unwrap_or(0)
        .max(get_count("replicas"));
    if kind.is_none() {
        // For a custom kind, an absent `updatedReplicas` means unknown, not 0.
        return status["updatedReplicas"]
            .number()
            .is_some_and(|updated| updated < desired_count);
    }
    kind != Some(BuiltInKind::REPLICATION_CONTROLLER)
        && get_count("updatedReplicas").min(get_count("availableReplicas")) < desired_count
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::parser::parse_documents;

    #[test]
    fn custom_kind_without_updated_replicas_is_not_rolling_out() {
        let is_rolling_out = |counts: &str| {
            let old =
                format!("{{spec: {{replicas: 3}}, status: {{observedGeneration: 1, {counts}}}}}");
            is_rolling_out(&parse_documents(&old).unwrap()[0], None)
        };
        assert!(!is_rolling_out("readyReplicas: 3"));
        assert!(!is_rolling_out("updatedReplicas: 3"));
        assert!(is_rolling_out("updatedReplicas: 1"));
    }

    #[test]
    fn unfinished_rollout_is_detected_for_each_status_format() {
        for (status, expected) in [
            (
                "observedGeneration: 2, currentRevision: a, updateRevision: b, replicas: 1, updatedReplicas: 1, readyReplicas: 1",
                false,
            ),
            ("", false),
            ("observedGeneration: 1", true),
            (
                "observedGeneration: 2, replicas: 1, updatedReplicas: 1",
                true,
            ),
            (
                "observedGeneration: 2, replicas: 2, updatedReplicas: 1, availableReplicas: 1",
                true,
            ),
            (
                "observedGeneration: 2, replicas: 1, updatedReplicas: 1, availableReplicas: 1",
                false,
            ),
            (
                "observedGeneration: 2, conditions: [{reason: NewReplicaSetAvailable}]",
                true,
            ),
            (
                "observedGeneration: 2, updatedReplicas: 1, conditions: [{reason: NewReplicaSetAvailable}]",
                false,
            ),
            (
                "observedGeneration: 2, currentRevision: a, updateRevision: b",
                true,
            ),
            (
                "observedGeneration: 2, currentRevision: b, updateRevision: b",
                false,
            ),
            (
                "observedGeneration: '2', stableRS: a, currentPodHash: b",
                true,
            ),
            (
                "observedGeneration: 2, desiredNumberScheduled: 3, updatedNumberScheduled: 1",
                true,
            ),
        ] {
            let old = format!(
                "{{metadata: {{generation: 2}}, spec: {{replicas: 1}}, status: {{{status}}}}}"
            );
            assert_eq!(
                is_rolling_out(
                    &parse_documents(&old).unwrap()[0],
                    Some(BuiltInKind::DEPLOYMENT)
                ),
                expected,
                "{status}"
            );
        }
    }
}
