//! Which code runs on which GPU.

use std::fmt;

/// A compute capability: 90 is sm_90.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch(pub u32);

/// The GPUs that code is for, beside that of its own architecture. The narrowest is the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Later ones: for a cubin those of its major number, and for PTX all.
    Later,
    /// Later ones of its major number, as `sm_100f`.
    Family,
    /// None, as `sm_90a`.
    Exact,
}

impl Arch {
    /// Whether code for this architecture, that reaches so far, suits `device`.
    pub fn suits(self, reach: Reach, device: Arch) -> bool {
        match reach {
            Reach::Later => self <= device,
            Reach::Family => self <= device && self.0 / 10 == device.0 / 10,
            Reach::Exact => self == device,
        }
    }

    /// Whether its cubins hold their code twice: once for this GPU, and once for the driver to finish for another.
    pub fn has_code_twice(self) -> bool {
        self.0 >= 100
    }

    /// The architecture that PTX names as its target.
    pub fn of_ptx(ptx: &[u8]) -> Option<(Arch, Reach)> {
        let mut lines = ptx.split(|&byte| byte == b'\n');
        let targets = lines.find_map(|line| line.trim_ascii_start().strip_prefix(b".target"))?;
        let name =
            str::from_utf8(targets).ok()?.split([',', ' ', '\t', '\r']).find_map(|one| one.strip_prefix("sm_"))?;
        let reaches = [Reach::Exact, Reach::Family, Reach::Later];
        reaches.into_iter().find_map(|reach| Some((Arch(name.strip_suffix(reach.suffix())?.parse().ok()?), reach)))
    }
}

impl Reach {
    /// What follows the number in an architecture's name.
    pub fn suffix(self) -> &'static str {
        match self {
            Reach::Later => "",
            Reach::Family => "f",
            Reach::Exact => "a",
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.0)
    }
}
