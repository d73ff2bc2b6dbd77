//! When the numbers that Triton has printed may not be its tensor's values. A message does not say which release of
//! Triton made it, so the conversion and the numbers are all there is to go by.
//!
//! | Element | Triton 3.0 and 3.1 | 3.2 | 3.6 |
//! |---|---|---|---|
//! | Signed integer | `%u` | Right | Right |
//! | uint8, uint16 | `%u`, sign-extended | The same | Right |
//! | `True` | `%u` of -1 | `%i` of -1 | `%u` of 1 |
//! | bfloat16 | `%u` of its bits, sign-extended | Right | Right |
//! | fp8 | `%u` of its bits, sign-extended | The same | `%u` of its bits |
//! | float16, bfloat16 or float32 in hex | `%x` of a `double` | The same | The same |

const HEX_OF_A_FLOAT: &str = "with hex=True, Triton prints an integer's bits, but for a 16-bit or 32-bit float neither \
                              its bits nor its value; print a float without hex=True";
const HEX_BITS: &str = "with hex=True these are bits, which may be those of a float or of a negative number";
const SIGN: &str = "older releases of Triton print negative numbers as unsigned, and set the high bits of small types; \
                    print x.to(tl.float64) to be sure";
const FLOAT_BITS: &str = "Triton prints the bits of fp8, and before 3.2 of bfloat16, as small unsigned numbers; print \
                          x.to(tl.float32) to be sure";
const TRUE: &str = "Triton 3.2 prints True as -1";

/// Why an array that was printed with `conversion` may be wrong. `values` has 64 bits for each element.
pub fn about(conversion: &str, values: &[u64]) -> Option<&'static str> {
    // A bit that any element has. The numbers are sign-extended if the conversion is signed.
    let bits = values.iter().fold(0, |bits, value| bits | value);
    match conversion {
        // The low half of a `double`, or the padding in front of it, can be any number.
        "0x%04x" | "0x%08x" => Some(HEX_OF_A_FLOAT),
        // Zero is zero in every type.
        _ if bits == 0 => None,
        _ if conversion.starts_with("0x") => Some(HEX_BITS),
        "%u" if bits >= 1 << 31 => Some(SIGN),
        "%u" if bits < 1 << 15 => Some(FLOAT_BITS),
        "%llu" if bits >= 1 << 63 => Some(SIGN),
        "%i" if values.iter().all(|&value| value == 0 || value == u64::MAX) => Some(TRUE),
        _ => None,
    }
}
