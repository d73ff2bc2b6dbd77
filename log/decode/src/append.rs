//! Where the fast path writes its text: straight to a `Vec`, or through a buffer when it writes many lines at once.

/// A place that text is appended to.
pub trait Append {
    /// Appends the first `length` of `bytes`. A copy of fixed size is one store, where a variable one is a call.
    fn put_first<const N: usize>(&mut self, bytes: [u8; N], length: usize);

    /// Appends all of `bytes`.
    fn put(&mut self, bytes: &[u8]);

    /// All the text so far, for code that needs a `Vec`.
    fn as_vec(&mut self) -> &mut Vec<u8>;
}

impl Append for Vec<u8> {
    #[inline(always)]
    fn put_first<const N: usize>(&mut self, bytes: [u8; N], length: usize) {
        let end = self.len() + length;
        self.extend_from_slice(&bytes);
        self.truncate(end);
    }

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    #[inline(always)]
    fn as_vec(&mut self) -> &mut Vec<u8> {
        self
    }
}

const BUFFER_BYTES: usize = 2048;

/// The memory of a [`Buffered`]. Keep it for the next one, since it takes time to clear.
#[derive(Clone, Debug)]
pub struct Buffer([u8; BUFFER_BYTES]);

impl Default for Buffer {
    fn default() -> Buffer {
        Buffer([0; BUFFER_BYTES])
    }
}

/// Appends to a `Vec` through a [`Buffer`]. The text is complete only after [`as_vec`](Append::as_vec).
///
/// A `Vec`'s length, capacity and address are read from memory again after each store to its bytes. This length stays
/// in a register, provided that every function that takes the `Buffered` is inlined.
#[derive(Debug)]
pub struct Buffered<'a> {
    buffer: &'a mut [u8; BUFFER_BYTES],
    length: usize,
    out: &'a mut Vec<u8>,
}

impl<'a> Buffered<'a> {
    /// What is appended goes after the text that `out` has.
    #[inline(always)]
    pub fn new(Buffer(buffer): &'a mut Buffer, out: &'a mut Vec<u8>) -> Buffered<'a> {
        Buffered { buffer, length: 0, out }
    }
}

#[cold]
#[inline(never)]
fn flush(held: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(held);
}

impl Append for Buffered<'_> {
    #[inline(always)]
    fn put_first<const N: usize>(&mut self, bytes: [u8; N], length: usize) {
        if self.length > BUFFER_BYTES - N {
            self.as_vec();
        }
        self.buffer[self.length..][..N].copy_from_slice(&bytes);
        self.length += length;
    }

    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        match self.buffer[self.length..].get_mut(..bytes.len()) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.length += bytes.len();
            }
            None => self.as_vec().extend_from_slice(bytes),
        }
    }

    #[inline(always)]
    fn as_vec(&mut self) -> &mut Vec<u8> {
        flush(&self.buffer[..self.length], self.out);
        self.length = 0;
        self.out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write_pieces(out: &mut impl Append, seed: u64) -> Vec<u8> {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..2_000 {
            let (byte, size) = (random.u8(..), random.usize(..));
            match random.u32(..100) {
                0 => out.as_vec().push(byte),
                1 => out.put(&vec![byte; size % (2 * BUFFER_BYTES)]),
                2..30 => out.put(&vec![byte; size % 40]),
                30..60 => out.put_first([byte; 48], size % 49),
                _ => out.put_first(random.u64(..).to_be_bytes(), size % 9),
            }
        }
        out.as_vec().clone()
    }

    #[test]
    fn a_buffer_does_not_change_the_text() {
        let mut buffer = Buffer::default();
        for seed in 0..20 {
            let (mut direct, mut through) = (b"before".to_vec(), b"before".to_vec());
            assert_eq!(
                write_pieces(&mut Buffered::new(&mut buffer, &mut through), seed),
                write_pieces(&mut direct, seed)
            );
        }
    }
}
