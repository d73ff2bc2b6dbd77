//! `num_complex::Complex` shows as `format!` shows it.

use gpulog_device::Format;
use num_complex::Complex;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn signs_and_special_values() {
    let parts = [0.0, -0.0, 1.5, -2.25, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, -f64::NAN];
    for z in parts.into_iter().flat_map(|re| parts.map(|im| Complex::new(re, im))) {
        same!("{0} {0:+} {0:.1} {0:e} {0:?} {0:#?}"; (z));
    }
    same!("{0} {0:#x}"; (Complex::new(u128::MAX, 0)));
    // `num-complex` overflows on this one.
    assert_eq!(message!("{}", Complex::new(i8::MIN, i8::MIN)).text(), "-128-128i");
}

#[test]
fn halves_show_their_parts_as_the_crate_half_does() {
    let [re, im] = [-1.5, -2.0].map(gpulog_device::half::f16::from_f32);
    let (z, [a, b]) = (Complex::new(re, im), [-re, -im]);
    assert_eq!(message!("{z:.2} {z:x} {z:?}").text(), format!("-{a:.2}-{b:.2}i -{a:x}-{b:x}i {z:?}"));
}

#[test]
fn it_keeps_its_structure() {
    let json = message!("{}", Complex::new(1.5f32, -2.0)).json();
    assert_eq!(json, r#"[{"name":null,"type":"Complex<f32>","value":{"re":1.5,"im":-2.0}}]"#);

    #[derive(Debug, Format)]
    struct Wave([Complex<f32>; 1]);
    let z = Complex::new(1.0, 2.0);
    same!("{:?} {:?}" "{:#.1?} {:#?}"; (Wave([z]), Complex::new(z, z)));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(300)
    })]

    #[test]
    fn any_parts(wide: [f64; 2], narrow: [f32; 2], whole: [i16; 2], w in 0..40usize, p in 0..8usize) {
        macro_rules! each {
            ($($z:expr),*) => {$(
                same!("{0}|{0:+1$.2$}|{0:*<01$e}|{0:#.2$E}|{0:1$.2$?}"; ($z, w, p));
            )*};
        }
        let integer = Complex::<i32>::new(whole[0].into(), whole[1].into());
        each!(Complex::new(wide[0], wide[1]), Complex::new(narrow[0], narrow[1]), integer);
        same!("{0:x}|{0:+#1$X}|{0:#o}|{0:#b}|{0:x?}"; (integer, w));
    }
}
