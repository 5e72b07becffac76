//! The types of each format's operands and results.

use super::{Check, Inst, check_alignment, fault};
use crate::ir::{Format, IntCondition, Node, Opcode, Ordering, Param, Place, Type, Value};

type Kind = (&'static str, fn(Type) -> bool);

pub(super) const INTEGER: Kind = ("an integer", Type::is_int);
const FLOAT: Kind = ("a float", Type::is_float);
const WORD: Kind = ("an integer or a ref", Type::is_word);
const BASE: Kind = ("i64 or ref", |ty| matches!(ty, Type::I64 | Type::Ref));
const ANY: Kind = ("a value", |_| true);

impl Inst<'_> {
    #[inline]
    pub(super) fn check_operation(self) -> Check {
        let node = self.function.node(self.inst);
        let [first, second, third] = node.args;
        match node.opcode.format() {
            Format::IntUnary => self.check_shared(INTEGER, &[first]),
            Format::IntBinary | Format::Division | Format::Overflow => {
                self.check_shared(INTEGER, &[first, second])
            }
            Format::Shift => {
                self.check_shared(INTEGER, &[first])?;
                self.expect_kind(second, INTEGER).map(drop)
            }
            Format::IntCompare => {
                let is_equality = matches!(node.int_condition(), IntCondition::Eq | IntCondition::Ne);
                self.expect(second, self.expect_kind(first, if is_equality { WORD } else { INTEGER })?)
            }
            Format::FloatUnary => self.check_shared(FLOAT, &[first]),
            Format::FloatBinary => self.check_shared(FLOAT, &[first, second]),
            Format::FloatTernary => self.check_shared(FLOAT, &[first, second, third]),
            Format::FloatCompare => self.expect(second, self.expect_kind(first, FLOAT)?),
            Format::Convert => self.check_conversion(node),
            Format::Select => {
                self.expect_kind(first, INTEGER)?;
                self.check_shared(ANY, &[second, third])
            }
            Format::Load => self.check_address(node),
            Format::Store => {
                self.expect_kind(first, ANY)?;
                self.check_address(node)
            }
            Format::AtomicLoad | Format::AtomicStore | Format::AtomicRmw | Format::AtomicCas => {
                self.check_atomic(node)
            }
            Format::Fence => self.require(node.ordering() != Ordering::Relaxed, "cannot be `relaxed`"),
            Format::Fixed(types, _) => {
                self.expect_list(self.function.operands(self.inst), types.iter().copied(), "it takes")?;
                self.check_setting(node.opcode)
            }
            Format::StackAlloc => {
                check_alignment(node.align()).map_err(|message| fault(Place::Inst(self.inst), message))?;
                self.expect(first, Type::I64)
            }
            Format::StackCheck | Format::Poll => {
                self.require(self.function.signature.context().is_some(), "needs a context parameter")
            }
            Format::VaArg => {
                let is_promoted = matches!(node.ty, Some(Type::I32 | Type::I64 | Type::F64));
                self.require(is_promoted, "gives only i32, i64 or f64")?;
                self.expect(first, Type::I64)
            }
            Format::Call => self.check_call(),
            Format::LandingPad => self.check_landing_pad(),
            Format::TrapIf | Format::Branch => self.expect_kind(first, INTEGER).map(drop),
            Format::Switch => self.check_table(node.opcode, first),
            Format::Return => {
                let results = self.function.signature.results().iter().map(Param::ty);
                self.expect_list(self.function.operands(self.inst), results, "the function returns")
            }
            Format::InlineCache => self.expect(first, Type::I64),
            Format::Exit => self.check_exit(),
            Format::Entry => self.check_entry(),
            Format::ThreadLocal | Format::Embedded | Format::Trap | Format::Jump | Format::Assume => Ok(()),
            Format::Floating => Err(self.fault("is no instruction")),
        }
    }

    /// Checks that the operands and the result have one type, of the given kind.
    #[inline(always)]
    fn check_shared(self, kind: Kind, operands: &[Value]) -> Check {
        let ty = self.expect_kind(operands[0], kind)?;
        operands[1..].iter().try_for_each(|&operand| self.expect(operand, ty))?;
        self.require(self.function.node(self.inst).ty == Some(ty), "must give the type of its operands")
    }

    fn check_conversion(self, node: &Node) -> Check {
        use Type::{F32, F64, I32, I64, Ref};
        let (from, to) = (self.expect_kind(node.args[0], ANY)?, self.function.ty(self.inst));
        let integers = from.is_int() && to.is_int();
        let (is_valid, rule) = match node.opcode {
            Opcode::ZExt | Opcode::SExt => (integers && from.bits() < to.bits(), "an integer to a wider one"),
            Opcode::Trunc => (integers && from.bits() > to.bits(), "an integer to a narrower one"),
            Opcode::Promote => ((from, to) == (F32, F64), "f32 to f64"),
            Opcode::Demote => ((from, to) == (F64, F32), "f64 to f32"),
            Opcode::SIntToFloat | Opcode::UIntToFloat => {
                (matches!(from, I32 | I64) && to.is_float(), "i32 or i64 to a float")
            }
            Opcode::FloatToSInt | Opcode::FloatToUInt => {
                (from.is_float() && matches!(to, I32 | I64), "a float to i32 or i64")
            }
            Opcode::RefToInt => ((from, to) == (Ref, I64), "ref to i64"),
            Opcode::IntToRef => ((from, to) == (I64, Ref), "i64 to ref"),
            _ => (
                matches!((from, to), (I32, F32) | (F32, I32) | (I64, F64) | (F64, I64)),
                "between i32 and f32 or i64 and f64",
            ),
        };
        if is_valid { Ok(()) } else { Err(self.fault(format!("converts {rule}, not {from} to {to}"))) }
    }

    #[inline]
    fn check_address(self, node: &Node) -> Check {
        let address = node.address();
        self.expect_kind(address.base, BASE)?;
        address.index.map_or(Ok(()), |(index, shift)| {
            self.require(shift <= 3, "shifts its index by at most 3 bits")?;
            self.expect(index, Type::I64)
        })
    }

    fn check_atomic(self, node: &Node) -> Check {
        use Ordering::{AcqRel, Acquire, Release};
        let [first, second, third] = node.args;
        let base = match node.opcode {
            Opcode::AtomicLoad => {
                self.require(node.ty.is_some_and(Type::is_word), "gives only an integer or a ref")?;
                self.require(!matches!(node.ordering(), Release | AcqRel), "cannot release")?;
                first
            }
            Opcode::AtomicStore => {
                self.expect_kind(first, WORD)?;
                self.require(!matches!(node.ordering(), Acquire | AcqRel), "cannot acquire")?;
                second
            }
            Opcode::AtomicRmw => self.check_shared(INTEGER, &[first]).map(|()| second)?,
            _ => self.check_shared(WORD, &[first, second]).map(|()| third)?,
        };
        self.expect_kind(base, BASE).map(drop)
    }

    /// Checks what an instruction needs of its function.
    fn check_setting(self, opcode: Opcode) -> Check {
        match opcode {
            Opcode::VaStart => {
                self.require(self.function.signature.fixed_params().is_some(), "needs a variadic function")
            }
            Opcode::Catch | Opcode::Resume => self.check_personality(opcode),
            _ => Ok(()),
        }
    }
}
