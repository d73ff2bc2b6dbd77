//! The types of arguments, and their codes in a descriptor. `docs/reference/descriptors.md` gives each one's words.

/// Defines [`Leaf`] and every type code from one table.
macro_rules! leaves {
    ($($leaf:ident $constant:ident = $code:literal, $name:literal, $words:expr;)* => $($rest:tt)*) => {
        constants! {
            $(#[doc = concat!("The code of [`Leaf::", stringify!($leaf), "`].")] $constant: u8 = $code;)*
            $($rest)*
        }

        /// A type that holds no other. Its code is all that a descriptor says of it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Leaf {
            $(#[doc = concat!("Named `", $name, "`.")] $leaf = $code,)*
        }

        impl Leaf {
            /// The leaf with this code.
            pub const fn from_code(code: u8) -> Option<Leaf> {
                match code {
                    $($code => Some(Leaf::$leaf),)*
                    _ => None,
                }
            }

            /// The name that events and JSON give it.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Leaf::$leaf => $name,)*
                }
            }

            /// The words of a value; `None` for strings, where they vary.
            pub const fn words(self) -> Option<u32> {
                match self {
                    $(Leaf::$leaf => $words,)*
                }
            }
        }
    };
}

leaves! {
    Bool TYPE_BOOL = 1, "bool", Some(1);
    Char TYPE_CHAR = 2, "char", Some(1);
    U8 TYPE_U8 = 3, "u8", Some(1);
    U16 TYPE_U16 = 4, "u16", Some(1);
    U32 TYPE_U32 = 5, "u32", Some(1);
    U64 TYPE_U64 = 6, "u64", Some(2);
    U128 TYPE_U128 = 7, "u128", Some(4);
    Usize TYPE_USIZE = 8, "usize", Some(2);
    I8 TYPE_I8 = 9, "i8", Some(1);
    I16 TYPE_I16 = 10, "i16", Some(1);
    I32 TYPE_I32 = 11, "i32", Some(1);
    I64 TYPE_I64 = 12, "i64", Some(2);
    I128 TYPE_I128 = 13, "i128", Some(4);
    Isize TYPE_ISIZE = 14, "isize", Some(2);
    F16 TYPE_F16 = 15, "f16", Some(1);
    Bf16 TYPE_BF16 = 16, "bf16", Some(1);
    F32 TYPE_F32 = 17, "f32", Some(1);
    F64 TYPE_F64 = 18, "f64", Some(2);
    Pointer TYPE_POINTER = 19, "pointer", Some(2);
    Str TYPE_STR = 20, "str", None;
    CStr TYPE_C_STR = 21, "cstr", None;
    F8E4m3 TYPE_F8_E4M3 = 22, "f8e4m3", Some(1);
    F8E5m2 TYPE_F8_E5M2 = 23, "f8e5m2", Some(1);
    F8E8m0 TYPE_F8_E8M0 = 24, "f8e8m0", Some(1);
    F6E2m3 TYPE_F6_E2M3 = 25, "f6e2m3", Some(1);
    F6E3m2 TYPE_F6_E3M2 = 26, "f6e3m2", Some(1);
    F4E2m1 TYPE_F4_E2M1 = 27, "f4e2m1", Some(1);
    =>
    /// The code of an array. A `u32` length and the element's type follow.
    TYPE_ARRAY: u8 = 32;
    /// The code of a slice. The element's type follows.
    TYPE_SLICE: u8 = 33;
    /// The code of a tuple. A `u8` count and that many types follow.
    TYPE_TUPLE: u8 = 34;
    /// The code of a struct. Its name and its fields follow.
    TYPE_STRUCT: u8 = 35;
    /// The code of an enum. Its name, a `u16` count, and each variant's name and fields follow.
    TYPE_ENUM: u8 = 36;
    /// The code of `Option`. The type of `Some`'s field follows.
    TYPE_OPTION: u8 = 37;
    /// The code of `Result`. The types of `Ok`'s field and of `Err`'s follow.
    TYPE_RESULT: u8 = 38;
    /// The code of a complex number. The type of both its parts follows.
    TYPE_COMPLEX: u8 = 39;
    /// The code of a slice with a limit of its own. The `u32` limit and the element's type follow.
    TYPE_LIMITED_SLICE: u8 = 40;
    /// The length word of a null C string. True lengths saturate just below it.
    NULL_STRING: u32 = u32::MAX;
    /// The most composite types around a value.
    MAX_DEPTH: u32 = 16;
    /// The most fields of a struct or a variant.
    MAX_FIELDS: u32 = 255;
}

impl Leaf {
    /// Whether it is one of C++'s floats of eight bits or fewer.
    pub const fn is_narrow_float(self) -> bool {
        matches!(self, Leaf::F8E4m3 | Leaf::F8E5m2 | Leaf::F8E8m0 | Leaf::F6E2m3 | Leaf::F6E3m2 | Leaf::F4E2m1)
    }
}

/// The name of the struct that stands for Rust's `Range`, and is shown as `start..end`. No derived name has a colon.
pub const RANGE: &str = "core::ops::Range";
/// The same for `PhantomData`. Its one field is the name of its parameter, which no constant can hold.
pub const PHANTOM: &str = "core::marker::PhantomData";

/// A type, as a writer describes it. References are not types: they stand for what they refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type<'a> {
    /// A scalar or a string.
    Leaf(Leaf),
    /// So many elements of one type.
    Array(u32, &'a Type<'a>),
    /// Elements whose number travels with them.
    Slice(&'a Type<'a>),
    /// A slice of which at most so many elements travel, because its writer has to copy them to its stack first.
    LimitedSlice(u32, &'a Type<'a>),
    /// A tuple; with no fields, the unit type.
    Tuple(&'a [Type<'a>]),
    /// A struct.
    Struct(Named<'a>),
    /// An enum's name and its variants.
    Enum(&'a str, &'a [Named<'a>]),
    /// `Option`.
    Option(&'a Type<'a>),
    /// `Result`.
    Result(&'a Type<'a>, &'a Type<'a>),
    /// A complex number: its real part, then its imaginary part, both of this type.
    Complex(&'a Type<'a>),
}

/// A struct or a variant: its name and its fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Named<'a>(pub &'a str, pub &'a [Field<'a>]);

/// A field or an argument: its name, empty if it has none, and its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field<'a>(pub &'a str, pub Type<'a>);
