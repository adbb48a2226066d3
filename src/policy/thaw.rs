//! A thaw: a period of at most 12 hours in which a frozen workload accepts any update, or a namespace's expired entries
//! apply.

use std::fmt;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

use crate::util::text::truncate_text;

pub const MAX_THAW_DURATION: TimeDelta = TimeDelta::hours(12);

/// The value of the annotation `polexc.io/thawed`: an RFC 3339 timestamp, a space and a ticket.
#[derive(Debug, Clone, PartialEq)]
pub struct Thaw {
    pub until: DateTime<Utc>,
    pub ticket: String,
}

impl Thaw {
    pub fn parse(text: &str) -> Option<Self> {
        let (instant, ticket) = text.trim().split_once(char::is_whitespace)?;
        let until = DateTime::parse_from_rfc3339(instant).ok()?.to_utc();
        Some(Self {
            until,
            ticket: truncate_text(ticket.trim(), 200).into_owned(),
        })
    }

    pub fn is_active(&self, now: DateTime<Utc>) -> bool {
        now < self.until && self.until <= now + MAX_THAW_DURATION
    }

    pub fn format_end(&self) -> String {
        self.until.to_rfc3339_opts(SecondsFormat::Secs, true)
    }
}

impl fmt::Display for Thaw {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.format_end(), self.ticket)
    }
}

/// The effect of the thaw annotation on a write to a floating workload.
#[derive(Debug, PartialEq)]
pub enum ThawDecision {
    Starts(Thaw),
    Continues(Thaw),
    /// The write is admitted and ends the thaw.
    Ends,
    Denied(ThawDenial),
}

/// Why a write cannot start or use a thaw.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ThawDenial {
    Malformed,
    TooLong,
    StartForbidden,
    AddImageForbidden,
    ChangesOtherFields,
}

/// The thaw-related properties of a write to a floating workload.
pub struct ThawRequest<'a> {
    pub old_annotation: Option<&'a str>,
    pub new_annotation: Option<&'a str>,
    pub adds_floating_repository: bool,
    pub changes_only_annotation: bool,
    pub may_thaw: bool,
}

impl ThawRequest<'_> {
    /// Returns `None` if no thaw applies and the other rules decide.
    ///
    /// The webhook is not called when a pinned workload is annotated, so adding the first floating image to an
    /// annotated workload must pass the same checks as setting the annotation.
    pub fn evaluate_request(&self, now: DateTime<Utc>) -> Option<ThawDecision> {
        let deny = |denial| Some(ThawDecision::Denied(denial));
        let is_new = self.new_annotation != self.old_annotation;
        let parsed = self.new_annotation.and_then(Thaw::parse);
        if is_new && self.new_annotation.is_some() && parsed.is_none() {
            return deny(ThawDenial::Malformed);
        }
        let active_thaw = self
            .old_annotation
            .and_then(Thaw::parse)
            .filter(|thaw| thaw.is_active(now));
        let is_addition_forbidden = self.adds_floating_repository && !self.may_thaw;
        let Some(new_thaw) = parsed.filter(|thaw| thaw.until > now) else {
            return (active_thaw.is_some() && !is_addition_forbidden).then_some(ThawDecision::Ends);
        };
        match active_thaw {
            Some(active_thaw) if new_thaw.until > active_thaw.until => {}
            Some(_) if is_addition_forbidden => return deny(ThawDenial::AddImageForbidden),
            Some(_) => return Some(ThawDecision::Continues(new_thaw)),
            None if !is_new && !self.adds_floating_repository => return None,
            None => {}
        }
        if !new_thaw.is_active(now) {
            deny(ThawDenial::TooLong)
        } else if !self.may_thaw {
            deny(ThawDenial::StartForbidden)
        } else if !self.changes_only_annotation {
            deny(ThawDenial::ChangesOtherFields)
        } else {
            Some(ThawDecision::Starts(new_thaw))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::{ThawDecision::*, ThawDenial::*, *};

    const PAST: Option<&str> = Some("2027-01-01T23:00:00Z T-1");
    const SOON: Option<&str> = Some("2027-01-02T04:00:00Z T-1");
    const LATER: Option<&str> = Some("2027-01-02T12:00:00Z T-1");
    const TOO_LATE: Option<&str> = Some("2027-01-02T04:00:00-09:00 T-1");

    /// `flags` contains `a` for `adds_floating_repository`, `o` for `changes_only_annotation` and `r` for `may_thaw`.
    fn evaluate_thaw(
        old_value: Option<&str>,
        new_thaw: Option<&str>,
        flags: &str,
    ) -> Option<ThawDecision> {
        let request = ThawRequest {
            old_annotation: old_value,
            new_annotation: new_thaw,
            adds_floating_repository: flags.contains('a'),
            changes_only_annotation: flags.contains('o'),
            may_thaw: flags.contains('r'),
        };
        request.evaluate_request("2027-01-02T00:00:00Z".parse().unwrap())
    }

    #[test]
    fn starting_or_extending_requires_permission_and_no_other_change() {
        for old_value in [None, PAST, SOON] {
            assert_matches!(evaluate_thaw(old_value, LATER, "or"), Some(Starts(_)));
            assert_eq!(
                evaluate_thaw(old_value, LATER, "o"),
                Some(Denied(StartForbidden))
            );
            assert_eq!(
                evaluate_thaw(old_value, LATER, "r"),
                Some(Denied(ChangesOtherFields))
            );
            assert_eq!(
                evaluate_thaw(old_value, TOO_LATE, "or"),
                Some(Denied(TooLong))
            );
            assert_eq!(
                evaluate_thaw(old_value, Some("forever"), "or"),
                Some(Denied(Malformed))
            );
        }
    }

    #[test]
    fn thaw_admits_updates_until_removed_or_expired() {
        assert_matches!(evaluate_thaw(LATER, SOON, ""), Some(Continues(_)));
        assert_eq!(
            [evaluate_thaw(SOON, None, ""), evaluate_thaw(SOON, PAST, "")],
            [Some(Ends), Some(Ends)]
        );
        assert_eq!(
            [
                evaluate_thaw(PAST, PAST, "r"),
                evaluate_thaw(None, PAST, ""),
                evaluate_thaw(TOO_LATE, TOO_LATE, "r")
            ],
            [None, None, None]
        );
    }

    #[test]
    fn annotating_a_pinned_workload_does_not_bypass_the_checks() {
        assert_eq!(
            evaluate_thaw(SOON, SOON, "a"),
            Some(Denied(AddImageForbidden))
        );
        assert_eq!(evaluate_thaw(SOON, None, "a"), None);
        assert_eq!(
            evaluate_thaw(TOO_LATE, TOO_LATE, "ar"),
            Some(Denied(TooLong))
        );
        assert_matches!(evaluate_thaw(SOON, SOON, "ar"), Some(Continues(_)));
    }
}
