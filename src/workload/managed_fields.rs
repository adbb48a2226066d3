//! Reads from `metadata.managedFields` who set a namespace's mode label.

use serde::{Deserialize, Deserializer, de::IgnoredAny};

/// The field manager of polexc's writes. Clusters store it, so it must not change.
pub const FIELD_MANAGER: &str = "polexc";

#[derive(Default, Deserialize)]
#[serde(default)]
struct ManagedFieldsEntry {
    manager: String,
    #[serde(rename = "fieldsV1")]
    fields: ObjectFields,
}

#[derive(Default, Deserialize)]
struct ObjectFields {
    #[serde(default, rename = "f:metadata")]
    metadata: MetadataFields,
}

#[derive(Default, Deserialize)]
struct MetadataFields {
    #[serde(default, rename = "f:labels")]
    labels: LabelFields,
}

#[derive(Default, Deserialize)]
struct LabelFields {
    #[serde(rename = "f:polexc.io/enforce")]
    mode: Option<IgnoredAny>,
}

/// Whether polexc is the only manager of the mode label. The apiserver transfers a field to the manager that changes
/// it, and shares it with one that applies the same value.
pub fn deserialize_mode_ownership<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<bool, D::Error> {
    let entries = Option::<Vec<ManagedFieldsEntry>>::deserialize(deserializer)?;
    let mut owners = entries
        .iter()
        .flatten()
        .filter(|entry| entry.fields.metadata.labels.mode.is_some())
        .peekable();
    Ok(owners.peek().is_some() && owners.all(|entry| entry.manager == FIELD_MANAGER))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn build_entry(manager: &str, label: &str) -> Value {
        let labels = json!({".": {}, format!("f:polexc.io/{label}"): {}});
        json!({"manager": manager, "fieldsV1": {"f:metadata": {"f:labels": labels}}})
    }

    #[test]
    fn polexc_must_be_the_only_manager_of_the_mode_label() {
        let [polexc, flux] = ["polexc", "flux"].map(|manager| build_entry(manager, "enforce"));
        for (entries, expected) in [
            (json!([polexc, build_entry("flux", "other"), {}]), true),
            (json!([polexc, flux]), false),
            (json!([build_entry("polexc", "exempt-web"), flux]), false),
            (json!([build_entry("polexc", "exempt-web")]), false),
            (Value::Null, false),
        ] {
            assert_eq!(
                deserialize_mode_ownership(&entries).unwrap(),
                expected,
                "{entries}"
            );
        }
    }
}
