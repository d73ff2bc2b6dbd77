//! The exact bytes and words of `docs/reference/descriptors.md`.

use gpulog_decode::build::{Descriptor, Field, Leaf, Named, Type};
use gpulog_device::Format;

#[test]
fn the_worked_example() {
    let args = [Field("", Type::Option(&Type::Leaf(Leaf::F32))), Field("s", Type::Leaf(Leaf::Str))];
    let descriptor = Descriptor { line: 300, file: "k.rs", module: "k", ..Descriptor::new("{:?} {s}", &args) };
    let expected: &[&[u8]] = &[
        &[0, 3, 0, 0],     // a message, at level info, in Rust's syntax, with no flags
        &[0x2c, 1, 0, 0],  // line 300
        b"\x04\0k.rs",     // file
        b"\x01\0k",        // module
        b"\x08\0{:?} {s}", // format
        &[0, 0, 0, 0],     // no condition, no exception
        &[2],              // two arguments
        &[0, 0, 37, 17],   // no name; Option of f32
        &[1, 0, b's', 20], // `s`; str
    ];
    assert_eq!(descriptor.to_bytes(), expected.concat());
    assert_eq!(gpulog_protocol::site::id(&expected.concat()), 0xe31a_09e4_3a07_8c31);

    let sent = message!("{:?} {s}", Some(1.5f32), s = "hello");
    assert!(sent.site.descriptor().ends_with(&expected[4..].concat()));
    assert_eq!(sent.words, [1, 0x3fc0_0000, 5, 0x6c6c_6568, 0x6f]);
}

#[test]
fn composite_types() {
    #[derive(Format)]
    struct P(i8);
    #[derive(Format)]
    enum E {
        A,
        B { p: P },
    }
    let sent = message!("{:?}", ([E::A, E::B { p: P(-2) }], &[1u64 << 32][..], Err::<(), _>('a')));
    let expected: &[&[u8]] = &[
        &[34, 3],              // a tuple of three
        &[32, 2, 0, 0, 0],     // an array of two
        b"\x24\x01\0E\x02\0",  // enum `E`, with two variants
        b"\x01\0A\0",          // `A`, with no field
        b"\x01\0B\x01\x01\0p", // `B`, with one field, `p`
        b"\x23\x01\0P\x01",    // struct `P`, with one field
        &[0, 0, 9],            // no name; i8
        &[33, 6],              // a slice of u64
        &[38, 34, 0, 2],       // Result of () and char
    ];
    assert!(sent.site.descriptor().ends_with(&expected.concat()));
    assert_eq!(sent.words, [0, 1, 0xffff_fffe, 1, 0, 1, 1, 0x61]);
    assert_eq!(P::__TYPE, Type::Struct(Named("P", &[Field("", Type::Leaf(Leaf::I8))])));
}
