//! The parts of a URL that a message may show, and the parts that may be secrets.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderValue, Uri};

/// Parses a URL that has a host. A port that is no number is refused: it is a password with a bare `/` in it.
pub(super) fn parse(text: &str) -> Option<Uri> {
    let url: Uri = text.parse().ok()?;
    let host = url.host().filter(|host| !host.is_empty())?;
    let behind_host = url.authority()?.as_str().rsplit('@').next()?.strip_prefix(host)?;
    let has_bad_port = behind_host.len() > 1 && url.port().is_none();
    if has_bad_port { None } else { Some(url) }
}

/// As the `Host` header has them.
pub(super) fn host_and_port(url: &Uri) -> String {
    let host = url.host().unwrap_or_default();
    url.port_u16().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

/// The scheme, host and port. No message shows more of a URL, since services put tokens in every other part.
pub(super) fn origin(url: &Uri) -> String {
    format!("{}://{}", url.scheme_str().unwrap_or_default(), host_and_port(url))
}

/// The path and the query.
pub(super) fn target(url: &Uri) -> String {
    url.query().map_or_else(|| url.path().to_owned(), |query| format!("{}?{query}", url.path()))
}

/// `user:password`, still percent-encoded.
pub(super) fn user_info(url: &Uri) -> Option<&str> {
    url.authority()?.as_str().rsplit_once('@').map(|(user_info, _)| user_info)
}

/// The header value for the URL's user and password, if it has them. They are decoded first, as curl does.
pub(super) fn basic_credentials(url: &Uri) -> Option<HeaderValue> {
    let user_info = user_info(url)?;
    let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
    let decoded: Vec<u8> = percent_decode_str(user).chain([b':']).chain(percent_decode_str(password)).collect();
    let mut value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(decoded))).ok()?;
    value.set_sensitive(true);
    Some(value)
}
