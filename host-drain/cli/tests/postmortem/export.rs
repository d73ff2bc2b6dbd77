//! What only Rust has of the exports: the builder's option, and composite arguments. `python/tests/export` has the rest.

use crate::bench::{Bench, stdout};
use gpulog::{Logger, dprint, kernel};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use prost::Message;
use serde_json::{Value, json};
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

#[derive(gpulog::Format)]
enum Shape {
    Dot,
    Box { side: f32 },
}

#[kernel]
fn composites() {
    let (shapes, pair, none, wide) =
        ([Shape::Dot, Shape::Box { side: 0.5 }], (true, Some('c')), None::<u8>, 1u128 << 64);
    dprint!("{shapes:?} {pair:?} {none:?} {wide}");
}

fn plain(value: &AnyValue) -> Value {
    match &value.value {
        Some(Any::StringValue(text)) => json!(text),
        Some(Any::BoolValue(flag)) => json!(flag),
        Some(Any::IntValue(number)) => json!(number),
        Some(Any::DoubleValue(number)) => json!(number),
        Some(Any::ArrayValue(array)) => array.values.iter().map(plain).collect(),
        Some(Any::KvlistValue(map)) => object(&map.values),
        _ => Value::Null,
    }
}

fn object(pairs: &[KeyValue]) -> Value {
    pairs.iter().map(|pair| (pair.key.clone(), plain(pair.value.as_ref().unwrap()))).collect()
}

fn take_one_request(collector: &TcpListener) -> ExportLogsServiceRequest {
    let mut stream = BufReader::new(collector.accept().unwrap().0);
    let head: Vec<String> = (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();
    ExportLogsServiceRequest::decode(&*body).unwrap()
}

#[test]
fn the_builder_sends_composites_in_the_shapes_of_json() {
    // The variables are read from the process, so the Logger is in one of its own.
    if std::env::var_os("IS_SENDER").is_some() {
        return Logger::builder().otlp(true).cpu().unwrap().run(1, 1, composites).unwrap();
    }
    let (bench, collector) = (Bench::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut sender = bench.program(std::env::current_exe().unwrap());
    sender.args(["--exact", "export::the_builder_sends_composites_in_the_shapes_of_json"]).env("IS_SENDER", "1");
    sender.env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.local_addr().unwrap()));
    let (taken, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || taken.send(take_one_request(&collector)).is_ok());
    stdout(sender.output().unwrap());
    let request = requests.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    let record = object(&request.resource_logs[0].scope_logs[0].log_records[0].attributes);
    let args = ["shapes", "pair", "none", "wide"].map(|name| record.get(format!("gpu.arg.{name}")).unwrap());
    assert_eq!(json!(args), json!([["Dot", {"Box": {"side": 0.5}}], [true, "c"], null, "18446744073709551616"]));
}

#[test]
fn a_timeline_has_the_fields_of_composites() {
    let bench = Bench::new();
    bench.record("a.rec", |log| log.run(1, 1, composites).unwrap());
    bench.gpulog(&["dump", "a.rec", "--timeline", "a.pftrace"]);
    // A DebugAnnotation: its field 5, a double, and its field 10, the name.
    let side = [&[5 << 3 | 1][..], &0.5f64.to_le_bytes(), &[10 << 3 | 2, 4], b"side"].concat();
    assert!(fs::read(bench.path("a.pftrace")).unwrap().windows(side.len()).any(|bytes| bytes == side));
}

#[test]
fn files_that_are_made_from_a_log_are_private() {
    let bench = Bench::new();
    bench.record("a.rec", |log| log.run(1, 1, composites).unwrap());
    fs::write(bench.path("earlier.pftrace"), "").unwrap();
    fs::set_permissions(bench.path("earlier.pftrace"), Permissions::from_mode(0o666)).unwrap();
    for (option, name) in [("--timeline", "new.pftrace"), ("--timeline", "earlier.pftrace"), ("--save", "saved.rec")] {
        let script = format!("umask 0 && exec \"$0\" dump a.rec {option} {name}");
        stdout(bench.program("/bin/sh").args(["-c", &script, env!("CARGO_BIN_EXE_gpulog")]).output().unwrap());
        assert_eq!(fs::metadata(bench.path(name)).unwrap().permissions().mode() & 0o777, 0o600, "{name}");
    }
}
