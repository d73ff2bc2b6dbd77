//! A `Logger` with its insides within reach, and sites that take any words.

use crate::warp::Lanes;
use gpulog_decode::build::{Descriptor, Field, Leaf, Type};
use gpulog_device::encode::{Encode, Site, Words};
use gpulog_device::writer;
use gpulog_host::driver::modules::{Owner, Symbols};
use gpulog_host::logger::builder::{Tables, with_tables};
use gpulog_host::{Builder, Logger, Subscription};
use gpulog_log::ring::region::Region;
use gpulog_log::{Error, Event, Lost, Message, MessageExt};
use gpulog_protocol::file::Geometry;
use gpulog_protocol::{WIRE_VERSION, site};
use proptest::test_runner::{Config, RngSeed};
use std::sync::atomic::{AtomicU64, Ordering};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x6770_756c), failure_persistence: None, ..Config::default() }
}

/// Attaches words that stand for a module: its link, then its gate. Returns the link's address.
///
/// # Safety
/// They must stay until they are detached, or the `Logger` has ended.
pub unsafe fn attach(log: &Logger, module: &[AtomicU64]) -> Result<u64, Error> {
    let link = module.as_ptr().expose_provenance() as u64;
    // SAFETY: the caller keeps the words until they are detached.
    unsafe {
        gpulog_host::logger::core_of(log).attach_symbols(Symbols { link, gate: link + 16, owner: Owner::Program })
    }?;
    Ok(link)
}

pub struct Rig {
    pub log: Logger,
    pub events: Subscription,
    pub control: u64,
    pub file: Region,
    pub geometry: Geometry,
    _folder: tempfile::TempDir,
}

impl Rig {
    pub fn new(ring_cells: u64, configure: impl FnOnce(Builder) -> Builder) -> Rig {
        let (folder, geometry) =
            (tempfile::tempdir().unwrap(), Geometry { site_bytes: 16_384, marks: 4, slots: 4, ring_cells });
        let builder = Logger::builder().console(false).filter("trace").dir(folder.path()).capacity(ring_cells * 16);
        let log = configure(with_tables(
            builder,
            Tables { site_bytes: geometry.site_bytes, marks: geometry.marks, slots: geometry.slots },
        ))
        .cpu()
        .unwrap();
        let module = [WIRE_VERSION.into(), 0, 0, 0, 0].map(AtomicU64::new);
        // SAFETY: it is detached before it goes.
        let link = unsafe { attach(&log, &module) }.unwrap();
        let control = module[1].load(Ordering::Relaxed);
        gpulog_host::logger::core_of(&log).detach_symbols(link).unwrap();
        let file = std::fs::OpenOptions::new().read(true).write(true).open(log.path().unwrap()).unwrap();
        let file = Region::new(memmap2::MmapRaw::map_raw(&file).unwrap());
        Rig { events: log.subscribe(), log, control, file, geometry, _folder: folder }
    }

    /// One lane sends these words.
    pub fn send(&self, site: Site, words: &[u32]) {
        Lanes::new(self.control, 1).run(|lane| writer::write(lane, site, &Raw(words)));
    }

    pub fn flush(&mut self) -> (Vec<Message>, Vec<Lost>) {
        self.log.flush().unwrap();
        self.take()
    }

    pub fn take(&mut self) -> (Vec<Message>, Vec<Lost>) {
        let (mut messages, mut losses) = (Vec::new(), Vec::new());
        while let Some(event) = self.events.try_recv() {
            match event {
                Event::Message(message) => messages.push(message),
                Event::Lost(lost) => losses.push(lost),
                _ => {}
            }
        }
        (messages, losses)
    }
}

pub struct Raw<'a>(pub &'a [u32]);

impl Encode for Raw<'_> {
    fn words(&self) -> u32 {
        self.0.len() as u32
    }

    fn encode<W: Words>(&self, out: &mut W) {
        self.0.iter().for_each(|&word| out.put(word));
    }
}

pub fn site_of(descriptor: Descriptor) -> Site {
    let mut bytes = descriptor.to_bytes();
    let (id, length) = (site::id(&bytes), bytes.len());
    bytes.resize(length.next_multiple_of(4), 0);
    let words = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    Site {
        id,
        entry: [id as u32, (id >> 32) as u32, length as u32].into_iter().chain(words).collect::<Vec<_>>().leak(),
    }
}

/// A site at `line` that shows its first word.
pub fn site_at(line: u32, level: site::Level) -> Site {
    site_of(Descriptor { line, level, ..Descriptor::new("{}", &[Field("", Type::Leaf(Leaf::U32))]) })
}

/// Whether `message` holds these words, and zeros up to the end of its last cell.
pub fn holds(message: &Message, words: &[u32]) -> bool {
    let mut padded = words.to_vec();
    padded.resize(words.len().next_multiple_of(3), 0);
    message.words() == padded
}
