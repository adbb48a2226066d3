//! The admission messages. `/validate` is unauthenticated, so they omit an entry's owner, ticket and reason.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use chrono::NaiveDate;

use super::{
    Policy,
    config::is_service_account,
    evaluation::{Exemption, FloatingImage},
    request::WriteRequest,
    thaw::{MAX_THAW_DURATION, Thaw, ThawDecision, ThawDenial},
};
use crate::{
    image::is_valid_reference,
    ledger::{
        draft::EntryDraft,
        entry::{ExpiryState, LedgerEntry},
    },
    util::text::{escape_control_characters, format_list, truncate_text},
    workload::{
        id::Workload, kind::BuiltInKind, metadata::THAWED_ANNOTATION, names::is_dns_label,
        namespace::build_exempt_label, object::WorkloadObject, pod_spec::ImageSlot,
    },
};

const MAX_LISTED_ITEMS: usize = 50;
const MAX_PIN_IMAGE_COUNT: usize = 5;
const MAX_PIN_IMAGE_BYTES: usize = 400;

/// Selects the form of `polexc pin` that a remediation offers.
#[derive(Clone, Copy)]
pub struct PinContext<'a> {
    /// Whether the stored workload has the floating images, so that a running digest can exist.
    pub is_frozen: bool,
    /// The argument for `--write`. `None` if no editable file is known.
    pub repository_path: Option<&'a str>,
    /// The quoted flags that make `pin` read the repository as this run did, each after a space.
    pub flags: &'a str,
}

/// Formats one statement per line: the violation, then each remediation. The ledger line is last, for easy copying.
pub fn format_denial(
    write: WriteRequest,
    uncovered: &[FloatingImage],
    is_frozen: bool,
    policy: &Policy,
) -> String {
    let object = write.object;
    let mut statements = describe_violation(object, uncovered);
    if is_frozen {
        let id = quote_workload_id(object, &object.id);
        statements.push(format!(
            "It is frozen; for an urgent change, run polexc thaw {id} --ticket TICKET"
        ));
    } else if uncovered
        .iter()
        .all(|image| image.iter_entries().next().is_some())
    {
        let namespace = shell_words::quote(&truncate_text(&object.namespace, 63)).into_owned();
        statements.push(format!("To let expired lines count for a few hours, run polexc thaw {namespace} --ticket TICKET"));
    }
    if object.id.kind.is_kind(BuiltInKind::POD) && is_service_account(write.user) {
        let user = truncate_text(write.user, 300);
        statements.push(format!("If {user} is an operator, list it in trustUsers; if it restores backups, in restoreUsers."));
    }
    statements.extend(list_remediations(
        write,
        uncovered,
        PinContext {
            is_frozen,
            repository_path: None,
            flags: "",
        },
        policy,
        EntryDraft::format_anonymous,
    ));
    statements.join("\n")
}

/// Lists the floating images, then each expired entry that covered one.
pub fn describe_violation(object: &WorkloadObject, uncovered: &[FloatingImage]) -> Vec<String> {
    let mut statements = vec![format!(
        "{} in {} has a floating image: {}.",
        object.get_effective_workload(),
        escape_control_characters(&object.namespace),
        format_list(
            uncovered.iter().map(|image| image.container),
            MAX_LISTED_ITEMS
        )
    )];
    let entries =
        iter_distinct_exemptions(uncovered).filter_map(|(_, exemption)| exemption.as_entry());
    statements.extend(entries.take(MAX_LISTED_ITEMS).map(|entry| {
        format!(
            "The exception at {} expired on {}.",
            entry.format_location(),
            entry.expires
        )
    }));
    statements
}

pub fn list_remediations<'a>(
    write: WriteRequest,
    uncovered: &[FloatingImage<'a>],
    pin_context: PinContext,
    policy: &'a Policy,
    format_draft: fn(&EntryDraft<'a>) -> String,
) -> Vec<String> {
    let object = write.object;
    if uncovered
        .iter()
        .all(|image| image.container.slot == ImageSlot::Ephemeral)
    {
        return vec!["Give the debug image a tag, as in kubectl debug --image=busybox:1.37".into()];
    }
    let help_url = policy.config.help_url.iter();
    let mut statements: Vec<_> = help_url
        .map(|url| format!("Help: {}", escape_control_characters(url)))
        .collect();
    statements.push(format!(
        "Pin the image to a version tag or a digest{}.",
        describe_pin_command(object, uncovered, pin_context).unwrap_or_default()
    ));
    let Some(ledger) = policy.ledger() else {
        let label = build_exempt_label(&object.get_effective_workload().name);
        statements.push(format!(
            "Or have the namespace labelled {}, by a ledger line if you keep one.",
            escape_control_characters(&label)
        ));
        return statements;
    };
    statements.extend(draft_covering_entry(write, uncovered, policy).map(|draft| {
        format!(
            "Or add this ledger line{}: {}",
            draft.describe_destination(ledger),
            escape_control_characters(&format_draft(&draft))
        )
    }));
    statements
}

/// Returns `None` if no image is a reference that a registry could resolve.
fn describe_pin_command(
    object: &WorkloadObject,
    uncovered: &[FloatingImage],
    context: PinContext,
) -> Option<String> {
    let id = quote_workload_id(object, object.get_effective_workload());
    let images: BTreeSet<_> = uncovered
        .iter()
        .map(|image| image.container.image.trim())
        .filter(|image| image.len() <= MAX_PIN_IMAGE_BYTES && is_valid_reference(image))
        .collect();
    let flags = context.flags;
    let path = context
        .repository_path
        .filter(|_| is_dns_label(&object.namespace));
    Some(match (path.map(shell_words::quote), context.is_frozen) {
        (None, true) => format!(" (polexc pin {id} prints the one that runs)"),
        (Some(path), true) => {
            format!(": `polexc pin {id} --write {path}{flags}` keeps the build that runs")
        }
        _ if images.is_empty() => return None,
        (Some(path), false) => format!(
            ": `polexc pin {id} --from {path} --write {path}{flags}`, without --from if it runs already"
        ),
        (None, false) => {
            let arguments = images
                .into_iter()
                .take(MAX_PIN_IMAGE_COUNT)
                .flat_map(|image| ["--image", image]);
            format!(" (polexc pin {} prints one)", shell_words::join(arguments))
        }
    })
}

/// Drafts the renewal of the entry that covered `uncovered`, or else a new entry.
pub fn draft_covering_entry<'a>(
    write: WriteRequest,
    uncovered: &[FloatingImage<'a>],
    policy: &'a Policy,
) -> Option<EntryDraft<'a>> {
    match find_common_expired_entry(uncovered) {
        Some(entry) => Some(EntryDraft::from_expired_entry(policy.ledger()?, entry)),
        None => draft_new_entry(write, uncovered, policy),
    }
}

/// The expired entry that covered every image in `uncovered`, if any.
fn find_common_expired_entry<'a>(uncovered: &[FloatingImage<'a>]) -> Option<&'a LedgerEntry> {
    let entry = uncovered.first()?.get_latest_exemption()?.as_entry()?;
    let is_covered =
        |image: &FloatingImage| image.iter_entries().any(|other| other.index == entry.index);
    uncovered.iter().all(is_covered).then_some(entry)
}

fn draft_new_entry<'a>(
    write: WriteRequest,
    uncovered: &[FloatingImage],
    policy: &'a Policy,
) -> Option<EntryDraft<'a>> {
    let object = write.object;
    let names = [
        object.get_effective_owner().cloned(),
        find_run_prefix(write).map(|prefix| object.id.to_prefix_pattern(prefix)),
        Some(object.id.clone()),
    ];
    names.iter().flatten().find_map(|workload| {
        let images = uncovered.iter().map(|image| image.container.image.as_str());
        policy.draft_entry(
            policy.config.cluster.as_deref(),
            &object.namespace,
            workload,
            images,
        )
    })
}

/// A program that creates Pods or Jobs usually varies the end of the name, even if it does not look random.
fn find_run_prefix<'a>(write: WriteRequest<'a, '_>) -> Option<&'a str> {
    let Workload { kind, name } = &write.object.id;
    let is_automated =
        is_service_account(write.user) && kind.as_built_in().is_some_and(BuiltInKind::is_transient);
    let without_last_segment = || name.rfind('-').map_or(&**name, |index| &name[..=index]);
    write
        .object
        .find_run_prefix()
        .or_else(|| is_automated.then(without_last_segment))
}

/// Formats `NAMESPACE/KIND/NAME`, quoted for use as a shell argument.
fn quote_workload_id(object: &WorkloadObject, workload: &Workload) -> String {
    shell_words::quote(&format!(
        "{}/{workload}",
        truncate_text(&object.namespace, 63)
    ))
    .into_owned()
}

pub fn format_read_error(object: &WorkloadObject, message: &str) -> String {
    format!(
        "cannot read the pod spec of {}: {}",
        object.id,
        truncate_text(message, 300)
    )
}

/// `subject` is the workload or the Namespace that has the annotation.
pub fn format_thaw_decision(
    subject: impl Display,
    namespace: &str,
    decision: &ThawDecision,
) -> String {
    let permission = format!(
        "the verb thaw on workloads.polexc.io in {}, which the chart's thaw ClusterRole gives",
        escape_control_characters(namespace)
    );
    match decision {
        ThawDecision::Starts(thaw) | ThawDecision::Continues(thaw) => {
            format!(
                "{subject} is thawed until {} (ticket {}), and takes any update until then",
                thaw.format_end(),
                thaw.ticket
            )
        }
        ThawDecision::Ends => {
            format!("this update drops {THAWED_ANNOTATION}, which ends the thaw of {subject}")
        }
        ThawDecision::Denied(ThawDenial::Malformed) => {
            format!(
                "{THAWED_ANNOTATION} must be an RFC 3339 instant, a space and a ticket; polexc thaw writes it"
            )
        }
        ThawDecision::Denied(ThawDenial::TooLong) => {
            format!(
                "a thaw lasts at most {} hours, and the {THAWED_ANNOTATION} of {subject} is further ahead",
                MAX_THAW_DURATION.num_hours()
            )
        }
        ThawDecision::Denied(ThawDenial::StartForbidden) => {
            format!("thawing {subject} needs {permission}")
        }
        ThawDecision::Denied(ThawDenial::AddImageForbidden) => {
            format!("adding a floating image to the thawed {subject} needs {permission}")
        }
        ThawDecision::Denied(ThawDenial::ChangesOtherFields) => {
            format!(
                "a write that sets {THAWED_ANNOTATION} may change nothing else; thaw {subject} first, then change it"
            )
        }
    }
}

/// The ticket is omitted, because it is not in the request.
pub fn format_namespace_thaw(namespace: &str, thaw: &Thaw, covered: &[FloatingImage]) -> String {
    let entries = iter_distinct_exemptions(covered)
        .filter_map(|(_, exemption)| Some(exemption.as_entry()?.format_location()));
    format!(
        "namespace {} is thawed until {}, so the expired exception at {} counts until then",
        escape_control_characters(namespace),
        thaw.format_end(),
        format_list(entries, MAX_LISTED_ITEMS)
    )
}

/// The audit annotation of an exempt write.
pub fn format_exemption(covered: &[FloatingImage]) -> String {
    let format_item = |(_, exemption): (_, Exemption)| match exemption {
        Exemption::Entry(entry) => format!("{} until {}", entry.format_location(), entry.expires),
        Exemption::Label { key } => format!("label {key}"),
    };
    format_list(
        iter_distinct_exemptions(covered).map(format_item),
        MAX_LISTED_ITEMS,
    )
}

/// A warning for each entry that is due on `date`, with the first image that it covers.
pub fn list_due_warnings<'a>(
    covered: &'a [FloatingImage],
    date: NaiveDate,
) -> impl Iterator<Item = (&'a FloatingImage<'a>, String)> {
    iter_distinct_exemptions(covered).filter_map(move |(image, exemption)| {
        let entry = exemption
            .as_entry()
            .filter(|entry| entry.get_state(date) == ExpiryState::Due)?;
        Some((
            image,
            format!(
                "the exception at {} expires on {}; pin the image by then",
                entry.format_location(),
                entry.expires
            ),
        ))
    })
}

/// Each distinct exemption, with the first image that it covers.
fn iter_distinct_exemptions<'a>(
    images: &'a [FloatingImage],
) -> impl Iterator<Item = (&'a FloatingImage<'a>, Exemption<'a>)> {
    let mut first_images = BTreeMap::new();
    for image in images {
        if let Some(exemption) = image.get_latest_exemption() {
            first_images
                .entry(exemption.as_entry().map(|entry| entry.index))
                .or_insert((image, exemption));
        }
    }
    first_images.into_values()
}
