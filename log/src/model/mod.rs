//! What a reader gets, and the choices that shape it. Data only: `render` turns it into text.

pub mod batch;
pub mod error;
pub mod event;
pub mod message;
pub mod origin;
pub mod records;
pub mod settings;
pub mod skipped;
pub mod state;
pub mod trail;
