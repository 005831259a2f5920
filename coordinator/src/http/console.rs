//! The console, as one page, so that a browser needs no token to load it.

use std::sync::LazyLock;

use axum::{
    http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY},
    response::{Html, IntoResponse},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use ring::digest::{SHA256, digest};

const STYLE: &str = include_str!("../../console/console.css");
const SCRIPT: &str = include_str!("../../console/console.js");

static PAGE: LazyLock<String> = LazyLock::new(|| {
    let inline = format!("<style>{STYLE}</style><script type=\"module\">{SCRIPT}</script></head>");
    include_str!("../../console/index.html").replacen("</head>", &inline, 1)
});

/// Only this script runs, and it can neither write markup nor reach another server.
static POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] =
        [STYLE, SCRIPT].map(|it| BASE64_STANDARD.encode(digest(&SHA256, it.as_bytes())));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; \
         connect-src 'self'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    )
});

pub async fn page() -> impl IntoResponse {
    (
        [(CONTENT_SECURITY_POLICY, POLICY.as_str()), (REFERRER_POLICY, "no-referrer")],
        Html(PAGE.as_str()),
    )
}
