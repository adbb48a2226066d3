//! Issues and parses certificates.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PKCS_ECDSA_P256_SHA256,
};
use time::{Duration, OffsetDateTime};
use x509_parser::{extensions::GeneralName, pem::parse_x509_pem};

use super::TlsError;

pub const CA_FILE: &str = "ca.crt";
pub const CERTIFICATE_FILE: &str = "tls.crt";
pub const KEY_FILE: &str = "tls.key";
pub const LIFETIME: Duration = Duration::days(365);
/// `not_before` is backdated by this, because the apiserver's clock may be behind.
const CLOCK_SKEW_MARGIN: Duration = Duration::hours(1);

/// A PEM-encoded certificate and its key.
#[derive(Clone, PartialEq)]
pub struct CertifiedKeyPem {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// A new certificate with its key and CA.
pub struct IssuedCertificate {
    pub ca: Vec<u8>,
    pub pair: CertifiedKeyPem,
}

/// The validity period and DNS names of a certificate.
pub struct CertificateInfo {
    pub not_before: OffsetDateTime,
    pub not_after: OffsetDateTime,
    pub dns_names: Vec<String>,
}

impl CertificateInfo {
    pub fn is_valid_at(&self, now: OffsetDateTime) -> bool {
        (self.not_before..self.not_after).contains(&now)
    }
}

/// Each certificate has its own CA, whose key is dropped here, so no signing key is ever stored.
pub fn issue_certificate(
    hosts: &[String],
    now: OffsetDateTime,
) -> Result<IssuedCertificate, TlsError> {
    let params = |hosts: &[String], name: String| {
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.not_before = now - CLOCK_SKEW_MARGIN;
        params.not_after = now + LIFETIME;
        Ok::<_, rcgen::Error>(params)
    };
    // rcgen's default is P-384, which makes each handshake several times as costly.
    let generate_key = || KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256);
    let generate_certificates = || {
        // A unique name lets clients that look up an issuer by name distinguish two overlapping CAs.
        let mut ca = params(&[], format!("polexc CA {}", now.unix_timestamp_nanos()))?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let ca = CertifiedIssuer::self_signed(ca, generate_key()?)?;
        let mut leaf = params(hosts, "polexc".into())?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        leaf.use_authority_key_identifier_extension = true;
        let key = generate_key()?;
        let pair = CertifiedKeyPem {
            certificate: leaf.signed_by(&key, &ca)?.pem().into(),
            key: key.serialize_pem().into(),
        };
        Ok(IssuedCertificate {
            ca: ca.pem().into(),
            pair,
        })
    };
    generate_certificates().map_err(TlsError::Issue)
}

impl CertifiedKeyPem {
    pub fn parse_info(&self) -> Option<CertificateInfo> {
        let (_, pem) = parse_x509_pem(&self.certificate).ok()?;
        let certificate = pem.parse_x509().ok()?;
        let names = certificate.subject_alternative_name().ok()?;
        let to_dns_name = |name: &GeneralName| {
            if let GeneralName::DNSName(name) = name {
                Some(name.to_string())
            } else {
                None
            }
        };
        Some(CertificateInfo {
            not_before: certificate.validity().not_before.to_datetime(),
            not_after: certificate.validity().not_after.to_datetime(),
            dns_names: names
                .iter()
                .flat_map(|names| &names.value.general_names)
                .filter_map(to_dns_name)
                .collect(),
        })
    }
}
