//! The driver's handles. Each has the layout of its C type, so it can stand in the signature of a C function.
//! No handle owns its object.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{null_mut, without_provenance_mut};

/// A pointer or a handle that is only compared or passed on, and so promises nothing.
pub type Opaque = *mut c_void;

/// A `CUdevice`, which is a GPU's ordinal. The driver refuses an ordinal that has no GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Device(pub c_int);

/// A `CUdeviceptr`. Like a raw pointer, it does not promise that anything is there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct DevicePtr(pub u64);

macro_rules! handles {
    ($($name:ident = $c_name:literal,)*) => {$(
        #[doc = concat!("A `", $c_name, "` that the driver may be given during `'a`. It may be null.")]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[repr(transparent)]
        pub struct $name<'a>(Opaque, PhantomData<&'a ()>);

        // SAFETY: only the driver follows the pointer, and the driver takes its handles from any thread.
        unsafe impl Send for $name<'_> {}
        // SAFETY: a shared reference allows only a copy of the handle, which is `Send`.
        unsafe impl Sync for $name<'_> {}

        impl<'a> $name<'a> {
            /// The null handle.
            pub const NULL: Self = Self(null_mut(), PhantomData);

            /// # Safety
            /// The handle must be null, or stay valid for as long as the result or any copy of it is used.
            pub unsafe fn from_raw(handle: Opaque) -> Self {
                Self(handle, PhantomData)
            }

            /// The handle, with no promise.
            pub fn as_raw(self) -> Opaque {
                self.0
            }

            /// The handle as a key. Once its object is destroyed, the driver may give another the same address.
            #[inline]
            pub fn addr(self) -> usize {
                self.0.addr()
            }

            /// `None` for the null handle.
            #[inline]
            pub fn non_null(self) -> Option<Self> {
                (!self.0.is_null()).then_some(self)
            }
        }
    )*};
}

handles! {
    Context = "CUcontext",
    Stream = "CUstream",
    Event = "CUevent",
    Module = "CUmodule",
    Library = "CUlibrary",
    Function = "CUfunction",
    Kernel = "CUkernel",
    Graph = "CUgraph",
    GraphNode = "CUgraphNode",
}

impl Stream<'static> {
    /// `CU_STREAM_LEGACY`: the default stream of the current context.
    pub const LEGACY: Self = Stream(without_provenance_mut(1), PhantomData);
    /// `CU_STREAM_PER_THREAD`: this thread's own default stream in the current context.
    pub const PER_THREAD: Self = Stream(without_provenance_mut(2), PhantomData);
}

impl<'a> Function<'a> {
    /// A launch takes a `CUkernel` in the place of a `CUfunction`. The driver tells them apart, and refuses a call that
    /// is given the wrong kind.
    pub fn as_kernel(self) -> Kernel<'a> {
        Kernel(self.0, PhantomData)
    }
}

impl<'a> Kernel<'a> {
    /// The reverse of [`Function::as_kernel`].
    pub fn as_function(self) -> Function<'a> {
        Function(self.0, PhantomData)
    }
}
