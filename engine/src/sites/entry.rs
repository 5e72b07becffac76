//! Extra entries: each is a function of its own, cloned from the body that has it.

use std::sync::Arc;

use fettle_codegen::ir::Body;

use crate::compile::ensure_body;
use crate::record::{Definition, Kind, Record, Stage};
use crate::version::Hold;
use crate::{Error, ErrorKind, Function, Result, ir};

impl Function {
    /// Adds to the module a function that enters the present body through one of its
    /// [extra entries](ir::Builder::entry). It takes this function's parameters and then the entry's. A missing
    /// body is asked for on this thread.
    ///
    /// It is compiled, optimised and removed as any other, and keeps that body if this function is replaced. It
    /// shares the body's exits, caches, assumptions and embedded references, and handlers get this function. So this
    /// one is not [released](crate::Host::release) until the entry is removed and its code is freed.
    pub fn define_entry(&self, id: u32, name: impl Into<ir::Name>) -> Result<Function> {
        if !ensure_body(self)
            && let Some(error) = self.error()
        {
            return Err(error);
        }
        let (module, state) = (self.module(), self.record.state.lock());
        let sites = state.extras.as_ref().and_then(|extras| extras.sites.clone());
        let entered = sites.is_some().then(|| Hold::new(&self.record, &module.0.core));
        drop(state);
        let Some((body, origin)) = sites.as_ref().and_then(|sites| {
            let (source, origin) = sites.source.as_ref()?;
            let clone = fettle_runtime::with_default_float_mode(|| source.entered_at(id, name.into()));
            Some((Arc::new(clone?), origin.clone()))
        }) else {
            return Err(Error::new(
                ErrorKind::Undefined,
                format_args!("function {:?} has no entry {id}", self.name()),
            ));
        };
        let record = Record::new(module, body.name().clone(), body.signature().clone(), Kind::Entry)?;
        let mut state = record.state.lock();
        state.advance(
            &module.0,
            Stage::Defined(Definition { body: Body::Ready(body), origin, referents: None, sites }),
        );
        state.extras().entered = entered;
        drop(state);
        module.add_defined(record)
    }
}
