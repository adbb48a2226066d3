//! Validates the URL of a git remote that comes from a manifest.

use std::{
    net::{IpAddr, ToSocketAddrs},
    sync::mpsc,
    thread,
    time::Duration,
};

use crate::{
    fetch::{FetchError, location::Location, redact_url},
    util::http::{HttpError, format_authority, is_link_local, parse_http_url, parse_ip_address},
};

#[derive(Clone)]
pub(super) struct Remote {
    pub url: String,
    pub host: String,
    /// The host with its port, if the URL has one.
    pub authority: String,
    /// The port, if the scheme is `http` or `https`.
    pub http_port: Option<u16>,
}

impl Remote {
    /// Accepts `http`, `https`, `ssh` and `git` URLs, and scp-style addresses.
    pub fn parse_url(url: &str) -> Result<Self, FetchError> {
        let location = Location::parse_url(url);
        let is_valid_host = location.host.starts_with('[')
            && parse_ip_address(location.host).is_some()
            || location
                .host
                .starts_with(|it: char| it.is_ascii_alphanumeric())
                && location
                    .host
                    .bytes()
                    .all(|it| it.is_ascii_alphanumeric() || b".-_".contains(&it));
        if !matches!(location.scheme, Some("http" | "https" | "ssh" | "git"))
            || !is_valid_host
            || !location.suffix.is_empty()
            || url.starts_with('-')
            || url.starts_with("file:")
            || location.user_info.is_some_and(|it| it.starts_with('-') || it.contains("::"))
            // Git splits an scp-style address at its first colon, and decodes an SSH URL first.
            || !url.starts_with("http") && location.user_info.is_some_and(|it| it.contains([':', '%', '[']))
            || location.port.is_some_and(|it| it.parse::<u16>().is_err())
            || url.contains(|it: char| it.is_control() || it == '\\')
        {
            let reason =
                "a git URL must use https, http, ssh or git, or have the form USER@HOST:PATH";
            return Err(FetchError::InvalidSource {
                value: redact_url(url),
                reason,
            });
        }
        if let Some("http" | "https") = location.scheme {
            let url = parse_http_url(url, None)?;
            return Ok(Self {
                host: url.host_str().unwrap_or_default().into(),
                authority: format_authority(&url).into(),
                http_port: url.port_or_known_default(),
                url: url.into(),
            });
        }
        let port = location
            .port
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        Ok(Self {
            url: url.into(),
            host: location.host.into(),
            authority: format!("{}{port}", location.host),
            http_port: None,
        })
    }

    /// Removes the URL's credentials from `text`.
    pub fn redact_text(&self, text: &str) -> String {
        match Location::parse_url(&self.url).user_info {
            Some(user_info) if self.http_port.is_some() && !user_info.is_empty() => {
                text.replace(&format!("{user_info}@"), "")
            }
            _ => text.into(),
        }
    }
}

/// Returns the addresses of `host`, unless one is link-local. A failed lookup gives an empty list,
/// because `host` can be an SSH alias or known only to a proxy.
pub(super) fn resolve_host(host: &str, timeout: Duration) -> Result<Vec<IpAddr>, FetchError> {
    let addresses = parse_ip_address(host)
        .map(|address| vec![address])
        .unwrap_or_else(|| {
            let (sender, receiver) = mpsc::channel();
            let endpoint = (host.to_owned(), 0);
            _ = thread::Builder::new().spawn(move || sender.send(endpoint.to_socket_addrs()));
            receiver
                .recv_timeout(timeout)
                .into_iter()
                .flatten()
                .flatten()
                .map(|it| it.ip())
                .collect()
        });
    if addresses.iter().copied().any(is_link_local) {
        return Err(HttpError::LinkLocal { host: host.into() }.into());
    }
    Ok(addresses)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_network_urls_are_accepted() {
        for url in [
            "https://u:p@a.example/x",
            "ssh://git@[::1]:22/x",
            "git@a.example:x.git",
            "git://a.example/x",
        ] {
            assert!(Remote::parse_url(url).is_ok(), "{url}");
        }
        for url in [
            "",
            "/x",
            "./x",
            "x/y",
            "file:///x",
            "ext::true",
            "ext::a@b:c",
            "ext::https://a.example",
            "--help",
            "-a@b:c",
            "ssh://-a/x",
            "a:b@c:d",
        ] {
            assert!(Remote::parse_url(url).is_err(), "{url}");
        }
    }

    #[test]
    fn a_link_local_literal_is_rejected_without_a_lookup() {
        assert!(resolve_host("169.254.0.1", Duration::ZERO).is_err());
    }
}
