//! The rules for exits and extra entries.

use super::{Check, Inst, check_signature};
use crate::ir::limits::MAX_PARAMS;
use crate::ir::{Convention, Opcode, Site, Type};

impl Inst<'_> {
    pub(super) fn check_exit(self) -> Check {
        let (function, values) = (self.function, &self.function.operands(self.inst)[1..]);
        let Site::Exit { types, is_linkable, .. } = &function.sites[function.site_index(self.inst)] else {
            unreachable!("the builder gives an exit its site")
        };
        if values.len() > MAX_PARAMS {
            return Err(self.fault(format!("has more than {MAX_PARAMS} values, which is the limit")));
        }
        self.expect_list(values, types.iter().copied(), "its number's first use passes")?;
        let mut carried = types.iter().copied().chain(function.signature.results().iter().map(|it| it.ty()));
        self.require(carried.all(|ty| ty != Type::V128), "cannot pass or return a v128")?;
        if !is_linkable {
            return Ok(());
        }
        let own = &function.signature;
        self.require(own.convention() != Convention::Cold, "cannot be linkable in the `cold` convention")?;
        self.require(own.struct_result().is_none(), "cannot be linkable if the function returns a struct")?;
        let has_slot = values.iter().any(|&value| function.node(value).opcode == Opcode::SlotAddress);
        self.require(!has_slot, "cannot be linkable and pass a slot's address: the frame is gone by then")
    }

    pub(super) fn check_entry(self) -> Check {
        let function = self.function;
        let Site::Entry { types, .. } = &function.sites[function.site_index(self.inst)] else {
            unreachable!("the builder gives an entry its site")
        };
        self.require(function.signature.fixed_params().is_none(), "cannot be in a variadic function")?;
        check_signature(&function.signature.for_entry(types))
            .map_err(|cause| self.fault(format!("cannot be called: {cause}")))
    }
}
