//! The instructions after which control goes on to the next.

use super::calls::VARIADIC_CELL;
use super::{Interpreter, Stop, arithmetic, undefined};
use crate::ir::{AtomicOp, Format, Function, Node, Opcode, Type, Value};

/// Where the stack pointer is taken to start, and how far each frame moves it.
const STACK_TOP: u64 = 1 << 39;
const FRAME_BYTES: u64 = 64;

impl Interpreter {
    /// Gives the instruction's results, and zeros in place of those that it lacks.
    pub(super) fn operate(
        &mut self,
        function: &Function,
        inst: Value,
        operands: &[u128],
    ) -> Result<[u128; 2], Stop> {
        let node = function.node(inst);
        let opcode = node.opcode();
        let [a, b, c] = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(0));
        let result_type = function.ty(inst);
        let ty = function.operands(inst).first().map_or(result_type, |&first| function.ty(first));
        let first = match opcode.format() {
            Format::IntUnary | Format::IntBinary | Format::Shift => arithmetic::integer(opcode, ty, a, b),
            Format::Division => arithmetic::divide(node, ty, a, b)?,
            Format::Overflow => return Ok(arithmetic::overflowing(opcode, ty, a, b)),
            Format::IntCompare => arithmetic::compare_integers(node.int_condition(), ty, a, b).into(),
            Format::FloatUnary | Format::FloatBinary | Format::FloatTernary => {
                arithmetic::float(opcode, ty, [a, b, c])
            }
            Format::FloatCompare => arithmetic::compare_floats(node.float_condition(), ty, a, b).into(),
            Format::Convert => arithmetic::convert(node, ty, result_type, a)?,
            Format::Select => {
                if a != 0 {
                    b
                } else {
                    c
                }
            }
            // The optimiser turns copies into loads and stores, and a copy may take in padding.
            Format::Load if function.optimized.is_some() => {
                self.memory.load_or_junk(effective_address(node, a, b), result_type.bytes())?
            }
            Format::Load => self.memory.load(effective_address(node, a, b), result_type.bytes())?,
            Format::Store => self.memory.store(effective_address(node, b, c), ty.bytes(), a).map(|()| 0)?,
            Format::AtomicLoad | Format::AtomicStore | Format::AtomicRmw | Format::AtomicCas => {
                self.atomic(node, node.ty().unwrap_or(ty), operands)?
            }
            Format::Fence | Format::TrapIf => 0,
            Format::ThreadLocal => self.symbol(function.symbol_name(node.symbol()))?.into(),
            Format::StackAlloc => self.stack_alloc(a as u64, node.align())?.into(),
            Format::StackCheck => {
                let limit = self.memory.load(self.context().wrapping_add_signed(node.offset().into()), 8)?;
                (u128::from(self.stack_pointer()) < limit).into()
            }
            Format::VaArg => self.next_variadic(a as u64, result_type)?,
            _ if opcode == Opcode::Catch => {
                let (tag, payload) = self.exception(a as u64)?;
                self.exceptions.remove(&(a as u64));
                return Ok([tag.into(), payload.into()]);
            }
            _ => self.fixed(opcode, [a, b, c].map(|bits| bits as u64))?.into(),
        };
        Ok([first, 0])
    }

    fn fixed(&mut self, opcode: Opcode, [a, b, c]: [u64; 3]) -> Result<u64, Stop> {
        match opcode {
            Opcode::MemCopy if a != b && a.abs_diff(b) < c => {
                return undefined("the ranges of a `memcpy` overlap");
            }
            Opcode::MemCopy | Opcode::MemMove => self.memory.copy(a, b, c)?,
            Opcode::MemSet => self.memory.fill(a, b as u8, c)?,
            Opcode::StackSave => return self.stack_alloc(0, 1),
            Opcode::StackRestore => self.stack_restore(a)?,
            Opcode::FrameAddress | Opcode::ReturnAddress => return Ok(self.stack_pointer()),
            Opcode::VaStart => self.memory.store(a, 8, self.frame().variadic_arguments.into())?,
            Opcode::VaCopy => self.memory.copy(a, b, 8)?,
            _ => unreachable!("`{opcode}` is control flow"),
        }
        Ok(0)
    }

    fn atomic(&mut self, node: &Node, ty: Type, operands: &[u128]) -> Result<u128, Stop> {
        let address = (operands[operands.len() - 1] as u64).wrapping_add_signed(node.offset().into());
        if !address.is_multiple_of(ty.bytes().into()) {
            return undefined("an atomic access is not aligned");
        }
        let operand = operands[0];
        let old =
            if node.opcode() == Opcode::AtomicStore { 0 } else { self.memory.load(address, ty.bytes())? };
        let new = match node.opcode() {
            Opcode::AtomicLoad => return Ok(old),
            Opcode::AtomicStore => operand,
            Opcode::AtomicCas => {
                if old == operand {
                    operands[1]
                } else {
                    old
                }
            }
            _ => match node.atomic_op() {
                AtomicOp::Swap => operand,
                AtomicOp::Add => old + operand,
                AtomicOp::Sub => old.wrapping_sub(operand),
                AtomicOp::And => old & operand,
                AtomicOp::Or => old | operand,
                AtomicOp::Xor => old ^ operand,
            },
        };
        self.memory.store(address, ty.bytes(), new).map(|()| old)
    }

    fn stack_pointer(&self) -> u64 {
        STACK_TOP - FRAME_BYTES * self.frames.len() as u64
    }

    fn stack_alloc(&mut self, size: u64, align: u32) -> Result<u64, Stop> {
        let address = self.memory.allocate(size, align)?;
        self.frame_mut().dynamic.push(address);
        Ok(address)
    }

    fn stack_restore(&mut self, mark: u64) -> Result<(), Stop> {
        let dynamic = &mut self.frame_mut().dynamic;
        let Some(place) = dynamic.iter().rposition(|&address| address == mark) else {
            return undefined("`stack_restore` has no live mark of this frame");
        };
        dynamic.split_off(place + 1).into_iter().for_each(|address| self.memory.free(address));
        Ok(())
    }

    /// A `va_list` holds the address of the next cell.
    fn next_variadic(&mut self, list: u64, ty: Type) -> Result<u128, Stop> {
        let cell = self.memory.load(list, 8)? as u64;
        if self.memory.load(cell, 1) != Ok(ty as u128) {
            return undefined(format!("the next variadic argument is no {ty}"));
        }
        self.memory.store(list, 8, (cell + VARIADIC_CELL).into())?;
        self.memory.load(cell + 1, 8)
    }
}

fn effective_address(node: &Node, base: u128, index: u128) -> u64 {
    let shift = node.address().index().map_or(0, |(_, shift)| shift);
    ((base + (index << shift)) as u64).wrapping_add_signed(node.offset().into())
}
