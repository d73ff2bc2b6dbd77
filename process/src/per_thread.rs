//! Statics of which each thread has its own.
//!
//! They are no `thread_local!`: to register that one's destructor takes the loader's lock, whose holder may be waiting
//! for this thread.

use std::cell::RefCell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::OnceLock;

/// See the module. A thread's value starts as the default, and is dropped when the thread ends.
#[derive(Debug)]
pub struct PerThread<T> {
    /// `None` if the process has used up its keys.
    key: OnceLock<Option<libc::pthread_key_t>>,
    value: PhantomData<fn() -> T>,
}

impl<T: Default> PerThread<T> {
    /// No thread has one yet.
    #[expect(clippy::new_without_default, reason = "it is only ever a static")]
    pub const fn new() -> PerThread<T> {
        PerThread { key: OnceLock::new(), value: PhantomData }
    }

    unsafe extern "C" fn free(value: *mut c_void) {
        // SAFETY: the key holds only the box that `add` makes, and the C library calls this once, as its thread ends.
        drop(unsafe { Box::from_raw(value.cast::<RefCell<T>>()) });
    }

    fn new_key() -> Option<libc::pthread_key_t> {
        let mut key = 0;
        // SAFETY: the destructor takes what `add` stores.
        (unsafe { libc::pthread_key_create(&raw mut key, Some(Self::free)) } == 0).then_some(key)
    }

    #[cold]
    fn add(key: libc::pthread_key_t) -> *mut c_void {
        // SAFETY: the key is valid, and this thread has no value under it.
        unsafe {
            libc::pthread_setspecific(key, Box::into_raw(Box::<RefCell<T>>::default()).cast());
            libc::pthread_getspecific(key)
        }
    }

    /// Calls `work` with this thread's value. `None` if it can have none, or is using it already.
    #[inline(always)]
    pub fn with<R>(&'static self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        let key = (*self.key.get_or_init(Self::new_key))?;
        // SAFETY: the key holds null or this thread's box, which stays until the thread ends.
        let value = unsafe {
            let found = libc::pthread_getspecific(key);
            if found.is_null() { Self::add(key) } else { found }.cast::<RefCell<T>>().as_ref()?
        };
        Some(work(&mut *value.try_borrow_mut().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::Arc;

    #[test]
    fn each_thread_has_its_own_until_it_ends() {
        static HELD: PerThread<Option<Arc<()>>> = PerThread::new();
        let shared = Arc::new(());
        let copy = Arc::clone(&shared);
        std::thread::spawn(|| HELD.with(|held| *held = Some(copy)).unwrap()).join().unwrap();
        assert_eq!(Arc::strong_count(&shared), 1);
        assert_eq!(HELD.with(|held| (held.is_none(), HELD.with(|_| ()))), Some((true, None)));
    }
}
