//! One try to post a request, and what the specification makes of the answer.

use super::request::Body;
use super::settings::Settings;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceResponse;
use prost::Message;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use ureq::Agent;
use ureq::http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use ureq::http::{Response, StatusCode};
use ureq::tls::TlsConfig;

const PROTOBUF: &str = "application/x-protobuf";
/// The only statuses after which a request may be sent again.
const RETRIED: [StatusCode; 4] = [
    StatusCode::TOO_MANY_REQUESTS,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
    StatusCode::GATEWAY_TIMEOUT,
];
const LONGEST_ANSWER: u64 = 4 << 20;
/// The characters of a collector's own words that are repeated.
const LONGEST_REASON: usize = 200;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// What became of a request. Each `why` finishes the sentence "the collector did not take it: ".
#[derive(Debug)]
pub(crate) enum Answer {
    Taken,
    /// So many of its records are not taken, and it must not be sent again.
    Rejected {
        records: u64,
        why: String,
    },
    /// It may be sent again, though not before `after` has passed.
    NotNow {
        after: Option<Duration>,
        why: String,
    },
    /// The same, where nothing answers at all.
    Unreachable {
        why: String,
    },
}

/// `google.rpc.Status`, which the official crate lacks.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
}

pub(crate) struct Client {
    pub(crate) settings: Settings,
    agent: Agent,
}

impl Client {
    pub(crate) fn new(settings: Settings) -> Client {
        // Its own provider, so that the process's default stays the program's to choose.
        #[allow(deprecated, reason = "it needs only a C compiler to build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(settings.roots.clone())
            .client_cert(settings.identity.clone());
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(settings.timeout))
            .http_status_as_error(false)
            // One could turn the POST into a GET, whose success would pass for a delivery, or take the headers elsewhere.
            .max_redirects(0)
            .user_agent(concat!("gpulog/", env!("CARGO_PKG_VERSION")));
        Client { agent: config.build().into(), settings }
    }

    pub(crate) fn post(&self, body: &Body) -> Answer {
        let mut request = self.agent.post(&self.settings.endpoint).header(CONTENT_TYPE, PROTOBUF);
        if self.settings.gzip {
            request = request.header(CONTENT_ENCODING, "gzip");
        }
        let request = self.settings.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        match request.send(&body.bytes) {
            Ok(response) => read_answer(response, body.records),
            Err(error) => self.read_failure(error, body.records),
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
            other => Answer::Unreachable { why: other.to_string() },
        }
    }
}

fn with_reason(what: String, reason: &str) -> String {
    let reason: String = reason.trim().chars().take(LONGEST_REASON).collect();
    if reason.is_empty() { what } else { format!("{what}: {reason}") }
}

fn retry_after(text: &str) -> Option<Duration> {
    let until = || Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    text.trim().parse().ok().map(Duration::from_secs).or_else(until).map(|time| time.min(LONGEST_RETRY_AFTER))
}

fn read_answer(mut response: Response<ureq::Body>, records: u64) -> Answer {
    let (status, is_protobuf) = (response.status(), response.body().mime_type() == Some(PROTOBUF));
    let after = response.headers().get(RETRY_AFTER).and_then(|value| retry_after(value.to_str().ok()?));
    let bytes = response.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec();
    if !status.is_success() {
        let bytes = bytes.unwrap_or_default();
        let reason = match is_protobuf {
            true => Status::decode(&*bytes).unwrap_or_default().message,
            false => String::from_utf8_lossy(&bytes).into_owned(),
        };
        let why = with_reason(format!("it answered {status}"), &reason);
        return if RETRIED.contains(&status) {
            Answer::NotNow { after, why }
        } else {
            Answer::Rejected { records, why }
        };
    }
    // Some gateways answer `{}`. A web page is no sign of a delivery.
    let is_json = response.body().mime_type() == Some("application/json");
    match bytes.ok().map(|bytes| ExportLogsServiceResponse::decode(&*bytes)) {
        Some(Ok(answer)) => match answer.partial_success.filter(|partly| partly.rejected_log_records > 0) {
            Some(partly) => Answer::Rejected {
                records: records.min(partly.rejected_log_records as u64),
                why: with_reason("it rejected them".to_owned(), &partly.error_message),
            },
            None => Answer::Taken,
        },
        Some(Err(_)) if is_json => Answer::Taken,
        _ => Answer::Rejected { records, why: format!("it answered {status}, and not as a collector does") },
    }
}
