//! Copying a call out of PyTorch's objects, at the offsets that the self-test has found.

use crate::call::{Call, Sequence};
use crate::layout::{IValue, Layout};
use crate::libtorch::{Libtorch, Record, Scope};
use crate::schema::Schema;
use crate::schemas::{Cache, Known};
use crate::value::{Device, Tensor, Value};
use gpulog_process::memory::ProcessMemory;
use smallvec::SmallVec;
use std::ptr::with_exposed_provenance;

/// A list's later items are left out.
const MAX_ITEMS: usize = 4096;

pub struct Reader {
    pub torch: &'static Libtorch,
    pub layout: Layout,
}

/// # Safety
/// The object must be alive, and have a word at this offset.
unsafe fn word(object: usize, offset: usize) -> usize {
    // SAFETY: the caller vouches for the word.
    unsafe { with_exposed_provenance::<usize>(object).add(offset).read() }
}

/// # Safety
/// Unless `count` is 0, that many items must lie at `start` for as long as the slice is used.
unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller vouches for the items, and an empty array's pointer, which may be null, is not used.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

/// # Safety
/// The object must have a `std::vector<IValue>` at this offset, which stays as it is while the slice is used.
unsafe fn vector<'a>(object: usize, offset: usize) -> &'a [IValue] {
    // SAFETY: such a vector starts with the addresses of its start and its end.
    unsafe {
        let (start, end) = (word(object, offset), word(object, offset + 1));
        slice(with_exposed_provenance(start), (end - start) / size_of::<IValue>())
    }
}

/// A boxed call shows the interpreter's whole stack, with its own values on top.
fn top(stack: &[IValue], count: usize) -> Option<&[IValue]> {
    Some(&stack[stack.len().checked_sub(count)?..])
}

impl Reader {
    /// Gives a call with no arguments those of a record, and its sequence.
    ///
    /// # Safety
    /// The start callback that was given `record` must be running. For a function, it must have asked for inputs.
    pub unsafe fn fill(&self, call: &mut Call, record: Record, scope: Scope) {
        let (layout, address) = (&self.layout.record, record.words().expose_provenance());
        // SAFETY: the self-test has found these fields, and a record's inputs are alive during its start callback.
        unsafe {
            let thread = || match scope {
                Scope::Function => (self.torch.functions.thread_id)(),
                Scope::BackwardFunction => word(address, layout.forward_thread) as u64,
            };
            let number = u64::try_from(word(address, layout.sequence_number).cast_signed());
            call.sequence = number.ok().map(|number| Sequence { thread: thread(), number });
            let inputs = slice(with_exposed_provenance(word(address, layout.inputs)), word(address, layout.inputs + 1));
            let inputs = top(inputs, call.schema.parameters.len()).unwrap_or_default();
            call.arguments.extend(inputs.iter().map(|input| self.value(input)));
        }
    }

    /// `None` if the operator has thrown.
    ///
    /// # Safety
    /// The end callback that was given `record` must be running.
    pub unsafe fn outputs(&self, record: Record, schema: &Schema) -> Option<SmallVec<[Value; 1]>> {
        // SAFETY: the self-test has found this field, and the record owns its outputs.
        unsafe {
            let outputs = vector(record.words().expose_provenance(), self.layout.record.outputs);
            Some(top(outputs, schema.results.len())?.iter().map(|output| self.value(output)).collect())
        }
    }

    /// `None` for a region.
    ///
    /// # Safety
    /// The callback that was given `record` must be running, for a function.
    #[inline]
    pub unsafe fn operator(&self, record: Record, cache: &mut Cache) -> Option<Known> {
        // SAFETY: the record is alive, and the self-test has found this field.
        let address = unsafe { word(record.words().expose_provenance(), self.layout.record.schema) };
        if let Some(known) = cache.builtin(address) {
            return Some(known);
        }
        // SAFETY: the record is alive.
        let (name, parameters) = unsafe { (self.torch.name(record), (self.torch.functions.input_count)(record)) };
        if address == name.as_ptr().addr() {
            return None;
        }
        // The self-test has seen no region. So before an address is taken for a schema, it must lead to the name.
        let text = || {
            let first_word = ProcessMemory::own().read(address, size_of::<usize>())?;
            // SAFETY: only the record's schema starts with the address of its name.
            (first_word == name.as_ptr().addr().to_ne_bytes()).then(|| unsafe { self.torch.schema_text(address) })
        };
        cache.operator(address, parameters, name.to_bytes(), text)
    }

    /// # Safety
    /// `value` must be one of PyTorch's, and alive.
    unsafe fn value(&self, value: &IValue) -> Value {
        if value.tag != self.layout.tags.list {
            // SAFETY: the caller vouches for the value.
            return unsafe { self.item(value) };
        }
        // SAFETY: a value with this tag owns a list, in which the self-test has found the items.
        unsafe {
            let items = vector(value.payload, self.layout.list_items);
            if !items.is_empty() && items.iter().all(|item| item.tag == self.layout.tags.int) {
                return Value::Other;
            }
            Value::List(items.iter().take(MAX_ITEMS).map(|item| self.item(item)).collect())
        }
    }

    /// The same, but a list is not looked into.
    ///
    /// # Safety
    /// `value` must be one of PyTorch's, and alive.
    unsafe fn item(&self, value: &IValue) -> Value {
        let tags = &self.layout.tags;
        match value.tag {
            tag if tag == tags.tensor && value.payload == self.torch.undefined_tensor => Value::None,
            tag if tag == tags.tensor => {
                // SAFETY: the payload of a value with this tag owns a `TensorImpl`.
                unsafe { self.tensor(value.payload) }.map_or(Value::OpaqueTensor, Value::Tensor)
            }
            tag if tag == tags.int => Value::Int(value.payload as i64),
            tag if tag == tags.float => Value::Float(f64::from_bits(value.payload as u64)),
            tag if tag == tags.bool => Value::Bool(value.payload as u8 != 0),
            tag if tag == tags.none => Value::None,
            _ => Value::Other,
        }
    }

    /// `None` unless it is an ordinary tensor.
    ///
    /// PyTorch's getters are not used, since they can change the program. For some tensors they call Python, even with
    /// no `Python` key, and the one for the address copies a tensor that is shared until it is written.
    ///
    /// # Safety
    /// `object` must be the address of a live `TensorImpl`.
    unsafe fn tensor(&self, object: usize) -> Option<Tensor> {
        let (layout, devices) = (&self.layout.tensor, &self.torch.devices);
        // SAFETY: the self-test has found each of these offsets in a `TensorImpl`.
        let field = |offset| unsafe { word(object, offset) };
        let storage = field(layout.storage);
        if field(0) != layout.vtable || storage == 0 {
            return None;
        }
        // SAFETY: the tensor owns its storage, in which the self-test has found these offsets.
        let [data, bytes, device] =
            [layout.data, layout.storage_bytes, layout.device].map(|offset| unsafe { word(storage, offset) });
        // What is derived from a fake tensor or a wrapper may have ordinary keys. But its storage is on the meta device,
        // or has a size and no memory.
        if data == 0 && bytes != 0 {
            return None;
        }
        let (backend, [kind, index, ..]) = (field(layout.key_set) & !layout.keys.harmless, device.to_le_bytes());
        let device = if backend == layout.keys.dense | layout.keys.cuda && kind == devices.cuda {
            Device::Cuda(u8::try_from(index.cast_signed()).ok()?)
        } else if backend == layout.keys.dense | layout.keys.cpu && kind == devices.cpu {
            Device::Cpu
        } else {
            return None;
        };
        let dimensions = field(layout.dimensions);
        let (sizes, to_strides) = if dimensions <= layout.inline_dimensions {
            (object + (layout.dimensions + 1) * size_of::<usize>(), layout.inline_dimensions)
        } else {
            (field(layout.dimensions + 1), dimensions)
        };
        let sizes = with_exposed_provenance::<i64>(sizes);
        // SAFETY: the self-test has seen both forms of these arrays, which the tensor owns.
        let (sizes, strides) = unsafe { (slice(sizes, dimensions), slice(sizes.add(to_strides), dimensions)) };
        let mut tensor = Tensor::new(None, self.torch.dtype(field(layout.dtype) as u16), device, sizes, strides);
        tensor.storage = data as u64;
        tensor.address = first_element(&tensor, field(layout.storage_offset) as i64, bytes as i64);
        Some(tensor)
    }
}

/// `None` unless the storage holds all of the tensor's elements.
fn first_element(tensor: &Tensor, offset: i64, storage_bytes: i64) -> Option<u64> {
    let (offset, element) = (u64::try_from(offset).ok()?, tensor.dtype.bytes()?);
    let end = offset.checked_add(tensor.span()?)?.checked_mul(element)?;
    (end <= u64::try_from(storage_bytes).ok()?).then(|| tensor.storage + offset * element)
}
