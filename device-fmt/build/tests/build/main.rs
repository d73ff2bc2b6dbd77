//! Builds small crates as a user would: `options`, `lines` and `errors` call the helper, and `script` runs it under cargo.

mod errors;
mod lines;
mod options;
mod project;
mod script;
