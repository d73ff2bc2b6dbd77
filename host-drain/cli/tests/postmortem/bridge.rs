//! The bridge to `tracing`.

use crate::bench::{Bench, assert_says};
use gpulog::{OnThrow, TracingSink, ddebug, dthrow, dtrace, dwarn};
use std::sync::mpsc::{self, Sender};
use tracing::{Event, Level, Metadata, field::Field, span};

struct Collector(Sender<String>);

impl tracing::Subscriber for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() <= Level::DEBUG
    }

    fn event(&self, event: &Event<'_>) {
        let at = event.metadata();
        let mut text =
            format!("{} {}:{} {}", at.level(), at.file().unwrap(), at.line().unwrap(), at.module_path().unwrap());
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| text += &format!(" {field}={value:?}"));
        self.0.send(text).unwrap();
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[test]
fn levels_locations_and_fields_are_kept() {
    let (bench, (sender, events)) = (Bench::new(), mpsc::channel());
    let sink = tracing::subscriber::with_default(Collector(sender), TracingSink::new);
    let log = bench.builder().on_throw(OnThrow::Exit).sink(sink).cpu().unwrap();
    let (x, name, line) = (-1.5f32, "mesh", line!());
    let kernel = || {
        dwarn!("{} {x} {name}", -7);
        dtrace!("unwanted");
        ddebug!("{}", true);
        dthrow!("bad {x}");
    };
    log.run(1, 1, kernel).unwrap_err();
    let [warning, detail, error] = &events.try_iter().collect::<Vec<_>>()[..] else { panic!("not three events") };
    let place = format!("WARN {}:{} {} message=-7 -1.5 mesh", file!(), line + 2, module_path!());
    assert_says(warning, &[&place, "gpu.thread=(0,0,0)", "gpu.launch=1", "arg0=-7 x=-1.5 name=\"mesh\""]);
    assert_says(detail, &["DEBUG", "arg0=true"]);
    assert_says(error, &[&format!("ERROR {}:{}", file!(), line + 5), "bad -1.5", "x=-1.5"]);
}
