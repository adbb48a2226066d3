//! The remediations for a violation: first an image to pin, then a ledger entry.

use crate::{
    ledger::entry::LedgerEntry,
    report::{format::ReportContext, scan::ViolationRow},
    util::text::{escape_control_characters, format_count},
    violations::running_images::{DigestResolution, PinCandidate},
};

/// A violation and its remediation steps.
pub struct ViolationWithRemediation<'a> {
    pub row: ViolationRow<'a>,
    pub steps: Vec<Instruction>,
    /// The covering entry that expires first.
    pub entry: Option<&'a LedgerEntry>,
}

/// One remediation step, with an optional snippet to copy.
pub struct Instruction {
    pub text: String,
    pub snippet: Option<String>,
}

impl<'a> ViolationWithRemediation<'a> {
    pub fn new(row: ViolationRow<'a>, context: &ReportContext<'a>) -> Self {
        let pins = row.violation.pin_candidates.iter();
        let mut steps: Vec<_> = pins.flat_map(|pin| list_pin_steps(pin, context)).collect();
        if !row.exempt {
            steps.extend(build_ledger_step(row, context));
        }
        let entry = row.violation.get_first_expiring_entry(context.policy);
        Self { row, steps, entry }
    }
}

impl Instruction {
    fn with_snippet(text: String, snippet: String) -> Self {
        Self {
            text,
            snippet: Some(snippet),
        }
    }

    fn without_snippet(text: String) -> Self {
        Self {
            text,
            snippet: None,
        }
    }
}

fn list_pin_steps(pin: &PinCandidate, context: &ReportContext) -> Vec<Instruction> {
    let start = format!(
        "Pin the container {}",
        escape_control_characters(&pin.container)
    );
    match &pin.resolution {
        DigestResolution::Single {
            digest,
            is_per_platform,
        } => {
            let caveat = if *is_per_platform {
                "; under CRI-O this digest may be one platform's"
            } else {
                ""
            };
            let text = format!("{start} to the build that it runs{caveat}");
            vec![Instruction::with_snippet(
                text,
                pin.format_with_digest(digest),
            )]
        }
        DigestResolution::Mixed(builds) => {
            let steps = builds.iter().map(|build| {
                let pods = format_count(build.pods, "Pod");
                let text = format!("{start} to one of its builds; this one is in {pods}");
                Instruction::with_snippet(text, pin.format_with_digest(&build.digest))
            });
            steps.collect()
        }
        // Manifests have no Pods, so the reason for the unknown digest is irrelevant.
        DigestResolution::Unknown(_) if context.is_from_manifests => {
            vec![Instruction::without_snippet(format!(
                "{start} to a version or a digest"
            ))]
        }
        DigestResolution::Unknown(message) => {
            vec![Instruction::without_snippet(format!(
                "{start} to a version or a digest ({message})"
            ))]
        }
    }
}

fn build_ledger_step(row: ViolationRow, context: &ReportContext) -> Option<Instruction> {
    let ledger = context.policy.ledger()?;
    Some(match row.draft_entry(context.policy) {
        None => Instruction::without_snippet("No ledger line can name it".to_owned()),
        Some(draft) if draft.file.is_none() && ledger.is_directory => Instruction::without_snippet(
            "No team has its namespace, so no ledger file can take a line".to_owned(),
        ),
        Some(draft) => {
            let text = format!(
                "Or add this ledger line{}",
                draft.describe_destination(ledger)
            );
            Instruction::with_snippet(text, draft.format_template())
        }
    })
}
