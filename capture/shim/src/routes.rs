//! What each thread remembers of its launches, so that one like an earlier one is looked up with no lock.

use crate::followed::Followed;
use crate::kernels::Kernel;
use foldhash::HashMap;
use gpulog_process::per_thread::PerThread;
use gpulog_trail::Work;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// A program can make streams without end, so past this many routes a thread forgets them all.
const MAX_ROUTES: usize = 16_384;

/// A stream whose launches are noted.
pub struct FollowedStream {
    /// The driver's.
    pub id: u64,
    /// Whether it and its context's legacy default stream wait for each other.
    pub is_blocking: bool,
    pub followed: Arc<Followed>,
}

/// Where a launch is noted and, if it is a kernel's, as what.
pub struct Route {
    pub stream: FollowedStream,
    pub work: Work,
    pub kernel: Arc<Kernel>,
    /// That kernel's, worked out once.
    pub argument_words: Option<usize>,
}

/// A launch's handles.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    pub stream: usize,
    /// The current context, if the stream is a default one.
    pub context: usize,
    /// Zero for anything but a kernel.
    pub function: usize,
}

/// The time between two calls of [`forget_all`]. Take it before a route is worked out.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Generation(u64);

#[derive(Default)]
struct Remembered {
    generation: Generation,
    routes: HashMap<Key, Rc<Route>>,
}

static GENERATION: AtomicU64 = AtomicU64::new(0);
static REMEMBERED: PerThread<Remembered> = PerThread::new();

/// Makes every thread forget. Call it once all that routes are made from is forgotten.
pub fn forget_all() {
    GENERATION.fetch_add(1, Release);
}

impl Generation {
    #[inline]
    pub fn now() -> Generation {
        Generation(GENERATION.load(Acquire))
    }

    #[inline(always)]
    pub fn recall(self, key: Key) -> Option<Rc<Route>> {
        REMEMBERED
            .with(|Remembered { generation, routes }| routes.get(&key).filter(|_| *generation == self).cloned())?
    }

    pub fn remember(self, key: Key, route: Rc<Route>) {
        REMEMBERED.with(|Remembered { generation, routes }| {
            if std::mem::replace(generation, self) != self || routes.len() >= MAX_ROUTES {
                routes.clear();
            }
            routes.insert(key, route);
        });
    }
}
