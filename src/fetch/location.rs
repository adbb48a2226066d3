//! Splits source URLs into comparable parts.

/// A URL, an scp-style git address or a `HOST/PATH` prefix.
pub(super) struct Location<'a> {
    /// `ssh` for an scp-style address, and `None` for a prefix.
    pub scheme: Option<&'a str>,
    pub user_info: Option<&'a str>,
    /// An IPv6 address keeps its brackets.
    pub host: &'a str,
    pub port: Option<&'a str>,
    /// Has no empty, `.` or `..` segments.
    pub segments: Vec<&'a str>,
    /// The query and fragment, with the leading delimiter.
    pub suffix: &'a str,
}

impl<'a> Location<'a> {
    pub fn parse_url(url: &'a str) -> Self {
        let (mut scheme, rest) = match url.split_once("://") {
            Some((scheme, rest)) => (Some(scheme), rest),
            None => (None, url),
        };
        let (rest, suffix) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (user_info, address) = match authority.rsplit_once('@') {
            Some((user_info, address)) => (Some(user_info), address),
            None => (None, authority),
        };
        let (host, mut port) = match address.rsplit_once(':') {
            Some((host, port)) if !address.ends_with(']') => (host, Some(port)),
            _ => (address, None),
        };
        let mut first_segment = None;
        if scheme.is_none()
            && port.is_some_and(|it| user_info.is_some() || it.parse::<u16>().is_err())
        {
            scheme = Some("ssh");
            first_segment = port.take();
        }
        let mut segments = Vec::new();
        for segment in first_segment.into_iter().chain(path.split('/')) {
            match segment {
                "" | "." => {}
                ".." => _ = segments.pop(),
                _ => segments.push(segment),
            }
        }
        Self {
            scheme,
            user_info,
            host,
            port,
            segments,
            suffix,
        }
    }

    pub fn is_oci(&self) -> bool {
        self.scheme == Some("oci")
    }

    /// Omits a default port, and any SSH port: it differs from the HTTPS port of the same server.
    pub fn format_normalized_host(&self) -> String {
        let host = self.host.to_ascii_lowercase();
        match (self.scheme, self.port) {
            (_, None | Some("443"))
            | (Some("ssh"), _)
            | (Some("http"), Some("80"))
            | (Some("git"), Some("9418")) => host,
            (_, Some(port)) => format!("{host}:{port}"),
        }
    }
}

pub(super) fn strip_git_suffix(text: &str) -> &str {
    text.strip_suffix(".git").unwrap_or(text)
}

/// Returns `HOST/PATH`, which is equal for the HTTPS, SSH and scp-style URLs of one repository.
pub fn normalize_git_url(url: &str) -> String {
    let location = Location::parse_url(url.trim());
    let path = location.segments.join("/");
    format!(
        "{}/{}",
        location.format_normalized_host(),
        strip_git_suffix(&path)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equivalent_git_urls_are_normalized_to_one_string() {
        for url in [
            "https://git.example/Team/app",
            "https://user:secret@Git.Example:443/Team/app.git/",
            "ssh://git@git.example:2222/Team/app.git",
            "git@git.example:Team/app.git",
            "git.example:/Team/app",
            "git.example/Team/app",
        ] {
            assert_eq!(normalize_git_url(url), "git.example/Team/app", "{url}");
        }
        assert_eq!(normalize_git_url("http://[::1]:8080/app"), "[::1]:8080/app");
    }
}
