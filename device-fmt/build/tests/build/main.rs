//! Builds small crates as a user would: `options` and `errors` call the helper, and `script` runs it under cargo.

mod errors;
mod options;
mod project;
mod script;
