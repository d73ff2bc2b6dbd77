//! Searching objects whose layout is unknown. Every read goes through the kernel, so none can fault.

use crate::layout::IValue;
use gpulog_process::memory::ProcessMemory;

const WORD: usize = size_of::<usize>();
/// How far each object is searched. A record has about 45 words, and a tensor about 25.
pub const SEARCHED_WORDS: usize = 96;

pub fn not_found(what: &str) -> String {
    format!("gpulog's self-test could not find {what}")
}

pub struct Memory(ProcessMemory);

impl Memory {
    pub fn new() -> Result<Memory, String> {
        let memory = Memory(ProcessMemory::own());
        match memory.word((&raw const memory).expose_provenance(), 0) {
            Some(_) => Ok(memory),
            None => Err("gpulog's self-test may use neither /proc/self/mem nor process_vm_readv".to_owned()),
        }
    }

    pub fn word(&self, object: usize, offset: usize) -> Option<usize> {
        Some(usize::from_ne_bytes(self.0.read(object.checked_add(offset * WORD)?, WORD)?.try_into().ok()?))
    }

    /// Whether these words lie at the offset.
    pub fn has(&self, object: usize, offset: usize, words: &[i64]) -> bool {
        (offset..).zip(words).all(|(offset, &word)| self.word(object, offset) == Some(word as usize))
    }

    /// The first offset in `object` whose word passes the test.
    pub fn find(&self, object: usize, test: impl Fn(usize) -> bool) -> Option<usize> {
        (0..SEARCHED_WORDS).find(|&offset| self.word(object, offset).is_some_and(&test))
    }

    fn values<const N: usize>(&self, start: usize) -> Option<[IValue; N]> {
        let value = |n| Some(IValue { payload: self.word(start, 2 * n)?, tag: self.word(start, 2 * n + 1)? as u32 });
        (0..N).map(value).collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    /// The values of the `ArrayRef` at this offset, if it has `N`.
    pub fn array<const N: usize>(&self, object: usize, offset: usize) -> Option<[IValue; N]> {
        self.values(self.word(object, offset).filter(|_| self.word(object, offset + 1) == Some(N))?)
    }

    /// The same for a `std::vector`.
    pub fn vector<const N: usize>(&self, object: usize, offset: usize) -> Option<[IValue; N]> {
        let (start, end) = (self.word(object, offset)?, self.word(object, offset + 1)?);
        if end.wrapping_sub(start) == N * size_of::<IValue>() { self.values(start) } else { None }
    }
}
