//! Expansions need no prelude, and mind no name of the user's.

#[no_implicit_prelude]
#[allow(dead_code, non_camel_case_types, non_upper_case_globals, unused_macros)]
mod hostile {
    struct u32;
    struct i32;
    struct Option;
    struct Site;
    struct Level;
    trait Format {}
    mod core {}
    mod gpulog {}
    const None: u8 = 0;
    const values: u8 = 1;
    const out: u8 = 2;
    const left: u8 = 3;
    macro_rules! line {
        () => {};
    }
    macro_rules! file {
        () => {};
    }
    macro_rules! module_path {
        () => {};
    }

    #[derive(::gpulog_device::Format)]
    enum Either<W> {
        Left { out: W },
        Right(Plain, #[gpulog(skip)] Site, #[gpulog(with = ::core::clone::Clone::clone)] u8),
    }

    #[derive(::gpulog_device::Format)]
    struct Plain(u8);

    #[::gpulog_device::kernel]
    pub fn kernel() {
        dprint!("{values} {:?}", Either::Left { out });
        dassert!(ddbg!(left) > 0);
        dassert_cmp!(left, ==, out, code = 1);
        dthrow!();
    }
}

#[test]
fn with_no_prelude_and_names_shadowed() {
    let expected = ["kernel", "1 Left { out: 2 }", "left = 3", "left == out: left 3, right 2"];
    assert_eq!(crate::wire::texts(hostile::kernel), expected);
}

#[test]
fn inside_a_macro_of_the_users() {
    macro_rules! twice {
        ($format:expr, $value:expr) => {{
            #[derive(gpulog_device::Format)]
            struct Row([u8; $value * 2]);

            #[gpulog_device::kernel]
            fn kernel() {
                dprint!("{:?}", Row([$value * 2; 6]));
            }

            let inner = 0;
            dprint!($format, $value * 2);
            dprint!("{inner} {n} {}", cfg_select! { _ => $value * 2 }, n = -$value);
            kernel();
            dassert!($value * 2 == 6);
            dassert_cmp!(ddbg!($value * 2), ==, 6);
        }};
    }
    // What `dbg!` would show.
    macro_rules! source {
        ($value:expr) => { source!(@whole $value * 2) };
        (@whole $whole:expr) => { stringify!($whole) };
    }
    let inner = 9;
    let shown = format!("{} = 6", source!(1 + 2));
    let expected = ["9 6", "0 -3 6", "kernel", "Row([6, 6, 6, 6, 6, 6])", &shown];
    assert_eq!(crate::wire::texts(|| twice!("{inner} {}", 1 + 2)), expected);
}

/// The macros that users call, with the real writer. Outside a launch they print directly, and failures panic.
#[no_implicit_prelude]
mod exported {
    pub fn print() -> (u8, (u8, u8)) {
        ::gpulog_device::dtrace!("{}", 1);
        ::gpulog_device::ddebug!("{}", 1);
        ::gpulog_device::dprint!();
        ::gpulog_device::dwarn!("{}", 1);
        ::gpulog_device::derror!("{}", 1,);
        ::gpulog_device::ddbg!();
        (::gpulog_device::ddbg!(1,), ::gpulog_device::ddbg!(2, 3))
    }

    pub const FAILURES: [(fn(), &str); 5] = [
        (|| ::gpulog_device::dthrow!(code = 1, "at {}", 2), "at 2"),
        (|| ::gpulog_device::dassert!(1 > 2, "at {}", 3), "1 > 2: at 3"),
        (|| ::gpulog_device::dassert_eq!(1, 2,), "1 == 2: left 1, right 2"),
        (|| ::gpulog_device::dassert_ne!(1, 1, "why"), "1 != 1: why (left 1, right 1)"),
        (|| ::gpulog_device::debug_dassert!(2 < 1), "2 < 1"),
    ];
}

#[test]
fn the_exported_macros_need_no_prelude() {
    assert_eq!(exported::print(), (1, (2, 3)));
    for (fail, expected) in &exported::FAILURES[..if cfg!(debug_assertions) { 5 } else { 4 }] {
        let text = *std::panic::catch_unwind(fail).unwrap_err().downcast::<String>().unwrap();
        assert!(text.contains(expected), "{text}");
    }
}
