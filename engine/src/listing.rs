//! Assembly listings.

use std::sync::Arc;

use fettle_codegen::opt::{Linked, Request, optimize};
use fettle_codegen::{CompiledFunction, Compiler, Trace};

use crate::{Engine, Result, Tier, ir};

impl Engine {
    /// The assembly that this engine makes of a body in a tier. Nothing is linked, inlined or installed; to
    /// see the code that runs, use [`DebugAid::PrintAssembly`](crate::DebugAid::PrintAssembly).
    ///
    /// It is an error without the feature `disassemble`.
    pub fn disassemble(&self, body: &ir::Body, tier: Tier) -> Result<String> {
        self.core.config.limits.check_body(body)?;
        fettle_runtime::with_default_float_mode(|| {
            let mut compiler = Compiler::for_host(self.core.subtarget);
            compiler.set_patchable(self.core.config.code_patching);
            if tier == Tier::Fast {
                return list(body, compiler.compile(body)?);
            }
            let alone =
                Linked { body: Arc::new(body.clone()), referents: (0..body.symbols().len()).collect() };
            let optimized = optimize(&alone, Request::default(), &mut (), &mut Trace::default())?.body;
            list(&optimized, compiler.compile(&optimized)?)
        })
    }
}

#[cfg(feature = "disassemble")]
pub(crate) fn list(body: &ir::Body, compiled: &CompiledFunction) -> Result<String> {
    let host = fettle_codegen::Architecture::host().ok_or_else(crate::engine::unsupported_machine)?;
    Ok(fettle_codegen::disassemble(body, compiled, host))
}

#[cfg(not(feature = "disassemble"))]
pub(crate) fn list(_: &ir::Body, _: &CompiledFunction) -> Result<String> {
    Err(crate::Error::new(crate::ErrorKind::Invalid, "a listing needs Fettle's feature `disassemble`"))
}
