//! The ring file and its parts. Everything read from one is distrusted: a faulty kernel can write anywhere.

pub mod file;
pub mod header;
pub(crate) mod lock;
pub mod reader;
pub mod region;
pub mod site_table;
pub mod slots;
