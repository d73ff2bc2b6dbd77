//! Recognizing a native stack that was unwound before, by reading the same words again.
//!
//! The earlier walks form a tree: all read the same first word, and those that found the same value there read the same
//! second word. So a word is compared only if a real walk would read it now, and what a returned call has left on the
//! stack can't mislead. The words of a branch lie in a row, and their loads do not wait for each other.

use crate::memory::{LiveStack, Slot};
use crate::unwind::Read;
use foldhash::HashMap;

/// It lies past the end of any stack that is read, and its value is the number of the walk that ends there.
const END: Slot = Slot { offset: u32::MAX, is_pointer: false };

#[derive(Debug, Default)]
pub struct WalkTree {
    /// Each branch's reads in a row, and then its end.
    reads: Vec<Read>,
    /// Where to go on if the read with this index finds this other value.
    branches: HashMap<(usize, usize), usize>,
}

impl WalkTree {
    /// How many words it holds.
    pub fn size(&self) -> usize {
        self.reads.len()
    }

    #[inline]
    fn after(&self, index: usize, found: usize) -> Option<usize> {
        if found == self.reads[index].value { Some(index + 1) } else { self.branches.get(&(index, found)).copied() }
    }

    /// The number of the walk that this stack would repeat.
    #[inline]
    pub fn find(&self, memory: LiveStack) -> Option<usize> {
        let mut index = 0;
        loop {
            let Read { slot, value } = *self.reads.get(index)?;
            if slot.offset == END.offset {
                return Some(value);
            }
            index = self.after(index, memory.read(slot)?)?;
        }
    }

    fn append(&mut self, reads: &[Read], number: usize) {
        self.reads.extend(reads);
        self.reads.push(Read { slot: END, value: number });
    }

    /// Adds a walk. If that contradicts the earlier ones, a library was replaced, and they are forgotten.
    pub fn insert(&mut self, reads: &[Read], number: usize) {
        let mut index = 0;
        for (done, read) in reads.iter().enumerate() {
            if self.reads.get(index).is_none_or(|known| known.slot != read.slot) {
                break;
            }
            let Some(next) = self.after(index, read.value) else {
                self.branches.insert((index, read.value), self.reads.len());
                return self.append(&reads[done + 1..], number);
            };
            index = next;
        }
        *self = WalkTree::default();
        self.append(reads, number);
    }
}

/// Whether a walk of this stack would make exactly these reads, which are those of a whole earlier walk.
#[inline]
pub fn repeats(memory: LiveStack, reads: &[Read]) -> bool {
    reads.iter().all(|read| memory.read(read.slot) == Some(read.value))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Like a walk, it reads a word, and that word says where to read next.
    fn walk(words: &[usize]) -> Vec<Read> {
        let places =
            std::iter::successors(Some(0), |&place| Some(place + words[place]).filter(|&next| next < words.len()));
        places
            .map(|place| Read { slot: Slot { offset: place as u32 * 8, is_pointer: false }, value: words[place] })
            .collect()
    }

    #[test]
    fn a_stack_is_recognized_exactly_if_a_walk_would_read_the_same() {
        let (mut tree, mut walks, mut random) = (WalkTree::default(), Vec::new(), fastrand::Rng::with_seed(1));
        for _ in 0..5_000 {
            let words = [(); 10].map(|()| random.usize(1..=3));
            let start = words.as_ptr().expose_provenance();
            // SAFETY: the array stands for the stack, and outlives its use.
            let memory = unsafe { LiveStack::new(start, &(start..start + size_of_val(&words))) }.unwrap();
            let values: Vec<usize> = walk(&words).iter().map(|read| read.value).collect();
            let known = walks.iter().position(|earlier| *earlier == values);
            assert_eq!(tree.find(memory), known);
            if known.is_none() {
                tree.insert(&walk(&words), walks.len());
                walks.push(values);
            }
        }
        assert!((100..1_000).contains(&walks.len()), "{}", walks.len());
    }
}
