//! Types of other crates, types that are converted, and maths from another crate.

use gpulog::{ErrorKind, Value};
use kernels::{maths, types};

use crate::launch::launch;
use crate::rig::Rig;
use crate::seen::sorted;

scenarios! {
    both: conversions, failing_conversion, complex_numbers, maths_functions;
    gpu: ;
}

fn conversions(rig: &Rig) {
    #[derive(Debug)]
    #[expect(dead_code, reason = "only `Debug` reads the fields")]
    struct Probe {
        elapsed: u32,
        samples: [f32; 3],
        field: Complex,
    }
    #[derive(Debug)]
    #[expect(dead_code, reason = "only `Debug` reads the fields")]
    struct Complex {
        re: f32,
        im: f32,
    }
    let probe = Probe { elapsed: 3, samples: [1.5, -0.25, 0.0], field: Complex { re: 0.5, im: -1.0 } };

    let (result, seen) = rig.observe(rig.exiting(), launch!(types::conversions, 1, 1, 3));
    assert_eq!(seen.texts(), [format!("{0} {0:+07.2} {0:e}", 1.5f32), format!("{probe:?}")]);
    assert_eq!(result.unwrap_err().text(), format!("{probe:.1?}"));
    let Some(Value::Struct(fields)) = seen.messages[1].args().next().map(|arg| arg.value()) else {
        panic!("no struct")
    };
    let fields: Vec<_> = fields.map(|field| (field.name().unwrap(), field.type_name())).collect();
    assert_eq!(fields, [("elapsed", "u32"), ("samples", "[f32]"), ("field", "Complex<f32>")]);
}

/// It fails before its warp has claimed space, and so takes no other thread's message with it.
fn failing_conversion(rig: &Rig) {
    let (result, seen) = rig.observe(rig.exiting(), launch!(types::failing_conversion, 1, 48, 3));
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.text()), (ErrorKind::Assertion, "self.0 != 5: no five"));
    assert_eq!(sorted(seen.texts()), sorted((0..48).filter(|&i| i != 5).map(|i| format!("[{i}]"))));
    assert_eq!(seen.lost, []);
}

fn complex_numbers(rig: &Rig) {
    let seen = rig.printed(launch!(types::complex_numbers, 1, 48, 3));
    (0..48).for_each(|i| assert_eq!(seen.texts_of([0; 3], [i, 0, 0]), types::complex_numbers_by_std(3), "thread {i}"));
}

/// A kernel gets the bits that `libm` gives on the host, which are those of `std` but for rounding.
fn maths_functions(rig: &Rig) {
    let seen = rig.printed(launch!(maths::functions, 1, 48, 0));
    for i in 0..48 {
        let (singles, doubles) = maths::results(i);
        assert_eq!(seen.texts_of([0; 3], [i, 0, 0]), [format!("{:?}", (singles, doubles))]);
        let x = f64::from(0.1 + i as f32 * 0.37);
        let by_std = [x.sqrt(), x.exp(), x.ln(), x.sin(), x.powf(1.5), x.floor()];
        singles
            .into_iter()
            .zip(by_std)
            .for_each(|(got, want)| assert!((f64::from(got) - want).abs() <= want.abs() * 1e-6));
        let by_std = [x.sqrt(), x.exp(), x.ln(), x.cos(), x.atan2(2.0), x.tanh()];
        doubles.into_iter().zip(by_std).for_each(|(got, want)| assert!((got - want).abs() <= want.abs() * 1e-14));
    }
    assert_eq!(rig.printed(launch!(maths::square_root, 1, 1, 2)).texts(), [2f32.sqrt().to_string()]);
}
