//! Calls of the `llvm.*` functions.

use smallvec::SmallVec;

use super::{Lowering, Val};
use crate::Architecture;
use crate::import::llvm::intrinsics::{Intrinsic, Meaning};
use crate::import::llvm::types::Ty;
use crate::ir::{Address, Opcode, TrapCode, Type, Value};

/// How far up `llvm.frameaddress` and `llvm.returnaddress` may look.
const MAX_FRAMES_UP: u64 = 256;

impl Lowering<'_> {
    /// A call that the intrinsic [accepts](Intrinsic::accepts).
    pub fn intrinsic(&mut self, intrinsic: &Intrinsic, ty: Ty, args: &[Val]) -> Val {
        match intrinsic.meaning {
            Meaning::Nothing | Meaning::TypeId => self.zero(ty),
            Meaning::Identity | Meaning::Expect => args[0],
            Meaning::IsConstant => {
                let is_known =
                    args.iter().flat_map(|&arg| self.parts(arg)).all(|part| self.known(part).is_some());
                self.int(ty, is_known.into())
            }
            Meaning::Reduce(&step) => {
                let (vector, has_start) = (args[args.len() - 1], args.len() == 2);
                let start = if has_start { args[0] } else { self.lane(vector, 0) };
                (usize::from(!has_start)..vector.ty.lanes()).fold(start, |sum, lane| {
                    self.scalar_intrinsic("", step, ty, &[sum, self.lane(vector, lane)])
                })
            }
            Meaning::Overflowing(_) | Meaning::Frexp => {
                let extra_ty = self.types.member(ty, 1).map_or(Ty::BOOL, |member| member.ty);
                let mut extras = SmallVec::<[Val; 2]>::new();
                let value = self.map(args[0].ty, [args[0], args[args.len() - 1]], |this, [a, b]| {
                    let (value, extra) = match intrinsic.meaning {
                        Meaning::Overflowing(opcode) => this.overflowing(opcode, a, b),
                        _ => {
                            let exponent = this.temporary(Ty::I32);
                            (
                                this.math("frexp", None, a.ty, &[a, exponent]),
                                this.load(Ty::I32, exponent, false),
                            )
                        }
                    };
                    extras.push(this.resize(extra, extra_ty.element(), extra.ty == Ty::I32));
                    value
                });
                extras.insert(0, value);
                self.join(ty, &extras)
            }
            meaning => {
                let mut lane = 0;
                self.map(ty, [], |this, []| {
                    let scalars: SmallVec<[Val; 4]> = args.iter().map(|&arg| this.lane(arg, lane)).collect();
                    lane += 1;
                    this.scalar_intrinsic(intrinsic.name, meaning, ty.element(), &scalars)
                })
            }
        }
    }

    fn scalar_intrinsic(&mut self, name: &str, meaning: Meaning, ty: Ty, args: &[Val]) -> Val {
        match (meaning, args) {
            (Meaning::Arithmetic(opcode), &[a, b]) => self.arithmetic(opcode, a, b),
            (Meaning::Saturating(opcode), &[a, b]) => self.saturating(opcode, a, b),
            (Meaning::ThreeWay(less), &[a, b]) => self.three_way(less, a, b, ty),
            (Meaning::Abs, _) => self.abs(args[0]),
            (Meaning::CountBits(opcode), _) => self.count_bits(opcode, args[0]),
            (Meaning::Reverse { bits_too }, _) => self.reverse(args[0], bits_too),
            (Meaning::FunnelShift(opcode), &[high, low, count]) => {
                self.funnel_shift(opcode, high, low, count)
            }
            (Meaning::Sign(opcode), _) => self.change_sign(opcode, args),
            (Meaning::Math(opcode), _) => self.math(name, opcode, ty, args),
            (Meaning::MathToInt, _) => {
                let result = self.math(name, None, Ty::I64, args);
                self.resize(result, ty, true)
            }
            (Meaning::IntegerPower, &[base, power]) => self.integer_power(base, power),
            (Meaning::MultiplyAdd, &[a, b, c]) => self.multiply_add(a, b, c),
            (Meaning::FloatArithmetic(operator), &[a, b]) => self.float_arithmetic(operator, a, b),
            (Meaning::FloatExtreme { less, spreads_nan }, &[a, b]) => {
                self.float_extreme(less, spreads_nan, a, b)
            }
            (Meaning::SaturatingCast { signed }, _) => self.float_to_int_saturating(args[0], ty, signed),
            (Meaning::IsInClass, &[value, classes]) if self.known(classes.word()).is_some() => {
                self.is_in_class(value, self.known(classes.word()).unwrap_or(0))
            }
            // The size is unknown, which reads as 0 if a lower bound is wanted and otherwise as -1.
            (Meaning::ObjectSize, _) => {
                let is_upper_bound = self.equals(args[1], 0);
                self.resize(is_upper_bound, ty, true)
            }
            (Meaning::Memory(opcode), &[destination, source, length, _]) => {
                let length = self.resize(length, Ty::I64, false);
                self.b.operation(opcode, None, &[destination.word(), source.word(), length.word()]);
                Val::VOID
            }
            (Meaning::LoadRelative, &[table, offset]) => {
                let entry = self.element_address(ty, table, &[(offset, 1)], 0);
                let distance = self.load(Ty::I32, entry, false);
                self.element_address(ty, table, &[(distance, 1)], 0)
            }
            (Meaning::Direct(opcode), _) => {
                let words: SmallVec<[_; 2]> = args.iter().map(|arg| arg.word()).collect();
                let result = self.b.operation(opcode, ty.word(), &words);
                if ty == Ty::VOID { Val::VOID } else { Val::new(ty, result) }
            }
            (Meaning::Frame(opcode), &[level])
                if self.known(level.word()).is_some_and(|up| up <= self.most_frames_up()) =>
            {
                Val::new(ty, self.frame_word(opcode, self.known(level.word()).unwrap_or(0)))
            }
            (Meaning::Trap, _) => {
                let always = self.b.bits(Type::I8, 1);
                self.b.trap_if(always, TrapCode::user(0));
                Val::VOID
            }
            _ => self.unsupported(format_args!("`llvm.{name}` with a variable or huge argument"), ty),
        }
    }

    /// On Windows, frame pointers form no chain.
    fn most_frames_up(&self) -> u64 {
        if self.architecture == Architecture::Win64 { 0 } else { MAX_FRAMES_UP }
    }

    /// On Linux, a frame pointer points to the caller's and then to the return address.
    fn frame_word(&mut self, opcode: Opcode, frames_up: u64) -> Value {
        if frames_up == 0 {
            return self.b.operation(opcode, Some(Type::I64), &[]);
        }
        let frame = (0..frames_up).fold(self.b.frame_address(), |frame, _| self.b.load(Type::I64, frame));
        if opcode == Opcode::FrameAddress { frame } else { self.b.load(Type::I64, Address::new(frame, 8)) }
    }
}
