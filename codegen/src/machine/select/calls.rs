//! Selects calls of every kind, given where the target's convention puts their arguments.

use smallvec::SmallVec;

use super::Selector;
use crate::entity::{Entity, Span};
use crate::ir::{Convention, Node, Opcode, Param, Personality, Signature, Slot, SlotKind, Type, Value};
use crate::machine::{
    Assignment, Fixed, Location, MachineInst, Memory, Operand, Placement, SharedOp, Site, StructResult,
    Target,
};
use crate::{ExceptionModel, Helper, RelocationTarget};

impl<T: Target> Selector<'_, T> {
    pub(super) fn select_call(&mut self, inst: Value, opcode: Opcode) {
        let call = self.source.call(inst);
        self.with_assignment(&call.signature, |selector, assignment| {
            let mut site = selector.pass_arguments(inst, assignment, false);
            let all = selector.registers.all_allocatable();
            site.clobbers = match call.signature.convention() {
                _ if call.returns_twice => all,
                // The unwinder restores only what the C convention preserves.
                Convention::Cold if opcode == Opcode::Call => assignment.scalar_regs(),
                _ => all - selector.registers.callee_saved,
            };
            (site.returns_twice, site.collects) = (call.returns_twice, call.collects);
            site.exit_values = selector.exit_values(inst);
            selector.output.frame.has_second_returns |= call.returns_twice;
            if opcode == Opcode::Call {
                site.defs = selector.define_results(inst, assignment);
            } else if site.callee_pops && selector.output.frame.saved_stack_pointer.is_none() {
                selector.output.frame.saved_stack_pointer = Some(selector.local(8, 8).offset);
            }
            let has_unwind_edge = opcode == Opcode::Invoke;
            selector.push_site(
                MachineInst::new(SharedOp::Call, Type::I64, []).with_variant(has_unwind_edge),
                site,
            );
            if !has_unwind_edge {
                selector.store_struct_result(inst, assignment, site.defs);
            }
        });
    }

    /// Where the values are, if a call is to the handler of an exit.
    #[inline]
    fn exit_values(&self, call: Value) -> Option<i32> {
        let last = self.node(*self.source.operands(call).last()?);
        let slot = (last.opcode == Opcode::SlotAddress).then_some(Slot(last.immediate))?;
        (self.source.slots[slot].kind == SlotKind::ExitValues).then(|| self.buffers.slots[slot].offset)
    }

    /// Takes the results of an `invoke`, at the start of the block to which it returns.
    pub(super) fn receive_results(&mut self, invoke: Value) {
        self.current = invoke;
        self.earlier = &[];
        self.with_assignment(self.source.call_signature(invoke), |selector, assignment| {
            let defs = selector.define_results(invoke, assignment);
            selector.receive(defs);
            selector.store_struct_result(invoke, assignment, defs);
        });
    }

    pub(super) fn select_tail_call(&mut self, inst: Value) {
        self.with_assignment(self.source.call_signature(inst), |selector, assignment| {
            if let Some(obstacle) = selector.tail_call_obstacle(inst, assignment) {
                return selector.fail(format!("the tail call cannot be honoured: {obstacle}"));
            }
            let site = selector.pass_arguments(inst, assignment, true);
            selector.push_site(MachineInst::new(SharedOp::TailCall, Type::I64, []), site);
        });
    }

    fn tail_call_obstacle(&self, inst: Value, callee: &Assignment) -> Option<String> {
        let (own, signature) = (&self.buffers.own, self.source.call_signature(inst));
        if !Assignment::callee_pops(signature) && callee.stack_bytes > own.stack_bytes {
            return Some(format!(
                "the callee takes {} bytes of stack arguments, and the caller received only {}; \
                 the `fast` convention has no such limit",
                callee.stack_bytes, own.stack_bytes
            ));
        }
        if callee.stack_align > own.stack_align.max(16) {
            return Some("the callee's stack arguments are more aligned than the caller's".into());
        }
        if callee.struct_result.is_some() && self.source.operands(inst)[1] != Value::new(0) {
            return Some("the address for the struct result must be the caller's own parameter 0".into());
        }
        let lacks_room = |&index: &usize| {
            matches!(callee.params[index], Placement::Indirect(_))
                && self.source.signature().params().get(index) != Some(&signature.params()[index])
        };
        let index = (0..callee.params.len()).find(lacks_room)?;
        Some(format!("argument {index} is passed by address, and the caller received no such one there"))
    }

    pub(super) fn select_exception_call(&mut self, inst: Value, node: &Node) {
        let args: SmallVec<[_; 2]> =
            self.source.operands(inst).iter().map(|&arg| self.operand(arg)).collect();
        let is_own = self.source.personality() == Some(&Personality::Fettle);
        let (throw, resume) = match self.subtarget.exception_model() {
            ExceptionModel::Tables if is_own => (Helper::Throw, Helper::OwnResume),
            ExceptionModel::Tables => (Helper::Throw, Helper::Resume),
            ExceptionModel::Sjlj => (Helper::SjljThrow, Helper::SjljResume),
        };
        match node.opcode {
            Opcode::Catch => {
                self.call_helper(Helper::TagOf, &args, &[self.result(inst)]);
                self.call_helper(Helper::Catch, &args, &[self.result(Value(inst.0 + 1))]);
            }
            Opcode::Throw => self.call_helper(throw, &args, &[]),
            _ => self.call_helper(resume, &args, &[]),
        }
    }

    /// Calls a routine whose arguments and results all travel in registers.
    pub fn call_helper(&mut self, helper: Helper, args: &[Operand], results: &[Operand]) {
        let types = |operands: &[Operand]| -> SmallVec<[_; 3]> {
            operands.iter().map(|operand| operand.class().widest_type()).collect()
        };
        self.with_assignment(&Signature::new(&types(args), &types(results)), |selector, assignment| {
            selector.output.frame.reserve_outgoing(assignment.stack_bytes, 0);
            let uses = args.iter().zip(&assignment.params).map(|(&value, placement)| match *placement {
                Placement::Scalar(Location::Reg(reg)) => Fixed { value, reg },
                _ => unreachable!("a helper has at most three arguments"),
            });
            let defs = results.iter().zip(&assignment.results).map(|(&value, &reg)| Fixed { value, reg });
            let site = Site {
                uses: Span::append(&mut selector.output.fixed_pool, uses),
                defs: Span::append(&mut selector.output.fixed_pool, defs),
                clobbers: selector.registers.all_allocatable() - selector.registers.callee_saved,
                target: Some(RelocationTarget::Helper(helper)),
                // A debugger or an abort handler may walk the stack of an exception that nothing catches.
                collects: matches!(
                    helper,
                    Helper::Throw
                        | Helper::Resume
                        | Helper::OwnResume
                        | Helper::SjljThrow
                        | Helper::SjljResume
                ),
                ..Site::default()
            };
            selector.push_site(MachineInst::new(SharedOp::Call, Type::I64, []), site);
        });
    }

    #[inline]
    fn with_assignment(&mut self, signature: &Signature, select: impl FnOnce(&mut Self, &Assignment)) {
        let mut assignment = self.buffers.spare_assignment.take().unwrap_or_default();
        assignment.clear();
        match T::assign(self.subtarget, signature, &mut assignment) {
            Ok(()) => select(self, &assignment),
            Err(message) => self.fail(message),
        }
        self.buffers.spare_assignment = Some(assignment);
    }

    /// Writes a call's stack arguments, and gives a site that has its target and its register arguments.
    fn pass_arguments(&mut self, inst: Value, assignment: &Assignment, is_tail: bool) -> Site {
        let signature = self.source.call_signature(inst);
        let (&callee, args) = self.source.operands(inst).split_first().expect("a call has a callee");
        let first_fixed = self.buffers.fixed.len();
        let outgoing = |offset: u32| Memory::at(Operand::OUTGOING, offset as i32);
        let mut outgoing_end = assignment.stack_bytes;
        let mut tail_copies = Vec::new();
        for (index, ((&arg, param), placement)) in
            args.iter().zip(signature.params()).zip(&assignment.params).enumerate()
        {
            let (value, location) = match (placement, param) {
                (&Placement::Scalar(location), _) => (self.passed(arg, param, signature), location),
                (Placement::Pieces(pieces), _) => {
                    let from = self.shared_address(arg);
                    self.load_pieces(pieces, from, false);
                    continue;
                }
                (&Placement::StackCopy(offset), Param::Struct(layout)) => {
                    let from = self.shared_address(arg);
                    self.copy_bytes(outgoing(offset), from, layout.size());
                    continue;
                }
                (&Placement::Indirect(location), _) => {
                    let (copy, bytes) =
                        self.copy_argument(arg, param, &mut outgoing_end, assignment.copy_align);
                    if is_tail {
                        // The copy must outlive this frame, so it goes where the caller's own copy was.
                        let own_copy = self.own_copy(index);
                        tail_copies.push((Memory::at(own_copy, 0), copy, bytes));
                        (own_copy, location)
                    } else {
                        (self.pointer(copy), location)
                    }
                }
                _ => continue,
            };
            match location {
                Location::Reg(reg) => self.buffers.fixed.push(Fixed { value, reg }),
                Location::Stack(offset) => self.store(value.class().widest_type(), value, outgoing(offset)),
            }
        }
        tail_copies.into_iter().for_each(|(to, from, bytes)| self.copy_bytes(to, from, bytes));
        self.output.frame.reserve_outgoing(assignment.stack_bytes, assignment.stack_align);

        for &(float, reg) in &assignment.repeated_floats {
            let passed = self.buffers.fixed[first_fixed..].iter().find(|fixed| fixed.reg == float);
            // The home area is free until the call.
            self.store(Type::F64, passed.expect("the register has an argument").value, outgoing(0));
            let value = self.loaded(Type::I64, outgoing(0));
            self.buffers.fixed.push(Fixed { value, reg });
        }
        if let Some(reg) = assignment.float_count_in {
            let value = self.bits(Type::I32, assignment.float_count.into());
            self.buffers.fixed.push(Fixed { value, reg });
        }
        let node = self.node(callee);
        let is_direct = node.opcode == Opcode::SymbolAddress && node.bits() == 0;
        if !is_direct {
            let value = self.operand(callee);
            self.buffers.fixed.push(Fixed { value, reg: self.registers.callee });
        }
        Site {
            uses: self.take_fixed(first_fixed),
            target: is_direct.then(|| RelocationTarget::Symbol(node.symbol())),
            stack_bytes: assignment.stack_bytes,
            callee_pops: Assignment::callee_pops(signature),
            ..Site::default()
        }
    }

    /// Copies an argument that travels by address to the outgoing area, from `end` on. Gives its place and size.
    fn copy_argument(&mut self, arg: Value, param: &Param, end: &mut u32, least_align: u32) -> (Memory, u32) {
        let (bytes, align) = match param {
            Param::Struct(layout) => (layout.size(), layout.align().max(least_align)),
            vector => (vector.ty().bytes(), least_align),
        };
        let offset = end.next_multiple_of(align);
        *end = offset + bytes;
        self.output.frame.reserve_outgoing(*end, align);
        let copy = Memory::at(Operand::OUTGOING, offset as i32);
        if let Param::Struct(_) = param {
            let from = self.shared_address(arg);
            self.copy_bytes(copy, from, bytes);
        } else {
            let value = self.operand(arg);
            self.store(param.ty(), value, copy);
        }
        (copy, bytes)
    }

    /// The address at which the function has received the parameter with this index.
    fn own_copy(&mut self, index: usize) -> Operand {
        self.vector_home(index).unwrap_or_else(|| self.operand(Value::new(index)))
    }

    /// A scalar argument or result, extended as its convention wants.
    #[inline]
    pub(super) fn passed(&mut self, value: Value, param: &Param, signature: &Signature) -> Operand {
        if param.ty().bytes() >= 4 || signature.convention() != Convention::C {
            return self.operand(value);
        }
        self.extended(value, matches!(param, Param::Signed(_)), Type::I32)
    }

    /// Moves the operands that have been gathered for a site, from index `first` on, to the pool. They wait
    /// apart because computing one may take a site of its own.
    #[inline]
    pub(super) fn take_fixed(&mut self, first: usize) -> Span {
        Span::append(&mut self.output.fixed_pool, self.buffers.fixed.drain(first..))
    }

    fn define_results(&mut self, call: Value, assignment: &Assignment) -> Span {
        let start = self.output.fixed_pool.len();
        for (index, &reg) in assignment.results.iter().enumerate() {
            let value = self.result(Value::new(call.index() + index));
            self.output.fixed_pool.push(Fixed { value, reg });
        }
        if let Some(StructResult::Pieces(pieces)) = &assignment.struct_result {
            self.define_pieces(pieces);
        }
        Span::new(start, self.output.fixed_pool.len())
    }

    #[inline]
    fn store_struct_result(&mut self, call: Value, assignment: &Assignment, defs: Span) {
        match assignment.struct_result {
            Some(StructResult::Pieces(ref pieces)) => {
                let to = self.shared_address(self.source.operands(call)[1]);
                self.store_pieces(pieces, defs.start as usize, to, false);
            }
            Some(StructResult::Stacked { parts, pop, .. }) => {
                let to = self.shared_address(self.source.operands(call)[1]);
                for part in 0..parts {
                    self.push(MachineInst::new(pop, Type::V128, []).with_memory(to.plus(16 * part)));
                }
            }
            _ => {}
        }
    }
}
