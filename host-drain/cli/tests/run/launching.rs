//! How a program is started behind the shim: its driver, its children and its cache.
