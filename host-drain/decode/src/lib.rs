//! Turns descriptors and raw arguments into values and text.
