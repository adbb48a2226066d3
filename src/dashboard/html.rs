//! Assets shared by the HTML pages. The content security policy allows only this style and script,
//! and no external resource.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

pub const STYLE: &str = include_str!("dashboard.css");
/// Only the dashboard includes it. Every row and link works without it.
pub const SCRIPT: &str = include_str!("dashboard.js");

pub static CONTENT_SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; \
         img-src data:; form-action 'self'; base-uri 'none'"
    )
});
