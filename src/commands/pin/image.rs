//! `polexc pin --image`: pins references without a cluster or a repository.

use serde_json::json;

use super::{
    PinOutput,
    lookup::{Lookup, resolve_lookups},
};
use crate::{
    commands::{Reporter, config::ResolvedConfig},
    image::ImageReference,
    report::format::{Format, format_json},
};

/// A reference that has a digest keeps it, and gets its version tag.
pub fn pin_images(
    config: &ResolvedConfig,
    images: &[String],
    keeps_tag: bool,
    format: Format,
    reporter: &dyn Reporter,
) -> PinOutput {
    let lookups = Vec::from_iter(images.iter().map(|image| Lookup {
        image,
        digest: Some(ImageReference::parse(image).digest).filter(|it| !it.is_empty()),
        is_per_platform: false,
    }));
    let results = resolve_lookups(
        config,
        lookups.iter().cloned().collect(),
        keeps_tag,
        reporter,
    );
    let (mut output, mut rows) = (PinOutput::default(), Vec::new());
    for lookup in &lookups {
        let name = ImageReference::parse(lookup.image).name;
        let result = results[lookup]
            .as_ref()
            .map(|it| format!("{name}:{}@{}", it.tag, it.digest));
        match &result {
            Ok(pinned) => output.text += &format!("{pinned}\n"),
            Err(error) => output
                .failures
                .push(format!("cannot pin {}: {error}", lookup.image)),
        }
        rows.push(json!({
            "state": if result.is_ok() { "pin" } else { "unknown" },
            "image": lookup.image,
            "pinned": result.as_ref().ok(),
            "cause": result.as_ref().err().map(ToString::to_string),
        }));
    }
    if format == Format::Json {
        output.text = format_json(&json!({"pins": rows}));
    }
    output
}
