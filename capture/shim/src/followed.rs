//! A context whose launches are noted, and what its trail calls their kernels and callers.

use crate::callers::Caller;
use crate::finishes::Finishes;
use crate::graphs::Contents;
use crate::kernels::Kernel;
use foldhash::HashMap;
use gpulog_capture::cuda::Object;
use gpulog_host::process::sync::Mutex;
use gpulog_host::ring::trail::writer::{Prints, Text, TrailWriter, Work};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// A graph's symbols are listed up to this many bytes.
const MAX_GRAPH_SYMBOLS: usize = 24 << 10;

pub struct Followed {
    pub trail: Arc<TrailWriter>,
    pub finishes: Arc<Finishes>,
    /// Whether a launch has given a fault, so that no later one runs.
    pub has_faulted: AtomicBool,
    /// By handle, with what each had in it then.
    graphs: Mutex<HashMap<usize, (Contents, Work)>>,
    callers: Mutex<HashMap<Caller, Text>>,
}

impl Followed {
    pub fn new(finishes: Arc<Finishes>) -> Arc<Followed> {
        let (graphs, callers, has_faulted) = Default::default();
        Arc::new(Followed { trail: Arc::clone(finishes.trail()), finishes, graphs, callers, has_faulted })
    }

    /// This thread's.
    pub fn caller(&self) -> Text {
        let caller = Caller::current();
        *self.callers.lock().entry(caller).or_insert_with(|| self.trail.text(&caller.words()))
    }

    pub fn kernel_work(&self, kernel: Arc<Kernel>) -> Work {
        let (kernels, can_fail) = (self.trail.symbol(&kernel.symbol), kernel.can_fail);
        Work { kernels, is_graph: false, can_fail, prints: self.prints(&[kernel]) }
    }

    /// For a graph that has these contents now.
    pub fn graph_work(&self, handle: Object, contents: Contents) -> Work {
        let mut graphs = self.graphs.lock();
        match graphs.get(&handle.addr()) {
            Some((known, work)) if Arc::ptr_eq(known, &contents) => *work,
            _ => {
                let work = self.list(&contents);
                graphs.insert(handle.addr(), (contents, work));
                work
            }
        }
    }

    fn list(&self, contents: &[Arc<Kernel>]) -> Work {
        let mut bytes = 0;
        let listed = contents.iter().take_while(|kernel| {
            bytes += kernel.symbol.len() + 1;
            bytes <= MAX_GRAPH_SYMBOLS
        });
        let mut symbols: Vec<&str> = listed.map(|kernel| &*kernel.symbol).collect();
        symbols.extend((symbols.len() < contents.len()).then_some(""));
        let (kernels, can_fail) = (self.trail.text(&symbols.join("\n")), contents.iter().any(|kernel| kernel.can_fail));
        Work { kernels, is_graph: true, can_fail, prints: self.prints(contents) }
    }

    fn prints(&self, kernels: &[Arc<Kernel>]) -> Prints {
        match kernels.iter().filter(|kernel| kernel.prints).collect::<Vec<_>>()[..] {
            [] => Prints::Nothing,
            [only] => Prints::As(self.trail.symbol(&only.symbol)),
            _ => Prints::Unnamed,
        }
    }
}
