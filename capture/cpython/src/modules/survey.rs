//! Reading the hierarchy from Python's objects, with the GIL, and knowing without the GIL whether it still holds.

use super::hierarchy::{Hierarchy, Holder};
use super::running::module_class;
use crate::api::{Api, Object};
use crate::interpreter::Interpreter;
use crate::layout::{OBJECT_REFERENCES, OBJECT_TYPE, WEAK_REFERENT};
use crate::memory::{Direct, Memory};
use crate::objects;
use foldhash::HashMap;
use std::ffi::c_int;
use std::ptr::{null, with_exposed_provenance_mut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

/// Modules past this many have no path of their own.
const MAX_MODULES: usize = 256 << 10;
/// Past this many outermost modules, the oldest is forgotten until it runs again.
const MAX_ROOTS: usize = 1024;
/// Where Python can't tell of changes, a survey is trusted for this long, or for a hundred times what it has taken.
const SHELF_LIFE: Duration = Duration::from_secs(1);

/// How often the `_modules` of a surveyed module has changed, or been freed.
static CHANGES: AtomicU64 = AtomicU64::new(0);
/// The ID of the dict watcher that counts those, once Python has given one. Changed only with the GIL held.
static WATCHER: AtomicI32 = AtomicI32::new(-1);

/// How long a survey holds.
#[derive(Clone, Copy, Default)]
enum Validity {
    #[default]
    Never,
    /// While [`CHANGES`] has this value.
    Unchanged(u64),
    /// Before 3.12, or if other libraries have taken all dict watchers.
    Until(Instant),
}

/// The modules under those that have been seen outermost. It keeps none of them alive.
#[derive(Default)]
pub struct Survey {
    pub hierarchy: Hierarchy,
    /// A weak reference to each, which this owns.
    weak: HashMap<Object, Object>,
    roots: Vec<Object>,
    validity: Validity,
}

extern "C" fn count_change(_event: c_int, _dict: Object, _key: Object, _value: Object) -> c_int {
    CHANGES.fetch_add(1, Relaxed);
    0
}

/// Its unsafe methods must be called with the GIL held, and with live objects. None runs code of the program's.
struct Reader<'a> {
    interpreter: &'a Interpreter,
    api: &'a Api,
    is_all_watched: bool,
}

impl Reader<'_> {
    /// Whether its changes are counted from now on.
    unsafe fn watch(&self, dict: Object) -> bool {
        let (Some(add_watcher), Some(watch)) = (self.api.add_dict_watcher, self.api.watch_dict) else { return false };
        // SAFETY: the caller holds the GIL, and `watch` is given only an ID that Python has made.
        unsafe {
            if WATCHER.load(Relaxed) < 0 {
                WATCHER.store(add_watcher(count_change), Relaxed);
            }
            let is_watched = WATCHER.load(Relaxed) >= 0 && watch(WATCHER.load(Relaxed), dict) == 0;
            (self.api.clear_error)();
            is_watched
        }
    }

    /// The modules that one holds, with their names.
    unsafe fn children(&mut self, module: Object) -> Vec<(String, Object)> {
        let (api, mut children) = (self.api, Vec::new());
        // SAFETY: the module keeps its attributes alive, since no code runs that could change them. Each object's type
        // is checked before it is read as one.
        unsafe {
            let memory = Direct::new();
            let is_a =
                |object, class| memory.word(object, OBJECT_TYPE).is_some_and(|own| (api.is_subtype)(own, class) != 0);
            let attributes = (api.instance_dict)(module, null());
            if attributes == 0 {
                (api.clear_error)();
                return children;
            }
            let held = (api.dict_get)(attributes, c"_modules".as_ptr());
            (api.decref)(attributes);
            // That of a TorchScript module is no dict.
            if held == 0 || !is_a(held, api.dict_type) {
                return children;
            }
            self.is_all_watched = self.is_all_watched && self.watch(held);
            let (mut position, mut name, mut child) = (0, 0, 0);
            while (api.dict_next)(held, &raw mut position, &raw mut name, &raw mut child) != 0 {
                if is_a(name, api.string_type) && module_class(self.interpreter, &memory, child).is_some() {
                    children.extend(objects::text(&memory, &self.interpreter.layout, name).map(|name| (name, child)));
                }
            }
        }
        children
    }

    unsafe fn read(&mut self, roots: Vec<Object>) -> Survey {
        let (began, mut pending) = (Instant::now(), roots.clone());
        let mut survey = Survey { roots, ..Survey::default() };
        while let Some(module) = pending.pop().filter(|_| survey.weak.len() < MAX_MODULES) {
            if survey.weak.contains_key(&module) {
                continue;
            }
            // SAFETY: the caller holds the GIL, and the module is a root or is held by one.
            unsafe {
                let weak = (self.api.new_weak_reference)(module, 0);
                if weak == 0 {
                    (self.api.clear_error)();
                    continue;
                }
                survey.weak.insert(module, weak);
                for (name, child) in self.children(module) {
                    survey.hierarchy.0.entry(child).or_default().push(Holder { module, name });
                    pending.push(child);
                }
            }
        }
        survey.validity = match self.is_all_watched {
            true => Validity::Unchanged(CHANGES.load(Relaxed)),
            false => Validity::Until(Instant::now() + SHELF_LIFE.max(began.elapsed() * 100)),
        };
        survey
    }
}

impl Survey {
    /// Whether the modules that it has are still held as it says.
    #[inline]
    pub fn is_current(&self) -> bool {
        match self.validity {
            Validity::Never => false,
            Validity::Unchanged(changes) => changes == CHANGES.load(Relaxed),
            Validity::Until(expiry) => Instant::now() < expiry,
        }
    }

    /// Whether it has the object that lies at this address now, and not one that was freed there.
    #[inline]
    pub fn has(&self, object: Object) -> bool {
        self.weak.get(&object).is_some_and(|&weak| {
            // SAFETY: this owns the weak reference, whose field Python changes by one aligned store, before it frees
            // the referent.
            unsafe { AtomicUsize::from_ptr(with_exposed_provenance_mut(weak + WEAK_REFERENT)) }.load(Relaxed) == object
        })
    }

    /// Reads everything again, with one more root.
    ///
    /// # Safety
    /// The caller must hold the GIL, and `root` must be alive.
    pub unsafe fn renew(&mut self, interpreter: &Interpreter, api: &Api, root: Object) {
        // SAFETY: an old root is used only if it has not been freed, and is not being freed. The weak references are
        // this survey's own, and have no callbacks.
        unsafe {
            let is_alive = |old: Object| self.has(old) && Direct::new().int(old, OBJECT_REFERENCES) != Some(0);
            let newest = self.roots.iter().skip(self.roots.len().saturating_sub(MAX_ROOTS - 1));
            let roots = newest.copied().filter(|&old| old != root && is_alive(old)).chain([root]).collect();

            // A collection would run finalizers. And the caller may be raising an exception.
            let was_collecting = (api.disable_gc)() != 0;
            let [mut class, mut exception, mut traceback] = [0; 3];
            (api.fetch_error)(&raw mut class, &raw mut exception, &raw mut traceback);
            let old = std::mem::replace(self, Reader { interpreter, api, is_all_watched: true }.read(roots));
            old.weak.into_values().for_each(|weak| (api.decref)(weak));
            (api.restore_error)(class, exception, traceback);
            if was_collecting {
                (api.enable_gc)();
            }
        }
    }
}
