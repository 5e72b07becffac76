//! The limits that a host can set, and where each is enforced.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::engine::Core;
use crate::ir::limits::{MAX_BLOCKS, MAX_DATA_BYTES, MAX_NAME_BYTES, MAX_VALUES};
use crate::{Error, ErrorKind, Result, ir};

/// A bound on what an engine takes; see [`Config::with_limit`](crate::Config::with_limit).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Limit {
    /// The bytes of a name that a module is given. It can only be lowered.
    NameBytes,
    /// The instructions, constants and parameters of one body. It can only be lowered.
    Values,
    /// The blocks of one body. It can only be lowered.
    Blocks,
    /// The fixed part of one compiled frame, with its spills and outgoing arguments. It can only be lowered.
    FrameBytes,
    /// The functions that have been declared and not removed.
    Functions,
    /// The bytes of data in all modules. A thread-local counts once.
    DataBytes,
    /// The bytes of all code that has yet to be freed.
    CodeBytes,
}

const COUNT: usize = Limit::CodeBytes as usize + 1;

/// An engine's limits, indexed by [`Limit`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits([u64; COUNT]);

impl Limit {
    /// Its default, and whether that is also the most that it can be.
    fn default(self) -> (u64, bool) {
        match self {
            Self::NameBytes => (MAX_NAME_BYTES as u64, true),
            Self::Values => (MAX_VALUES as u64, true),
            Self::Blocks => (MAX_BLOCKS as u64, true),
            Self::FrameBytes => (fettle_codegen::MAX_COMPILED_FRAME_BYTES, true),
            Self::Functions => (1 << 18, false),
            Self::DataBytes => (MAX_DATA_BYTES, false),
            Self::CodeBytes => (1 << 28, false),
        }
    }

    fn unit(self) -> &'static str {
        match self {
            Self::NameBytes => "bytes of name",
            Self::Values => "values",
            Self::Blocks => "blocks",
            Self::FrameBytes => "bytes of frame",
            Self::Functions => "functions in the engine",
            Self::DataBytes => "bytes of data in the engine",
            Self::CodeBytes => "bytes of code in the engine",
        }
    }
}

impl Limits {
    pub fn new() -> Self {
        use Limit::*;
        Self(
            [NameBytes, Values, Blocks, FrameBytes, Functions, DataBytes, CodeBytes]
                .map(|limit| limit.default().0),
        )
    }

    pub fn with(mut self, limit: Limit, value: u64) -> Self {
        let (default, is_ceiling) = limit.default();
        self.0[limit as usize] = if is_ceiling { value.min(default) } else { value };
        self
    }

    pub fn get(&self, limit: Limit) -> u64 {
        self.0[limit as usize]
    }

    /// `name` is what needs the amount.
    #[inline]
    pub fn check(&self, limit: Limit, amount: u64, name: &str) -> Result<()> {
        if amount <= self.get(limit) { Ok(()) } else { Err(self.refusal(limit, amount, name)) }
    }

    pub fn check_name(&self, name: &str) -> Result<()> {
        self.check(Limit::NameBytes, name.len() as u64, name)
    }

    pub fn check_body(&self, body: &ir::Body) -> Result<()> {
        // A copy has a name that the verifier has not seen.
        self.check_name(body.name())?;
        self.check(Limit::Values, body.value_count() as u64, body.name())?;
        self.check(Limit::Blocks, body.blocks().len() as u64, body.name())
    }

    #[cold]
    fn refusal(&self, limit: Limit, amount: u64, name: &str) -> Error {
        let (name, unit, most) = (fettle_codegen::ir::abbreviated(name), limit.unit(), self.get(limit));
        Error::new(ErrorKind::Limit, format_args!("{name:?} needs {amount} {unit}, and the limit is {most}"))
    }
}

/// How much of each engine-wide limit is taken.
#[derive(Default)]
pub(crate) struct Usage([AtomicU64; COUNT]);

impl Core {
    /// Takes an amount for `name`, until [`Self::give_back`].
    pub fn take(&self, limit: Limit, amount: u64, name: &str) -> Result<()> {
        let limits = &self.config.limits;
        let grown = |used: u64| used.checked_add(amount).filter(|&sum| sum <= limits.get(limit));
        let outcome = self.usage.0[limit as usize].fetch_update(Relaxed, Relaxed, grown);
        outcome.map(drop).map_err(|used| limits.refusal(limit, used.saturating_add(amount), name))
    }

    pub fn give_back(&self, limit: Limit, amount: u64) {
        self.usage.0[limit as usize].fetch_sub(amount, Relaxed);
    }
}

/// An amount that is given back when this is dropped.
pub(crate) struct Share {
    core: Arc<Core>,
    limit: Limit,
    amount: u64,
}

impl Share {
    pub fn new(core: &Arc<Core>, limit: Limit) -> Self {
        Self { core: Arc::clone(core), limit, amount: 0 }
    }

    pub fn grow(&mut self, amount: u64, name: &str) -> Result<()> {
        self.core.take(self.limit, amount, name).map(|()| self.amount += amount)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.core.give_back(self.limit, self.amount);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::limits::*;

    #[test]
    fn the_manual_has_the_numbers() {
        let page =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/limits.md")).unwrap();
        let cells = page
            .lines()
            .filter(|line| line.matches('|').count() == 5)
            .filter_map(|row| row.split('|').nth(2));
        let stated: Vec<u64> = cells.filter_map(|cell| cell.trim().replace(',', "").parse().ok()).collect();
        let [name, values, blocks, frame, functions, data, code] = Limits::new().0;
        let [params, results, nesting] =
            [MAX_PARAMS, MAX_RESULTS_PER_CLASS, MAX_NESTING].map(|limit| limit as u64);
        let (slots, align, object) = (MAX_SLOT_BYTES, MAX_ALIGN.into(), MAX_DATA_BYTES);
        assert_eq!(
            stated,
            [
                name, values, blocks, params, results, slots, frame, align, nesting, object, data, functions,
                code
            ]
        );
    }
}
