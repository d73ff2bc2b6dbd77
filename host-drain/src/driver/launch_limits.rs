//! Why a launch is refused, from the numbers alone.

use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_log::render::wording::{Coords, Grouped};

/// What a launch asks for.
#[derive(Clone, Copy, Debug)]
pub struct LaunchShape {
    /// The blocks of the grid.
    pub grid: [u32; 3],
    /// The threads of a block.
    pub block: [u32; 3],
    /// The dynamic shared memory of a block.
    pub shared_bytes: u64,
}

/// What a device allows.
#[derive(Clone, Copy, Debug)]
pub struct DeviceLimits {
    /// The largest grid.
    pub grid: [u32; 3],
    /// The longest sides of a block.
    pub block: [u32; 3],
    /// The most threads of a block.
    pub threads: u32,
    /// The registers of a block; zero where they are not handed out as NVIDIA does it.
    pub registers: u32,
    /// The most shared memory of a block, for a kernel that opts in.
    pub shared_bytes: u64,
}

/// What a kernel needs and allows.
#[derive(Clone, Copy, Debug)]
pub struct FunctionLimits {
    /// The registers of a thread.
    pub registers: u32,
    /// The most threads of a block, as the driver has worked out.
    pub threads: u32,
    /// Its static shared memory.
    pub static_shared_bytes: u64,
    /// The most dynamic shared memory that it has opted in to.
    pub dynamic_shared_bytes: u64,
}

/// Registers go to a warp in units of 8 a thread, from one of a multiprocessor's four quarters.
const REGISTER_UNIT: u64 = 8;
const WARP: u64 = 32;
const QUARTERS: u64 = 4;

impl DeviceLimits {
    /// The limits that every CUDA device shares, which the CPU back end keeps to as well.
    pub const CUDA: DeviceLimits = DeviceLimits {
        grid: [i32::MAX as u32, 65_535, 65_535],
        block: [1_024, 1_024, 64],
        threads: 1_024,
        registers: 65_536,
        shared_bytes: 48 << 10,
    };

    /// Fails with the reason if these limits refuse the launch.
    pub fn check(&self, function: Option<FunctionLimits>, shape: LaunchShape) -> Result<(), Error> {
        let reason = self.shape_reason(shape).or_else(|| {
            let function = function?;
            self.threads_reason(function, shape).or_else(|| self.shared_reason(function, shape))
        });
        reason.map_or(Ok(()), |reason| Err(Error::new(ErrorKind::Launch, reason)))
    }

    /// The error for a launch that the driver refused with `words`. Unless `about_shape`, those words are about
    /// something else, and the numbers are not blamed.
    pub fn explain(&self, function: FunctionLimits, shape: LaunchShape, words: String, about_shape: bool) -> Error {
        let known = self.check(Some(function), shape).err().filter(|_| about_shape);
        let mut error = known.unwrap_or_else(|| unexplained(&words));
        error.details_mut().driver_error = Some(words);
        error
    }

    fn shape_reason(&self, LaunchShape { grid, block, .. }: LaunchShape) -> Option<String> {
        if grid.contains(&0) || block.contains(&0) {
            return Some(format!(
                "an empty launch: grid {}, block {}; every dimension must be 1 or more",
                Coords(grid),
                Coords(block)
            ));
        }
        if threads(block) > self.threads.into() {
            let (asked, most) = (Grouped(threads(block)), Grouped(self.threads.into()));
            return Some(format!("too large a block: {asked} threads, and the device allows at most {most}"));
        }
        [("block", block, self.block), ("grid", grid, self.grid)].into_iter().find_map(|(what, asked, most)| {
            let side = (0..3).find(|&side| asked[side] > most[side])?;
            let (asked, most, side) = (Grouped(asked[side].into()), Grouped(most[side].into()), ["x", "y", "z"][side]);
            Some(format!("too large a {what}: {asked} in {side}, and the device allows at most {most}"))
        })
    }

    fn threads_reason(&self, function: FunctionLimits, shape: LaunchShape) -> Option<String> {
        let (asked, fit, has) = (threads(shape.block), u64::from(function.threads), u64::from(self.registers));
        if asked <= fit {
            return None;
        }
        let a_warp = u64::from(function.registers).next_multiple_of(REGISTER_UNIT) * WARP;
        let warps = asked.div_ceil(WARP);
        let needs = [warps, warps.next_multiple_of(QUARTERS)]
            .into_iter()
            .map(|warps| warps * a_warp)
            .find(|&needs| needs > has);
        let (asked, fit) = (Grouped(asked), Grouped(fit));
        Some(match needs.filter(|_| has != 0) {
            Some(needs) => format!(
                "out of registers: a block of {asked} threads with {} registers each needs {}, and has {}; \
                 at most {fit} threads fit",
                function.registers,
                Grouped(needs),
                Grouped(has),
            ),
            None => format!("too large a block: {asked} threads, and this kernel allows at most {fit}"),
        })
    }

    fn shared_reason(&self, function: FunctionLimits, shape: LaunchShape) -> Option<String> {
        if shape.shared_bytes <= function.dynamic_shared_bytes {
            return None;
        }
        let possible = self.shared_bytes.saturating_sub(function.static_shared_bytes);
        let advice = if possible <= function.dynamic_shared_bytes {
            String::new()
        } else if shape.shared_bytes <= possible {
            format!("; raise the kernel's maximum dynamic shared size, which can go to {}", Grouped(possible))
        } else {
            format!(", or {} with the kernel's maximum dynamic shared size raised", Grouped(possible))
        };
        Some(format!(
            "too much shared memory: {} dynamic bytes beside {} static, and at most {} dynamic bytes fit{advice}",
            Grouped(shape.shared_bytes),
            Grouped(function.static_shared_bytes),
            Grouped(function.dynamic_shared_bytes),
        ))
    }
}

/// Whether CUDA's driver gives this error for a launch whose numbers are past a limit.
pub fn is_about_shape(error: gpulog_cuda::Error) -> bool {
    matches!(error, gpulog_cuda::Error::INVALID_VALUE | gpulog_cuda::Error::LAUNCH_OUT_OF_RESOURCES)
}

/// The error for a refused launch of which only the driver's words are known.
pub fn unexplained(words: &str) -> Error {
    let mut error = Error::new(ErrorKind::Launch, format!("the launch was refused for an unknown reason: {words}"));
    error.details_mut().driver_error = Some(words.to_owned());
    error
}

fn threads(block: [u32; 3]) -> u64 {
    block.iter().fold(1, |all: u64, &side| all.saturating_mul(side.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEVICE: DeviceLimits = DeviceLimits { shared_bytes: 232_448, ..DeviceLimits::CUDA };
    const LIGHT: FunctionLimits =
        FunctionLimits { registers: 32, threads: 1_024, static_shared_bytes: 1_024, dynamic_shared_bytes: 48_128 };

    fn shape(threads: u32) -> LaunchShape {
        LaunchShape { grid: [1; 3], block: [threads, 1, 1], shared_bytes: 0 }
    }

    fn reason(function: FunctionLimits, shape: LaunchShape) -> String {
        DEVICE.check(Some(function), shape).unwrap_err().text().to_owned()
    }

    #[test]
    fn registers_are_blamed_with_the_numbers() {
        assert_eq!(
            reason(FunctionLimits { registers: 168, threads: 384, ..LIGHT }, shape(512)),
            "out of registers: a block of 512 threads with 168 registers each needs 86,016, and has 65,536; \
             at most 384 threads fit"
        );
        // 64,000 would fit, were warps not given out four at a time.
        assert!(reason(FunctionLimits { registers: 200, threads: 256, ..LIGHT }, shape(320)).contains("needs 76,800"));
    }

    #[test]
    fn launch_bounds_are_not_blamed_on_registers() {
        assert_eq!(
            reason(FunctionLimits { threads: 128, ..LIGHT }, shape(256)),
            "too large a block: 256 threads, and this kernel allows at most 128"
        );
    }

    #[test]
    fn shapes_past_the_device_are_named() {
        assert_eq!(
            reason(LIGHT, shape(2_048)),
            "too large a block: 2,048 threads, and the device allows at most 1,024"
        );
        assert!(reason(LIGHT, LaunchShape { block: [1, 1, 65], ..shape(1) }).contains("65 in z"));
        assert!(reason(LIGHT, LaunchShape { grid: [1, 70_000, 1], ..shape(1) }).contains("grid: 70,000 in y"));
        assert!(reason(LIGHT, LaunchShape { block: [u32::MAX; 3], ..shape(1) }).starts_with("too large a block"));
        assert!(reason(LIGHT, shape(0)).starts_with("an empty launch"));
    }

    #[test]
    fn shared_memory_says_whether_opting_in_would_do() {
        assert!(reason(LIGHT, LaunchShape { shared_bytes: 100_000, ..shape(32) }).ends_with("can go to 231,424"));
        assert!(reason(LIGHT, LaunchShape { shared_bytes: 1 << 20, ..shape(32) }).contains("or 231,424 with"));
        assert!(DEVICE.check(Some(LIGHT), LaunchShape { shared_bytes: 48_128, ..shape(1_024) }).is_ok());
    }

    #[test]
    fn an_unknown_cause_keeps_the_drivers_words() {
        for (shape, about_shape) in [(shape(32), true), (shape(2_048), false)] {
            let error = DEVICE.explain(LIGHT, shape, "out of resources".to_owned(), about_shape);
            assert_eq!(error.to_string(), "the launch was refused for an unknown reason: out of resources");
        }
    }
}
