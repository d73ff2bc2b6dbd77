//! Choosing what to scan before and after one call.

use crate::check::{Check, EarlyFindings, Operand, Operands, Purpose};
use crate::elements::Elements;
use crate::gpu::{MAX_DIMENSIONS, MAX_OPERANDS};
use crate::marks::{Name, Storage, Storages};
use crate::operators::Effect;
use crate::site::Site;
use gpulog_torch::{Aliasing, Call, Device, Parameter, Tensor, Value};
use smallvec::SmallVec;
use std::sync::Arc;

/// A CPU tensor of up to this many numbers is read before every call. A scalar in a GPU's operator is such a tensor.
const SMALL: u64 = 1024;
/// A call with more inputs than this for one result has them scanned beforehand, so that the others fit in one scan.
const MAX_LATE_INPUTS: usize = MAX_OPERANDS / 2;

/// A value's tensors, each with its index if the value is a list.
fn items(value: &Value) -> impl Iterator<Item = (Option<usize>, &Tensor)> {
    value.indexed_items().filter_map(|(index, item)| Some((index, item.as_tensor()?)))
}

fn written(call: &Call) -> impl Iterator<Item = (&'static Parameter, &Value)> {
    call.named().filter(|(parameter, _)| parameter.aliasing == Aliasing::Written)
}

/// A backward operator may return a gradient that was not asked for, with nothing written to it.
fn is_unwanted(call: &Call, result: usize) -> bool {
    matches!(call.argument("output_mask"), Some(Value::List(mask)) if mask.get(result) == Some(&Value::Bool(false)))
}

/// The storages of some arguments.
pub struct StorageSet(SmallVec<[(u64, Device); 8]>);

impl StorageSet {
    pub fn of<'a>(values: impl Iterator<Item = &'a Value>) -> StorageSet {
        let mut all: SmallVec<_> =
            values.flat_map(Value::tensors).map(|tensor| (tensor.storage, tensor.device)).collect();
        all.sort_unstable_by_key(|&(address, _)| address);
        StorageSet(all)
    }

    fn has(&self, tensor: &Tensor) -> bool {
        let from = &self.0[self.0.partition_point(|&(address, _)| address < tensor.storage)..];
        from.iter().take_while(|(address, _)| *address == tensor.storage).any(|(_, device)| *device == tensor.device)
    }

    /// Whether a result has a storage of its own. A schema does not tell: `dropout` may return its argument, and `to`
    /// a copy.
    pub fn is_new(&self, result: &Tensor) -> bool {
        result.address.is_some() && !self.has(result)
    }
}

/// Most calls have one.
pub type Checks = SmallVec<[Check; 1]>;

fn can_scan(operand: &Operand) -> bool {
    operand.tensor.device == Device::Cpu || operand.elements.dimensions.len() <= MAX_DIMENSIONS
}

/// A call that is under way.
pub struct Plan {
    site: Arc<Site>,
    early: Arc<EarlyFindings>,
    /// The inputs that no scan has read yet, in the order of their items.
    inputs: Operands,
}

impl Plan {
    pub fn new(site: Site, storages: &mut Storages) -> Plan {
        let mut plan = Plan { site: Arc::new(site), early: Arc::default(), inputs: Operands::new() };
        let (site, mut inputs) = (&plan.site, Operands::new());
        for (parameter, value) in site.call.named().filter(|(parameter, _)| site.traits.reads(parameter)) {
            let is_divisor = site.traits.divisor == Some(&parameter.name);
            for (index, tensor) in items(value) {
                let name = Name { stem: &parameter.name, indices: [index, None] };
                let operand = plan.operand(name, index, tensor, || storages.of(tensor));
                inputs.extend(operand.map(|operand| Arc::new(Operand { is_divisor, ..operand })));
            }
        }
        inputs.sort_by_key(|input| input.item);
        plan.inputs = inputs;
        plan
    }

    fn operand(
        &self,
        name: Name,
        index: Option<usize>,
        tensor: &Tensor,
        storage: impl FnOnce() -> Arc<Storage>,
    ) -> Option<Operand> {
        let (elements, item) = (Elements::of(tensor)?, index.filter(|_| self.site.traits.is_listwise));
        let (tensor, storage) = (tensor.clone(), storage());
        Some(Operand { name, tensor, elements, storage, item, is_divisor: false, is_padded: false })
    }

    fn check(&self, purpose: Purpose, operands: Operands) -> Check {
        Check { site: Arc::clone(&self.site), purpose, operands, early: Arc::clone(&self.early) }
    }

    /// Checks that read all of these.
    fn batches(&self, mut operands: Operands, purpose: fn() -> Purpose) -> Checks {
        operands.sort_by_key(|operand| ordinal(operand));
        let by_device = operands.chunk_by(|one, other| ordinal(one) == ordinal(other));
        by_device.flat_map(|all| all.chunks(MAX_OPERANDS)).map(|some| self.check(purpose(), some.into())).collect()
    }

    /// The checks that have to start before the call does.
    pub fn before(&mut self) -> Checks {
        let overwritten = StorageSet::of(written(&self.site.call).map(|(_, value)| value));
        let has_too_many = self.inputs.partition_point(|input| input.item.is_none()) > MAX_LATE_INPUTS;
        let is_early = |input: &Arc<Operand>| {
            let is_small = input.elements.count() <= SMALL && input.tensor.device == Device::Cpu;
            let is_surplus = has_too_many && input.tensor.device != Device::Cpu;
            can_scan(input) && (is_small || is_surplus || overwritten.has(&input.tensor))
        };
        if !self.inputs.iter().any(is_early) {
            return Checks::new();
        }
        let (early, late) = std::mem::take(&mut self.inputs).into_iter().partition(is_early);
        self.inputs = late;
        self.batches(early, || Purpose::Before)
    }

    /// What the call has written, in the order of the items.
    fn results(&self, outputs: &[Value], storages: &mut Storages) -> SmallVec<[Operand; 1]> {
        let Site { call, traits, .. } = &*self.site;
        let (arguments, mut results) = (StorageSet::of(call.arguments.iter()), SmallVec::<[_; 1]>::new());
        for (place, (output, &aliasing)) in outputs.iter().zip(&call.schema.results).enumerate() {
            for (index, tensor) in items(output) {
                let is_new = arguments.is_new(tensor);
                if (!is_new && aliasing != Aliasing::Written) || is_unwanted(call, place) {
                    continue;
                }
                let allocated_by = (traits.effect == Effect::Allocates).then(|| Arc::clone(&self.site));
                let new = Storage { allocated_by, ..Storage::of_result(tensor) };
                let storage = if is_new { storages.replace(tensor, new) } else { storages.of(tensor) };
                let name = Name { stem: "result", indices: [(outputs.len() > 1).then_some(place), index] };
                let is_padded = place >= traits.first_padded_result;
                results.extend(self.operand(name, index, tensor, || storage).map(|one| Operand { is_padded, ..one }));
            }
        }
        // Other operators may resize what they write and don't return, so its address at their start means nothing.
        for (parameter, value) in
            written(call).filter(|(parameter, _)| traits.is_listwise && !parameter.is_keyword_only)
        {
            for (index, tensor) in items(value).filter(|(index, _)| index.is_some()) {
                let name = Name { stem: &parameter.name, indices: [index, None] };
                results.extend(self.operand(name, index, tensor, || storages.of(tensor)));
            }
        }
        results.sort_by_key(|result| result.item);
        results
    }

    fn inputs_at(&self, item: Option<usize>) -> &[Arc<Operand>] {
        let from = &self.inputs[self.inputs.partition_point(|input| input.item < item)..];
        &from[..from.partition_point(|input| input.item == item)]
    }

    /// One check of these results, which are of one device and in the order of their items.
    fn check_results(&self, mut operands: Operands) -> Check {
        let (results, device) = (operands.len(), operands[0].tensor.device);
        let mut items: SmallVec<[_; 2]> = [None].into_iter().chain(operands.iter().map(|result| result.item)).collect();
        items.dedup();
        let mut unread = Operands::new();
        for input in items.into_iter().flat_map(|item| self.inputs_at(item)) {
            let is_read = input.tensor.device == device && can_scan(input);
            if is_read { &mut operands } else { &mut unread }.push(Arc::clone(input));
        }
        self.check(Purpose::After { results, unread }, operands)
    }

    /// The checks for a call that has returned these.
    pub fn after(&self, outputs: &[Value], storages: &mut Storages) -> Checks {
        let results = self.results(outputs, storages);
        let on_gpu = |operand: &Operand| operand.tensor.device != Device::Cpu;
        let is_read_back = self.site.traits.may_read_back
            && outputs.iter().flat_map(Value::tensors).all(|output| output.device == Device::Cpu)
            && !results.iter().any(on_gpu)
            && self.inputs.iter().any(|input| on_gpu(input));
        if is_read_back {
            // The copy may still be under way.
            let sources = self.inputs.iter().filter(|input| on_gpu(input) && can_scan(input));
            return self.batches(sources.cloned().collect(), || Purpose::ReadBack);
        }

        let (mut checks, mut batch, mut operands) = (Checks::new(), Operands::new(), 0);
        for result in results.into_iter().filter(can_scan) {
            let own = if result.item.is_some() { self.inputs_at(result.item).len() } else { 0 };
            let fits = operands + own + 1 + self.inputs_at(None).len() <= MAX_OPERANDS;
            if batch.last().is_some_and(|last| !fits || last.tensor.device != result.tensor.device) {
                checks.push(self.check_results(std::mem::take(&mut batch)));
                operands = 0;
            }
            operands += 1 + if batch.last().is_some_and(|last| last.item == result.item) { 0 } else { own };
            batch.push(Arc::new(result));
        }
        checks.extend((!batch.is_empty()).then(|| self.check_results(batch)));
        checks
    }
}

fn ordinal(operand: &Operand) -> Option<u8> {
    if let Device::Cuda(ordinal) = operand.tensor.device { Some(ordinal) } else { None }
}
