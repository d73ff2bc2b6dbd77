//! What a trail's writer stores of launches and memory, as its reader gives it back.
//!
//! - `arguments`: types and values. `pointees`: what an address was in when a launch was made.
//! - `plans`: what a graph's markers prove. `graphs`: the nodes of its launches.
//! - `operators`: PyTorch's, of launches and nodes.
//! - `limits`: long runs, full tables and damage. `rig` is a ring's sections in this process's memory.

mod arguments;
mod graphs;
mod limits;
mod operators;
mod plans;
mod pointees;
mod rig;
