//! The digits of floats are std's, also where the fast paths could choose others.

use std::sync::LazyLock;

use gpulog_decode::Site;
use gpulog_decode::build::{Leaf, Type};
use proptest::prelude::*;

use crate::{rust_site, seeded, text, wide_words};

const FORMAT: &str = "{0} {0:?} {0:e} {0:.0} {0:.1} {0:.3} {0:.8} {0:.9} {0:.16} {0:.17} {0:.0e} {0:.5e} {0:.15e}";
static SITES: LazyLock<[Site; 2]> =
    LazyLock::new(|| [Leaf::F32, Leaf::F64].map(|of| rust_site(FORMAT, &[Type::Leaf(of)])));

fn check(wide: f64) {
    let narrow = wide as f32;
    let expected =
        format!("{0} {0:?} {0:e} {0:.0} {0:.1} {0:.3} {0:.8} {0:.9} {0:.16} {0:.17} {0:.0e} {0:.5e} {0:.15e}", narrow);
    assert_eq!(text(&SITES[0], &[narrow.to_bits()], false), expected);
    let expected =
        format!("{0} {0:?} {0:e} {0:.0} {0:.1} {0:.3} {0:.8} {0:.9} {0:.16} {0:.17} {0:.0e} {0:.5e} {0:.15e}", wide);
    assert_eq!(text(&SITES[1], &wide_words(wide.to_bits()), false), expected);
}

#[test]
fn a_tie_between_shortest_forms_goes_up() {
    // zmij ends each of these with a 2.
    let narrow = [2_097_152.25, 1_048_576.25, 131_072.125, 1.0 + 1.0 / 256.0, 1.0 / 4_096.0];
    let wide = [2f64.powi(49) + 0.25, 1.0 + 2f64.powi(-17), 2f64.powi(-25)];
    narrow.into_iter().chain(wide).for_each(check);
    assert!(text(&SITES[0], &[(2_097_152.25f64 as f32).to_bits()], false).starts_with("2097152.3 "));
}

#[test]
fn around_every_power_of_two_and_of_ten() {
    let tens = (-323..=308).map(|power| format!("1e{power}").parse().unwrap());
    let twos = std::iter::successors(Some(f64::from_bits(1)), |value| Some(value * 2.0)).take(2_098);
    for value in tens.chain(twos).chain([0.0, f64::MAX, f32::MAX.into()]) {
        let narrow = value as f32;
        let near = [value.next_down(), value, value.next_up(), narrow.next_down().into(), narrow.next_up().into()];
        near.into_iter().for_each(check);
    }
}

#[test]
fn few_decimals_round_to_even_and_carry() {
    let site = rust_site("{0:.1} {0:.2} {0:.6} {0:.7}", &[Type::Leaf(Leaf::F64)]);
    let ties = (0..1_024).map(|part| 99.0 + f64::from(part) / 1_024.0);
    let carries = (1..=8).map(|nines| 100.0 - 0.5 / 10f64.powi(nines));
    let bounds = [-12, -11, 51, 52].map(|power| 2f64.powi(power));
    for value in ties.chain(carries).chain(bounds).flat_map(|value| [value.next_down(), value, value.next_up()]) {
        assert_eq!(text(&site, &wide_words(value.to_bits()), false), format!("{0:.1} {0:.2} {0:.6} {0:.7}", value));
    }
}

#[test]
fn the_greatest_precision() {
    let site = rust_site("{0:.65535} {0:.65535e}", &[Type::Leaf(Leaf::F64)]);
    let value = f64::from_bits(0x000f_ffff_ffff_ffff);
    // std itself panics one digit later.
    let exponent = format!("{value:.65534e}").replace('e', "0e");
    assert_eq!(text(&site, &wide_words(value.to_bits()), false), format!("{value:.65535} {exponent}"));
}

proptest! {
    #![proptest_config(seeded(20_000))]

    /// Ties need a mantissa that ends early, which random bits seldom give.
    #[test]
    fn mantissas_of_every_length(bits: u64, length in 1..=53, power in -80..30) {
        check((bits >> (64 - length)) as f64 * 2f64.powi(power));
        check(f64::from_bits(bits));
        check(f32::from_bits(bits as u32).into());
    }
}
