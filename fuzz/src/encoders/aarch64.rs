//! AArch64, as yaxpeax-arm reads it.

use fettle_codegen::Feature;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{
    InstDecoder, Instruction, Opcode, Operand, SIMDSizeCode, ShiftStyle, SizeCode,
};

use super::{Decoded, Effect};

/// The number of the stack pointer, or of the register that is always zero.
const SPECIAL: u16 = 31;

fn instructions(code: &[u8]) -> impl Iterator<Item = Result<(usize, Instruction), String>> {
    (0..code.len()).step_by(4).map(|offset| {
        let inst = InstDecoder::default().decode(&mut U8Reader::new(&code[offset..]));
        inst.map(|inst| (offset, inst))
            .map_err(|error| format!("there is no instruction at {offset:#x}: {error}"))
    })
}

pub fn decode(code: &[u8]) -> Result<Vec<Decoded>, String> {
    use Opcode::*;
    let decode = |(offset, inst): (usize, Instruction)| {
        let is_branch = matches!(inst.opcode, B | BL | Bcc(_) | CBZ | CBNZ | TBZ | TBNZ);
        let branch_target = inst.operands.iter().find_map(|operand| match *operand {
            Operand::PCOffset(distance) if is_branch => Some(offset.wrapping_add_signed(distance as isize)),
            _ => None,
        });
        let mnemonic = inst.opcode.to_string();
        let is_atomic =
            ["cas", "swp", "ldadd", "ldclr", "ldeor", "ldset"].iter().any(|it| mnemonic.starts_with(it));
        Decoded { offset, branch_target, feature: is_atomic.then_some(Feature::Lse) }
    };
    instructions(code).map(|inst| inst.map(decode)).collect()
}

/// Runs a probe up to its return or its first access to memory that is no stack.
pub fn run(code: &[u8], args: [u64; 2]) -> Effect {
    use Opcode::*;
    let mut registers = [0; 32];
    registers[..2].copy_from_slice(&args);
    for (_, inst) in instructions(code).map(Result::unwrap) {
        let [old, a, b] = [0, 1, 2].map(|index| value(&registers, inst.operands[index]));
        let result = match (inst.opcode, inst.operands) {
            (RET, _) => break,
            (STP | LDP, _) => continue,
            (LDRB | LDURB, _) => return Effect::Loaded(a, 1),
            (LDRH | LDURH, _) => return Effect::Loaded(a, 2),
            (LDR | LDUR, [to, ..]) => return Effect::Loaded(a, size(to)),
            (STRB | STURB, _) => return Effect::Stored(a, 1),
            (STRH | STURH, _) => return Effect::Stored(a, 2),
            (STR | STUR, [from, ..]) => return Effect::Stored(a, size(from)),
            (MOVZ, _) => a,
            (MOVN, _) => !a,
            (MOVK, [_, Operand::ImmShift(_, shift), ..]) => old & !(0xffff << shift) | a,
            (ADD, _) => a.wrapping_add(b),
            (SUB, _) => a.wrapping_sub(b),
            (AND, _) => a & b,
            (ORR, _) => a | b,
            (ORN, _) => a | !b,
            (EOR, _) => a ^ b,
            _ => panic!("the model lacks `{inst}`"),
        };
        match inst.operands[0] {
            Operand::Register(size, number) | Operand::RegisterOrSP(size, number) if number != SPECIAL => {
                registers[usize::from(number)] = cut(result, size);
            }
            _ => {}
        }
    }
    Effect::Returned(registers[0])
}

/// That of a register or an immediate, or else an address.
fn value(registers: &[u64; 32], operand: Operand) -> u64 {
    let read = |number: u16| registers[usize::from(number)];
    match operand {
        Operand::Register(size, number) | Operand::RegisterOrSP(size, number) => cut(read(number), size),
        Operand::Immediate(bits) => bits.into(),
        Operand::Imm64(bits) => bits,
        Operand::ImmShift(bits, shift) => u64::from(bits) << shift,
        Operand::RegShift(ShiftStyle::LSL | ShiftStyle::UXTX, shift, size, number) => {
            cut(read(number), size) << shift
        }
        Operand::RegPreIndex(base, offset, _) => read(base).wrapping_add_signed(offset.into()),
        Operand::RegRegOffset(base, index, SizeCode::X, ShiftStyle::LSL | ShiftStyle::UXTX, shift) => {
            read(base).wrapping_add(read(index) << shift)
        }
        Operand::Nothing
        | Operand::SIMDRegister(..)
        | Operand::SIMDRegisterElements(..)
        | Operand::RegPostIndex(..) => 0,
        _ => panic!("the model lacks {operand:?}"),
    }
}

fn cut(bits: u64, size: SizeCode) -> u64 {
    if size == SizeCode::W { bits & u64::from(u32::MAX) } else { bits }
}

fn size(register: Operand) -> u32 {
    match register {
        Operand::Register(SizeCode::W, _) | Operand::SIMDRegister(SIMDSizeCode::S, _) => 4,
        Operand::Register(SizeCode::X, _) | Operand::SIMDRegister(SIMDSizeCode::D, _) => 8,
        Operand::SIMDRegister(SIMDSizeCode::Q, _) => 16,
        _ => panic!("the model lacks an access to {register:?}"),
    }
}
