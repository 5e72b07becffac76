//! The machine that code is compiled for.

use crate::ir::types::named_enum;
use crate::{Hardening, HardeningError};

named_enum! {
    /// An instruction set, with one system's C ABI and unwind tables.
    #[non_exhaustive]
    Architecture {
        /// x86-64 with the System V ABI, as on Linux.
        X86_64 = "x86_64",
        /// AArch64 with the AAPCS64, as on Linux.
        Aarch64 = "aarch64",
        /// x86-64 with the ABI of Windows.
        Win64 = "win64",
    }
}

impl Architecture {
    /// The architecture that this code runs on, if Fettle supports it.
    #[inline]
    pub const fn host() -> Option<Self> {
        use std::env::consts::{ARCH, OS};
        const {
            match (ARCH.as_bytes(), OS.as_bytes()) {
                (b"x86_64", b"linux") => Some(Self::X86_64),
                (b"aarch64", b"linux") => Some(Self::Aarch64),
                (b"x86_64", b"windows") => Some(Self::Win64),
                _ => None,
            }
        }
    }

    /// Whether its instructions are those of x86-64.
    #[inline]
    pub const fn is_x86_64(self) -> bool {
        matches!(self, Self::X86_64 | Self::Win64)
    }
}

named_enum! {
    /// Instructions beyond an architecture's baseline.
    #[non_exhaustive]
    Feature {
        /// x86-64: float rounding.
        Sse41 = "sse4.1",
        /// x86-64: `popcnt`.
        Popcnt = "popcnt",
        /// x86-64: `lzcnt`.
        Lzcnt = "lzcnt",
        /// x86-64: `tzcnt`.
        Bmi1 = "bmi1",
        /// x86-64: shifts by any register.
        Bmi2 = "bmi2",
        /// x86-64: fused multiply-add.
        Fma = "fma",
        /// AArch64: atomic read-modify-write instructions.
        Lse = "lse",
    }
}

impl Feature {
    /// Whether an architecture's CPUs can have it.
    #[doc(hidden)]
    pub fn exists_on(self, architecture: Architecture) -> bool {
        if self == Self::Lse { architecture == Architecture::Aarch64 } else { architecture.is_x86_64() }
    }

    fn is_detected(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Sse41 => is_x86_feature_detected!("sse4.1"),
            #[cfg(target_arch = "x86_64")]
            Self::Popcnt => is_x86_feature_detected!("popcnt"),
            #[cfg(target_arch = "x86_64")]
            Self::Lzcnt => is_x86_feature_detected!("lzcnt"),
            #[cfg(target_arch = "x86_64")]
            Self::Bmi1 => is_x86_feature_detected!("bmi1"),
            #[cfg(target_arch = "x86_64")]
            Self::Bmi2 => is_x86_feature_detected!("bmi2"),
            #[cfg(target_arch = "x86_64")]
            Self::Fma => is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "aarch64")]
            Self::Lse => std::arch::is_aarch64_feature_detected!("lse"),
            _ => false,
        }
    }
}

named_enum! {
    /// How an exception finds its landing pad.
    #[derive(Default)]
    #[non_exhaustive]
    ExceptionModel {
        /// The system's unwinder reads tables. A call that does not throw costs nothing extra.
        #[default]
        Tables = "tables",
        /// Functions that have landing pads link themselves into a chain, and a throw is a `longjmp`. It
        /// needs no unwinder, and works only with Fettle's own personality.
        Sjlj = "sjlj",
    }
}

/// An architecture, the CPU features that code may use, its hardening and its exception model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subtarget {
    architecture: Architecture,
    features: u32,
    hardenings: u8,
    exception_model: ExceptionModel,
    is_patchable: bool,
}

impl Subtarget {
    /// Code that runs on every CPU of the architecture.
    pub fn baseline(architecture: Architecture) -> Self {
        Self {
            architecture,
            features: 0,
            hardenings: 0,
            exception_model: ExceptionModel::Tables,
            is_patchable: true,
        }
    }

    /// This machine with all its features, if Fettle supports its architecture.
    pub fn host() -> Option<Self> {
        let baseline = Self::baseline(Architecture::host()?);
        Some(
            Feature::ALL
                .iter()
                .fold(baseline, |host, &feature| host.with_feature(feature, feature.is_detected())),
        )
    }

    /// Allows or forbids a feature. One of another architecture is ignored.
    #[must_use]
    pub fn with_feature(mut self, feature: Feature, allowed: bool) -> Self {
        self.features &= !(1 << feature as u32);
        self.features |= u32::from(allowed && feature.exists_on(self.architecture)) << feature as u32;
        self
    }

    /// Adds hardenings, or says why they cannot work.
    pub fn with_hardenings(mut self, hardenings: &[Hardening]) -> Result<Self, HardeningError> {
        for &hardening in hardenings {
            if !hardening.exists_on(self.architecture) {
                return Err(HardeningError::Foreign(hardening, self.architecture));
            }
            self.hardenings |= 1 << hardening as u8;
        }
        if self.is_hardened(Hardening::Retpoline) && self.is_hardened(Hardening::Cet) {
            return Err(HardeningError::RetpolineWithCet);
        }
        Ok(self)
    }

    /// Chooses how exceptions travel.
    #[must_use]
    pub fn with_exception_model(self, exception_model: ExceptionModel) -> Self {
        Self { exception_model, ..self }
    }

    /// Says whether code can be patched while it runs. If not, a check point tests a flag.
    #[must_use]
    pub fn with_patchable(self, is_patchable: bool) -> Self {
        Self { is_patchable, ..self }
    }

    /// Whether code can be patched while it runs.
    #[inline]
    pub fn is_patchable(self) -> bool {
        self.is_patchable
    }

    /// Whether code has a hardening.
    #[inline]
    pub fn is_hardened(self, hardening: Hardening) -> bool {
        self.hardenings & (1 << hardening as u8) != 0
    }

    /// How exceptions travel.
    #[inline]
    pub fn exception_model(self) -> ExceptionModel {
        self.exception_model
    }

    /// The instruction set and the ABI.
    pub fn architecture(self) -> Architecture {
        self.architecture
    }

    #[inline]
    pub(crate) fn is_win64(self) -> bool {
        self.architecture == Architecture::Win64
    }

    /// Whether code may use a feature.
    #[inline]
    pub fn has(self, feature: Feature) -> bool {
        self.features & (1 << feature as u32) != 0
    }
}
