//! Launches a kernel on either back end.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread;
use std::time::Duration;

use gpulog::{Builder, Error, Logger, OnThrow, Subscription};
use kernels::Board;

use crate::gpu::{Gpu, ptx};
use crate::launch::Launch;
use crate::seen::Seen;

pub struct Rig {
    pub on_gpu: bool,
    /// Where the ring files go.
    pub folder: PathBuf,
    /// Opened on first use, which takes a while.
    gpu: OnceLock<Gpu>,
    cpu_board: Board,
}

impl Rig {
    pub fn new(on_gpu: bool, folder: &Path) -> Rig {
        Rig { on_gpu, folder: folder.to_owned(), gpu: OnceLock::new(), cpu_board: Board::default() }
    }

    /// Takes the kernels from this PTX, rather than from the usual build.
    pub fn load(&self, ptx: &str) -> &Gpu {
        assert!(self.gpu.set(Gpu::new(ptx)).is_ok(), "the GPU is open already");
        self.gpu()
    }

    pub fn gpu(&self) -> &Gpu {
        self.gpu.get_or_init(|| Gpu::new(ptx!("all")))
    }

    pub fn board(&self) -> &Board {
        if self.on_gpu { self.gpu().board } else { &self.cpu_board }
    }

    /// The defaults, but for the folder and the console.
    pub fn builder(&self) -> Builder {
        Logger::builder().dir(&self.folder).console(false)
    }

    /// The same, with failures that end only their thread and so keep the context.
    pub fn exiting(&self) -> Builder {
        self.builder().on_throw(OnThrow::Exit)
    }

    /// Makes the `Logger`, and attaches the kernels.
    pub fn try_start(&self, builder: Builder) -> Result<Logger, Error> {
        if !self.on_gpu {
            return builder.cpu();
        }
        let log = builder.cuda(&self.gpu().context)?;
        log.attach(&self.gpu().module).map(|()| log)
    }

    pub fn start(&self, builder: Builder) -> (Logger, Subscription) {
        let log = self.try_start(builder).unwrap();
        let events = log.subscribe();
        (log, events)
    }

    /// Launches, and synchronizes.
    pub fn run(&self, log: &Logger, launch: Launch) -> Result<(), Error> {
        if self.on_gpu {
            self.gpu().launch(launch);
            return log.synchronize(&self.gpu().stream);
        }
        let kernel = launch.on_cpu.expect("this kernel needs a GPU");
        log.run(launch.grid, launch.block, || kernel(&self.cpu_board, launch.n))
    }

    /// Runs a launch under a `Logger` of its own. What it sees was delivered by the time that the synchronize returned.
    pub fn observe(&self, builder: Builder, launch: Launch) -> (Result<(), Error>, Seen) {
        let (log, mut events) = self.start(builder);
        let mut seen = Seen::default();
        let result = thread::scope(|scope| {
            let running = scope.spawn(|| self.run(&log, launch));
            while !running.is_finished() {
                seen.take(&mut events);
                thread::sleep(Duration::from_millis(1));
            }
            running.join().unwrap()
        });
        seen.take(&mut events);
        (result, seen)
    }

    /// What a launch prints with the default settings. It must succeed, and lose nothing.
    pub fn printed(&self, launch: Launch) -> Seen {
        let (result, seen) = self.observe(self.builder(), launch);
        result.unwrap();
        assert!(seen.lost.is_empty() && seen.errors.is_empty(), "{:?} {:?}", seen.lost, seen.errors);
        assert_eq!(seen.notices, [""; 0]);
        seen
    }

    /// How a launch fails.
    pub fn failure(&self, builder: Builder, launch: Launch) -> Error {
        self.observe(builder, launch).0.expect_err("the launch should have failed")
    }

    pub fn finish(self) {
        // A scenario whose kernels ran in another process has no board.
        let board = if self.on_gpu { self.gpu.get().map(|gpu| gpu.board) } else { Some(&self.cpu_board) };
        assert!(!board.is_some_and(Board::gave_up), "a kernel gave up waiting");
    }
}
