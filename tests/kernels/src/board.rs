//! Host memory that a kernel and its scenario both see while the kernel runs.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Loads and stores only, since nothing else is atomic across the bus.
#[repr(C)]
pub struct Board {
    released: AtomicU32,
    gave_up: AtomicU32,
    cells: [AtomicU32; 1024],
}

impl Default for Board {
    fn default() -> Board {
        Board { released: 0.into(), gave_up: 0.into(), cells: [const { AtomicU32::new(0) }; _] }
    }
}

impl Board {
    /// Stores a result.
    pub fn set(&self, cell: u32, value: u32) {
        self.cells[cell as usize % 1024].store(value, Relaxed);
    }

    /// Loads a result: zero until it is set.
    pub fn get(&self, cell: u32) -> u32 {
        self.cells[cell as usize % 1024].load(Relaxed)
    }

    /// Lets the kernel go on.
    pub fn release(&self) {
        self.released.store(1, Relaxed);
    }

    /// Spins until [`release`](Self::release).
    pub fn wait(&self) {
        self.spin_until(|| self.released.load(Relaxed) != 0);
    }

    /// Spins until `done`, or gives up after about 20 s.
    pub fn spin_until(&self, done: impl Fn() -> bool) {
        // A load across the bus takes a microsecond or two.
        let rounds = if cfg!(target_arch = "nvptx64") { 15_000_000 } else { 100_000 };
        for _ in 0..rounds {
            if done() {
                return;
            }
            #[cfg(not(target_arch = "nvptx64"))]
            std::thread::sleep(core::time::Duration::from_micros(150));
        }
        self.gave_up.store(1, Relaxed);
    }

    /// Whether a spin ran out, which fails any scenario.
    pub fn gave_up(&self) -> bool {
        self.gave_up.load(Relaxed) != 0
    }
}
