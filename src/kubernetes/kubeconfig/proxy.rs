//! Reads `HTTPS_PROXY` and `NO_PROXY` as kubectl does.

use std::net::IpAddr;

use axum::http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

use super::{KubeconfigError, parse_url};

/// The proxy that the environment configures for `server`. A loopback server is never proxied.
pub fn find_proxy(
    server: &Uri,
    get_variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>, KubeconfigError> {
    let get_in_either_case = |name: &str| {
        let values = [get_variable(name), get_variable(&name.to_lowercase())];
        values.into_iter().flatten().find(|value| !value.is_empty())
    };
    let name = if server.scheme_str() == Some("http") {
        "HTTP_PROXY"
    } else {
        "HTTPS_PROXY"
    };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let Some(proxy) = get_in_either_case(name).filter(|_| !is_loopback) else {
        return Ok(None);
    };
    let proxy = parse_url(&proxy, "http")?;
    let bypass_list = get_in_either_case("NO_PROXY")
        .unwrap_or_default()
        .replace("*.", ".");
    let matcher = Matcher::builder()
        .all(proxy.to_string())
        .no(bypass_list)
        .build_lossy();
    Ok(matcher.intercept(server).map(|_| proxy))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve_proxy(server: &str, https_proxy: &str, no_proxy: &str) -> Option<String> {
        let get_variable = |name: &str| match name {
            "https_proxy" => Some(https_proxy.to_owned()),
            "NO_PROXY" => Some(no_proxy.to_owned()),
            _ => None,
        };
        let proxy_url = find_proxy(&server.parse().unwrap(), get_variable).unwrap();
        proxy_url.map(|uri| uri.to_string())
    }

    #[test]
    fn a_proxy_needs_no_scheme_and_keeps_its_password() {
        let server = "https://api.corp.example";
        assert_eq!(
            resolve_proxy(server, "me:pw@proxy.example:3128", "other.example,").unwrap(),
            "http://me:pw@proxy.example:3128/"
        );
        assert_eq!(
            resolve_proxy(server, "socks5://proxy.example:1080", "").unwrap(),
            "socks5://proxy.example:1080/"
        );
    }

    #[test]
    fn loopback_and_no_proxy_hosts_bypass_the_proxy() {
        for (server, no_proxy) in [
            ("https://127.0.0.1:6443", ""),
            ("https://[::1]:6443", ""),
            ("https://localhost", ""),
            ("https://api.corp.example", "a.example,corp.example,"),
            ("https://api.corp.example", "*.corp.example"),
            ("https://192.0.2.7", "192.0.2.0/24"),
        ] {
            assert_eq!(
                resolve_proxy(server, "proxy.example:3128", no_proxy),
                None,
                "{server}"
            );
        }
    }
}
