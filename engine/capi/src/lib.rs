//! The C interface of Fettle. `fettle.h`, which a test generates from these files, is its reference.
//!
//! Exports are declared through the macros of [`export`], so their bodies are plain Rust: arguments arrive
//! checked and converted, and a failure leaves by `?`.

// The expansion of `inventory::submit` names systems that this compiler may not know.
#![cfg_attr(test, allow(unexpected_cfgs))]

#[macro_use]
mod export;

mod assumption;
mod body;
mod build;
mod config;
mod convert;
mod engine;
mod enums;
mod error;
mod exit;
mod function;
#[cfg(test)]
mod header;
mod host;
mod inline_cache;
mod module;
mod pin;
mod signature;
mod thread;
mod walk;
#[cfg(feature = "wasm")]
mod wasm;
