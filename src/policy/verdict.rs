//! The verdict on one write. The namespace's mode then determines the effect of a violation.

use std::collections::HashSet;

use super::{
    Policy,
    config::is_node,
    evaluation::{Evaluation, EvaluationInput, FloatingImage},
    operator::{is_operator_child, resolve_ancestry},
    request::{EvaluationContext, Evidence, WriteRequest},
    rollback::{is_rollback, list_rollouts},
    thaw::{Thaw, ThawDecision, ThawRequest},
};
use crate::{
    image::normalize_repository,
    workload::{
        ancestry::ParentTemplate, kind::BuiltInKind, metadata::THAWED_ANNOTATION,
        object::WorkloadObject, update::Update,
    },
};

/// Why a write is admitted without an exception.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Allowance {
    Deleting,
    Controller,
    Restore,
    MirrorPod,
    Pinned,
    NoWorse,
    Rollback,
    OperatorChild,
}

/// The result of evaluating a write in an enforced namespace.
#[derive(Debug)]
pub enum Verdict<'a> {
    Allow(Allowance),
    Exempt(Vec<FloatingImage<'a>>),
    Thaw(ThawDecision),
    /// Expired entries cover these images, and apply during the namespace's thaw.
    NamespaceThaw(&'a Thaw, Vec<FloatingImage<'a>>),
    /// Contains the read error.
    Unreadable(&'a str),
    /// `uncovered` are the images without a live entry. `is_frozen` is whether the stored object has all of them.
    Violation {
        uncovered: Vec<FloatingImage<'a>>,
        is_frozen: bool,
    },
}

impl Policy {
    /// The first rule that matches wins. docs/verdict.md lists them in the same order.
    pub fn evaluate_write<'a>(
        &'a self,
        write: WriteRequest<'a, '_>,
        context: EvaluationContext<'a>,
    ) -> Verdict<'a> {
        if let Some(allowance) = self.find_unconditional_allowance(write) {
            return Verdict::Allow(allowance);
        }
        let object = write.object;
        let inventory = &context.evidence.inventory;
        let ancestry = resolve_ancestry(write, inventory);
        let rollouts: Vec<_> = list_rollouts(object, inventory)
            .map(|(rollout, _)| rollout.to_workload())
            .collect();
        let mut names = vec![&object.id];
        if ancestry.ancestors.is_empty() {
            names.extend(object.get_effective_owner());
        }
        names.extend(ancestry.iter_workloads().chain(&rollouts));
        // The request controls its container names, so a matching name alone is not sufficient.
        let template = ancestry
            .get_parent_template()
            .filter(|_| object.id.kind.is_kind(BuiltInKind::POD))
            .map(ParentTemplate::require_similar_image);
        let input = EvaluationInput {
            template,
            ..EvaluationInput::from_object(object, &names)
        };
        let floating = match self.evaluate_images(input, context.labels) {
            Evaluation::Unreadable(message) => return Verdict::Unreadable(message),
            Evaluation::Pinned => return Verdict::Allow(Allowance::Pinned),
            Evaluation::Floating(floating) => floating,
        };
        if let Some(decision) = self.evaluate_thaw(write, &floating, context) {
            return Verdict::Thaw(decision);
        }
        let is_exempt = |image: &FloatingImage| image.is_exempt_on(context.now.date);
        if floating.iter().all(is_exempt) {
            return Verdict::Exempt(floating);
        }
        let uncovered = floating
            .into_iter()
            .filter(|image| !is_exempt(image))
            .collect();
        let verdict = match write
            .old_object
            .and_then(|old_object| (old_object.parse_update)())
        {
            Some(update) => self.evaluate_update(object, input, &update, uncovered, context),
            None => Verdict::Violation {
                uncovered,
                is_frozen: false,
            },
        };
        let Verdict::Violation {
            uncovered,
            is_frozen,
        } = verdict
        else {
            return verdict;
        };
        if is_operator_child(write, &ancestry, &uncovered, inventory, &self.config.kinds) {
            return Verdict::Allow(Allowance::OperatorChild);
        }
        let has_entries = uncovered.iter().all(|image| !image.exemptions.is_empty());
        match &context.evidence.namespace_thaw {
            Some(thaw) if has_entries && thaw.is_active(context.now.instant) => {
                Verdict::NamespaceThaw(thaw, uncovered)
            }
            _ => Verdict::Violation {
                uncovered,
                is_frozen,
            },
        }
    }

    fn find_unconditional_allowance(&self, write: WriteRequest) -> Option<Allowance> {
        match write.old_object {
            Some(old_object) if old_object.is_being_deleted => Some(Allowance::Deleting),
            // Restricted to child kinds, because the controller would roll a Deployment back to any image on request.
            _ if write.object.id.kind.is_child() && self.config.is_trusted_user(write.user) => {
                Some(Allowance::Controller)
            }
            _ if self.config.is_restore_user(write.user) => Some(Allowance::Restore),
            // The kubelet runs a static Pod regardless, so a denial would only hide it from the scan.
            None if write.object.is_mirror
                && write.object.id.kind.is_kind(BuiltInKind::POD)
                && is_node(write.user) =>
            {
                Some(Allowance::MirrorPod)
            }
            _ => None,
        }
    }

    /// Skips child kinds: they are never frozen, and the webhook is not called when one is annotated.
    fn evaluate_thaw(
        &self,
        write: WriteRequest,
        floating: &[FloatingImage],
        context: EvaluationContext,
    ) -> Option<ThawDecision> {
        let old_annotation = write
            .old_object
            .and_then(|old_object| old_object.thaw_annotation);
        let new_annotation = write.object.thaw_annotation.as_deref();
        if write.object.id.kind.is_child() || old_annotation.or(new_annotation).is_none() {
            return None;
        }
        let update = write
            .old_object
            .and_then(|old_object| (old_object.parse_update)());
        let old_images = update
            .as_ref()
            .map(Update::list_old_images)
            .unwrap_or_default();
        let old_floating = old_images
            .iter()
            .filter(|container_image| self.is_floating(container_image));
        let old_repositories: HashSet<_> = old_floating
            .map(|container_image| normalize_repository(&container_image.image))
            .collect();
        let write = ThawRequest {
            old_annotation,
            new_annotation,
            adds_floating_repository: floating.iter().any(|image| {
                !old_repositories.contains(&normalize_repository(&image.container.image))
            }),
            changes_only_annotation: update
                .is_some_and(|update| update.changes_only_annotation(THAWED_ANNOTATION)),
            may_thaw: context.evidence.may_thaw,
        };
        write.evaluate_request(context.now.instant)
    }

    fn evaluate_update<'a>(
        &self,
        object: &WorkloadObject,
        input: EvaluationInput,
        update: &Update,
        mut uncovered: Vec<FloatingImage<'a>>,
        context: EvaluationContext,
    ) -> Verdict<'a> {
        let old_images = update.list_old_images();
        let old = EvaluationInput {
            images: &old_images,
            ..input
        };
        let old_floating = self.evaluate_images(old, context.labels).into_floating();
        let old_uncovered = old_floating
            .iter()
            .filter(|image| !image.is_exempt_on(context.now.date));
        let old_keys: HashSet<_> = old_uncovered
            .map(|image| image.container.get_key())
            .collect();
        let new_keys: HashSet<_> = uncovered
            .iter()
            .map(|image| image.container.get_key())
            .collect();
        let is_added = |image: &FloatingImage| !old_keys.contains(&image.container.get_key());

        let is_child = object.id.kind.is_child();
        let is_frozen = !uncovered.iter().any(is_added);
        if is_frozen
            && (is_child
                || new_keys.len() < old_keys.len()
                || update.preserves_frozen_fields(&new_keys))
        {
            return Verdict::Allow(Allowance::NoWorse);
        }
        let Evidence {
            inventory,
            revisions,
            ..
        } = context.evidence;
        if is_rollback(object, update, inventory, revisions) {
            return Verdict::Allow(Allowance::Rollback);
        }
        // For a child, only the added images cause the denial.
        if is_child {
            uncovered.retain(is_added);
        }
        Verdict::Violation {
            uncovered,
            is_frozen,
        }
    }
}
