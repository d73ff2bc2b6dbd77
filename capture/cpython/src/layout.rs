//! Where each version of CPython keeps the fields that are read, in bytes from the start of their struct. These are the
//! 64-bit builds that have the GIL and no debug checks. The comments give the names in CPython's headers.

/// The low half of `PyObject.ob_refcnt`
pub const OBJECT_REFERENCES: usize = 0;
/// `PyObject.ob_type`
pub const OBJECT_TYPE: usize = 8;
/// `PyVarObject.ob_size`, and `PyASCIIObject.length`
pub const OBJECT_LENGTH: usize = 16;
/// `PyTypeObject.tp_name`
pub const TYPE_NAME: usize = 24;
/// `PyTypeObject.tp_basicsize`
pub const TYPE_BASIC_SIZE: usize = 32;
/// `PyTypeObject.tp_dealloc`
pub const TYPE_DEALLOC: usize = 48;
/// `PyTypeObject.tp_mro`
pub const TYPE_MRO: usize = 344;
/// `PyCellObject.ob_ref`
pub const CELL_CONTENTS: usize = 16;
/// `PyWeakReference.wr_object`
pub const WEAK_REFERENT: usize = 16;
/// `PyBytesObject.ob_sval`
pub const BYTES_DATA: usize = 32;
/// `PyASCIIObject.state`
pub const STRING_STATE: usize = 32;
/// `PyBaseExceptionObject.args`
pub const EXCEPTION_ARGS: usize = 24;
/// `PyThreadState.prev`
pub const THREAD_PREVIOUS: usize = 0;
/// `PyThreadState.next`
pub const THREAD_NEXT: usize = 8;
/// `PyThreadState.interp`
pub const THREAD_INTERPRETER: usize = 16;

/// The values of `_PyInterpreterFrame.owner`. Those from `OWNED_BY_EVAL_LOOP` on run no Python code.
pub const OWNED_BY_GENERATOR: u8 = 1;
pub const OWNED_BY_EVAL_LOOP: u8 = 3;

/// What the frames of a version are.
#[derive(Clone, Copy)]
pub enum FrameKind {
    /// 3.10's `PyFrameObject`, whose position is an index.
    Object,
    /// A `_PyInterpreterFrame`, whose position is a pointer. It comes with the offset of `owner`.
    Interpreter { owner: usize },
}

/// The fields of 3.10's `PyCodeObject` that say which cell holds an argument.
#[derive(Clone, Copy)]
pub struct Cells {
    /// `co_nlocals`
    pub locals: usize,
    /// `co_cellvars`
    pub names: usize,
    /// `co_cell2arg`
    pub arguments: usize,
}

/// The fields of a `PyCodeObject`.
#[derive(Clone, Copy)]
pub struct Code {
    /// `co_argcount`
    pub argument_count: usize,
    pub cells: Option<Cells>,
    /// `co_names`
    pub names: usize,
    /// `co_filename`
    pub file: usize,
    /// `co_qualname`, or in 3.10 `co_name`
    pub function: usize,
    /// `co_linetable`
    pub line_table: usize,
    /// `co_firstlineno`
    pub first_line: usize,
    /// `_co_firsttraceable`
    pub first_traceable: Option<usize>,
    /// `co_version`
    pub version: Option<usize>,
    /// The type's basic size. From 3.11 on the instructions start there.
    pub size: usize,
}

#[derive(Clone, Copy)]
pub struct Layout {
    /// `_PyRuntimeState.interpreters.main`
    pub runtime_main: usize,
    /// `PyInterpreterState.tstate_head` or `threads.head`
    pub first_thread: usize,
    /// `PyThreadState.thread_id`
    pub thread_id: usize,
    /// `PyThreadState.frame`, `cframe` or `current_frame`
    pub thread_frame: usize,
    /// `_PyCFrame.current_frame`, if the thread's field leads to a `_PyCFrame`
    pub c_frame: Option<usize>,
    pub frame_kind: FrameKind,
    /// `f_back` or `previous`
    pub frame_caller: usize,
    /// `f_code` or `f_executable`
    pub frame_code: usize,
    /// `f_lasti`, `prev_instr` or `instr_ptr`
    pub frame_position: usize,
    /// `f_localsplus` or `localsplus`
    pub frame_locals: usize,
    pub code: Code,
    /// `sizeof(PyASCIIObject)`
    pub ascii_header: usize,
    /// `sizeof(PyCompactUnicodeObject)`
    pub string_header: usize,
    /// `PyTupleObject.ob_item`
    pub tuple_items: usize,
    /// Where `_Py_DebugOffsets` gives each of [`Layout::published`].
    pub debug_offsets: Option<[usize; 10]>,
}

const V3_10: Layout = Layout {
    runtime_main: 40,
    first_thread: 8,
    thread_id: 176,
    thread_frame: 24,
    c_frame: None,
    frame_kind: FrameKind::Object,
    frame_caller: 24,
    frame_code: 32,
    frame_position: 96,
    frame_locals: 352,
    code: Code {
        argument_count: 16,
        cells: Some(Cells { locals: 28, names: 88, arguments: 96 }),
        names: 64,
        file: 104,
        function: 112,
        line_table: 120,
        first_line: 40,
        first_traceable: None,
        version: None,
        size: 176,
    },
    ascii_header: 48,
    string_header: 72,
    tuple_items: 24,
    debug_offsets: None,
};

const V3_11: Layout = Layout {
    runtime_main: 48,
    first_thread: 16,
    thread_id: 152,
    thread_frame: 56,
    c_frame: Some(8),
    frame_kind: FrameKind::Interpreter { owner: 69 },
    frame_caller: 48,
    frame_position: 56,
    frame_locals: 72,
    code: Code {
        argument_count: 56,
        cells: None,
        names: 32,
        file: 112,
        function: 128,
        line_table: 136,
        first_line: 72,
        first_traceable: Some(168),
        version: None,
        size: 184,
    },
    ..V3_10
};

const V3_12: Layout = Layout {
    first_thread: 72,
    thread_id: 136,
    c_frame: Some(0),
    frame_kind: FrameKind::Interpreter { owner: 70 },
    frame_caller: 8,
    frame_code: 0,
    code: Code {
        argument_count: 52,
        first_line: 68,
        first_traceable: Some(176),
        version: Some(92),
        size: 192,
        ..V3_11.code
    },
    ascii_header: 40,
    string_header: 56,
    ..V3_11
};

const V3_13: Layout = Layout {
    runtime_main: 640,
    first_thread: 7344,
    thread_id: 152,
    thread_frame: 72,
    c_frame: None,
    code: Code { first_traceable: Some(184), size: 200, ..V3_12.code },
    debug_offsets: Some([184, 232, 240, 248, 264, 280, 296, 304, 312, 344]),
    ..V3_12
};

const V3_14: Layout = Layout {
    runtime_main: 816,
    frame_kind: FrameKind::Interpreter { owner: 74 },
    frame_locals: 80,
    code: Code { first_traceable: Some(192), size: 208, ..V3_13.code },
    tuple_items: 32,
    debug_offsets: Some([208, 256, 264, 272, 288, 320, 336, 344, 352, 384]),
    ..V3_13
};

impl Layout {
    /// For a version such as "3.12.3". An alpha or a beta has none, since its structs were still changing.
    pub fn of(version: &str) -> Option<Layout> {
        let (minor, patch) = version.strip_prefix("3.")?.split_once('.')?;
        let suffix = patch.trim_start_matches(|letter: char| letter.is_ascii_digit());
        if !(suffix.is_empty() || suffix == "+" || suffix.starts_with("rc")) {
            return None;
        }
        match minor {
            "10" => Some(V3_10),
            "11" => Some(V3_11),
            "12" => Some(V3_12),
            "13" => Some(V3_13),
            "14" => Some(V3_14),
            _ => None,
        }
    }

    /// The offsets that Python itself publishes, from 3.13 on.
    pub fn published(&self) -> [usize; 10] {
        let owner = match self.frame_kind {
            FrameKind::Object => 0,
            FrameKind::Interpreter { owner } => owner,
        };
        let Code { file, function, line_table, first_line, size, .. } = self.code;
        let Layout { thread_frame, frame_caller, frame_code, frame_position, .. } = *self;
        [thread_frame, frame_caller, frame_code, frame_position, owner, file, function, line_table, first_line, size]
    }
}

#[cfg(test)]
mod tests {
    use super::Layout;

    #[test]
    fn only_settled_versions_have_a_layout() {
        for known in ["3.10.0", "3.12.3", "3.13.1+", "3.14.0rc2"] {
            assert!(Layout::of(known).is_some(), "{known}");
        }
        for unknown in ["2.7.18", "3.9.18", "3.1.4", "3.14.0a1", "3.13.0b4+", "3.15.0", "3.100.0", "4.12.0", "3", ""] {
            assert!(Layout::of(unknown).is_none(), "{unknown}");
        }
    }
}
