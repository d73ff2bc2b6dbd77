//! Records of one process, gathered into the body of a request.

use super::records::{Record, resource};
use super::settings::Settings;
use flate2::Compression;
use flate2::write::GzEncoder;
use gpulog_log::model::origin::Origin;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use prost::Message;
use std::io::Write;

/// The records of one request, not yet encoded.
#[derive(Debug, Default)]
pub struct Request {
    records: Vec<LogRecord>,
    /// The size of the records, before any compression.
    pub(super) bytes: usize,
}

/// A request as it is sent, and sent again.
#[derive(Debug)]
pub struct Body {
    pub(super) bytes: Vec<u8>,
    /// It is kept in case the collector finds the body too large.
    pub(super) request: Request,
}

impl Request {
    /// Adds a record, cut to the limits in `settings`.
    pub fn add(&mut self, record: Record, settings: &Settings) {
        let record = record.within_limits(settings);
        self.bytes += record.encoded_len();
        self.records.push(record);
    }

    fn of(records: Vec<LogRecord>) -> Request {
        Request { bytes: records.iter().map(LogRecord::encoded_len).sum(), records }
    }

    pub(crate) fn records(&self) -> usize {
        self.records.len()
    }

    /// Encodes it, with `origin` as its resource.
    pub fn into_body(self, origin: &Origin, settings: &Settings) -> Body {
        let (name, version) = ("gpulog".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        let scope = Some(InstrumentationScope { name, version, ..InstrumentationScope::default() });
        let logs = ResourceLogs {
            resource: Some(resource(origin, settings)),
            scope_logs: vec![ScopeLogs { scope, log_records: self.records, ..ScopeLogs::default() }],
            ..ResourceLogs::default()
        };
        let mut message = ExportLogsServiceRequest { resource_logs: vec![logs] };
        let bytes = message.encode_to_vec();
        let records = std::mem::take(&mut message.resource_logs[0].scope_logs[0].log_records);
        Body {
            bytes: if settings.gzip { gzip(&bytes) } else { bytes },
            request: Request { records, bytes: self.bytes },
        }
    }
}

impl Body {
    /// How many records it has.
    pub fn records(&self) -> u64 {
        self.request.records() as u64
    }

    /// Adds its two halves to a stack of requests, with the earlier half on top.
    pub fn split_onto(self, unsent: &mut Vec<Request>) {
        let mut earlier = self.request.records;
        let later = earlier.split_off(earlier.len() / 2);
        unsent.extend([Request::of(later), Request::of(earlier)]);
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    // Writing to a vector can't fail.
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap_or_default()
}
