//! Messages as the buffers of Arrow's columns.

use crate::events::Batch;
use crate::triton::Dtype;
use bytemuck::cast_slice;
use gpulog_decode::Escaping;
use gpulog_log::{Message, MessageExt, Value};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::collections::BTreeMap;

/// Arrow's types, by the names that pyarrow knows them by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Int64,
    Uint64,
    Float64,
    Text,
    Time,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Int64 => "int64",
            Kind::Uint64 => "uint64",
            Kind::Float64 => "float64",
            Kind::Text => "large_string",
            Kind::Time => "timestamp[ns]",
        }
    }
}

/// Rows that are not set are null.
struct Column {
    kind: Kind,
    /// A bit for each row.
    valid: Vec<u8>,
    /// A number for each row; for texts, where each starts, and then the end.
    words: Vec<u64>,
    text: Vec<u8>,
}

/// A column's name, its type, and its buffers.
type Finished<'py> = (String, &'static str, Vec<Bound<'py, PyBytes>>);

impl Column {
    fn new(kind: Kind, rows: usize) -> Column {
        Column { kind, valid: vec![0; rows.div_ceil(8)], words: Vec::with_capacity(rows + 1), text: Vec::new() }
    }

    /// Rows are set in their order. For a text, `word` is where it starts.
    fn set(&mut self, row: usize, word: u64) {
        self.valid[row / 8] |= 1 << (row % 8);
        self.words.resize(row + 1, word);
    }

    fn set_text(&mut self, row: usize, text: &str) {
        self.set(row, self.text.len() as u64);
        self.text.extend_from_slice(text.as_bytes());
    }

    fn finish(mut self, py: Python<'_>, name: String, rows: usize) -> Finished<'_> {
        self.words.resize(rows + 1, self.text.len() as u64);
        let buffers = [&self.valid, cast_slice(&self.words), &self.text];
        let buffers = buffers.into_iter().take(if self.kind == Kind::Text { 3 } else { 2 });
        (name, self.kind.name(), buffers.map(|bytes| PyBytes::new(py, bytes)).collect())
    }
}

type Number = fn(&Message) -> Option<u64>;
type Label = fn(&Message) -> Option<&str>;

const NUMBERS: [(&str, Kind, Number); 10] = [
    ("block_x", Kind::Int64, |message| Some(message.block()[0].into())),
    ("block_y", Kind::Int64, |message| Some(message.block()[1].into())),
    ("block_z", Kind::Int64, |message| Some(message.block()[2].into())),
    ("thread_x", Kind::Int64, |message| Some(message.thread()[0].into())),
    ("thread_y", Kind::Int64, |message| Some(message.thread()[1].into())),
    ("thread_z", Kind::Int64, |message| Some(message.thread()[2].into())),
    ("launch", Kind::Int64, |message| Some(message.launch())),
    ("device", Kind::Int64, |message| message.device().map(u64::from)),
    ("time", Kind::Time, |message| Some(message.nanoseconds())),
    ("line", Kind::Int64, |message| Some(message.line().into()).filter(|&line| line != 0)),
];

const LABELS: [(&str, Label); 3] = [
    ("file", |message| Some(message.file()).filter(|file| !file.is_empty())),
    ("kernel", Message::kernel),
    ("level", |message| Some(message.level().as_str())),
];

/// A column for each position and type that any argument has.
struct Arguments {
    rows: usize,
    columns: BTreeMap<(usize, Kind), Column>,
}

impl Arguments {
    fn column(&mut self, position: usize, kind: Kind) -> &mut Column {
        self.columns.entry((position, kind)).or_insert_with(|| Column::new(kind, self.rows))
    }

    fn set(&mut self, row: usize, position: usize, value: &Value<'_>) {
        let number = match Dtype::of(value) {
            Some((Dtype::Float64, bits)) => Some((Kind::Float64, bits)),
            Some((Dtype::Uint64, bits)) => Some((Kind::Uint64, bits)),
            _ => value
                .as_i64()
                .map(|number| (Kind::Int64, number as u64))
                .or_else(|| Some((Kind::Uint64, value.as_u64()?))),
        };
        match (number, value.as_str()) {
            (Some((kind, bits)), _) => self.column(position, kind).set(row, bits),
            (None, Some(text)) => self.column(position, Kind::Text).set_text(row, text),
            (None, None) => {}
        }
    }

    fn finish(self, py: Python<'_>) -> impl Iterator<Item = Finished<'_>> {
        let positions: Vec<usize> = self.columns.keys().map(|&(position, _)| position).collect();
        self.columns.into_iter().map(move |((position, kind), column)| {
            let is_alone = positions.iter().filter(|&&other| other == position).count() == 1;
            let suffix = kind.name().trim_start_matches("large_");
            column.finish(
                py,
                if is_alone { format!("arg{position}") } else { format!("arg{position}_{suffix}") },
                self.rows,
            )
        })
    }
}

#[pyfunction]
pub fn columns<'py>(py: Python<'py>, batches: Vec<PyRef<'py, Batch>>) -> Vec<Finished<'py>> {
    let rows = batches.iter().map(|batch| batch.0.messages()).sum();
    let (mut text, mut arguments) = (Column::new(Kind::Text, rows), Arguments { rows, columns: BTreeMap::new() });
    let (mut numbers, mut labels) =
        (NUMBERS.map(|(_, kind, _)| Column::new(kind, rows)), LABELS.map(|_| Column::new(Kind::Text, rows)));
    let (mut row, mut bytes) = (0, Vec::new());
    for batch in &batches {
        batch.for_each_message(|message| {
            bytes.clear();
            message.write_text(Escaping::None, &mut bytes);
            text.set_text(row, &String::from_utf8_lossy(&bytes));
            for (column, (_, _, number)) in numbers.iter_mut().zip(&NUMBERS) {
                number(message).inspect(|&word| column.set(row, word));
            }
            for (column, (_, label)) in labels.iter_mut().zip(&LABELS) {
                label(message).inspect(|label| column.set_text(row, label));
            }
            message.args().enumerate().for_each(|(position, arg)| arguments.set(row, position, &arg.value()));
            row += 1;
        });
    }
    let names = ["text"].into_iter().chain(NUMBERS.map(|(name, ..)| name)).chain(LABELS.map(|(name, _)| name));
    let fixed = [text].into_iter().chain(numbers).chain(labels).zip(names);
    fixed.map(|(column, name)| column.finish(py, name.to_owned(), rows)).chain(arguments.finish(py)).collect()
}
