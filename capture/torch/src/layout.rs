//! What PyTorch's headers have inline, and so no function tells. Every offset counts words.

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub record: RecordLayout,
    pub tensor: TensorLayout,
    pub tags: Tags,
    /// In a `ListImpl`: the start and the end of its `IValue`s.
    pub list_items: usize,
}

/// Of an `at::RecordFunction`.
#[derive(Clone, Copy, Debug)]
pub struct RecordLayout {
    /// The address of the schema, or else of the name.
    pub schema: usize,
    pub sequence_number: usize,
    /// The address of the `IValue`s, and their count.
    pub inputs: usize,
    /// The start and the end of the `IValue`s.
    pub outputs: usize,
    pub forward_thread: usize,
}

/// Of a `c10::TensorImpl`.
#[derive(Clone, Copy, Debug)]
pub struct TensorLayout {
    /// The first word of one that is of no subclass.
    pub vtable: usize,
    pub key_set: usize,
    pub keys: Keys,
    /// The count of dimensions. Two arrays of `inline_dimensions` follow, with the sizes and the strides. With more
    /// dimensions than that, the address of the sizes follows, and the strides are right behind those.
    pub dimensions: usize,
    pub inline_dimensions: usize,
    pub storage_offset: usize,
    /// Its low 16 bits are the dtype's number.
    pub dtype: usize,
    /// The address of its `StorageImpl`, in which the rest are.
    pub storage: usize,
    pub data: usize,
    pub storage_bytes: usize,
    /// Its first byte is the device's type, and the second its index.
    pub device: usize,
}

/// Bits of a `c10::DispatchKeySet`.
#[derive(Clone, Copy, Debug)]
pub struct Keys {
    pub cpu: usize,
    pub cuda: usize,
    pub dense: usize,
    /// Those that say nothing of how the elements are stored.
    pub harmless: usize,
}

/// The kinds of `c10::IValue`.
#[derive(Clone, Copy, Debug)]
pub struct Tags {
    pub none: u32,
    pub tensor: u32,
    pub float: u32,
    pub int: u32,
    pub bool: u32,
    pub list: u32,
}

/// A `c10::IValue`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct IValue {
    pub payload: usize,
    pub tag: u32,
}
