//! The shadow stack. Locals have no address, so slots lie in linear memory, below the global `__stack_pointer`.
//!
//! From its pointer up, a frame has the variadic arguments of whichever call is next, the slots, and the function's
//! own copies of its struct parameters.

use super::{Extension, Selector};
use crate::entity::Entity;
use crate::ir::Type::{I32, I64};
use crate::ir::{Address, Function, IrError, Opcode, Param, Place, Slot, Value};
use crate::target::wasm::convention::variadic_offsets;
use crate::target::wasm::function::Reg;
use crate::target::wasm::ops::Numeric::*;
use crate::target::wasm::ops::{Global, Op};

const STACK_ALIGN: u32 = 16;

pub(super) struct Frame {
    /// Those of the slots, then those of the copies.
    offsets: Vec<u32>,
    size: u32,
    align: u32,
    /// Whether the stack pointer moves after the prologue.
    pub is_dynamic: bool,
    /// Whether anything but the function's own accesses depends on the stack pointer.
    is_announced: bool,
    /// The stack pointer at the entry and after the prologue, which sets both.
    pointers: Option<[Reg; 2]>,
    /// The address of the function's own variadic arguments.
    pub variadic_arguments: Option<Reg>,
}

impl Frame {
    pub fn new(function: &Function) -> Result<Self, IrError> {
        let has = |wanted: &[Opcode]| {
            function.insts.iter().any(|&inst| wanted.contains(&function.node(inst).opcode))
        };
        let (mut size, mut align) = (0u64, STACK_ALIGN);
        for call in &function.calls {
            let (_, end, needed) = variadic_offsets(&call.signature);
            (size, align) = (size.max(end.into()), align.max(needed));
        }
        let copies = function.signature.params().iter().filter_map(|param| match param {
            Param::Struct(layout) => Some((layout.size(), layout.align())),
            _ => None,
        });
        let mut offsets = Vec::new();
        for (bytes, needed) in function.slots().iter().map(|slot| (slot.size, slot.align)).chain(copies) {
            let offset = size.next_multiple_of(needed.into());
            offsets.push(offset as u32);
            (size, align) = (offset + u64::from(bytes), align.max(needed));
        }
        // A function that checks the stack must use some, or its recursion would never reach the limit.
        let checks = has(&[Opcode::StackExhausted]);
        let size =
            i32::try_from(size.max(checks.into()).next_multiple_of(STACK_ALIGN.into())).map_err(|_| {
                IrError::new(
                    function,
                    Place::Function,
                    format!("its frame has {size} bytes, which is too large for wasm32"),
                )
            })?;
        let is_dynamic = has(&[Opcode::StackAlloc, Opcode::StackRestore]);
        let moves = size != 0 || align > STACK_ALIGN;
        let is_announced = is_dynamic || moves && has(&[Opcode::Call, Opcode::Invoke, Opcode::StackSave]);
        Ok(Self {
            offsets,
            size: size as u32,
            align,
            is_dynamic,
            is_announced,
            pointers: None,
            variadic_arguments: None,
        })
    }

    pub fn slot_offset(&self, slot: Slot) -> u32 {
        self.offsets[slot.index()]
    }

    pub fn pointer(&self) -> Reg {
        self.pointers.expect("the prologue comes first")[1]
    }
}

impl Selector<'_, '_> {
    /// Writes the prologue.
    pub(super) fn enter(&mut self) {
        let Frame { size, align, is_announced, .. } = self.frame;
        let incoming = self.inst(Op::GlobalGet(Global::StackPointer), &[], &[I32]);
        let mut pointer = self.with(Add, incoming, size.wrapping_neg().into());
        if align > STACK_ALIGN {
            pointer = self.with(And, pointer, align.wrapping_neg().into());
        }
        if is_announced {
            self.set_stack_pointer(pointer);
        }
        self.frame.pointers = Some([incoming, pointer]);

        let mut next_copy = self.source.slots().len();
        for (index, param) in self.source.signature.params().iter().enumerate() {
            if let Param::Struct(layout) = param {
                let (copy, original) =
                    (self.frame_address(self.frame.offsets[next_copy]), self.low(Value::new(index)));
                self.copy(copy, original, layout.size());
                self.define_as(Value::new(index), copy, Extension::Zero);
                next_copy += 1;
            }
        }
        if self.source.signature.fixed_params().is_some() {
            let arguments = self.reg(I64);
            self.output.blocks[Function::ENTRY].params.push(arguments);
            self.frame.variadic_arguments = Some(arguments);
        }
    }

    /// Writes the epilogue.
    pub(super) fn leave(&mut self) {
        if let Some([incoming, _]) = self.frame.pointers.filter(|_| self.frame.is_announced) {
            self.set_stack_pointer(incoming);
        }
    }

    /// Takes back the stack that an exception's way has left in use. `top` is what a dynamic frame had at the call.
    pub(super) fn resume_frame(&mut self, top: Reg) {
        if self.frame.is_dynamic {
            self.set_stack_pointer(top);
        } else if let Some([incoming, pointer]) = self.frame.pointers {
            self.set_stack_pointer(if self.frame.is_announced { pointer } else { incoming });
        }
    }

    pub(super) fn frame_address(&mut self, offset: u32) -> Reg {
        self.with(Add, self.frame.pointer(), offset.into())
    }

    pub(super) fn stack_pointer(&mut self) -> Reg {
        match self.frame.is_dynamic {
            true => self.inst(Op::GlobalGet(Global::StackPointer), &[], &[I32]),
            false => self.frame.pointer(),
        }
    }

    fn set_stack_pointer(&mut self, pointer: Reg) {
        self.effect(Op::GlobalSet(Global::StackPointer), &[pointer]);
    }

    pub(super) fn stack(&mut self, inst: Value) {
        let (node, top) = (self.source.node(inst), self.stack_pointer());
        let result = match node.opcode {
            Opcode::StackAlloc => {
                let size = self.low(node.args[0]);
                let lowered = self.binary(Sub, top, size);
                let start = self.with(And, lowered, node.align().max(STACK_ALIGN).wrapping_neg().into());
                self.set_stack_pointer(start);
                start
            }
            Opcode::StackRestore => {
                let mark = self.low(node.args[0]);
                return self.set_stack_pointer(mark);
            }
            Opcode::StackExhausted => {
                let context = self.source.signature.context().expect("the verifier asks for a context");
                let place = self.pointer(Address::new(Value::new(context), node.offset()));
                let (top, limit) = (self.widen(top), self.load(I64, place));
                self.binary(LtU, top, limit)
            }
            _ => top,
        };
        self.define_as(inst, result, Extension::Zero);
    }
}
