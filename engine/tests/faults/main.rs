//! What the engine does when the system refuses it something, or its own compiler panics.
//!
//! This is a program of its own because it replaces functions of the system's libraries.

// Calling generated code is what every test does, and each states the signature beside the IR.
#![allow(clippy::undocumented_unsafe_blocks)]

mod denied;
mod in_turn;
#[cfg(target_os = "linux")]
mod membarrier;
mod panics;
#[allow(dead_code)]
#[path = "../engine/support/mod.rs"]
mod support;
mod system;
