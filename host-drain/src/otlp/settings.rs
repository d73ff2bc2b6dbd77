//! OpenTelemetry's standard variables. An error names the variable, and never repeats what may be a secret.

use percent_encoding::percent_decode_str;
use std::str::FromStr;
use std::time::Duration;
use std::{env, fs};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, parse_pem};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318/v1/logs";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter and larger than an SDK's, since a process that faults may soon be gone, and kernels print in bursts.
const DEFAULT_DELAY: Duration = Duration::from_millis(100);
const DEFAULT_BATCH: usize = 4096;
const DEFAULT_ATTRIBUTES: usize = 128;
/// What a timeout of zero stands for, which is no limit.
const LONGEST_TIME: Duration = Duration::from_millis(i32::MAX as u64);

/// Where and how records are sent.
#[derive(Clone)]
pub struct Settings {
    pub(super) endpoint: Uri,
    pub(super) headers: HeaderMap,
    pub(super) gzip: bool,
    pub(super) roots: RootCerts,
    pub(super) identity: Option<ClientCert>,
    /// For one request.
    pub timeout: Duration,
    /// How long a message waits for others to fill its request.
    pub(crate) delay: Duration,
    /// The records of one request.
    pub(crate) batch: usize,
    /// The user's attributes of the resource. A later one replaces an earlier one of its name.
    pub(super) resource: Vec<(String, String)>,
    pub(super) most_attributes: usize,
    /// In characters.
    pub(super) longest_value: Option<usize>,
}

/// A variable that is set and not blank.
struct Variable {
    name: String,
    value: String,
}

impl Variable {
    fn refuse(&self, why: impl std::fmt::Display) -> String {
        format!("{}={:?}: {why}", self.name, self.value)
    }

    fn number<T: FromStr>(&self, unit: &str) -> Result<T, String> {
        self.value.parse().map_err(|_| self.refuse(format!("write a whole number of {unit}")))
    }

    fn time(&self) -> Result<Duration, String> {
        Ok(Duration::from_millis(self.number("milliseconds")?).min(LONGEST_TIME))
    }

    fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    /// `a=1,b=2`, with percent signs decoded.
    fn pairs(&self) -> Result<Vec<(String, String)>, String> {
        let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let pair = |(index, item): (usize, &str)| match item.split_once('=') {
            Some((name, value)) if !name.trim().is_empty() => Ok((decoded(name), decoded(value))),
            _ => Err(format!("{}: item {} is not NAME=VALUE; write a comma in a value as %2C", self.name, index + 1)),
        };
        self.value.split(',').enumerate().filter(|(_, item)| !item.trim().is_empty()).map(pair).collect()
    }

    fn headers(&self) -> Result<HeaderMap, String> {
        let header = |(name, value): (String, String)| {
            let refuse = |part: &str| format!("{}: a header's {part} has a character that HTTP forbids", self.name);
            let name = HeaderName::try_from(name).map_err(|_| refuse("name"))?;
            let mut value = HeaderValue::try_from(value).map_err(|_| refuse("value"))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        self.pairs()?.into_iter().map(header).collect()
    }

    /// Its value with `path` added.
    fn url(&self, path: &str) -> Result<Uri, String> {
        let (base, query) = self.value.split_at(self.value.find('?').unwrap_or(self.value.len()));
        let base = if path.is_empty() { base } else { base.trim_end_matches('/') };
        let is_http = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some_and(|host| !host.is_empty())
        };
        let url = format!("{base}{path}{query}").parse().ok().filter(is_http);
        url.ok_or_else(|| format!("{}: write a URL with http or https, such as http://collector:4318", self.name))
    }

    fn file(&self) -> Result<Vec<u8>, String> {
        fs::read(&self.value).map_err(|error| self.refuse(error))
    }

    fn certificates(&self) -> Result<Vec<Certificate<'static>>, String> {
        let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
        let found: Vec<_> = parse_pem(&self.file()?).filter_map(certificate).collect();
        if found.is_empty() { Err(self.refuse("the file has no certificate in PEM")) } else { Ok(found) }
    }

    fn key(&self) -> Result<PrivateKey<'static>, String> {
        PrivateKey::from_pem(&self.file()?).map_err(|_| self.refuse("the file has no private key in PEM"))
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    fn get(&self, name: &str) -> Option<Variable> {
        let value = (self.0)(name)?.trim().to_owned();
        (!value.is_empty()).then(|| Variable { name: name.to_owned(), value })
    }

    /// The exporter's setting for logs, or else that for all signals.
    fn exporter(&self, name: &str) -> Option<Variable> {
        self.get(&format!("OTEL_EXPORTER_OTLP_LOGS_{name}")).or_else(|| self.get(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    fn limit(&self, name: &str, unit: &str) -> Result<Option<usize>, String> {
        let limit = self.get(&format!("OTEL_LOGRECORD_{name}")).or_else(|| self.get(&format!("OTEL_{name}")));
        limit.map(|limit| limit.number(unit)).transpose()
    }

    fn endpoint(&self) -> Result<Uri, String> {
        match (self.get("OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"), self.get("OTEL_EXPORTER_OTLP_ENDPOINT")) {
            (Some(whole), _) => whole.url(""),
            (None, Some(base)) => base.url("/v1/logs"),
            (None, None) => Ok(Uri::from_static(DEFAULT_ENDPOINT)),
        }
    }

    fn check_protocol(&self) -> Result<(), String> {
        match self.exporter("PROTOCOL") {
            Some(protocol) if !protocol.is("http/protobuf") => Err(protocol.refuse(
                "gpulog sends only http/protobuf: set OTEL_EXPORTER_OTLP_LOGS_PROTOCOL to that, and \
                 OTEL_EXPORTER_OTLP_LOGS_ENDPOINT to a URL such as http://collector:4318/v1/logs",
            )),
            _ => Ok(()),
        }
    }

    fn gzip(&self) -> Result<bool, String> {
        match self.exporter("COMPRESSION") {
            Some(choice) if choice.is("gzip") => Ok(true),
            Some(choice) if !choice.is("none") => Err(choice.refuse("use gzip or none")),
            _ => Ok(false),
        }
    }

    fn identity(&self) -> Result<Option<ClientCert>, String> {
        match (self.exporter("CLIENT_CERTIFICATE"), self.exporter("CLIENT_KEY")) {
            (Some(chain), Some(key)) => Ok(Some(ClientCert::new_with_certs(&chain.certificates()?, key.key()?))),
            (Some(chain), None) => Err(chain.refuse("set OTEL_EXPORTER_OTLP_CLIENT_KEY too")),
            (None, Some(key)) => Err(key.refuse("set OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE too")),
            (None, None) => Ok(None),
        }
    }

    fn resource(&self) -> Result<Vec<(String, String)>, String> {
        let mut pairs = self.get("OTEL_RESOURCE_ATTRIBUTES").map(|list| list.pairs()).transpose()?.unwrap_or_default();
        pairs.extend(self.get("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name.value)));
        Ok(pairs)
    }

    fn settings(&self) -> Result<Settings, String> {
        self.check_protocol()?;
        let timeout = self.exporter("TIMEOUT").map(|time| time.time()).transpose()?;
        let delay = self.get("OTEL_BLRP_SCHEDULE_DELAY").map(|time| time.time()).transpose()?;
        let batch = self.get("OTEL_BLRP_MAX_EXPORT_BATCH_SIZE");
        let batch = batch.map(|size| size.number::<std::num::NonZero<usize>>("records, above zero")).transpose()?;
        let roots = self.exporter("CERTIFICATE").map(|file| file.certificates()).transpose()?;
        Ok(Settings {
            endpoint: self.endpoint()?,
            headers: self.exporter("HEADERS").map(|list| list.headers()).transpose()?.unwrap_or_default(),
            gzip: self.gzip()?,
            roots: roots.map_or(RootCerts::PlatformVerifier, |roots| RootCerts::new_with_certs(&roots)),
            identity: self.identity()?,
            timeout: timeout.map_or(DEFAULT_TIMEOUT, |time| if time.is_zero() { LONGEST_TIME } else { time }),
            delay: delay.unwrap_or(DEFAULT_DELAY),
            batch: batch.map_or(DEFAULT_BATCH, usize::from),
            resource: self.resource()?,
            most_attributes: self.limit("ATTRIBUTE_COUNT_LIMIT", "attributes")?.unwrap_or(DEFAULT_ATTRIBUTES),
            longest_value: self.limit("ATTRIBUTE_VALUE_LENGTH_LIMIT", "characters")?,
        })
    }
}

impl Settings {
    /// This process's.
    ///
    /// # Errors
    /// A sentence that names the variable, and what is wrong with it.
    pub fn from_env() -> Result<Settings, String> {
        Variables(&|name| Some(env::var_os(name)?.to_string_lossy().into_owned())).settings()
    }

    /// How sentences name the other end. A password or a query in its URL is left out.
    pub fn collector(&self) -> String {
        let url = &self.endpoint;
        let port = url.port().map_or(String::new(), |port| format!(":{port}"));
        let (scheme, host) = (url.scheme_str().unwrap_or_default(), url.host().unwrap_or_default());
        format!("the collector at {scheme}://{host}{port}{}", url.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings, String> {
        let find = |wanted: &str| variables.iter().find(|(name, _)| wanted.ends_with(&format!("OTLP_{name}")));
        Variables(&|name| find(name).map(|(_, value)| value.to_string())).settings()
    }

    #[test]
    fn only_the_endpoint_for_all_signals_gets_a_path() {
        let url = |variables: &[(&str, &str)]| read(variables).unwrap().endpoint.to_string();
        assert_eq!(url(&[]), "http://localhost:4318/v1/logs");
        assert_eq!(url(&[("ENDPOINT", " ")]), "http://localhost:4318/v1/logs");
        assert_eq!(url(&[("ENDPOINT", " HTTP://c:1/\r\n")]), "http://c:1/v1/logs");
        assert_eq!(url(&[("ENDPOINT", "https://c/base?key=1")]), "https://c/base/v1/logs?key=1");
        assert_eq!(url(&[("ENDPOINT", "http://c:1"), ("LOGS_ENDPOINT", "http://d:2")]), "http://d:2/");
    }

    #[test]
    fn headers_are_trimmed_and_decoded() {
        let headers = read(&[("HEADERS", "Authorization = Basic%20YQ==, team=a%2Cb,")]).unwrap().headers;
        assert_eq!([&headers["authorization"], &headers["team"]], ["Basic YQ==", "a,b"]);
    }

    #[test]
    fn bad_values_name_their_variable_and_no_secret() {
        let bad = [
            ("ENDPOINT", "me:secret@collector:4318"),
            ("HEADERS", "secret"),
            ("HEADERS", "key=secret%0Aother: 1"),
            ("HEADERS", "Bearer secret=1"),
            ("PROTOCOL", "grpc"),
            ("COMPRESSION", "zstd"),
            ("TIMEOUT", "10s"),
            ("CERTIFICATE", "/dev/null"),
            ("CLIENT_KEY", "key.pem"),
        ];
        for (name, value) in bad {
            let why = read(&[(name, value)]).err().unwrap();
            assert!(why.starts_with(&format!("OTEL_EXPORTER_OTLP_{name}")) && !why.contains("secret"), "{why}");
        }
        let settings = read(&[("ENDPOINT", "https://me:secret@c:1/a?secret")]).unwrap();
        assert_eq!(settings.collector(), "the collector at https://c:1/a/v1/logs");
    }
}
