//! One try to post a request, and what the specification makes of the answer.

use super::proxy::{Proxy, Route};
use super::request::{Body, Request};
use super::secrets::Secrets;
use super::settings::Settings;
use super::{transport, url};
use gpulog_process::files;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceResponse;
use prost::Message;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};
use ureq::http::header::{CONTENT_ENCODING, CONTENT_TYPE, HOST, LOCATION, PROXY_AUTHORIZATION, RETRY_AFTER};
use ureq::http::{Response, StatusCode};
use ureq::tls::TlsConfig;
use ureq::typestate::WithBody;
use ureq::unversioned::resolver::DefaultResolver;
use ureq::{Agent, RequestBuilder};

const PROTOBUF: &str = "application/x-protobuf";
/// The only statuses after which a request may be sent again.
const RETRIED: [StatusCode; 4] = [
    StatusCode::TOO_MANY_REQUESTS,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
    StatusCode::GATEWAY_TIMEOUT,
];
/// A request is full at this size. With its last record it usually stays below 1 MiB, where proxies begin to refuse.
const FULL_BYTES: usize = 768 << 10;
const LONGEST_ANSWER: u64 = 4 << 20;
/// The characters of a collector's own words that are repeated.
const LONGEST_REASON: usize = 200;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// What became of a request. Each `why` finishes the sentence "the collector did not take it: ".
#[derive(Debug)]
pub enum Answer {
    /// All of its records are taken.
    Taken,
    /// Some of its records are not taken, and it must not be sent again.
    Rejected {
        /// How many.
        records: u64,
        /// The collector's reason.
        why: String,
    },
    /// Its records may be sent again in smaller requests. It has at least two.
    TooLarge,
    /// It may be sent again.
    NotNow {
        /// The pause that the collector has asked for.
        after: Option<Duration>,
        /// The collector's reason.
        why: String,
    },
    /// It may be sent again, and nothing has answered at all.
    Unreachable {
        /// What went wrong with the connection.
        why: String,
    },
}

/// `google.rpc.Status`, which the official crate lacks.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

/// A connection to one collector.
pub struct Client {
    /// What the variables have chosen.
    pub settings: Settings,
    agent: Agent,
    secrets: Secrets,
    /// The size at which a request is full. It falls when the collector finds one too large.
    full_bytes: AtomicUsize,
}

impl Client {
    /// It connects at the first request.
    pub fn new(settings: Settings) -> Client {
        // Its own provider, so that the process's default stays the program's to choose.
        #[allow(deprecated, reason = "it needs only a C compiler to build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(settings.roots.clone())
            .client_cert(settings.identity.clone());
        let route = settings.proxy.as_ref().map(|proxy| &proxy.route);
        let tunnel = if let Some(Route::Tunnel(tunnel)) = route { Some(tunnel.clone()) } else { None };
        let config = Agent::config_builder()
            .proxy(tunnel)
            .tls_config(tls.build())
            .timeout_global(Some(settings.timeout))
            .http_status_as_error(false)
            // One could turn the POST into a GET, whose success would pass for a delivery, or take the headers elsewhere.
            .max_redirects(0)
            .user_agent(concat!("gpulog/", env!("CARGO_PKG_VERSION")));
        let agent = Agent::with_parts(config.build(), transport::connector(route), DefaultResolver::default());
        Client { agent, secrets: Secrets::of(&settings), full_bytes: AtomicUsize::new(FULL_BYTES), settings }
    }

    /// Whether `request` should be sent before it gets another record.
    pub fn is_full(&self, request: &Request) -> bool {
        request.records() >= self.settings.batch || request.bytes >= self.full_bytes.load(Relaxed)
    }

    /// Makes one try, which blocks until the answer or the timeout.
    pub fn post(&self, body: &Body) -> Answer {
        let mut request = self.addressed_request().header(CONTENT_TYPE, PROTOBUF);
        if self.settings.gzip {
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        let request = self.settings.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        match files::sparing_stdio(|| request.send(&body.bytes)) {
            Ok(response) if response.status() == StatusCode::PAYLOAD_TOO_LARGE && body.records() > 1 => {
                self.full_bytes.fetch_min(body.request.bytes / 2, Relaxed);
                Answer::TooLarge
            }
            Ok(response) if response.status().is_success() => self.read_success(response, body.records()),
            Ok(response) => self.read_refusal(response, body.records()),
            Err(error) => self.read_failure(error, body.records()),
        }
    }

    /// No URL that ureq gets has a password, which it would send without decoding.
    fn addressed_request(&self) -> RequestBuilder<WithBody> {
        let endpoint = &self.settings.endpoint;
        let address = url::origin(endpoint) + &url::target(endpoint);
        let Some(Proxy { url: proxy, route: Route::Forward }) = &self.settings.proxy else {
            return self.agent.post(address);
        };
        let mut request = self.agent.post(format!("{}/{address}", url::origin(proxy)));
        if !self.settings.headers.contains_key(HOST) {
            request = request.header(HOST, url::host_and_port(endpoint));
        }
        match url::basic_credentials(proxy) {
            Some(credentials) => request.header(PROXY_AUTHORIZATION, credentials),
            None => request,
        }
    }

    fn read_failure(&self, error: ureq::Error, records: u64) -> Answer {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, InvalidData, UnexpectedEof};
        match error {
            ureq::Error::Timeout(_) => {
                let limit = humantime::format_duration(self.settings.timeout);
                Answer::NotNow { after: None, why: format!("it gave no answer in {limit}") }
            }
            ureq::Error::Io(error) => match error.kind() {
                // That is how a refused certificate shows.
                InvalidData => Answer::Rejected { records, why: error.to_string() },
                BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => {
                    Answer::NotNow { after: None, why: format!("it closed the connection: {error}") }
                }
                _ => Answer::Unreachable { why: error.to_string() },
            },
            ureq::Error::Protocol(_) => {
                Answer::Rejected { records, why: "its answer is not HTTP/1.1; is that its port for gRPC?".to_owned() }
            }
            other => Answer::Unreachable { why: self.secrets.hide_in(&other.to_string()) },
        }
    }

    fn read_success(&self, mut response: Response<ureq::Body>, records: u64) -> Answer {
        // Some gateways answer `{}`. A web page is no sign of a delivery.
        let is_json = response.body().mime_type() == Some("application/json");
        match read_body(&mut response).map(|bytes| ExportLogsServiceResponse::decode(&*bytes)) {
            Some(Ok(answer)) => match answer.partial_success.filter(|partly| partly.rejected_log_records > 0) {
                Some(partly) => Answer::Rejected {
                    records: records.min(partly.rejected_log_records as u64),
                    why: self.with_reason("it rejected them".to_owned(), &partly.error_message),
                },
                None => Answer::Taken,
            },
            Some(Err(_)) if is_json => Answer::Taken,
            _ => {
                let why = format!("it answered {}, which is not an OTLP response", response.status());
                Answer::Rejected { records, why }
            }
        }
    }

    fn read_refusal(&self, mut response: Response<ureq::Body>, records: u64) -> Answer {
        let (status, bytes) = (response.status(), read_body(&mut response).unwrap_or_default());
        let header = |name| response.headers().get(name)?.to_str().ok();
        // The page of a redirect is not quoted, since it repeats the new URL in full.
        if status.is_redirection() {
            let advice = header(LOCATION).map(|location| self.describe_move(location)).unwrap_or_default();
            return Answer::Rejected { records, why: format!("it answered {status}{advice}") };
        }
        let reason = match response.body().mime_type() {
            Some(PROTOBUF) => Status::decode(&*bytes).unwrap_or_default().message,
            _ => String::from_utf8_lossy(&bytes).into_owned(),
        };
        let why = self.with_reason(format!("it answered {status}"), &reason);
        if RETRIED.contains(&status) {
            return Answer::NotNow { after: header(RETRY_AFTER).and_then(retry_after), why };
        }
        Answer::Rejected { records, why }
    }

    /// Where a redirect leads. Its path may hold a token too, so only a change of that is mentioned.
    fn describe_move(&self, location: &str) -> String {
        let old = &self.settings.endpoint;
        let absolute = match location.strip_prefix("//") {
            Some(rest) => format!("{}://{rest}", old.scheme_str().unwrap_or_default()),
            None => location.to_owned(),
        };
        let place = match url::parse(&absolute).filter(|new| new.scheme().is_some()) {
            Some(new) if url::target(&new) == url::target(old) => url::origin(&new),
            Some(new) => format!("{}, under another path", url::origin(&new)),
            None => format!("{}, under another path", url::origin(old)),
        };
        format!(", and its new address is {place}: change the endpoint, since gpulog follows no redirect")
    }

    fn with_reason(&self, what: String, reason: &str) -> String {
        // Before the cut, which could leave half a token.
        let reason = self.secrets.hide_in(reason);
        let reason: String = reason.trim().chars().take(LONGEST_REASON).collect();
        if reason.is_empty() { what } else { format!("{what}: {reason}") }
    }
}

fn read_body(response: &mut Response<ureq::Body>) -> Option<Vec<u8>> {
    response.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec().ok()
}

fn retry_after(text: &str) -> Option<Duration> {
    let until = || Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    text.trim().parse().ok().map(Duration::from_secs).or_else(until).map(|time| time.min(LONGEST_RETRY_AFTER))
}
