//! Finding a tensor's fields, in two tensors that differ in each of them.

use super::memory::{Memory, SEARCHED_WORDS, not_found};
use crate::layout::{Keys, TensorLayout};
use crate::libtorch::{Libtorch, TensorHandle};
use std::ffi::CStr;
use std::ptr::null;

const SIZES: [i64; 2] = [3, 7];
const STRIDES: [i64; 2] = [9, 1];
const NUMEL: i64 = 21;
const OFFSET: i64 = 13;
/// Up to the last element.
const STORED: usize = 38;

/// The second tensor has more dimensions than fit inline. It is a meta tensor, so it takes no memory.
const MANY_SIZES: [i64; 9] = [2, 3, 4, 5, 6, 7, 8, 9, 10];
const MANY_STRIDES: [i64; 9] = [11, 12, 13, 14, 15, 16, 17, 18, 19];

/// A reference to a tensor.
pub struct Owned<'a> {
    pub torch: &'a Libtorch,
    pub handle: TensorHandle,
}

impl<'a> Owned<'a> {
    /// One whose elements are not set.
    pub fn empty<const N: usize>(
        torch: &'a Libtorch,
        sizes: [i64; N],
        strides: [i64; N],
        device: u8,
    ) -> Result<Owned<'a>, String> {
        let (functions, mut handle) = (&torch.functions, null());
        // SAFETY: both arrays have the stated length.
        let status = unsafe {
            let dtype = (functions.int64)();
            (functions.empty_tensor)(
                N as i64,
                sizes.as_ptr(),
                strides.as_ptr(),
                dtype,
                device.into(),
                0,
                &raw mut handle,
            )
        };
        Owned::made(torch, status, handle)
    }

    fn made(torch: &'a Libtorch, status: i32, handle: TensorHandle) -> Result<Owned<'a>, String> {
        if status == 0 {
            Ok(Owned { torch, handle })
        } else {
            Err("it made no tensor for gpulog's self-test".to_owned())
        }
    }

    /// The address of its `TensorImpl`.
    pub fn address(&self) -> usize {
        // SAFETY: a handle leads to an object of PyTorch's, which is no smaller than a word.
        unsafe { *self.handle }
    }
}

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        unsafe { (self.torch.functions.delete_tensor)(self.handle) };
    }
}

pub struct Sample<'a> {
    tensor: Owned<'a>,
    meta: Owned<'a>,
    /// Dropped last, since `tensor` refers to them.
    elements: Vec<f32>,
}

impl<'a> Sample<'a> {
    pub fn new(torch: &'a Libtorch) -> Result<Sample<'a>, String> {
        let (functions, mut elements, mut handle) = (&torch.functions, vec![0f32; STORED], null());
        let (data, sizes, strides) = (elements.as_mut_ptr().cast(), SIZES.as_ptr(), STRIDES.as_ptr());
        // SAFETY: both arrays have the stated length, and describe elements that outlive the tensor.
        let status = unsafe {
            let (dtype, device) = ((functions.float32)(), torch.devices.cpu.into());
            (functions.tensor_from_memory)(data, 2, sizes, strides, OFFSET, dtype, device, 0, &raw mut handle)
        };
        let tensor = Owned::made(torch, status, handle)?;
        Ok(Sample { tensor, meta: Owned::empty(torch, MANY_SIZES, MANY_STRIDES, torch.devices.meta)?, elements })
    }

    pub fn layout(&self, memory: &Memory) -> Result<TensorLayout, String> {
        let (tensor, torch) = (self.tensor.address(), self.tensor.torch);
        let (keys, own_keys) = keys(torch).ok_or_else(|| not_found("the dispatch keys"))?;
        let (dimensions, inline_dimensions) = self.geometry(memory).ok_or_else(|| not_found("a tensor's sizes"))?;
        let storage_offset = (dimensions..SEARCHED_WORDS)
            .find(|&offset| memory.has(tensor, offset, &[OFFSET, NUMEL]))
            .ok_or_else(|| not_found("a tensor's offset"))?;
        let [storage, data, storage_bytes, device] = self.storage(memory).ok_or_else(|| not_found("a storage"))?;
        Ok(TensorLayout {
            vtable: memory.word(tensor, 0).ok_or_else(|| not_found("a tensor"))?,
            key_set: memory.find(tensor, |set| set == own_keys).ok_or_else(|| not_found("a tensor's dispatch keys"))?,
            keys,
            dimensions,
            inline_dimensions,
            storage_offset,
            dtype: self.dtype(memory, storage_offset).ok_or_else(|| not_found("a tensor's dtype"))?,
            storage,
            data,
            storage_bytes,
            device,
        })
    }

    fn geometry(&self, memory: &Memory) -> Option<(usize, usize)> {
        let (tensor, meta) = (self.tensor.address(), self.meta.address());
        let dimensions = (0..SEARCHED_WORDS).find(|&offset| memory.has(tensor, offset, &[2, SIZES[0], SIZES[1]]))?;
        let inline = (2..MANY_SIZES.len()).find(|inline| memory.has(tensor, dimensions + 1 + inline, &STRIDES))?;
        let has_outline = memory.word(meta, dimensions)? == MANY_SIZES.len()
            && memory.has(memory.word(meta, dimensions + 1)?, 0, &[MANY_SIZES, MANY_STRIDES].concat());
        has_outline.then_some((dimensions, inline))
    }

    fn dtype(&self, memory: &Memory, after: usize) -> Option<usize> {
        let functions = &self.tensor.torch.functions;
        // SAFETY: both return a constant.
        let expected = unsafe { [(functions.float32)(), (functions.int64)()] }.map(|number| Some(number as u16));
        let at = |offset| [&self.tensor, &self.meta].map(|tensor| Some(memory.word(tensor.address(), offset)? as u16));
        (after..SEARCHED_WORDS).find(|&offset| at(offset) == expected)
    }

    fn storage(&self, memory: &Memory) -> Option<[usize; 4]> {
        let data_in =
            |storage| (1..8).find(|&offset| memory.word(storage, offset) == Some(self.elements.as_ptr().addr()));
        let storage = memory.find(self.tensor.address(), |storage| data_in(storage).is_some())?;
        let (own, meta) = (memory.word(self.tensor.address(), storage)?, memory.word(self.meta.address(), storage)?);
        let last: i64 = MANY_SIZES.iter().zip(MANY_STRIDES).map(|(size, stride)| (size - 1) * stride).sum();
        let (data, bytes) =
            (data_in(own)?, memory.find(meta, |bytes| bytes == (last as usize + 1) * size_of::<i64>())?);
        // Neither device has an index, which is then -1.
        let devices = &self.tensor.torch.devices;
        let expected = [devices.cpu, devices.meta].map(|kind| Some(u16::from_le_bytes([kind, u8::MAX])));
        let at = |offset| [own, meta].map(|storage| Some(memory.word(storage, offset)? as u16));
        Some([storage, data, bytes, (data..bytes).find(|&offset| at(offset) == expected)?])
    }
}

/// The bits, and the set of an ordinary tensor on the CPU. The backends come first, and `Meta` is the last of them.
fn keys(torch: &Libtorch) -> Option<(Keys, usize)> {
    // SAFETY: both functions return a constant text, also for a number that they don't know.
    let backend = |name: &CStr| (1..32).find(|&n| unsafe { CStr::from_ptr((torch.functions.backend_name)(n)) } == name);
    let backends = u16::from(backend(c"MetaBit")?);
    let key = |name: &CStr| {
        // SAFETY: these numbers are keys that have a bit, or the first of those that follow them.
        let number = (1..=64 - backends).find(|&n| unsafe { CStr::from_ptr((torch.functions.key_name)(n)) } == name);
        Some(1usize << (backends + number? - 1))
    };
    let (cpu, cuda, dense) = (1 << (backend(c"CPUBit")? - 1), 1 << (backend(c"CUDABit")? - 1), key(c"Dense")?);
    let usual = key(c"ADInplaceOrView")? | key(c"AutogradFunctionality")? | key(c"AutocastCPU")?;
    let harmless = usual | key(c"AutocastCUDA")? | key(c"Named").unwrap_or(0);
    Some((Keys { cpu, cuda, dense, harmless }, cpu | dense | usual))
}
