//! Events as OpenTelemetry's logs, over HTTP with protobuf.
//!
//! In the order that data flows:
//! - `settings`: the standard variables, as `variables` reads them. `proxy`: the proxy that they choose.
//! - `records`: an event as a log record, with `values` for its arguments. `request`: records as one body.
//! - `client`: one try to post that, and what the answer means. `backoff`: when to try again.
//!   `transport` is its connection. `url` and `secrets` keep tokens out of what it reports.
//! - `upload`: all of that for a caller that waits. A `Logger`, which must not, has `delivery::exporter`.
//!
//! The messages and names are the official crates'. Their exporter is not used: it hides a partial success, and knows
//! one resource, where a dump has one for each file.

pub mod backoff;
pub mod client;
mod proxy;
pub mod records;
pub mod request;
mod secrets;
pub mod settings;
mod transport;
pub mod upload;
mod url;
mod values;
mod variables;
