//! The ring file and its parts. Everything read from one is distrusted: a faulty kernel can write anywhere.
//!
//! - `file`, `lock` and `region`: making it, saying that its `Logger` lives, and reaching its words. `header`: the
//!   part that describes it. `directory`: the list of its sections.
//! - `reader`: one record's cells. `walk`: one record after another, and the gaps between. `gather`: those as a batch,
//!   with the sites of `site_table`.
//! - `slots`: one failure. `errors`: all that went wrong, with the messages of `recent`.
//! - The sections. `trail`: the launches, under `gpulog run`. `last_words`: what silent warps said before the ring
//!   lapped. `final_prints`: what threads printed on their way to a trap. `threads`: where the host's threads stand.
//!   `nans`: what `--nans` has found.
//!
//! The drain, `gpulog dump` and `gpulog tail` all read through `walk` and `errors`.

pub mod directory;
pub mod errors;
pub mod file;
pub mod final_prints;
pub mod gather;
pub mod header;
pub mod last_words;
pub mod lock;
pub mod nans;
pub mod reader;
pub mod recent;
pub mod region;
pub mod site_table;
pub mod slots;
pub mod threads;
pub mod trail;
pub mod walk;
