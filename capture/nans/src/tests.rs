//! The rules for a GPU, whose findings come late. The Python package's tests have them with PyTorch itself.

use crate::elements::{Counts, Elements, position};
use crate::gpu::{Capture, Failure, Finding, Gpu, MAX_OPERANDS, Queue, Target};
use crate::history::announces;
use crate::watcher::{Host, Watcher};
use gpulog_log::model::nan::NanDetails;
use gpulog_process::sync::Mutex;
use gpulog_torch::{Call, Device, Dtype, Kind, Schema, Tensor, Value};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const ADD: &str = "aten::add(Tensor self, Tensor other) -> Tensor";
const ADD_IN_PLACE: &str = "aten::add_(Tensor(a!) self, Tensor other) -> Tensor(a!)";
const EXP: &str = "aten::exp(Tensor self) -> Tensor";
const CLONE: &str = "aten::clone(Tensor self) -> Tensor";
const EMPTY: &str = "aten::empty() -> Tensor";
const FULL: &str = "aten::full(Scalar fill_value) -> Tensor";
const UNSCALE: &str = "aten::_amp_foreach_non_finite_check_and_unscale_(Tensor(a!)[] self) -> ()";
/// As a GPU's arithmetic makes it.
const NAN: f32 = f32::from_bits(0x7fff_ffff);
const GARBAGE: f32 = f32::from_bits(0xffff_ffff);
const INFINITY: f32 = f32::INFINITY;

/// Its ID, its targets with whether each wants zeros, and how many are results.
type Scan = (u64, Vec<(Elements, bool)>, usize);

/// Its memory is the host's. A scan runs at once, but its findings wait for `Rig::reports`.
#[derive(Default)]
struct Machine {
    capture: Option<Capture>,
    stream: usize,
    scans: Vec<Scan>,
    findings: VecDeque<Finding>,
    is_waiting: bool,
    reports: Vec<NanDetails>,
    notices: Vec<String>,
}

impl Machine {
    fn run(&mut self, index: usize) {
        let (scan, targets, results) = &self.scans[index];
        // SAFETY: the tests never free a tensor.
        let count = |(elements, wants_zeros): &(Elements, bool)| unsafe { elements.count_in_place(*wants_zeros) };
        let counts: Vec<Counts> = targets.iter().map(count).collect();
        if !counts[..*results].iter().all(Counts::is_ordinary) {
            let found = counts.into_iter().enumerate().filter(|(_, counts)| !counts.is_empty());
            self.findings.extend(found.map(|(operand, counts)| Finding {
                scan: *scan,
                operand,
                counts,
                is_last: false,
            }));
            self.findings.back_mut().unwrap().is_last = true;
        } else if announces(*scan) {
            self.findings.push_back(Finding { scan: *scan, operand: 0, counts: Counts::default(), is_last: true });
        }
    }
}

#[derive(Clone, Default)]
struct Fake(Arc<Mutex<Machine>>);

impl Gpu for Fake {
    fn queue(&self) -> Result<Option<Queue>, Failure> {
        let machine = self.0.lock();
        Ok(Some(Queue { stream: machine.stream, scratch: 0, capture: machine.capture }))
    }

    unsafe fn scan(&self, queue: Queue, id: u64, targets: &[Target<'_>], results: usize) -> Result<(), Failure> {
        assert!((1..=targets.len()).contains(&results) && targets.len() <= MAX_OPERANDS);
        let mut machine = self.0.lock();
        let index = machine.scans.len();
        machine.scans.push((id, targets.iter().map(|one| (one.elements.clone(), one.wants_zeros)).collect(), results));
        if queue.capture.is_none() {
            machine.run(index);
        }
        Ok(())
    }

    fn take_finding(&self) -> Result<Option<Finding>, Failure> {
        let mut machine = self.0.lock();
        Ok(if machine.is_waiting { machine.findings.pop_front() } else { None })
    }
}

impl Host for Fake {
    fn gpu(&self, _: u8) -> Result<Arc<dyn Gpu>, Failure> {
        Ok(Arc::new(self.clone()))
    }

    fn report(&self, nan: NanDetails, _: Option<u8>) {
        self.0.lock().reports.push(nan);
    }

    fn notice(&self, notice: &str) {
        self.0.lock().notices.push(notice.to_owned());
    }
}

#[derive(Clone, Copy)]
struct Memory(&'static [AtomicU32; 2]);

impl Memory {
    fn new(values: [f32; 2]) -> Memory {
        Memory(Box::leak(Box::new(values.map(|value| value.to_bits().into()))))
    }

    fn write(self, values: [f32; 2]) {
        self.0.iter().zip(values).for_each(|(word, value)| word.store(value.to_bits(), Relaxed));
    }

    fn value(self) -> Value {
        let address = self.0.as_ptr().expose_provenance() as u64;
        Value::Tensor(Tensor::new(Some(address), Dtype::Float32, Device::Cuda(0), &[2], &[1]))
    }
}

struct Rig {
    fake: Fake,
    watcher: Watcher,
    node: Option<Arc<Call>>,
}

impl Rig {
    fn new() -> Rig {
        let fake = Fake::default();
        Rig { watcher: Watcher::new(fake.clone()), fake, node: None }
    }

    fn start(&self, schema: Schema, arguments: Vec<Value>) -> Arc<Call> {
        let schema = Box::leak(Box::new(schema));
        let call = Arc::new(Call { schema, arguments, parent: self.node.clone(), sequence: None });
        self.watcher.start(&call);
        call
    }

    /// An operator that writes `values` to `target`.
    fn call(&self, schema: &str, arguments: Vec<Value>, target: Memory, values: [f32; 2]) -> Memory {
        let call = self.start(Schema::parse(schema).unwrap(), arguments);
        target.write(values);
        self.watcher.end(&call, Some(&vec![target.value(); call.schema.results.len()]));
        target
    }

    /// The same with a new result.
    fn make(&self, schema: &str, inputs: &[Memory], values: [f32; 2]) -> Memory {
        self.call(schema, inputs.iter().map(|input| input.value()).collect(), Memory::new([0.0; 2]), values)
    }

    fn in_node(&mut self, body: impl FnOnce(&Rig)) {
        self.node = Some(self.start(Schema::named(Kind::Backward, "Node"), Vec::new()));
        body(self);
        self.watcher.end(&self.node.take().unwrap(), Some(&[]));
    }

    /// Each as its operator, its tensor and its first position, after `in` if that is an input.
    fn reports(&self) -> Vec<String> {
        self.fake.0.lock().is_waiting = true;
        self.watcher.finish();
        let mut machine = self.fake.0.lock();
        machine.is_waiting = false;
        let text = |nan: &NanDetails| {
            let (operator, how) = (nan.operator.name.as_deref().unwrap(), if nan.is_in_input { " in" } else { "" });
            format!("{operator}{how} {}{:?}", nan.nans.tensor.name, nan.nans.position)
        };
        machine.reports.iter().map(text).collect()
    }
}

#[test]
fn the_first_nan_is_reported_once_with_its_infinity_and_then_nothing_is_scanned() {
    let rig = Rig::new();
    let large = rig.make(EXP, &[Memory::new([1.0, 99.0])], [2.0, INFINITY]);
    let sum = rig.make(ADD, &[Memory::new([0.0; 2]), large], [2.0, INFINITY]);
    // By the time of the findings, another tensor has the address.
    rig.call(EXP, vec![Memory::new([0.0; 2]).value()], large, [1.0; 2]);
    let nan = rig.make("aten::sin(Tensor self) -> Tensor", &[sum], [0.9, NAN]);
    rig.make(EXP, &[nan], [NAN; 2]);
    assert_eq!(rig.reports(), ["aten::sin result[1]"]);
    let scans = rig.fake.0.lock().scans.len();
    rig.make(EXP, &[large], [NAN; 2]);
    assert_eq!(rig.reports().len(), 1);
    let machine = rig.fake.0.lock();
    assert_eq!(machine.scans.len(), scans);
    let source = machine.reports[0].infinite_inputs[0].source.as_ref().unwrap();
    assert_eq!(source.operator.name.as_deref(), Some("aten::exp"));
}

#[test]
fn an_overflow_of_huge_garbage_is_excused_and_one_of_the_programs_own_numbers_is_not() {
    // What an attention mask leaves in memory.
    const MASK: f32 = f32::MIN;
    let sine = "aten::sin(Tensor self) -> Tensor";
    let overflow = |rig: &Rig, rows: Memory, values: [f32; 2]| {
        let sum = rig.make(ADD, &[rows, Memory::new([1.0; 2])], values);
        let doubled = rig.make(ADD, &[sum, sum], values.map(|value| value + value));
        rig.make(sine, &[doubled], values.map(|value| if value == MASK { NAN } else { 0.5 }));
        rig.reports()
    };

    let rig = Rig::new();
    let padded = rig.make(EMPTY, &[], [MASK; 2]);
    padded.write([1.0, MASK]);
    assert_eq!(overflow(&rig, padded, [1.0, MASK]), [""; 0]);

    // The operator overflows inside, as a norm does.
    let rig = Rig::new();
    rig.make(sine, &[rig.make(EMPTY, &[], [1.0, MASK])], [0.5, NAN]);
    assert_eq!(rig.reports(), [""; 0]);

    // A kernel has written more huge numbers than the memory came with.
    let rig = Rig::new();
    let written = rig.make(EMPTY, &[], [1.0, MASK]);
    written.write([MASK; 2]);
    assert_eq!(overflow(&rig, written, [MASK; 2]), ["aten::sin result[0]"]);

    // An operator has replaced the garbage, and a later one has made the numbers huge.
    let rig = Rig::new();
    let weight = rig.make(EMPTY, &[], [MASK; 2]);
    weight.write([1.0; 2]);
    rig.call(ADD_IN_PLACE, vec![weight.value(), Memory::new([0.0, MASK]).value()], weight, [1.0, MASK]);
    assert_eq!(overflow(&rig, weight, [1.0, MASK]), ["aten::sin result[1]"]);
}

#[test]
fn a_kernel_out_of_sight_is_told_from_garbage_and_from_the_programs_own_nans() {
    let cases = [
        ([0.0; 2], [0.0, NAN], false, true),
        ([GARBAGE; 2], [0.0, NAN], false, true),
        ([GARBAGE; 2], [0.0, GARBAGE], false, false),
        ([NAN; 2], [0.0, NAN], false, false),
        ([0.0; 2], [0.0, NAN], true, false),
    ];
    for (allocated, written, has_own_nan, is_reported) in cases {
        let rig = Rig::new();
        if has_own_nan {
            rig.call(FULL, vec![Value::Float(f64::NAN)], Memory::new([0.0; 2]), [NAN; 2]);
        }
        let buffer = rig.make(EMPTY, &[], allocated);
        buffer.write(written);
        rig.call(ADD_IN_PLACE, vec![buffer.value(), Memory::new([1.0; 2]).value()], buffer, [1.0, NAN]);
        assert_eq!(rig.reports(), Vec::from_iter(is_reported.then_some("aten::add_ in self[1]")), "{allocated:?}");
    }
}

#[test]
fn a_nan_from_an_infinity_in_garbage_is_excused() {
    let rig = Rig::new();
    let grown = rig.make(EXP, &[rig.make(EMPTY, &[], [0.0, INFINITY])], [1.0, INFINITY]);
    rig.make(ADD, &[grown, grown], [2.0, NAN]);
    assert!(rig.reports().is_empty());
}

#[test]
fn a_node_may_mask_its_nan_but_one_that_survives_is_blamed_on_its_maker() {
    for (masked, expected) in [([1.0, 0.0], None), ([1.0, NAN], Some("aten::exp result[1]"))] {
        let mut rig = Rig::new();
        rig.in_node(|rig| {
            let nan = rig.make(EXP, &[Memory::new([0.0; 2])], [1.0, NAN]);
            assert!(rig.reports().is_empty());
            rig.make("aten::masked_fill(Tensor self) -> Tensor", &[nan], masked);
        });
        assert_eq!(rig.reports(), Vec::from_iter(expected));
    }
}

#[test]
fn a_scaler_excuses_overflows_also_of_other_ranks_but_no_division_by_zero() {
    for (divisor, expected) in [(1e-30, None), (0.0, Some("aten::add result[1]"))] {
        let mut rig = Rig::new();
        rig.in_node(|rig| {
            let inputs = [Memory::new([1e30; 2]), Memory::new([1.0, divisor])];
            let infinite = rig.make("aten::div(Tensor self, Tensor other) -> Tensor", &inputs, [1e30, INFINITY]);
            rig.make(ADD, &[infinite, infinite], [1.0, NAN]);
        });
        let reduced = rig.make(EXP, &[Memory::new([NAN; 2])], [NAN; 2]);
        rig.call(UNSCALE, vec![Value::List(vec![reduced.value()])], reduced, [NAN; 2]);
        assert_eq!(rig.reports(), Vec::from_iter(expected));
    }
}

#[test]
fn long_lists_take_few_scans_and_each_index_is_judged_alone() {
    let rig = Rig::new();
    let lists: [Vec<_>; 2] = std::array::from_fn(|_| (0..100).map(|_| Memory::new([1.0; 2])).collect());
    rig.call(FULL, vec![Value::Float(f64::NAN)], lists[0][70], [NAN; 2]);
    let arguments = lists.iter().map(|list| Value::List(list.iter().map(|one| one.value()).collect())).collect();
    rig.call("aten::_foreach_div_(Tensor(a!)[] self, Tensor[] other) -> ()", arguments, lists[0][71], [1.0, NAN]);
    assert_eq!(rig.fake.0.lock().scans.len(), 1 + 100_usize.div_ceil(32) + 100_usize.div_ceil(16));
    assert_eq!(rig.reports(), ["aten::_foreach_div_ self[71][1]"]);
}

#[test]
fn every_input_of_a_long_concatenation_is_read() {
    let rig = Rig::new();
    let inputs = (0..100).map(|index| Memory::new([1.0, if index == 99 { NAN } else { 1.0 }]).value()).collect();
    rig.call("aten::cat(Tensor[] tensors) -> Tensor", vec![Value::List(inputs)], Memory::new([0.0; 2]), [1.0, NAN]);
    assert_eq!(rig.reports(), ["aten::cat in tensors[99][1]"]);
}

#[test]
fn a_graphs_scans_outlast_all_others_but_a_late_finding_ends_the_search_aloud() {
    for capture in [Some(Capture::Main), None] {
        let (rig, input) = (Rig::new(), Memory::new([1.0; 2]));
        rig.fake.0.lock().capture = capture;
        let result = rig.make(EXP, &[input], [1.0; 2]);
        rig.fake.0.lock().capture = None;
        (0..17_000).for_each(|_| _ = rig.make(EMPTY, &[], [0.0; 2]));
        result.write([NAN, 1.0]);
        rig.fake.0.lock().run(0);
        assert_eq!(rig.reports(), Vec::from_iter(capture.map(|_| "aten::exp result[0]")));
        assert_eq!(rig.fake.0.lock().notices.len(), usize::from(capture.is_none()));
    }
}

#[test]
fn checks_are_dropped_once_their_own_stream_has_passed_them() {
    let (rig, input) = (Rig::new(), Memory::new([1.0; 2]));
    let late = rig.make(EXP, &[input], [1.0; 2]);
    rig.fake.0.lock().stream = 1;
    let call = rig.start(Schema::parse(EXP).unwrap(), vec![input.value()]);
    rig.watcher.end(&call, Some(&[Memory::new([1.0; 2]).value()]));
    (0..100).for_each(|_| _ = rig.make(EXP, &[input], [1.0; 2]));
    assert!(rig.reports().is_empty());
    assert_eq!(Arc::strong_count(&call), 1);
    late.write([NAN; 2]);
    rig.fake.0.lock().run(0);
    assert_eq!(rig.reports(), ["aten::exp result[0]"]);
}

#[test]
fn an_exact_copy_is_not_scanned_and_has_the_marks_of_its_source() {
    let rig = Rig::new();
    let copy = rig.make(CLONE, &[rig.make(EXP, &[Memory::new([1.0; 2])], [INFINITY; 2])], [INFINITY; 2]);
    assert_eq!(rig.fake.0.lock().scans.len(), 1);
    rig.make(ADD, &[copy], [NAN; 2]);
    assert_eq!(rig.reports(), ["aten::add result[0]"]);
    let source = rig.fake.0.lock().reports[0].infinite_inputs[0].source.clone().unwrap();
    assert_eq!(source.operator.name.as_deref(), Some("aten::exp"));
}

#[test]
fn in_memory_that_compiled_code_has_allocated_only_computed_nans_count() {
    for (value, expected) in [(GARBAGE, None), (f32::NAN, None), (NAN, Some("aten::clone in self[0]"))] {
        let rig = Rig::new();
        rig.make(CLONE, &[Memory::new([value; 2])], [value; 2]);
        assert_eq!(rig.reports(), Vec::from_iter(expected));
    }
}

#[test]
fn a_side_stream_of_a_capture_gets_no_work_for_an_allocation() {
    let rig = Rig::new();
    rig.fake.0.lock().capture = Some(Capture::Side);
    let buffer = rig.make(EMPTY, &[], [NAN; 2]);
    assert!(std::mem::take(&mut *rig.fake.0.lock()).scans.is_empty());
    rig.make(EXP, &[buffer], [NAN; 2]);
    assert!(rig.reports().is_empty());
}

#[test]
fn each_element_of_a_view_is_counted_and_placed() {
    let views: [(Dtype, &[i64], &[i64]); 5] = [
        (Dtype::Float32, &[2, 3, 4], &[1, 8, 2]),
        (Dtype::Float32, &[3, 1, 2], &[7, 99, 3]),
        (Dtype::Float32, &[], &[]),
        (Dtype::Complex64, &[2, 3], &[1, 4]),
        (Dtype::Complex64, &[4], &[1]),
    ];
    for (dtype, sizes, strides) in views {
        let tensor = Tensor::new(Some(0), dtype, Device::Cpu, sizes, strides);
        let (elements, bytes) = (Elements::of(&tensor).unwrap(), dtype.bytes().unwrap() as usize);
        let mut seen = 0;
        for at in (0..elements.span_bytes()).step_by(4) {
            let mut span = vec![0; elements.span_bytes()];
            span[at..at + 4].copy_from_slice(&NAN.to_le_bytes());
            let nans = elements.count_in(&span, false).nans;
            let offset: u64 = position(&tensor, nans.first).iter().zip(strides).map(|(at, &by)| at * by as u64).sum();
            assert!(nans.count == 0 || offset as usize == at / bytes, "{sizes:?} {at}");
            seen += nans.count;
        }
        assert_eq!(seen, tensor.numel() * bytes as u64 / 4);
    }
}

#[test]
fn every_small_type_has_its_own_nans_and_infinities() {
    let types = [
        (Dtype::Float8E5m2, 6, 2),
        (Dtype::Float8E4m3fn, 2, 0),
        (Dtype::Float8E4m3fnuz, 1, 0),
        (Dtype::Float8E5m2fnuz, 1, 0),
        (Dtype::Float16, 2046, 2),
        (Dtype::Bfloat16, 254, 2),
    ];
    for (dtype, nans, infinities) in types {
        let bytes = dtype.bytes().unwrap() as usize;
        let all: Vec<u8> = (0..1_u32 << (8 * bytes)).flat_map(|bits| bits.to_le_bytes()[..bytes].to_vec()).collect();
        let tensor = Tensor::new(Some(0), dtype, Device::Cpu, &[1 << (8 * bytes)], &[1]);
        let counts = Elements::of(&tensor).unwrap().count_in(&all, false);
        assert_eq!((counts.nans.count, counts.infinities.count), (nans, infinities), "{dtype:?}");
    }
}
