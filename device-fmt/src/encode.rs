//! What a macro hands to the writer: its site, and its arguments as words.

/// A site, as it stands in the module.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// The hash of its descriptor, here too so that the writer need not load it.
    pub id: u64,
    /// Its entry, as `gpulog_protocol::site` lays it out, with any spare words behind.
    pub entry: &'static [u32],
}

/// Takes the words of a message, in order.
pub trait Words {
    /// Takes the next word.
    fn put(&mut self, word: u32);
}

/// The arguments of one message. The writer calls `words` first, and `encode` while it holds space in the ring. So
/// `encode` may run no code of the user's that `words` has not run already.
pub trait Encode {
    /// How many words `encode` gives, saturating.
    fn words(&self) -> u32;

    /// Gives the words.
    fn encode<W: Words>(&self, out: &mut W);
}
