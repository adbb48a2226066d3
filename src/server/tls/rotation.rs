//! The rotation state machine, as a function of the Secret's data.
//!
//! A new certificate is first staged, with its CA added to the bundle. It is served once the apiserver has loaded that
//! bundle, and the old CA is removed a day later. Every replica is therefore trusted throughout.

use std::{collections::BTreeMap, net::IpAddr};

use k8s_openapi::ByteString;
use time::{Duration, OffsetDateTime};

use super::{
    TlsError, build_server_config,
    issue::{
        CA_FILE, CERTIFICATE_FILE, CertifiedKeyPem, IssuedCertificate, KEY_FILE, issue_certificate,
    },
};

const NEXT_CERTIFICATE: &str = "next.crt";
const NEXT_KEY: &str = "next.key";
const PEM_START: &[u8] = b"-----BEGIN CERTIFICATE-----";
const CA_OVERLAP: Duration = Duration::days(1);

/// The data of the certificate Secret.
#[derive(Clone, PartialEq)]
pub struct CertificateSecretData {
    /// The CA certificates, oldest first.
    pub bundle: Vec<u8>,
    pub current: CertifiedKeyPem,
    pub next: Option<CertifiedKeyPem>,
}

/// The inputs of the next rotation step.
pub struct RotationInputs<'a> {
    pub hosts: &'a [String],
    pub now: OffsetDateTime,
    /// The data that this replica serves, which survives a deleted or corrupt Secret.
    pub in_use: Option<&'a CertificateSecretData>,
    /// Whether the stored bundle has been published for longer than the `ca_bundle` timeout.
    pub is_bundle_settled: bool,
}

impl CertificateSecretData {
    /// Returns `None` unless `data` contains a usable certificate.
    pub fn from_secret(data: &BTreeMap<String, ByteString>) -> Option<Self> {
        let get_field = |key: &str| data.get(key).map(|bytes| bytes.0.clone());
        let pair = |certificate, key| {
            let pair = CertifiedKeyPem {
                certificate: get_field(certificate)?,
                key: get_field(key)?,
            };
            (pair.parse_info().is_some() && build_server_config(&pair).is_ok()).then_some(pair)
        };
        Some(Self {
            bundle: get_field(CA_FILE).filter(|bundle| bundle.starts_with(PEM_START))?,
            current: pair(CERTIFICATE_FILE, KEY_FILE)?,
            next: pair(NEXT_CERTIFICATE, NEXT_KEY),
        })
    }

    pub fn into_secret(self) -> BTreeMap<String, ByteString> {
        let next = self
            .next
            .into_iter()
            .flat_map(|next| [(NEXT_CERTIFICATE, next.certificate), (NEXT_KEY, next.key)]);
        let current = [
            (CA_FILE, self.bundle),
            (CERTIFICATE_FILE, self.current.certificate),
            (KEY_FILE, self.current.key),
        ];
        current
            .into_iter()
            .chain(next)
            .map(|(key, bytes)| (key.to_owned(), ByteString(bytes)))
            .collect()
    }

    fn stage_certificate(&self, next: IssuedCertificate) -> Self {
        Self {
            bundle: [&self.bundle[..], &next.ca].concat(),
            current: self.current.clone(),
            next: Some(next.pair),
        }
    }
}

/// The next data for the Secret, or `None` if `stored` needs no change.
pub fn plan_rotation(
    stored: Option<&CertificateSecretData>,
    inputs: &RotationInputs,
) -> Result<Option<CertificateSecretData>, TlsError> {
    let issue_new = || issue_certificate(inputs.hosts, inputs.now);
    let base = stored
        .or(inputs.in_use)
        .and_then(|base| Some((base, base.current.parse_info()?)));
    let Some((base, current)) = base.filter(|(_, current)| current.is_valid_at(inputs.now)) else {
        // No valid certificate is in use, so staging is unnecessary.
        let IssuedCertificate { ca, pair } = issue_new()?;
        return Ok(Some(CertificateSecretData {
            bundle: ca,
            current: pair,
            next: None,
        }));
    };
    let age = inputs.now - current.not_before;
    let is_due = age > (current.not_after - current.not_before) * 2 / 3;
    let lacks_host = inputs
        .hosts
        .iter()
        .any(|host| host.parse::<IpAddr>().is_err() && !current.dns_names.contains(host));
    Ok(match &base.next {
        _ if stored.is_none() => Some(base.stage_certificate(issue_new()?)),
        // A certificate staged while the clock was ahead is not yet valid, and would be rejected.
        Some(next)
            if next
                .parse_info()
                .is_none_or(|next| !next.is_valid_at(inputs.now)) =>
        {
            Some(base.stage_certificate(issue_new()?))
        }
        Some(next) => inputs.is_bundle_settled.then(|| CertificateSecretData {
            current: next.clone(),
            next: None,
            ..base.clone()
        }),
        None if is_due || lacks_host => Some(base.stage_certificate(issue_new()?)),
        None => memchr::memmem::rfind(&base.bundle, PEM_START)
            .filter(|newest_offset| *newest_offset > 0 && age > CA_OVERLAP)
            .map(|newest_offset| CertificateSecretData {
                bundle: base.bundle[newest_offset..].to_vec(),
                ..base.clone()
            }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: OffsetDateTime = OffsetDateTime::UNIX_EPOCH.saturating_add(Duration::days(20_000));

    fn plan_on_day(
        day: i64,
        stored: Option<&CertificateSecretData>,
        in_use: Option<&CertificateSecretData>,
        is_bundle_settled: bool,
    ) -> Option<CertificateSecretData> {
        let hosts = &["polexc.polexc.svc".to_owned()];
        let now = START + Duration::days(day);
        plan_rotation(
            stored,
            &RotationInputs {
                hosts,
                now,
                in_use,
                is_bundle_settled,
            },
        )
        .unwrap()
    }

    fn count_ca_certificates(secret_data: &CertificateSecretData) -> usize {
        memchr::memmem::find_iter(&secret_data.bundle, PEM_START).count()
    }

    #[test]
    fn renews_early_and_serves_the_new_certificate_only_once_its_ca_is_trusted() {
        let first = plan_on_day(0, None, None, false).unwrap();
        assert!(plan_on_day(240, Some(&first), None, true).is_none());
        let staged = plan_on_day(245, Some(&first), None, true).unwrap();
        assert!(staged.current == first.current && staged.bundle.starts_with(&first.bundle));
        assert!(plan_on_day(245, Some(&staged), None, false).is_none());
        let promoted = plan_on_day(245, Some(&staged), None, true).unwrap();
        assert!(
            Some(&promoted.current) == staged.next.as_ref()
                && count_ca_certificates(&promoted) == 2
        );
        assert!(plan_on_day(245, Some(&promoted), None, true).is_none());
        let pruned = plan_on_day(247, Some(&promoted), None, true).unwrap();
        assert!(count_ca_certificates(&pruned) == 1 && pruned.bundle != first.bundle);
        assert!(CertificateSecretData::from_secret(&staged.clone().into_secret()) == Some(staged));
    }

    #[test]
    fn deleted_secret_rotates_from_the_certificate_in_use() {
        let in_use = plan_on_day(0, None, None, false).unwrap();
        let restored = plan_on_day(1, None, Some(&in_use), true).unwrap();
        assert!(
            restored.current == in_use.current
                && restored.next.is_some()
                && count_ca_certificates(&restored) == 2
        );
    }

    #[test]
    fn an_expired_certificate_is_replaced_at_once() {
        let expired = plan_on_day(0, None, None, false).unwrap();
        let replaced = plan_on_day(400, Some(&expired), Some(&expired), false).unwrap();
        assert!(replaced.current != expired.current && replaced.next.is_none());
    }

    #[test]
    fn not_yet_valid_certificate_is_replaced() {
        let early = plan_on_day(100, None, None, false).unwrap();
        let replaced = plan_on_day(0, Some(&early), Some(&early), false).unwrap();
        assert!(replaced.current != early.current && replaced.next.is_none());

        let staged_early = plan_on_day(300, Some(&replaced), None, false).unwrap();
        let staged_again = plan_on_day(1, Some(&staged_early), None, true).unwrap();
        assert!(staged_again.current == replaced.current && staged_again.next != staged_early.next);
    }
}
