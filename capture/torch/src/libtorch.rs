//! The functions that libtorch exports, with those of the C++ library that it uses.
//!
//! No C++ exception may reach Rust. The `aoti_torch_` functions catch their own, and the others throw none, unless the
//! heap is used up.

use crate::value::Dtype;
use gpulog_process::files;
use gpulog_process::libraries::Library;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What the names of libtorch's files start with.
pub const FILE_NAME: &str = "libtorch_cpu";
/// `at::globalContext()`, which every release has.
const ANY_RELEASE: &CStr = c"_ZN2at13globalContextEv";

/// An `at::RecordFunction`, which PyTorch gives to a callback. It lives until that callback returns.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Record(*const usize);

impl Record {
    pub fn words(self) -> *const usize {
        self.0
    }
}

/// An `AtenTensorHandle`: the address of an `at::Tensor`, which is one pointer to a `TensorImpl`.
pub type TensorHandle = *const usize;

/// The first two of `at::RecordScope`.
#[derive(Clone, Copy)]
pub enum Scope {
    Function,
    BackwardFunction,
}

/// An `at::RecordFunctionCallback`. The self-test shows that PyTorch reads the flags where they are here.
#[repr(C)]
pub struct Callback {
    start: *const c_void,
    end: unsafe extern "C" fn(Record, *mut c_void),
    sampling_probability: f64,
    scopes: [bool; 10],
    needs_inputs: bool,
    needs_outputs: bool,
    /// `needs_ids`, and zeros for a release that has more.
    rest: [u8; 28],
}

/// What a [`Callback`] runs. Neither function may unwind.
pub trait Hooks {
    const SCOPE: Scope;

    /// # Safety
    /// PyTorch must have given `record` to the start callback that is running.
    unsafe fn start(record: Record);

    /// # Safety
    /// PyTorch must have given `record` to the end callback that is running.
    unsafe fn end(record: Record);
}

/// A start callback returns a `std::unique_ptr`, whose place the caller gives as a hidden first argument.
#[cfg(not(target_arch = "aarch64"))]
unsafe extern "C" fn start<H: Hooks>(context: *mut usize, record: Record) -> *mut usize {
    // SAFETY: this is the start callback, and `context` has room for the null pointer that it returns.
    unsafe {
        context.write(0);
        H::start(record);
    }
    context
}

/// Here the result's place comes in `x8`, which Rust can't name.
#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn start<H: Hooks>(record: Record) {
    unsafe extern "C" fn run<H: Hooks>(record: Record) {
        // SAFETY: the start callback has jumped here.
        unsafe { H::start(record) }
    }
    std::arch::naked_asm!("str xzr, [x8]", "b {run}", run = sym run::<H>)
}

unsafe extern "C" fn end<H: Hooks>(record: Record, _context: *mut c_void) {
    // SAFETY: this is the end callback.
    unsafe { H::end(record) }
}

impl Callback {
    pub fn new<H: Hooks>(needs_inputs: bool, needs_outputs: bool) -> Callback {
        Callback {
            start: start::<H> as *const c_void,
            end: end::<H>,
            sampling_probability: 1.0,
            scopes: std::array::from_fn(|scope| scope == H::SCOPE as usize),
            needs_inputs,
            needs_outputs,
            rest: [0; _],
        }
    }
}

/// Makes [`Functions`], with a field for each symbol.
macro_rules! functions {
    ($($name:ident = $symbol:literal: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Functions {
            fn find(library: Library) -> Result<Functions, String> {
                // SAFETY: a mangled name fixes its function's parameters, and PyTorch keeps its C functions stable.
                Ok(unsafe { Functions { $($name: library.function($symbol).ok_or_else(|| lacks($symbol))?,)* } })
            }
        }
    };
}

functions! {
    add_global_callback = c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE": fn(Callback) -> u64;
    add_thread_callback = c"_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE": fn(Callback) -> u64;
    name = c"_ZNK2at14RecordFunction4nameEv": fn(Record) -> *const c_char;
    input_count = c"_ZNK2at14RecordFunction10num_inputsEv": fn(Record) -> usize;
    thread_id = c"_ZN2at14RecordFunction15currentThreadIdEv": fn() -> u64;
    next_sequence_number = c"_ZN2at15sequence_number17get_and_incrementEv": fn() -> u64;
    peek_sequence_number = c"_ZN2at15sequence_number4peekEv": fn() -> u64;
    key_name = c"_ZN3c108toStringENS_11DispatchKeyE": fn(u16) -> *const c_char;
    backend_name = c"_ZN3c108toStringENS_16BackendComponentE": fn(u8) -> *const c_char;
    print_schema = c"_ZN3c10lsERSoRKNS_14FunctionSchemaE": fn(*mut CppObject, usize);

    call_operator = c"aoti_torch_call_dispatcher": fn(*const c_char, *const c_char, *mut u64) -> i32;
    tensor_from_memory = c"aoti_torch_create_tensor_from_blob":
        fn(*mut c_void, i64, *const i64, *const i64, i64, i32, i32, i32, *mut TensorHandle) -> i32;
    share_tensor = c"aoti_torch_new_tensor_handle": fn(TensorHandle, *mut TensorHandle) -> i32;
    delete_tensor = c"aoti_torch_delete_tensor_object": fn(TensorHandle) -> i32;
    empty_tensor = c"aoti_torch_empty_strided": fn(i64, *const i64, *const i64, i32, i32, i32, *mut TensorHandle) -> i32;
    cpu = c"aoti_torch_device_type_cpu": fn() -> i32;
    cuda = c"aoti_torch_device_type_cuda": fn() -> i32;
    meta = c"aoti_torch_device_type_meta": fn() -> i32;
    float32 = c"aoti_torch_dtype_float32": fn() -> i32;
    int64 = c"aoti_torch_dtype_int64": fn() -> i32;

    new_buffer = c"_ZNSt7__cxx1115basic_stringbufIcSt11char_traitsIcESaIcEEC1ESt13_Ios_Openmode":
        fn(*mut CppObject, c_int);
    drop_buffer = c"_ZNSt7__cxx1115basic_stringbufIcSt11char_traitsIcESaIcEED1Ev": fn(*mut CppObject);
    read_buffer = c"_ZNSt15basic_streambufIcSt11char_traitsIcEE5sgetnEPcl": fn(*mut CppObject, *mut u8, isize) -> isize;
    new_stream = c"_ZNSoC1EPSt15basic_streambufIcSt11char_traitsIcEE": fn(*mut CppObject, *mut CppObject);
    drop_stream = c"_ZNSoD1Ev": fn(*mut CppObject);
}

/// Room for a `std::stringbuf` or a `std::ostream`, which take 104 and 272 bytes.
#[repr(C, align(16))]
pub struct CppObject([u8; 512]);

fn lacks(symbol: &CStr) -> String {
    format!("it has no `{}`", symbol.to_string_lossy())
}

/// PyTorch's numbers for the types of device.
pub struct Devices {
    pub cpu: u8,
    pub cuda: u8,
    pub meta: u8,
}

/// See the module.
pub struct Libtorch {
    pub functions: Functions,
    pub devices: Devices,
    /// The `TensorImpl` that all undefined tensors share.
    pub undefined_tensor: usize,
    /// By PyTorch's number.
    dtypes: [Dtype; 64],
}

impl Libtorch {
    /// The one that the program has loaded.
    ///
    /// # Errors
    /// What it lacks.
    pub fn bind() -> Result<Libtorch, String> {
        const UNDEFINED_TENSOR: &CStr = c"_ZN3c1019UndefinedTensorImpl10_singletonE";
        let library = Library::with_symbol(ANY_RELEASE, FILE_NAME).ok_or_else(|| lacks(ANY_RELEASE))?;
        let functions = Functions::find(library)?;
        let undefined_tensor = library.address(UNDEFINED_TENSOR).ok_or_else(|| lacks(UNDEFINED_TENSOR))?;
        let mut dtypes = [Dtype::Other; _];
        for &dtype in Dtype::LISTED {
            let symbol = CString::new(format!("aoti_torch_dtype_{}", dtype.name())).unwrap_or_default();
            // SAFETY: each of these functions returns a constant.
            let number = unsafe { library.function::<extern "C" fn() -> i32>(&symbol) }.map(|number| number());
            if let Some(entry) = number.and_then(|number| dtypes.get_mut(number as usize)) {
                *entry = dtype;
            }
        }
        // SAFETY: each returns a constant.
        let [cpu, cuda, meta] = [functions.cpu, functions.cuda, functions.meta].map(|number| unsafe { number() } as u8);
        Ok(Libtorch { functions, devices: Devices { cpu, cuda, meta }, undefined_tensor, dtypes })
    }

    pub fn dtype(&self, number: u16) -> Dtype {
        self.dtypes.get(usize::from(number)).copied().unwrap_or(Dtype::Other)
    }

    /// # Safety
    /// The callback that was given `record` must be running, and the name must not outlive it.
    pub unsafe fn name<'a>(&self, record: Record) -> &'a CStr {
        // SAFETY: the record is alive, and holds or refers to its name.
        unsafe { CStr::from_ptr((self.functions.name)(record)) }
    }

    /// A schema as PyTorch prints it.
    ///
    /// # Safety
    /// `schema` must be the address of a live `c10::FunctionSchema`.
    pub unsafe fn schema_text(&self, schema: usize) -> String {
        /// `std::ios::in | std::ios::out`.
        const READ_AND_WRITE: c_int = 8 | 16;
        let (functions, mut text, mut piece) = (&self.functions, Vec::new(), [0; 256]);
        let (mut buffer, mut stream) = (CppObject([0; _]), CppObject([0; _]));
        let (buffer, stream) = (&raw mut buffer, &raw mut stream);
        // SAFETY: both objects are constructed before their use, stay where they are, and are destroyed once.
        unsafe {
            (functions.new_buffer)(buffer, READ_AND_WRITE);
            (functions.new_stream)(stream, buffer);
            (functions.print_schema)(stream, schema);
            while let count @ 1.. = (functions.read_buffer)(buffer, piece.as_mut_ptr(), piece.len().cast_signed()) {
                text.extend_from_slice(&piece[..count.cast_unsigned()]);
            }
            (functions.drop_stream)(stream);
            (functions.drop_buffer)(buffer);
        }
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// The loaded PyTorch's, as in `2.11.0`.
pub fn version() -> Option<String> {
    let library = Library::with_symbol(ANY_RELEASE, FILE_NAME)?;
    // SAFETY: the function returns a constant.
    if let Some(version) = unsafe { library.function::<extern "C" fn() -> u64>(c"aoti_torch_abi_version") } {
        let [major, minor, patch, ..] = version().to_be_bytes();
        return Some(format!("{major}.{minor}.{patch}"));
    }
    // Older releases say it only in the Python package, which has the library in its folder `lib`.
    let path = gpulog_process::libraries::paths(FILE_NAME).into_iter().next()?;
    let source =
        files::read(Path::new(OsStr::from_bytes(path.as_bytes())).parent()?.with_file_name("version.py")).ok()?;
    let source = String::from_utf8_lossy(&source);
    let quoted = source.lines().find_map(|line| line.strip_prefix("__version__ = "))?;
    Some(quoted.trim_matches(['\'', '"']).to_owned())
}
