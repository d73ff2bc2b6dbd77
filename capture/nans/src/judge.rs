//! The rules: what the findings of a scan mean, and which NaN gets the report.

use crate::check::{Check, Operand, Purpose};
use crate::elements::Counts;
use crate::marks::{Birth, Infinity, Maker, Nan, Overflow};
use crate::operators::Effect;
use crate::site::{Phase, Site};
use gpulog_torch::{Aliasing, Device, Dtype, Value};
use std::collections::VecDeque;
use std::sync::Arc;

/// Sightings in autograd nodes that still run. Past this many, later ones are dropped, and the next sighting counts.
const MAX_SIGHTINGS: usize = 1024;

/// Whether a call has such a number among its scalar arguments.
fn has_scalar(site: &Site, is_wanted: fn(f64) -> bool) -> bool {
    let is_it = |value: &Value| matches!(*value, Value::Float(number) if is_wanted(number));
    site.call
        .arguments
        .iter()
        .any(|value| if let Value::List(items) = value { items.iter().any(is_it) } else { is_it(value) })
}

fn overflow_in(operand: &Operand) -> Overflow {
    if operand.tensor.dtype == Dtype::Float16 { Overflow::Float16 } else { Overflow::Wide }
}

/// What is first seen among gradients may have overflowed in compiled code, or on another rank.
fn unseen_overflow(site: &Site, input: &Operand) -> Option<Overflow> {
    (site.phase != Phase::Forward).then(|| overflow_in(input))
}

/// Whether a mark can be about these numbers. Compiled code allocates out of sight, so a mark may be left from an
/// earlier storage at the same address. No module's forward pass is given gradients.
fn explains(site: &Site, overflow: Option<Overflow>, marked: u64, found: u64) -> bool {
    found <= marked && (overflow.is_none() || site.phase != Phase::Forward || site.module.is_none())
}

fn set_mark<T>(mark: &mut Option<(T, u64)>, value: T, count: u64) {
    // A storage may be written part by part.
    let earlier = mark.as_ref().map_or(0, |(_, count)| *count);
    *mark = Some((value, earlier.saturating_add(count)));
}

/// One result of a call, with the inputs that can reach it.
struct Case<'a> {
    site: &'a Arc<Site>,
    result: &'a Operand,
    /// Those in which a scan has found anything.
    inputs: Vec<(&'a Operand, Counts)>,
    unread: Vec<&'a Operand>,
    is_in_graph: bool,
}

impl<'a> Case<'a> {
    fn infinite_inputs(&self) -> Vec<(&'a Operand, Counts, Infinity)> {
        let infinite = self.inputs.iter().filter(|(_, counts)| counts.infinities.count != 0);
        let with_origin = |&(input, counts): &(&'a Operand, Counts)| {
            let infinity = match &input.storage.marks.lock().infinity {
                Some((known, marked)) if explains(self.site, known.overflow, *marked, counts.infinities.count) => {
                    known.clone()
                }
                _ => {
                    let (overflow, is_garbage) = (unseen_overflow(self.site, input), input.storage.is_arbitrary);
                    Infinity { overflow, is_garbage, ..Infinity::default() }
                }
            };
            (input, counts, infinity)
        };
        infinite.map(with_origin).collect()
    }

    /// Whether an input has huge numbers that can all be garbage.
    fn reads_huge_garbage(&self) -> bool {
        self.inputs.iter().any(|(input, counts)| (1..=input.storage.marks.lock().huge_garbage).contains(&counts.huge))
    }

    /// Whether the operator may leave some of the result as its memory was.
    fn leaves_garbage(&self) -> bool {
        self.site.traits.effect == Effect::Allocates || self.result.is_padded
    }

    /// Whether the result can be what it is because gradients have overflowed, in an input or inside the operator.
    fn overflow(&self, infinite: &[(&Operand, Counts, Infinity)]) -> Option<Overflow> {
        let origins = || infinite.iter().map(|(_, _, infinity)| infinity);
        let may_be_inside = self.site.phase == Phase::Backward
            && self.site.traits.accumulates
            && !origins().any(|infinity| infinity.is_pole);
        origins().filter_map(|infinity| infinity.overflow).max().or(may_be_inside.then(|| overflow_in(self.result)))
    }

    fn origin_of_infinity(&self) -> Infinity {
        let site = self.site;
        if self.leaves_garbage() || self.reads_huge_garbage() {
            return Infinity { is_garbage: true, ..Infinity::default() };
        }
        let infinite = self.infinite_inputs();
        let overflow = self.overflow(&infinite);
        // Of a mask and an overflow, the later is the news.
        let recency = |infinity: &Infinity| (infinity.is_garbage, infinity.source.as_ref().map(|source| source.number));
        let latest = infinite.into_iter().map(|(_, _, infinity)| infinity).max_by_key(recency);
        let marked_input = |input: &&Operand| Some(input.storage.marks.lock().infinity.clone()?.0);
        match latest {
            // A scalar argument is a tensor on the CPU that no operator has made.
            Some(Infinity { source: None, .. }) if self.has_infinite_scalar_tensor() => {
                Infinity { source: Some(Arc::clone(site)), ..Infinity::default() }
            }
            Some(inherited) => Infinity { overflow, ..inherited },
            None if !self.unread.is_empty() => self.unread.iter().find_map(marked_input).unwrap_or_default(),
            None => {
                let is_pole = self.inputs.iter().any(|(_, counts)| counts.has_zero);
                let may_overflow = site.phase == Phase::Backward && !is_pole && !has_scalar(site, f64::is_infinite);
                let overflow = may_overflow.then(|| overflow_in(self.result));
                Infinity { source: Some(Arc::clone(site)), overflow, is_pole, is_garbage: false }
            }
        }
    }

    fn has_infinite_scalar_tensor(&self) -> bool {
        let is_scalar = |input: &Operand| input.tensor.device == Device::Cpu && input.tensor.sizes().is_empty();
        self.inputs.iter().all(|(input, counts)| counts.infinities.count == 0 || is_scalar(input))
    }
}

/// See the module.
#[derive(Default)]
pub struct Judge {
    /// Whether the program uses a gradient scaler.
    pub has_scaler: bool,
    /// The number of the latest call in a module's forward pass.
    pub last_forward: u64,
    /// Whether a GPU has had a NaN that is excused. Any kernel that is out of sight may have copied it since.
    has_excused_nan: bool,
    /// The calls whose results have had a NaN that deserves the report, oldest first.
    sightings: VecDeque<(Arc<Site>, Arc<Birth>)>,
    /// An overflow of float16 gradients. The program may have a scaler of its own, which will skip the step.
    overflow: Option<Arc<Birth>>,
}

impl Judge {
    /// Takes what a check has found, by the index of each operand.
    pub fn take(&mut self, check: &Check, found: &[(usize, Counts)], is_in_graph: bool) {
        let found = found.iter().filter_map(|&(index, counts)| Some((index, check.operands.get(index)?, counts)));
        match &check.purpose {
            Purpose::Before => {
                let mut early = check.early.lock();
                // A graph's next replay has its own findings.
                early.retain(|(known, _)| !check.operands.iter().any(|operand| Arc::ptr_eq(operand, known)));
                early.extend(found.map(|(_, input, counts)| (Arc::clone(input), counts)));
            }
            Purpose::ReadBack => {
                for (_, input, counts) in found.filter(|(_, _, counts)| counts.nans.count != 0) {
                    let nan = self.origin_in_input(&check.site, input, counts, is_in_graph);
                    self.note_sighting(&check.site, nan);
                }
            }
            Purpose::After { results, unread } => {
                let early = check.early.lock();
                let late =
                    found.clone().filter(|(index, ..)| index >= results).map(|(_, input, counts)| (input, counts));
                let inputs: Vec<_> = early.iter().map(|(input, counts)| (input, *counts)).chain(late).collect();
                for (_, result, counts) in found.filter(|(index, ..)| index < results) {
                    let feeding = inputs.iter().filter(|(input, _)| input.feeds(result));
                    let inputs = feeding.map(|&(input, counts)| (&**input, counts)).collect();
                    let unread = unread.iter().map(|input| &**input).filter(|input| input.feeds(result)).collect();
                    self.judge_result(&Case { site: &check.site, result, inputs, unread, is_in_graph }, counts);
                }
            }
        }
    }

    fn judge_result(&mut self, case: &Case<'_>, counts: Counts) {
        // All before any mark changes, since the result may be an input too.
        let infinity = (counts.infinities.count != 0).then(|| case.origin_of_infinity());
        let nan = (counts.nans.count != 0).then(|| self.origin_of_nan(case, counts));
        let has_garbage = case.leaves_garbage() || case.reads_huge_garbage();
        let mut marks = case.result.storage.marks.lock();
        if counts.huge != 0 {
            marks.huge_garbage = if has_garbage { marks.huge_garbage.saturating_add(counts.huge) } else { 0 };
        }
        if let Some(infinity) = infinity {
            set_mark(&mut marks.infinity, infinity, counts.infinities.count);
        }
        if let Some(nan) = nan {
            set_mark(&mut marks.nan, nan.clone(), counts.nans.count);
            self.has_excused_nan |= matches!(nan, Nan::Excused) && case.result.tensor.device != Device::Cpu;
            self.note_sighting(case.site, nan);
        }
    }

    fn origin_of_nan(&self, case: &Case<'_>, counts: Counts) -> Nan {
        let garbage = Nan::Garbage { computed: counts.computed_nans };
        if case.site.traits.effect == Effect::Allocates {
            return garbage;
        }
        if has_scalar(case.site, f64::is_nan) {
            return Nan::Excused;
        }
        let with_nans = case.inputs.iter().filter(|(_, counts)| counts.nans.count != 0);
        let inherited =
            with_nans.map(|&(input, counts)| self.origin_in_input(case.site, input, counts, case.is_in_graph));
        let weight = |nan: &Nan| match nan {
            Nan::Born(birth) if matches!(birth.maker, Maker::Unseen(_)) => 0,
            Nan::Garbage { .. } | Nan::Excused => 1,
            Nan::Born(birth) => 2 + u8::from(birth.overflow.is_none()),
        };
        if let Some(nan) = inherited.max_by_key(weight) {
            return nan;
        }
        if !case.unread.is_empty() {
            let born = |input: &&Operand| {
                input.storage.marks.lock().nan.clone().filter(|(nan, _)| matches!(nan, Nan::Born(_)))
            };
            return case.unread.iter().find_map(born).map_or(Nan::Excused, |(nan, _)| nan);
        }

        let infinite = case.infinite_inputs();
        if infinite.iter().any(|(_, _, infinity)| infinity.is_garbage) || case.reads_huge_garbage() {
            return Nan::Excused;
        }
        // An infinite input of attention is most likely its mask, and so no reason to doubt the padding.
        if case.result.is_padded && (infinite.is_empty() || case.site.traits.first_padded_result != 0) {
            return garbage;
        }
        let overflow = case.overflow(&infinite);
        let infinite = infinite.into_iter().map(|(input, counts, infinity)| (input.spot(counts.infinities), infinity));
        Nan::Born(Arc::new(Birth {
            site: Arc::clone(case.site),
            spot: case.result.spot(counts.nans),
            maker: Maker::Operator(infinite.collect()),
            overflow,
            is_in_graph: case.is_in_graph,
        }))
    }

    fn origin_in_input(&self, site: &Arc<Site>, input: &Operand, counts: Counts, is_in_graph: bool) -> Nan {
        match &input.storage.marks.lock().nan {
            Some((Nan::Born(birth), marked)) if explains(site, birth.overflow, *marked, counts.nans.count) => {
                return Nan::Born(Arc::clone(birth));
            }
            // What has overwritten some garbage can only have added computed NaNs by making them.
            Some((Nan::Garbage { computed }, _)) if counts.computed_nans <= *computed => return Nan::Excused,
            Some((Nan::Excused, _)) => return Nan::Excused,
            _ => {}
        }
        // On the CPU, that is how the program's data comes: from a list, a file or NumPy.
        if input.tensor.device == Device::Cpu || input.storage.is_arbitrary || self.has_excused_nan {
            return Nan::Excused;
        }
        // What was allocated out of sight may have garbage, of which little has the bits of a computed NaN.
        let has_known_bits = matches!(input.elements.format.bytes, 2 | 4);
        if input.storage.extent.is_none() && has_known_bits && counts.computed_nans <= counts.nans.count / 2 {
            return Nan::Excused;
        }
        Nan::Born(Arc::new(Birth {
            site: Arc::clone(site),
            spot: input.spot(counts.nans),
            maker: Maker::Unseen(input.storage.allocated_by.clone()),
            overflow: unseen_overflow(site, input),
            is_in_graph,
        }))
    }

    fn note_sighting(&mut self, site: &Arc<Site>, nan: Nan) {
        let Nan::Born(birth) = nan else { return };
        let is_in_place = site.call.schema.parameters.iter().any(|parameter| parameter.aliasing == Aliasing::Written);
        match birth.overflow {
            Some(_) if self.has_scaler => {}
            // Unless the step is taken all the same.
            Some(Overflow::Float16) if site.phase != Phase::Update || !is_in_place => {
                self.overflow = self.pending_overflow().or(Some(birth));
            }
            _ if self.sightings.len() < MAX_SIGHTINGS => self.sightings.push_back((Arc::clone(site), birth)),
            _ => {}
        }
    }

    /// The NaN to report, once there is one.
    pub fn verdict(&mut self) -> Option<Arc<Birth>> {
        while let Some((site, _)) = self.sightings.front() {
            // The gradient of a norm at zero is 0 / 0 until its formula masks that. A NaN that survives is seen again.
            let is_masked = site.node.as_ref().map_or(Some(false), |node| node.masks_after(site.number))?;
            let (_, birth) = self.sightings.pop_front()?;
            if !is_masked {
                return Some(birth);
            }
        }
        None
    }

    /// An overflow that no scaler is known to expect, and that the program has not left behind with a new step.
    pub fn pending_overflow(&self) -> Option<Arc<Birth>> {
        self.overflow.clone().filter(|birth| !self.has_scaler && birth.site.number > self.last_forward)
    }
}
