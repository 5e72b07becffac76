//! The engine, tested through its public API. Only `hardening` depends on the architecture.

// Calling generated code is what every test does, and each states the signature beside the IR.
#![allow(clippy::undocumented_unsafe_blocks)]

mod abi;
mod callbacks;
mod denied;
mod division;
mod exceptions;
mod fork;
mod frames;
mod functions;
mod hardening;
mod inlining;
mod lifetime;
mod linking;
mod queue;
mod range;
mod scale;
mod sjlj;
mod speculation;
mod support;
mod tiering;
