//! GPU architectures, and the PTX version that each needs.

use crate::Error;

/// Each architecture with the oldest PTX version that knows it, since a driver refuses PTX newer than itself.
/// gpulog's writer needs sm_70 and PTX 7.0.
const KNOWN: &[(u32, &[&str])] = &[
    (70, &["70", "72", "75", "80"]),
    (71, &["86"]),
    (74, &["87"]),
    (78, &["89", "90"]),
    (80, &["90a"]),
    (86, &["100", "100a", "101", "101a"]),
    (87, &["120", "120a"]),
    (88, &["100f", "101f", "103", "103a", "103f", "120f", "121", "121a", "121f"]),
    (90, &["88", "110", "110a", "110f"]),
];

#[derive(Debug, PartialEq, Hash)]
pub(crate) struct Arch {
    number: &'static str,
    ptx: u32,
}

impl Arch {
    /// Reads `sm_86`, `sm86`, `compute_86`, `86` or `8.6`, in any case and with any spaces.
    pub fn parse(name: &str) -> Result<Self, Error> {
        let bare = name.to_lowercase().replace(|c: char| c.is_whitespace() || c == '_' || c == '.', "");
        let wanted = bare.strip_prefix("sm").or(bare.strip_prefix("compute")).unwrap_or(&bare);
        Self::all().find(|arch| arch.number == wanted).ok_or_else(|| {
            let mut numbers: Vec<_> = Self::all().map(|arch| arch.number).collect();
            numbers.sort_by_key(|number| (number.trim_end_matches(['a', 'f']).len(), *number));
            Error::new(format!(
                "cannot build kernels for the architecture {name:?}. Choose one of: sm_{}.\n\
                 PTX for an older GPU also runs on newer ones.",
                numbers.join(", sm_")
            ))
        })
    }

    fn all() -> impl Iterator<Item = Self> {
        KNOWN.iter().flat_map(|&(ptx, numbers)| numbers.iter().map(move |number| Self { number, ptx }))
    }

    /// The flags for rustc.
    pub fn flags(&self) -> [String; 2] {
        [format!("-Ctarget-cpu=sm_{}", self.number), format!("-Ctarget-feature=+ptx{}", self.ptx)]
    }
}

#[cfg(test)]
mod tests {
    use super::Arch;

    #[test]
    fn spellings_agree() {
        for name in ["sm_86", " SM_86 ", "sm 86", "sm86", "compute_86", "86", "8.6"] {
            assert_eq!(Arch::parse(name).unwrap().flags(), ["-Ctarget-cpu=sm_86", "-Ctarget-feature=+ptx71"]);
        }
    }

    #[test]
    fn a_bad_name_lists_the_good_ones() {
        for name in ["", "sm_", "sm_61", "sm_91", "gfx90a", "hopper"] {
            let text = Arch::parse(name).unwrap_err().to_string();
            assert!(text.contains(&format!("{name:?}")) && text.contains("one of: sm_70, sm_72, "), "{text}");
        }
    }
}
