//! Putting Triton's elements together again.
//!
//! Threads run ahead of each other, and several may hold one element. But each thread's messages are in its order, so
//! an index that a thread prints again starts the next array of that name.

use crate::doubts;
use crate::events::Batch;
use crate::logged::message::Logged;
use crate::triton::{Dtype, Element, Print, format_of};
use gpulog_log::{Message, MessageExt};
use pyo3::prelude::*;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

/// Triton allows no larger tensor, so an index past this is damage.
const MAX_ELEMENTS: u64 = 1 << 20;

/// One thread's element.
struct Entry {
    /// Its place among all messages.
    ordinal: u64,
    index: Vec<u32>,
    bits: u64,
}

/// All that one program has printed with one format in one launch.
struct Series {
    print: Arc<Print>,
    dtype: Dtype,
    kernel: Option<String>,
    /// The threads of its block.
    threads: u32,
    by_thread: BTreeMap<[u32; 3], Vec<Entry>>,
}

/// By the program, and the print's address.
type Launch = HashMap<([u32; 3], usize), Series>;

/// An array, for `gpulog.Tensor`. Its values have eight bytes each, and those of `present` one.
#[derive(IntoPyObject)]
pub struct Array {
    name: String,
    operand: u32,
    program: (u32, u32, u32),
    kernel: Option<String>,
    shape: Vec<u32>,
    dtype: &'static str,
    values: Vec<u8>,
    present: Vec<u8>,
    /// Whether every thread has had its say in it.
    has_all_threads: bool,
    doubt: Option<&'static str>,
}

/// How often a thread prints each index in one call, which a layout with more registers than elements makes it do.
/// That shows only if other indices come between the calls' repeats, and the copies are equal.
fn copies_in_a_call(entries: &[Entry]) -> usize {
    let copies = entries.iter().take_while(|entry| entry.index == entries[0].index).count();
    let is_one_element =
        |run: &[Entry]| run.iter().all(|entry| (&entry.index, entry.bits) == (&run[0].index, run[0].bits));
    let is_regular =
        copies < entries.len() && entries.len().is_multiple_of(copies) && entries.chunks(copies).all(is_one_element);
    if is_regular { copies } else { 1 }
}

/// For each entry of one thread, the execution of the print that it belongs to, or `None` for a copy.
fn round_numbers(entries: &[Entry]) -> Vec<Option<usize>> {
    let (copies, mut numbers) = (copies_in_a_call(entries), vec![None; entries.len()]);
    let (mut round, mut seen) = (0, HashSet::new());
    for (entry, number) in entries.iter().zip(&mut numbers).step_by(copies) {
        if seen.contains(&entry.index) {
            round += 1;
            seen.clear();
        }
        seen.insert(&entry.index);
        *number = Some(round);
    }
    numbers
}

/// One execution of a print.
#[derive(Default)]
struct Round<'a> {
    /// The first message of its first thread.
    ordinal: u64,
    threads: u32,
    last_thread: Option<[u32; 3]>,
    entries: Vec<&'a Entry>,
}

impl Series {
    /// Two prints of one name may differ in shape, so that most threads repeat no index. But the first thread holds
    /// element 0 of every tensor, and unless messages are missing, all threads have made the same calls as it.
    fn shared_round_numbers(&self) -> Option<Vec<Option<usize>>> {
        let first = self.by_thread.values().next()?;
        let is_whole = self.by_thread.values().all(|entries| entries.len() == first.len());
        is_whole.then(|| round_numbers(first))
    }

    fn rounds(&self) -> Vec<Round<'_>> {
        let mut rounds: Vec<Round<'_>> = Vec::new();
        let shared = self.shared_round_numbers();
        for (&thread, entries) in &self.by_thread {
            let numbers = shared.clone().unwrap_or_else(|| round_numbers(entries));
            for (entry, number) in entries.iter().zip(numbers) {
                let Some(number) = number else { continue };
                if number == rounds.len() {
                    rounds.push(Round { ordinal: entry.ordinal, ..Round::default() });
                }
                let round = &mut rounds[number];
                round.threads += u32::from(round.last_thread.replace(thread) != Some(thread));
                round.entries.push(entry);
            }
        }
        rounds
    }

    fn array(&self, program: [u32; 3], round: &Round<'_>) -> Option<Array> {
        let size = |(axis, &least): (usize, &u32)| {
            round
                .entries
                .iter()
                .map(|entry| entry.index[axis])
                .max()?
                .checked_add(1)?
                .max(least)
                .checked_next_power_of_two()
        };
        let shape: Vec<u32> = self.print.least_shape.iter().enumerate().map(size).collect::<Option<_>>()?;
        let count = shape
            .iter()
            .try_fold(1, |count, &size| Some(count * u64::from(size)).filter(|&count| count <= MAX_ELEMENTS))?;
        let (mut values, mut present) = (vec![0; count as usize], vec![0; count as usize]);
        for entry in &round.entries {
            let at = entry.index.iter().zip(&shape).fold(0, |at, (index, size)| at * size + index) as usize;
            (values[at], present[at]) = (entry.bits, 1);
        }
        Some(Array {
            name: self.print.name.clone(),
            operand: self.print.operand,
            program: program.into(),
            kernel: self.kernel.clone(),
            shape,
            dtype: self.dtype.name(),
            doubt: doubts::about(&self.print.conversion, &values),
            values: bytemuck::cast_slice::<u64, u8>(&values).to_vec(),
            present,
            has_all_threads: round.threads >= self.threads,
        })
    }
}

fn arrays(launch: &Launch) -> impl Iterator<Item = Array> {
    let mut arrays = Vec::new();
    for (&([x, y, z], _), series) in launch {
        let placed = |round: &Round<'_>| Some((([z, y, x], round.ordinal), series.array([x, y, z], round)?));
        arrays.extend(series.rounds().iter().filter_map(placed));
    }
    arrays.sort_by_key(|&(place, _)| place);
    arrays.into_iter().map(|(_, array)| array)
}

#[derive(Default)]
#[pyclass(module = "gpulog._native")]
pub struct Tensors {
    prints: HashMap<String, Arc<Print>>,
    /// In the order of their first messages.
    launches: Vec<Launch>,
    /// By the GPU and the launch's number.
    index_of: HashMap<(Option<u32>, u64), usize>,
    elements: u64,
    /// Those of `log_tensor`, each behind the number of launches before it.
    logged: Vec<(usize, Logged)>,
}

/// A tensor of either kind.
#[derive(IntoPyObject)]
pub enum Found {
    Printed(Array),
    Logged(Logged),
}

impl Tensors {
    fn print_of(&mut self, format: &str) -> Option<Arc<Print>> {
        if !self.prints.contains_key(format) {
            let print = Print::parse(format)?;
            self.prints.insert(format.to_owned(), Arc::new(print));
        }
        self.prints.get(format).cloned()
    }

    fn add_message(&mut self, message: &Message) -> Option<()> {
        let print = self.print_of(format_of(message))?;
        let Element { program, index, dtype, bits } = print.read(message)?;
        let launch = *self.index_of.entry((message.device(), message.launch())).or_insert(self.launches.len());
        self.launches.resize_with(self.launches.len().max(launch + 1), Launch::new);
        let series = self.launches[launch].entry((program, Arc::as_ptr(&print).addr())).or_insert_with(|| {
            let threads = message.head().header.warp.block_dim.iter().product();
            Series { print, dtype, kernel: message.kernel().map(str::to_owned), threads, by_thread: BTreeMap::new() }
        });
        self.elements += 1;
        series.by_thread.entry(message.thread()).or_default().push(Entry { ordinal: self.elements, index, bits });
        Some(())
    }
}

#[pymethods]
impl Tensors {
    #[new]
    fn new() -> Tensors {
        Tensors::default()
    }

    /// Other messages than Triton's elements are passed over.
    fn add(&mut self, batch: &Batch) {
        batch.for_each_message(|message| _ = self.add_message(message));
    }

    /// The same, with the messages of `log_tensor` too.
    fn add_with_logged(&mut self, batch: &Batch) {
        batch.for_each_message(|message| match Logged::read(message) {
            Some(logged) => self.logged.push((self.launches.len(), logged)),
            None => _ = self.add_message(message),
        });
    }

    /// Returns the tensors so far, and forgets them: by launch, by program, and then in the program's order.
    fn take(&mut self) -> Vec<Found> {
        self.index_of.clear();
        let logged = self.logged.drain(..).map(|(before, logged)| (before, Found::Logged(logged)));
        let mut all: Vec<(usize, Found)> = logged.collect();
        for (before, launch) in self.launches.drain(..).enumerate() {
            all.extend(arrays(&launch).map(|array| (before, Found::Printed(array))));
        }
        all.sort_by_key(|&(before, _)| before);
        all.into_iter().map(|(_, found)| found).collect()
    }

    /// The same for Triton's arrays, but for those of the newest launch, which may have more to come.
    fn take_older(&mut self) -> Vec<Array> {
        let older = self.launches.len().saturating_sub(1);
        self.index_of.retain(|_, index| std::mem::take(index) == older);
        self.launches.drain(..older).as_slice().iter().flat_map(arrays).collect()
    }
}
