//! Classifies hosts, and removes credentials from URLs.

use std::net::IpAddr;

use url::Url;

/// Whether `address` is link-local or the IPv6 address of the EC2 metadata service, which is not.
pub fn is_link_local(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => match address.segments() {
            [0xfd00, 0xec2, ..] => true,
            // The NAT64 prefix embeds an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high_bits, _] => high_bits == 0xa9fe,
            _ => address.is_unicast_link_local(),
        },
    }
}

/// Parses a host that is an IP address in any notation that resolvers accept, such as `0x7f.1`.
pub fn parse_ip_address(host: &str) -> Option<IpAddr> {
    match url::Host::parse(host).ok()? {
        url::Host::Ipv4(address) => Some(address.into()),
        url::Host::Ipv6(address) => Some(address.into()),
        url::Host::Domain(_) => None,
    }
}

pub fn is_loopback_host(host: &str) -> bool {
    host == "localhost" || parse_ip_address(host).is_some_and(|address| address.is_loopback())
}

/// Returns the host of `url`, with its port unless that is the scheme's default.
pub fn format_authority(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}

/// Removes the user info, query and fragment, any of which can hold a token. `url` may be invalid.
pub fn redact_url(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |index| index + 3));
    let authority = rest.split('/').next().unwrap_or_default();
    // An unescaped `/` in a password ends the authority early, and leaves an invalid port.
    let has_invalid_port = Url::parse(url) == Err(url::ParseError::InvalidPort);
    let user_info_end = if has_invalid_port {
        rest.rfind('@')
    } else {
        authority.rfind('@')
    };
    let rest = &rest[user_info_end.map_or(0, |index| index + 1)..];
    format!(
        "{scheme}{}",
        rest.split(['?', '#']).next().unwrap_or_default()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_addresses_are_detected_in_every_notation() {
        let is_forbidden = |host| parse_ip_address(host).is_some_and(is_link_local);
        for host in [
            "169.254.0.1",
            "0xa9fe0001",
            "[fe80::1]",
            "[::ffff:169.254.0.1]",
            "[64:ff9b::a9fe:1]",
        ] {
            assert!(is_forbidden(host), "{host}");
        }
        for host in ["127.0.0.1", "10.0.0.1", "[::1]", "charts.example"] {
            assert!(!is_forbidden(host), "{host}");
        }
    }

    #[test]
    fn redact_url_removes_credentials() {
        for url in [
            "https://user:secret@a.example/x",
            "https://secret@a.example/x?token=secret",
            "https://user:se/cr@et@a.example/x",
        ] {
            assert_eq!(redact_url(url), "https://a.example/x");
        }
        assert_eq!(
            redact_url("oci://a.example/x@sha256:0"),
            "oci://a.example/x@sha256:0"
        );
    }
}
