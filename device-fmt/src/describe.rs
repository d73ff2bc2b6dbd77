//! Joins what a macro knows of its site with the types of its arguments, at compile time.

use core::marker::PhantomData;

use gpulog_protocol::descriptor::Descriptor;
use gpulog_protocol::site::{self, Kind, Level, MAX_ARGS, MAX_DESCRIPTOR, MAX_FAILURE_DESCRIPTOR};
use gpulog_protocol::types::{Field, Type};

use crate::encode::{Encode, Site, Words};
use crate::format::Format;

/// Each macro call declares a type with this trait.
pub trait Describe {
    /// Its descriptor, with [`UNTYPED`] for the type of each argument.
    const DESCRIPTOR: Descriptor<'static>;
    /// How many messages it sends, if its descriptor has [`FLAG_FIRST`](site::FLAG_FIRST).
    const FIRST: u32 = 0;
}

/// The count of `first = count`.
pub const fn first(count: u32) -> u32 {
    assert!(count != 0, "gpulog: `first` must be 1 or more");
    count
}

/// Stands for an argument's type until the compiler knows it.
pub const UNTYPED: Type<'static> = Type::Tuple(&[]);

/// The user's code, as `()` or an `i32`, then the arguments. They come as a tuple of tuples, since one holds only 12.
pub struct Arguments<C, A>(pub C, pub A);

impl<C: Format, A: Format> Arguments<C, A> {
    /// The site that `D` describes, with arguments of these types.
    #[inline(always)]
    pub const fn site<D: Describe>(&self) -> Site {
        Typed::<D, A>::SITE
    }
}

impl<C: Format, A: Format> Encode for Arguments<C, A> {
    #[inline(always)]
    fn words(&self) -> u32 {
        self.0.__words().saturating_add(self.1.__words())
    }

    #[inline(always)]
    fn encode<W: Words>(&self, out: &mut W) {
        self.0.__encode(out);
        self.1.__encode(out);
    }
}

/// The arguments of [`PANIC_SITE`].
pub struct PanicArguments<'a> {
    /// The file of the panic.
    pub file: &'a str,
    /// Its line.
    pub line: u32,
    /// Its text.
    pub text: &'a str,
}

impl Describe for PanicArguments<'_> {
    const DESCRIPTOR: Descriptor<'static> = Descriptor {
        kind: Kind::Panic,
        level: Level::Error,
        ..Descriptor::new("{text}", &[Field("file", UNTYPED), Field("line", UNTYPED), Field("text", UNTYPED)])
    };
}

impl Encode for PanicArguments<'_> {
    #[inline(always)]
    fn words(&self) -> u32 {
        (self.file, self.line, self.text).__words()
    }

    #[inline(always)]
    fn encode<W: Words>(&self, out: &mut W) {
        (self.file, self.line, self.text).__encode(out);
    }
}

/// The panic handler's one site. Its text is the panic's, and it has no place of its own.
pub const PANIC_SITE: Site = Typed::<PanicArguments, ((&str, u32, &str),)>::SITE;

/// Generic code can't size an array by a constant that it computes, so this takes the first of a list of sizes that
/// is enough. Only that branch is evaluated, and only its array reaches the module.
macro_rules! in_least_room {
    ($words:expr, $build:ident $arguments:tt, $($size:literal)*) => {
        match $words {
            $(words if words <= $size => &$build::<$size> $arguments,)*
            _ => &$build::<{ site::entry_words(MAX_DESCRIPTOR) as usize + 1 }> $arguments,
        }
    };
}

struct Typed<D, A>(PhantomData<(D, A)>);

impl<D: Describe, A: Format> Typed<D, A> {
    const ENTRY: &'static [u32] = in_least_room!(
        site::entry_words(write(&D::DESCRIPTOR, &A::__TYPE, &mut [])) + (D::FIRST != 0) as u32,
        entry(&D::DESCRIPTOR, &A::__TYPE, D::FIRST),
        12 14 16 18 20 22 24 26 28 30 32 36 40 44 48 56 64 72 80 96 112 128 160 192 224 256 320 384 448 512 640 768
        1024 1280 1536 2048 2560 3072 4096 5120 6144 8192 10240 12288
    );

    const SITE: Site = Site { id: Self::ENTRY[0] as u64 | (Self::ENTRY[1] as u64) << 32, entry: Self::ENTRY };
}

/// As [`Descriptor::write`], with the types of `groups` filled in.
const fn write(untyped: &Descriptor<'static>, groups: &Type<'static>, room: &mut [u8]) -> u32 {
    let mut args = [Field("", UNTYPED); MAX_ARGS as usize];
    let mut count = 0;
    let &Type::Tuple(mut groups) = groups else { panic!("arguments come as a tuple of tuples") };
    while let &[Type::Tuple(mut group), ref other_groups @ ..] = groups {
        while let [first, rest @ ..] = group {
            args[count] = Field(untyped.args[count].0, *first);
            (count, group) = (count + 1, rest);
        }
        groups = other_groups;
    }
    let length = Descriptor { args: args.split_at(count).0, ..*untyped }.write(room);
    assert!(length <= MAX_DESCRIPTOR as usize, "gpulog: a site's format, names and types exceed 60,000 bytes");
    assert!(
        length <= MAX_FAILURE_DESCRIPTOR as usize || matches!(untyped.kind, Kind::Message | Kind::Kernel),
        "gpulog: a failure's format, condition, names and types exceed 3,000 bytes"
    );
    length as u32
}

const fn entry<const N: usize>(untyped: &Descriptor<'static>, groups: &Type<'static>, first: u32) -> [u32; N] {
    const HEAD: usize = site::entry_words(0) as usize;
    let mut body = [[0; 4]; N];
    let length = write(untyped, groups, body.as_flattened_mut());
    let id = site::id(body.as_flattened().split_at(length as usize).0);
    let mut entry = [0; N];
    (entry[0], entry[1], entry[2]) = (id as u32, (id >> 32) as u32, length);
    let mut at = HEAD;
    while at < N {
        entry[at] = u32::from_le_bytes(body[at - HEAD]);
        at += 1;
    }
    if first != 0 {
        entry[site::entry_words(length) as usize] = first;
    }
    entry
}
