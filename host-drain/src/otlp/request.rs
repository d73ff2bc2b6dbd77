//! Records of one process, gathered into the body of a request.

use super::records::{Record, resource};
use super::settings::Settings;
use crate::model::origin::Origin;
use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use prost::Message;
use std::io::Write;

/// A request is full at this size. With its last record it usually stays below 1 MiB, where proxies begin to refuse.
const FULL_BYTES: usize = 768 << 10;

#[derive(Debug, Default)]
pub(crate) struct Request {
    records: Vec<LogRecord>,
    bytes: usize,
}

/// A request as it is sent, and sent again.
#[derive(Debug)]
pub(crate) struct Body {
    pub(super) bytes: Vec<u8>,
    pub(crate) records: u64,
}

impl Request {
    pub(crate) fn add(&mut self, record: Record, settings: &Settings) {
        let record = record.within_limits(settings);
        self.bytes += record.encoded_len();
        self.records.push(record);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub(crate) fn is_full(&self, settings: &Settings) -> bool {
        self.records.len() >= settings.batch || self.bytes >= FULL_BYTES
    }

    pub(crate) fn into_body(self, origin: &Origin, settings: &Settings) -> Body {
        let records = self.records.len() as u64;
        let (name, version) = ("gpulog".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        let scope = Some(InstrumentationScope { name, version, ..InstrumentationScope::default() });
        let logs = ResourceLogs {
            resource: Some(resource(origin, settings)),
            scope_logs: vec![ScopeLogs { scope, log_records: self.records, ..ScopeLogs::default() }],
            ..ResourceLogs::default()
        };
        let bytes = ExportLogsServiceRequest { resource_logs: vec![logs] }.encode_to_vec();
        Body { bytes: if settings.gzip { gzip(&bytes) } else { bytes }, records }
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    // Writing to a vector can't fail.
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap_or_default()
}
