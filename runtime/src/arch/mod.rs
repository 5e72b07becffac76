//! Everything that depends on the processor. Each architecture has the same names.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
mod host;

#[cfg(not(all(any(target_arch = "x86_64", target_arch = "aarch64"), target_endian = "little")))]
compile_error!("Fettle's run time supports only x86-64 and little-endian AArch64");

pub(crate) use host::glue::{DISPATCHER_LEN, STUB_BRANCH, stub_block, veneer};
pub(crate) use host::*;

/// The bytes of code for each stub.
pub(crate) const STUB_LEN: usize = 16;
/// The bytes of data for each stub. They start with the address that the dispatcher jumps to.
pub(crate) const SLOT_LEN: usize = 32;

/// Code that the run time generates for itself.
#[derive(Default)]
pub(crate) struct Glue {
    pub(crate) bytes: Vec<u8>,
    /// Each change to the stack: the offset from which it holds, and how many words then lie below the return address.
    pub(crate) depths: Vec<(usize, u8)>,
    /// The offsets at which the host may call it.
    pub(crate) entries: Vec<usize>,
}

/// Runs `action` with floats rounding to nearest and raising no signal, whatever mode the program has
/// set. A compiler that runs on the program's thread needs this to read and fold constants correctly.
pub fn with_default_float_mode<R>(action: impl FnOnce() -> R) -> R {
    struct Restore(FloatMode);
    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.set();
        }
    }

    /// The optimiser assumes the default mode, and could otherwise move arithmetic across the switch.
    #[inline(never)]
    fn run<R>(action: impl FnOnce() -> R) -> R {
        std::hint::black_box(std::hint::black_box(action)())
    }

    let _restore = Restore(FloatMode::get());
    FloatMode::DEFAULT.set();
    run(action)
}
