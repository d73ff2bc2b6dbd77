//! Attaching a module before its first launch in each context. One that this misses calls the vendor's functions.

use crate::contexts::Contexts;
use crate::handles::Link;
use crate::kernels::Kernel;
use crate::loads::Loads;
use crate::streams::{current_context, in_context, leaving_captures_intact};
use foldhash::HashMap;
use gpulog_capture::cuda::Object;
use gpulog_process::sync::Mutex;
use std::ptr::null_mut;
use std::sync::Arc;

/// A function, and where it is to run.
#[derive(Clone, Copy)]
pub struct Target {
    /// A `CUfunction` or a `CUkernel`, or null.
    pub function: Object,
    /// Null stands for the current one.
    pub context: Object,
}

impl Target {
    pub const NONE: Target = Target { function: null_mut(), context: null_mut() };
}

#[derive(Default)]
pub struct Launches {
    /// By context and function: those that need nothing more.
    ready: Mutex<HashMap<(usize, usize), Arc<Kernel>>>,
    /// By context and module: the links of those that are attached.
    attached: Mutex<HashMap<(usize, usize), Vec<Link>>>,
}

impl Launches {
    /// Attaches a function's module, and says what the function is. `None` if its module can't be had now.
    ///
    /// # Safety
    /// The target's handles must be valid.
    pub unsafe fn prepare(&self, target: Target, loads: &Loads, contexts: &Contexts) -> Option<Arc<Kernel>> {
        let context = if target.context.is_null() { current_context() } else { target.context };
        if target.function.is_null() || context.is_null() {
            return None;
        }
        let key = (context.addr(), target.function.addr());
        if let Some(known) = self.ready.lock().get(&key) {
            return Some(Arc::clone(known));
        }
        loads.note_launch();
        // With no lock held: the driver may load the module now, and wait for kernels to do that.
        // SAFETY: the caller's promise.
        let loaded = leaving_captures_intact(|| unsafe { loads.handles.resolve(target.function, context) })?;
        let module_key = (context.addr(), loaded.module.addr());
        let known_links = self.attached.lock().get(&module_key).cloned();
        let links = match known_links {
            Some(links) => links,
            // SAFETY: the program keeps the module of a function that it is about to launch.
            None => unsafe {
                let links =
                    in_context(context, || leaving_captures_intact(|| loaded.image.links_in(loaded.module))).ok()?;
                links.iter().for_each(|&link| contexts.attach(context, link));
                self.attached.lock().insert(module_key, links.clone());
                links
            },
        };
        let kernel = Arc::new(Kernel::of(&loaded, &links));
        self.ready.lock().insert(key, Arc::clone(&kernel));
        Some(kernel)
    }

    /// Handles are about to be used again for other functions.
    pub fn forget_all(&self) {
        self.ready.lock().clear();
        self.attached.lock().clear();
    }
}
