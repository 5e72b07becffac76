//! The defences that generated code can have, and the thunks that some of them call.

use crate::Architecture;
use crate::ir::types::named_enum;

named_enum! {
    /// A defence against attacks on control flow, whether real or speculative.
    #[non_exhaustive]
    Hardening {
        /// x86-64: indirect calls and jumps go through a return, which their predictor cannot steer.
        Retpoline = "retpoline",
        /// x86-64: whatever an indirect branch can reach starts with `endbr64`.
        Cet = "cet",
        /// A barrier stops speculation from running on past a return or an indirect branch.
        Sls = "sls",
        /// AArch64: whatever an indirect branch can reach starts with `bti`, and code pages enforce it.
        Bti = "bti",
        /// AArch64: return addresses are signed while they are on the stack.
        Pac = "pac",
    }
}

impl Hardening {
    /// Whether an architecture has it.
    #[doc(hidden)]
    pub fn exists_on(self, architecture: Architecture) -> bool {
        match self {
            Self::Retpoline | Self::Cet => architecture.is_x86_64(),
            Self::Bti | Self::Pac => architecture == Architecture::Aarch64,
            Self::Sls => true,
        }
    }
}

/// Why code cannot be hardened as asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HardeningError {
    /// The hardening is another architecture's.
    #[error("the hardening `{0}` does not exist on {1}")]
    Foreign(Hardening, Architecture),
    /// Both `retpoline` and `cet` were asked for.
    #[error(
        "`retpoline` and `cet` cannot be combined: a retpoline overwrites its return address, \
         which a shadow stack forbids"
    )]
    RetpolineWithCet,
}

named_enum! {
    /// A routine to which hardened code branches directly, and which makes an indirect branch for it. It
    /// leaves the stack, the return address and all but scratch registers as they were.
    Thunk {
        /// x86-64: jumps to `r11` by way of a return.
        Retpoline = "__fettle_retpoline_r11",
        /// AArch64: stands in for `blr`, after which no barrier can be put, with a `br` and a barrier.
        BarredCall = "__fettle_barred_call",
    }
}
