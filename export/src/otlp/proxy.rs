//! Choosing a proxy from the environment, by curl's rules.
//!
//! ureq's own rules differ: it takes any proxy variable for any scheme, and knows neither spaces nor networks in
//! `no_proxy`.

use super::url;
use super::variables::{Variable, Variables};
use std::net::IpAddr;
use ureq::http::Uri;

const DEFAULT_PORT: u16 = 1080;
const DEFAULT_HTTPS_PORT: u16 = 443;

/// The proxy that requests go through.
#[derive(Clone)]
pub(super) struct Proxy {
    /// It has a scheme and a port.
    pub(super) url: Uri,
    pub(super) route: Route,
}

/// How a request gets through a proxy.
#[derive(Clone)]
pub(super) enum Route {
    /// The proxy gets the request itself, with the whole URL. Most proxies refuse a tunnel to any port but 443.
    Forward,
    /// `CONNECT` or SOCKS, which ureq speaks.
    Tunnel(ureq::Proxy),
}

/// The proxy for `endpoint`, if the variables name one.
pub(super) fn choose(endpoint: &Uri, variables: &Variables<'_>) -> Result<Option<Proxy>, String> {
    let is_plain_http = endpoint.scheme_str() == Some("http");
    let names: &[&str] = if is_plain_http {
        // Not `HTTP_PROXY`, which a CGI program gets from a header of its client's.
        &["http_proxy", "all_proxy", "ALL_PROXY"]
    } else {
        &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]
    };
    let Some(variable) = variables.first_of(names) else { return Ok(None) };
    let exemptions = variables.first_of(&["no_proxy", "NO_PROXY"]);
    if exemptions.is_some_and(|list| is_exempt(endpoint.host().unwrap_or_default(), &list.value)) {
        return Ok(None);
    }
    let url = complete_url(&variable.value).ok_or_else(|| refusal(&variable))?;
    if is_plain_http && matches!(url.scheme_str(), Some("http" | "https")) {
        return Ok(Some(Proxy { url, route: Route::Forward }));
    }
    let tunnel = ureq::Proxy::new(&url.to_string()).map_err(|_| refusal(&variable))?;
    Ok(Some(Proxy { url, route: Route::Tunnel(tunnel) }))
}

/// It leaves the value out, which may have a password.
fn refusal(variable: &Variable) -> String {
    format!("{}: write a URL with http, https, socks4, socks4a, socks5 or socks5h", variable.name)
}

/// Adds the default scheme and port.
fn complete_url(text: &str) -> Option<Uri> {
    let url = if text.contains("://") { url::parse(text) } else { url::parse(&format!("http://{text}")) }?;
    let (scheme, host) = (url.scheme_str()?, url.host()?);
    let port = url.port_u16().unwrap_or(if scheme == "https" { DEFAULT_HTTPS_PORT } else { DEFAULT_PORT });
    let user_info = url::user_info(&url).map_or(String::new(), |user_info| format!("{user_info}@"));
    url::parse(&format!("{scheme}://{user_info}{host}:{port}"))
}

/// Whether `no_proxy` has this host.
fn is_exempt(host: &str, list: &str) -> bool {
    if list == "*" {
        return true;
    }
    let mut entries = list.split([',', ' ', '\t']).filter(|entry| !entry.is_empty());
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) => entries.any(|network| is_in_network(address, network)),
        Err(_) => entries.any(|domain| is_in_domain(host, domain)),
    }
}

/// `example.com` and `.example.com` both cover that name and every name under it.
fn is_in_domain(host: &str, domain: &str) -> bool {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let domain = domain.trim_matches('.').to_ascii_lowercase();
    host == domain || host.ends_with(&format!(".{domain}"))
}

/// `network` is an address, or a range such as `10.0.0.0/8`.
fn is_in_network(address: IpAddr, network: &str) -> bool {
    let (base, prefix) = network.split_once('/').unwrap_or((network, "0"));
    let (difference, width) = match (address, base.parse()) {
        (IpAddr::V4(address), Ok(IpAddr::V4(base))) => (u128::from(address.to_bits() ^ base.to_bits()), 32),
        (IpAddr::V6(address), Ok(IpAddr::V6(base))) => (address.to_bits() ^ base.to_bits(), 128),
        _ => return false,
    };
    match prefix.parse::<u32>() {
        // curl takes `/0` for no prefix at all.
        Ok(0) => difference == 0,
        Ok(bits) if bits <= width => difference >> (width - bits) == 0,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(endpoint: &'static str, set: &[(&str, &str)]) -> Result<Option<String>, String> {
        let lookup = |wanted: &str| set.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string());
        let proxy = choose(&Uri::from_static(endpoint), &Variables::new(&lookup))?;
        Ok(proxy.map(|proxy| url::origin(&proxy.url)))
    }

    #[test]
    fn each_scheme_has_its_own_variables() {
        let cases: [(_, &[_], _); 10] = [
            ("http://c", &[("https_proxy", "p:1"), ("HTTPS_PROXY", "p:1"), ("HTTP_PROXY", "p:1")], None),
            ("https://c", &[("http_proxy", "p:1")], None),
            ("http://c", &[("http_proxy", "p:1"), ("all_proxy", "q:2")], Some("http://p:1")),
            ("http://c", &[("http_proxy", ""), ("ALL_PROXY", "socks5h://q")], Some("socks5h://q:1080")),
            ("https://c", &[("HTTPS_PROXY", "p:1"), ("https_proxy", "q:2")], Some("http://q:2")),
            ("https://c", &[("HTTPS_PROXY", "https://me:pw@p/"), ("all_proxy", "q:2")], Some("https://p:443")),
            ("http://localhost", &[("http_proxy", "p")], Some("http://p:1080")),
            ("http://c", &[("http_proxy", "p:1"), ("NO_PROXY", "c")], None),
            ("http://c", &[("http_proxy", "p:1"), ("NO_PROXY", "c"), ("no_proxy", "d")], Some("http://p:1")),
            ("http://c", &[("http_proxy", "ftp://p"), ("no_proxy", "*")], None),
        ];
        for (endpoint, set, proxy) in cases {
            assert_eq!(chosen(endpoint, set).unwrap().as_deref(), proxy, "{endpoint} {set:?}");
        }
    }

    #[test]
    fn an_unusable_proxy_is_refused_without_its_password() {
        for value in ["ftp://me:secret@p", "http://me:secret/1@p", "http://"] {
            let why = chosen("http://c", &[("http_proxy", value)]).unwrap_err();
            assert!(why.starts_with("http_proxy: ") && !why.contains("secret"), "{why}");
        }
    }

    #[test]
    fn no_proxy_has_domains_addresses_and_networks() {
        let exempt = [
            ("c", "*"),
            ("c", "a, c ,b"),
            ("c", "a c"),
            ("Logs.Example.com.", "example.COM"),
            ("example.com", ".example.com."),
            ("10.1.2.3", "localhost, 10.0.0.0/8"),
            ("10.1.2.3", "10.1.2.3"),
            ("[::1]", "0:0::1"),
            ("[fd00::7]", "fc00::/7"),
        ];
        let proxied = [
            ("c", "a,*"),
            ("c", "c:4318"),
            ("logs.example.com", "*.example.com"),
            ("notexample.com", "example.com"),
            ("10.1.2.3", "2.3"),
            ("10.1.2.3", "10.0.0.0/16,10.1.2.3/33,0.0.0.0/0,::/1"),
            ("127.0.0.1", "localhost"),
        ];
        exempt.into_iter().for_each(|(host, list)| assert!(is_exempt(host, list), "{host} {list}"));
        proxied.into_iter().for_each(|(host, list)| assert!(!is_exempt(host, list), "{host} {list}"));
    }
}
