//! OpenTelemetry's standard variables. An error names the variable, and never repeats what may be a secret.

use super::proxy::{self, Proxy};
use super::url;
use super::variables::{LONGEST_TIME, Variable, Variables};
use std::env;
use std::num::NonZero;
use std::process::Command;
use std::time::Duration;
use ureq::http::header::AUTHORIZATION;
use ureq::http::{HeaderMap, Uri};
use ureq::tls::{ClientCert, RootCerts};

const DEFAULT_ENDPOINT: &str = "http://localhost:4318/v1/logs";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter and larger than an SDK's, since a process that faults may soon be gone, and kernels print in bursts.
const DEFAULT_DELAY: Duration = Duration::from_millis(100);
const DEFAULT_BATCH: usize = 4096;
const DEFAULT_ATTRIBUTES: usize = 128;
/// Holds the warnings that `gpulog run` has given, so that the program's processes do not repeat them.
const WARNED: &str = "GPULOG_OTLP_WARNED";

/// Where and how records are sent.
#[derive(Clone)]
pub struct Settings {
    pub(super) endpoint: Uri,
    pub(super) proxy: Option<Proxy>,
    /// With the credentials of the endpoint's URL.
    pub(super) headers: HeaderMap,
    pub(super) gzip: bool,
    pub(super) roots: RootCerts,
    pub(super) identity: Option<ClientCert>,
    /// For one request.
    pub timeout: Duration,
    /// How long a message waits for others to fill its request.
    pub delay: Duration,
    /// The records of one request.
    pub batch: usize,
    /// The user's attributes of the resource. A later one replaces an earlier one of its name.
    pub(super) resource: Vec<(String, String)>,
    pub(super) most_attributes: usize,
    /// In characters.
    pub(super) longest_value: Option<usize>,
    /// A sentence for each variable that was ignored.
    pub warnings: Vec<String>,
}

/// The exporter's variable for logs, and then the one for all signals.
fn exporter(name: &str) -> [String; 2] {
    [format!("OTEL_EXPORTER_OTLP_LOGS_{name}"), format!("OTEL_EXPORTER_OTLP_{name}")]
}

fn limit(variables: &mut Variables<'_>, name: &str, unit: &str) -> Option<usize> {
    variables.first_valid(&[format!("OTEL_LOGRECORD_{name}"), format!("OTEL_{name}")], |limit| limit.number(unit))
}

fn endpoint(variables: &Variables<'_>) -> Result<Uri, String> {
    match exporter("ENDPOINT").map(|name| variables.get(&name)) {
        [Some(whole), _] => whole.url(""),
        [None, Some(base)] => base.url("/v1/logs"),
        [None, None] => Ok(Uri::from_static(DEFAULT_ENDPOINT)),
    }
}

fn headers(variables: &Variables<'_>, endpoint: &Uri) -> Result<HeaderMap, String> {
    let mut headers = match variables.first_of(&exporter("HEADERS")) {
        Some(list) => list.headers()?,
        None => HeaderMap::new(),
    };
    if let Some(credentials) = url::basic_credentials(endpoint) {
        headers.entry(AUTHORIZATION).or_insert(credentials);
    }
    Ok(headers)
}

/// gRPC is an error, since its endpoint would take no record. Every HTTP endpoint takes protobuf.
fn check_protocol(variables: &mut Variables<'_>) -> Result<(), String> {
    let grpc_refusal = variables.first_valid(&exporter("PROTOCOL"), |protocol| {
        if protocol.is("http/protobuf") {
            return Ok(None);
        }
        if !protocol.is("grpc") {
            return Err(protocol.refuse("gpulog sends http/protobuf"));
        }
        Ok(Some(protocol.refuse(
            "gpulog sends only http/protobuf: set OTEL_EXPORTER_OTLP_LOGS_PROTOCOL to that, and \
             OTEL_EXPORTER_OTLP_LOGS_ENDPOINT to a URL such as http://collector:4318/v1/logs",
        )))
    });
    grpc_refusal.flatten().map_or(Ok(()), Err)
}

fn is_gzip(compression: &Variable) -> Result<bool, String> {
    if compression.is("gzip") || compression.is("none") {
        return Ok(compression.is("gzip"));
    }
    Err(compression.refuse("gpulog supports gzip and none"))
}

fn identity(variables: &Variables<'_>) -> Result<Option<ClientCert>, String> {
    match ["CLIENT_CERTIFICATE", "CLIENT_KEY"].map(|name| variables.first_of(&exporter(name))) {
        [Some(chain), Some(key)] => Ok(Some(ClientCert::new_with_certs(&chain.certificates()?, key.key()?))),
        [Some(chain), None] => Err(chain.refuse_file("set OTEL_EXPORTER_OTLP_CLIENT_KEY too")),
        [None, Some(key)] => Err(key.refuse_file("set OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE too")),
        [None, None] => Ok(None),
    }
}

fn roots(variables: &Variables<'_>) -> Result<RootCerts, String> {
    match variables.first_of(&exporter("CERTIFICATE")) {
        Some(file) => Ok(RootCerts::new_with_certs(&file.certificates()?)),
        None => Ok(RootCerts::PlatformVerifier),
    }
}

fn resource(variables: &mut Variables<'_>) -> Vec<(String, String)> {
    let mut pairs = variables.first_valid(&["OTEL_RESOURCE_ATTRIBUTES"], Variable::pairs).unwrap_or_default();
    pairs.extend(variables.get("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name.value)));
    pairs
}

impl Settings {
    /// This process's.
    ///
    /// # Errors
    /// A sentence that names the variable, and what is wrong with it.
    pub fn from_env() -> Result<Settings, String> {
        Settings::read(Variables::new(&|name| Some(env::var_os(name)?.to_string_lossy().into_owned())))
    }

    fn read(mut variables: Variables<'_>) -> Result<Settings, String> {
        check_protocol(&mut variables)?;
        let endpoint = endpoint(&variables)?;
        let timeout = variables.first_valid(&exporter("TIMEOUT"), Variable::time).unwrap_or(DEFAULT_TIMEOUT);
        let batch = variables.first_valid(&["OTEL_BLRP_MAX_EXPORT_BATCH_SIZE"], |size| {
            size.number::<NonZero<usize>>("records, above zero")
        });
        let mut settings = Settings {
            proxy: proxy::choose(&endpoint, &variables)?,
            headers: headers(&variables, &endpoint)?,
            endpoint,
            gzip: variables.first_valid(&exporter("COMPRESSION"), is_gzip).unwrap_or(false),
            roots: roots(&variables)?,
            identity: identity(&variables)?,
            timeout: if timeout.is_zero() { LONGEST_TIME } else { timeout },
            delay: variables.first_valid(&["OTEL_BLRP_SCHEDULE_DELAY"], Variable::time).unwrap_or(DEFAULT_DELAY),
            batch: batch.map_or(DEFAULT_BATCH, usize::from),
            resource: resource(&mut variables),
            most_attributes: limit(&mut variables, "ATTRIBUTE_COUNT_LIMIT", "attributes").unwrap_or(DEFAULT_ATTRIBUTES),
            longest_value: limit(&mut variables, "ATTRIBUTE_VALUE_LENGTH_LIMIT", "characters"),
            warnings: std::mem::take(&mut variables.warnings),
        };
        if let Some(warned) = variables.get(WARNED) {
            settings.warnings.retain(|warning| !warned.value.lines().any(|line| line == warning));
        }
        Ok(settings)
    }

    /// Keeps `program` from repeating the warnings, which the caller has given.
    pub fn note_warned(&self, program: &mut Command) {
        if !self.warnings.is_empty() {
            program.env(WARNED, self.warnings.join("\n"));
        }
    }

    /// How sentences name the other end: by its scheme, host and port.
    pub fn collector(&self) -> String {
        let collector = format!("the collector at {}", url::origin(&self.endpoint));
        match &self.proxy {
            Some(proxy) => format!("{collector} (through the proxy at {})", url::origin(&proxy.url)),
            None => collector,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings, String> {
        let find = |wanted: &str| variables.iter().find(|(name, _)| wanted.ends_with(&format!("OTLP_{name}")));
        Settings::read(Variables::new(&|name| find(name).map(|(_, value)| value.to_string())))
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
            ("ENDPOINT", "http://secret:a/b@collector"),
            ("CLIENT_KEY", "-----BEGIN PRIVATE KEY----- secret"),
            ("CERTIFICATE", "/dev/null"),
            ("CLIENT_KEY", "key.pem"),
        ];
        for (name, value) in bad {
            let why = read(&[(name, value)]).err().unwrap();
            assert!(why.starts_with(&format!("OTEL_EXPORTER_OTLP_{name}")) && !why.contains("secret"), "{why}");
        }
        let settings = read(&[("ENDPOINT", "https://me:secret@c:1/a?secret")]).unwrap();
        assert_eq!(settings.collector(), "the collector at https://c:1");
    }

    #[test]
    fn a_bad_number_or_choice_counts_as_unset_and_gets_a_warning() {
        let settings = read(&[("COMPRESSION", "zstd"), ("TIMEOUT", "10s"), ("PROTOCOL", "http/json")]).unwrap();
        assert_eq!((settings.gzip, settings.timeout, settings.warnings.len()), (false, DEFAULT_TIMEOUT, 3));
        let settings = read(&[("LOGS_COMPRESSION", "zstd"), ("COMPRESSION", "gzip")]).unwrap();
        let warning = r#"ignoring OTEL_EXPORTER_OTLP_LOGS_COMPRESSION="zstd": gpulog supports gzip and none"#;
        assert!(settings.gzip && settings.warnings == [warning]);
    }
}
