//! Every encoding decodes to what was meant.

use super::ops::{Alu, Condition, Op, Shift, Unary, second_byte};
use super::registers::{R8, RAX, RBP, RBX, RSP, xmm};
use super::{Emitter, X86_64, disassemble};
use crate::disassemble::Decoded;
use crate::ir::Type::{self, F32, F64, I8, I16, I32, I64, V128};
use crate::ir::{Position, TrapCode};
use crate::machine::MachineConstant::{Bits, Linked, Local};
use crate::machine::emit::{Comparison, JumpTable, Label};
use crate::machine::{MachineInst, Memory, Operand, Reg, RegSet, SharedOp, Target};
use crate::target::decoding::{self, DIRECT_SITE, Decodable, INDIRECT_SITE, floats, inst, slots, words};
use crate::{Hardening, RelocationTarget};

type Checker = decoding::Checker<X86_64>;

const NONE: Operand = Operand::NONE;
const CONDITIONS: [&str; 16] =
    ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"];
const ALUS: [(Alu, &str); 5] =
    [(Alu::Add, "add"), (Alu::Or, "or"), (Alu::And, "and"), (Alu::Sub, "sub"), (Alu::Xor, "xor")];
/// The address that [`indexed`] gives.
const INDEXED: &str = "[%2:i64+%3:i64*8-0x80]";
const FIRST_SLOT: &str = "[rbp-0x20]";

impl Decodable for X86_64 {
    fn decode(code: &[u8]) -> Vec<Decoded> {
        disassemble::decode(code)
    }

    fn register_name(reg: Reg, ty: Type) -> String {
        let (number, size) = (reg.number(), ty.bytes().ilog2() as usize);
        match ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"].get(usize::from(number)) {
            _ if reg.is_float() => format!("xmm{number}"),
            Some(name) if size == 0 => format!("{}l", name.trim_end_matches('x')),
            Some(name) => format!("{}{name}", ["", "", "e", "r"][size]),
            None => format!("r{number}{}", ["b", "w", "d", ""][size]),
        }
    }
}

fn indexed() -> Memory {
    let [_, _, base, index] = words();
    Memory { base, index, shift: 3, offset: -128 }
}

/// Numbers at the edges of each size of immediate that a type can have, with their text.
fn immediates(ty: Type) -> impl Iterator<Item = (i32, String)> {
    let edges = [-128, 127, -129, 128, i16::MIN.into(), i16::MAX.into(), i32::MIN, i32::MAX];
    let text = |number: i32| format!("{}{:#x}", if number < 0 { "-" } else { "" }, number.unsigned_abs());
    edges.into_iter().filter(move |&n| ty.sign_extend(n as u64) == n.into()).map(move |n| (n, text(n)))
}

/// The move that brings placeholder 1 to placeholder 0.
fn prime(ty: Type) -> &'static str {
    if ty == I64 { "mov %0, %1" } else { "mov %0:i32, %1:i32" }
}

#[test]
fn every_opcode() {
    let mut check = Checker::new();
    check.inst(inst(Op::FrameBase, 0, I64, words::<1>()), "lea %0, [rbp-0x60]");
    for (ty, size) in [(I8, "byte ptr"), (I16, "word ptr"), (I32, "dword ptr"), (I64, "qword ptr")] {
        any_width(&mut check, ty, size);
        atomics(&mut check, ty);
    }
    [I32, I64].into_iter().for_each(|ty| full_width(&mut check, ty));
    [(F32, "ss"), (F64, "sd")].into_iter().for_each(|(ty, suffix)| float_operations(&mut check, ty, suffix));
    conversions(&mut check);
    accesses(&mut check);
    sequences(&mut check);
    hardened(&mut check);
    check.require_every_opcode();
}

fn any_width(check: &mut Checker, ty: Type, size: &str) {
    let ([to, a, b], [slot, _], prime) = (words(), slots(), prime(ty));
    for (alu, name) in ALUS {
        check.inst(inst(Op::AluOrdered, alu, ty, [to, a, b]), &format!("{prime}; {name} %0, %2"));
        check.inst(inst(Op::AluOrdered, alu, ty, [to, to, slot]), &format!("{name} %0, {FIRST_SLOT}"));
        check.inst(
            inst(Op::AluLoad, alu, ty, [to, to]).with_memory(indexed()),
            &format!("{name} %0, {INDEXED}"),
        );
        check.inst(
            inst(Op::AluStore, alu, ty, [NONE, a]).with_memory(indexed()),
            &format!("{name} {INDEXED}, %1"),
        );
        for (number, text) in immediates(ty) {
            check.inst(
                inst(Op::AluImmediate, alu, ty, [to, a]).with_immediate(number),
                &format!("{prime}; {name} %0, {text}"),
            );
            let update = inst(Op::AluStoreImmediate, alu, ty, [Operand::payload(number as u32)]);
            check.inst(update.with_memory(indexed()), &format!("{name} {size} {INDEXED}, {text}"));
        }
    }
    for (number, text) in immediates(ty) {
        let with_payload = |op: Op| inst(op, 0, ty, [Operand::payload(number as u32)]).with_memory(indexed());
        check.inst(with_payload(Op::StoreImmediate), &format!("mov {size} {INDEXED}, {text}"));
        check.inst(with_payload(Op::CompareMemory), &format!("cmp {size} {INDEXED}, {text}"));
        check.inst(
            inst(Op::CompareImmediate, 0, ty, [NONE, a]).with_immediate(number),
            &format!("cmp %1, {text}"),
        );
    }
    check.inst(inst(Op::CompareImmediate, 0, ty, [NONE, a]), "test %1, %1");
    check.inst(inst(Op::CompareImmediate, 0, ty, [NONE, slot]), &format!("cmp {size} {FIRST_SLOT}, 0"));
    check.inst(inst(Op::Compare, 0, ty, [NONE, a, b]), "cmp %1, %2");
    check.inst(inst(Op::CompareLoad, 0, ty, [NONE, a]).with_memory(indexed()), &format!("cmp %1, {INDEXED}"));
    check.inst(inst(Op::Test, 0, ty, [NONE, a, b]), "test %2, %1");
    check.inst(inst(Op::TestImmediate, 0, ty, [NONE, a]).with_immediate(127), "test %1:i8, 0x7f");
    check.inst(inst(Op::TestImmediate, 0, ty, [NONE, a]).with_immediate(-2), "test %1, -2");
    check.inst(inst(Op::Unary, Unary::Not, ty, [to, a]), &format!("{prime}; not %0"));
    check.inst(inst(Op::Unary, Unary::Negate, ty, [to, to]), "neg %0");
    check.inst(inst(Op::MultiplyWide, Unary::Multiply, ty, [NONE, a]), "mul %1");
    check.inst(
        inst(Op::MultiplyWide, Unary::SignedMultiply, ty, [NONE, slot]),
        &format!("imul {size} {FIRST_SLOT}"),
    );
    use Shift::*;
    for (shift, name) in
        [(RotateLeft, "rol"), (RotateRight, "ror"), (Left, "shl"), (Right, "shr"), (SignedRight, "sar")]
    {
        check.inst(
            inst(Op::ShiftImmediate, shift, ty, [to, a]).with_immediate(7),
            &format!("{prime}; {name} %0, 7"),
        );
        check.inst(inst(Op::ShiftByCl, shift, ty, [to, to]), &format!("{name} %0, cl"));
    }
}

fn full_width(check: &mut Checker, ty: Type) {
    let ([to, a, b], [slot, _]) = (words(), slots());
    check.inst(inst(Op::Alu, Alu::Add, ty, [to, a, b]), "lea %0, [%1:i64+%2:i64]");
    check.inst(inst(Op::Alu, Alu::Add, ty, [to, a, to]), "add %0, %1");
    check.inst(inst(Op::Alu, Alu::Xor, ty, [to, slot, b]), &format!("mov %0, {FIRST_SLOT}; xor %0, %2"));
    check.inst(inst(Op::AluImmediate, Alu::And, ty, [to, a]).with_immediate(0xff), "movzx %0:i32, %1:i8");
    check.inst(
        inst(Op::AluImmediate, Alu::Add, ty, [to, a]).with_shift(1).with_immediate(-1),
        "lea %0, [%1:i64-1]",
    );
    check.inst(inst(Op::Multiply, 0, ty, [to, a, b]), "mov %0, %1; imul %0, %2");
    for (number, text) in immediates(ty) {
        check.inst(
            inst(Op::MultiplyImmediate, 0, ty, [to, a]).with_immediate(number),
            &format!("imul %0, %1, {text}"),
        );
    }
    let (rax, widen) = if ty == I64 { ("rax", "cqo") } else { ("eax", "cdq") };
    check.inst(inst(Op::Divide, Unary::Divide, ty, [NONE, a]), "xor edx, edx; div %1");
    let guarded = format!("cmp %1, -1; jne @5; neg {rax}; xor edx, edx; jmp @7; {widen}; idiv %1");
    check.inst(inst(Op::Divide, Unary::SignedDivide, ty, [NONE, a]).with_shift(1), &guarded);
    for (shift, name) in [(Shift::Left, "shlx"), (Shift::Right, "shrx"), (Shift::SignedRight, "sarx")] {
        check.inst(inst(Op::ShiftByAny, shift, ty, [to, a, b]), &format!("{name} %0, %1, %2"));
        check.inst(inst(Op::ShiftByAny, shift, ty, [to, slot, b]), &format!("{name} %0, {FIRST_SLOT}, %2"));
    }
    check.inst(inst(Op::ByteSwap, 0, ty, [to, a]), "mov %0, %1; bswap %0");
    use second_byte::{LEADING, POPULATION, TRAILING};
    for (byte, name) in [(POPULATION, "popcnt"), (TRAILING, "tzcnt"), (LEADING, "lzcnt")] {
        check.inst(inst(Op::CountBits, byte, ty, [to, a]), &format!("{name} %0, %1"));
    }
    for (byte, name) in [(TRAILING, "bsf"), (LEADING, "bsr")] {
        let scan = format!("{name} %0, %1; mov r11d, 0x7f; cmove %0:i32, r11d");
        check.inst(inst(Op::ScanBits, byte, ty, [to, a]).with_immediate(127), &scan);
    }
    for (condition, text) in (0u8..).zip(CONDITIONS) {
        check.inst(inst(Op::Select, condition, ty, [to, a, b]), &format!("mov %0, %2; cmov{text} %0, %1"));
        check.inst(inst(Op::Select, condition ^ 1, ty, [to, to, b]), &format!("cmov{text} %0, %2"));
        check.inst(inst(Op::SetIf, condition, I8, [to]), &format!("set{text} %0; movzx %0:i32, %0"));
        check.inst(inst(Op::BranchIf, condition, ty, []), &format!("j{text} @0"));
    }
    let (equal, unequal) = (Condition::FLOAT_EQUAL, Condition::FLOAT_EQUAL.negated());
    check.inst(inst(Op::SetIf, equal, I8, [to]), "sete %0; setnp r11b; and %0, r11b; movzx %0:i32, %0");
    check.inst(inst(Op::SetIf, unequal, I8, [to]), "setne %0; setp r11b; or %0, r11b; movzx %0:i32, %0");
    check.inst(inst(Op::BranchIf, equal, ty, []), "jp @2; je @0");
    check.inst(inst(Op::BranchIf, unequal, ty, []), "jp @0; jne @0");
}

fn float_operations(check: &mut Checker, ty: Type, suffix: &str) {
    use second_byte::*;
    let ([to, a, b, c], [word], [slot, _]) = (floats(), words(), slots());
    for (byte, name) in
        [(FLOAT_ADD, "add"), (FLOAT_SUBTRACT, "sub"), (FLOAT_MULTIPLY, "mul"), (FLOAT_DIVIDE, "div")]
    {
        check.inst(inst(Op::Float, byte, ty, [to, a, b]), &format!("movaps %4, %5; {name}{suffix} %4, %6"));
        check.inst(
            inst(Op::FloatLoad, byte, ty, [to, to]).with_memory(indexed()),
            &format!("{name}{suffix} %4, {INDEXED}"),
        );
    }
    check.inst(
        inst(Op::FloatCommutative, FLOAT_ADD, ty, [to, slot, to]),
        &format!("add{suffix} %4, {FIRST_SLOT}"),
    );
    for (byte, name) in [(FLOAT_AND, "andps"), (FLOAT_OR, "orps"), (FLOAT_XOR, "xorps")] {
        check.inst(inst(Op::FloatLogic, byte, ty, [to, to, b]), &format!("{name} %4, %6"));
    }
    let (other, bits_move) = if ty == F32 { ("sd", "movd") } else { ("ss", "movq") };
    check
        .inst(inst(Op::FloatUnary, SQUARE_ROOT, ty, [to, a]), &format!("movaps %4, %5; sqrt{suffix} %4, %4"));
    check.inst(inst(Op::FloatUnary, CHANGE_WIDTH, ty, [to, to]), &format!("cvt{suffix}2{other} %4, %4"));
    check.inst(inst(Op::Round, 0, ty, [to, to]).with_immediate(9), &format!("round{suffix} %4, %4, 9"));
    check.inst(inst(Op::MultiplyAdd, 0, ty, [to, to, b, c]), &format!("vfmadd231{suffix} %4, %6, %7"));
    check.inst(inst(Op::FloatCompare, 0, ty, [NONE, a, b]), &format!("ucomi{suffix} %5, %6"));
    check.inst(
        inst(Op::SelectFloat, Condition::ABOVE, ty, [to, a, b]),
        "movaps %4, %6; jbe @3; movaps %4, %5",
    );
    for integer in [I32, I64] {
        let to_float = format!("xorps %4, %4; cvtsi2{suffix} %4, %0:{integer}");
        check.inst(inst(Op::IntToFloat, integer == I64, ty, [to, word]), &to_float);
        check.inst(
            inst(Op::FloatToInt, integer == I64, ty, [word, a]),
            &format!("cvtt{suffix}2si %0:{integer}, %5"),
        );
    }
    let integer = if ty == F32 { I32 } else { I64 };
    check.inst(inst(Op::BitsToFloat, 0, integer, [to, word]), &format!("{bits_move} %4, %0"));
    check.inst(inst(Op::FloatToBits, 0, integer, [word, a]), &format!("{bits_move} %0, %5"));
}

fn conversions(check: &mut Checker) {
    let ([word, temporary], [float, float_temporary]) = (words(), floats());
    check.inst(
        inst(Op::U64ToFloat, 0, F64, [float, word, NONE, temporary]),
        "xorps %4, %4; cvtsi2sd %4, %0; test %0, %0; jns @12; mov %1, %0; shr %1, 1; mov r11d, %0:i32; \
         and r11d, 1; or %1, r11; xorps %4, %4; cvtsi2sd %4, %1; addsd %4, %4",
    );
    check.inst(
        inst(Op::FloatToIntSaturating, 0, F32, [word, float]),
        "cvttss2si %0, %4; cmp %0, 1; jno @10; xorps xmm15, xmm15; ucomiss %4, xmm15; jp @9; jb @10; \
         not %0; jmp @10; xor %0, %0",
    );
    check.inst(
        inst(Op::FloatToUnsigned, 1, F64, [word, float, NONE, float_temporary]),
        "xor %0:i32, %0:i32; xorps xmm15, xmm15; ucomisd %4, xmm15; jbe @data; not %0; movsd xmm15, [0x40]; \
         ucomisd %4, xmm15; jae @data; cvttsd2si %0, %4; test %0, %0; jns @data; movaps %5, %4; \
         subsd %5, xmm15; cvttsd2si %0, %5",
    );
}

fn atomics(check: &mut Checker, ty: Type) {
    let ([to, value, address], prime) = (words(), prime(ty));
    let at_address = |op: Op| inst(op, 0, ty, [to, value]).with_memory(Memory::at(address, 8));
    check.inst(at_address(Op::Exchange), &format!("{prime}; xchg [%2:i64+8], %0"));
    check.inst(at_address(Op::ExchangeAdd), &format!("{prime}; lock xadd [%2:i64+8], %0"));
    check.inst(inst(Op::CompareExchange, 0, ty, [NONE, value, address]), "lock cmpxchg [%2:i64], %1");
    check.inst(
        inst(Op::AtomicLoop, Alu::Or, I64, [NONE, value, address]),
        "mov rax, [%2]; mov r11, rax; or r11, %1; lock cmpxchg [%2], r11; jne @1",
    );
    check.inst(inst(Op::Fence, 0, ty, []), "lock or dword ptr [rsp], 0");
}

fn accesses(check: &mut Checker) {
    let ([word, _, base, index], [float]) = (words(), floats());
    let scaled = |shift, offset| Memory { base, index, shift, offset };
    for (memory, address) in [
        (Memory::at(base, 0), "[%2:i64]"),
        (Memory::at(base, 127), "[%2:i64+0x7f]"),
        (Memory::at(base, 128), "[%2:i64+0x80]"),
        (Memory::at(base, -129), "[%2:i64-0x81]"),
        (Memory::at(base, i32::MIN), "[%2:i64-0x80000000]"),
        (Memory::at(RBP, 0), "[rbp]"),
        (Memory::at(Operand::LOCALS, -8), "[rbp-0x28]"),
        (Memory::at(Operand::INCOMING, 0), "[rbp+0x10]"),
        (Memory::at(Operand::OUTGOING, 0), "[rsp]"),
        (Memory { base: RSP.into(), ..scaled(1, 8) }, "[rsp+%3:i64*2+8]"),
        (scaled(0, 0), "[%2:i64+%3:i64]"),
        (scaled(2, i32::MAX), "[%2:i64+%3:i64*4+0x7fffffff]"),
    ] {
        let mut access = |op: SharedOp, variant: u8, ty, operands: [_; 2], text: &str| {
            check.inst(inst(op, variant, ty, operands).with_memory(memory), &text.replace('_', address));
        };
        for (ty, unsigned, signed) in [
            (I8, "movzx %0:i32, byte ptr _", "movsx %0:i64, byte ptr _"),
            (I16, "movzx %0:i32, word ptr _", "movsx %0:i64, word ptr _"),
            (I32, "mov %0, _", "movsxd %0:i64, _"),
        ] {
            access(SharedOp::Load, 0, ty, [word, NONE], unsigned);
            access(SharedOp::Load, 1, ty, [word, NONE], signed);
        }
        access(SharedOp::Load, 0, I64, [word, NONE], "mov %0, _");
        [I8, I16, I32, I64]
            .into_iter()
            .for_each(|ty| access(SharedOp::Store, 0, ty, [NONE, word], "mov _, %0"));
        for (ty, name) in [(F32, "movss"), (F64, "movsd"), (V128, "movups")] {
            access(SharedOp::Load, 0, ty, [float, NONE], &format!("{name} %4, _"));
            access(SharedOp::Store, 0, ty, [NONE, float], &format!("{name} _, %4"));
        }
        access(SharedOp::Address, 0, I64, [word, NONE], "lea %0, _");
    }
    for (ty, unsigned, signed) in [(I8, "movzx", "movsx"), (I16, "movzx", "movsx"), (I32, "mov", "movsxd")] {
        check.inst(inst(SharedOp::Extend, 0, ty, [word, base]), &format!("{unsigned} %0:i32, %2"));
        check.inst(inst(SharedOp::Extend, 1, ty, [word, base]), &format!("{signed} %0:i64, %2"));
    }
    check
        .inst(inst(Op::X87Load, 0, V128, []).with_memory(indexed()), &format!("fld st, tbyte ptr {INDEXED}"));
    check.inst(
        inst(Op::X87Store, 0, V128, []).with_memory(indexed()),
        &format!("fstp tbyte ptr {INDEXED}, st"),
    );
}

const PROBES: &str = "test [rsp], esp; sub rsp, 0x1000; cmp rsp, r11";

fn sequences(check: &mut Checker) {
    let [to, from] = words();
    let next = "mov %0:i32, [%1+4]; cmp %0:i32, 0xb0; jae @6; add dword ptr [%1+4], 0x10; add %0, [%1+0x10]; jmp @8; \
                mov %0, [%1+8]; add qword ptr [%1+8], 8";
    check.inst(inst(Op::NextVariadic, 0, F64, [to, from]), next);
    let allocate = format!(
        "mov r11, rsp; sub r11, %1; jae @4; mov r11d, 0x40; lea %0, [r11]; and %0, -0x40; lea r11, [%0]; \
         {PROBES}; ja @7; mov rsp, r11; test [rsp], esp"
    );
    check.inst(inst(SharedOp::StackAlloc, 0, I64, [to, from]).with_immediate(64), &allocate);
    check.inst(inst(SharedOp::StackSave, 0, I64, [to]), "mov %0, rsp");
    check.inst(inst(SharedOp::StackRestore, 0, I64, [NONE, from]), "mov rsp, %1");
    let at_site = |op: SharedOp, site| inst(op, 0, I64, []).with_immediate(site);
    check.inst(at_site(SharedOp::Call, INDIRECT_SITE), "call r10");
    check.inst(at_site(SharedOp::Call, DIRECT_SITE), "call @1");
    check.inst(at_site(SharedOp::TailCall, INDIRECT_SITE), "add rsp, 0x60; pop rbp; jmp r10");
    check.inst(at_site(SharedOp::TailCall, DIRECT_SITE), "add rsp, 0x60; pop rbp; xchg ax, ax; jmp @4");
    check.inst(at_site(SharedOp::Return, INDIRECT_SITE), "add rsp, 0x60; pop rbp; ret");
    check.sequence("mov edi, 2; xor esi, esi; mov rdx, 0; mov ecx, 0; nop; call @6; ud2", |emitter| {
        X86_64::trap(emitter, TrapCode::OVERFLOW, Position::default());
    });
    check.sequence("mov r11d, -0x80000000; cmp r8, r11; jae @0", |emitter| {
        X86_64::branch_on_constant(emitter, I64, R8, Comparison::UnsignedAtLeast, 1 << 31, Label::START);
    });
    let dispatch = "mov r8d, eax; sub r8d, -2; cmp r8d, 9; jae @0; lea r11, [0]; movsxd r8, [r11+r8*4]; add r11, r8; jmp r11";
    let (low, entries) = (u64::from(-2i32 as u32), Label::START);
    let table =
        JumpTable { ty: I32, value: RAX, temporary: R8, low, len: 9, out_of_range: Some(entries), entries };
    check.sequence(dispatch, |emitter| X86_64::jump_through_table(emitter, &table));
}

fn hardened(check: &mut Checker) {
    check.harden(&[Hardening::Retpoline, Hardening::Sls]);
    check.inst(
        inst(SharedOp::ThunkJump, 0, I64, []),
        "call @4; pause; lfence; jmp @1; mov [rsp], r11; ret; int3",
    );
}

#[test]
fn moves_and_constants() {
    let (mut check, [to, from], [float, other], [slot, second_slot]) =
        (Checker::new(), words(), floats(), slots());
    check.copy(I64, to, from, "mov %0, %1");
    check.copy(F64, float, other, "movaps %4, %5");
    check.copy(I64, to, slot, "mov %0, [rbp-0x20]");
    check.copy(V128, second_slot, float, "movups [rbp-0x10], %4");
    check.copy(I64, second_slot, slot, "movsd xmm15, [rbp-0x20]; movsd [rbp-0x10], xmm15");
    check.copy(F64, second_slot, slot, "mov r11, [rbp-0x20]; mov [rbp-0x10], r11");
    check.constant(I64, to, Bits(0), "xor %0:i32, %0:i32");
    check.constant(I64, to, Bits(u32::MAX.into()), "mov %0:i32, -1");
    check.constant(I64, to, Bits(i32::MIN as u64), "mov %0, -0x80000000");
    check.constant(I64, to, Bits(1 << 32), "mov %0, 0x100000000");
    check.constant(I64, slot, Bits(1), "mov qword ptr [rbp-0x20], 1");
    check.constant(I64, to, Local(-8), "lea %0, [rbp-0x28]");
    check.constant(I64, to, Linked(RelocationTarget::Owner, 0), "mov %0, 0");
    check.constant(F64, float, Bits(0), "xorps %4, %4");
    check.constant(F64, float, Bits(1), "movsd %4, [0x10]");
}

#[test]
fn frames() {
    let mut check = Checker::new();
    let whole = |emitter: &mut Emitter| {
        emitter.prologue();
        emitter.encode(&MachineInst::new(SharedOp::Return, I64, []));
    };
    let frame = check.frame();
    frame.written = RegSet::of(&[RBX, R8, xmm(9)]);
    (frame.preserved, frame.pops_incoming, frame.incoming_bytes) = (frame.written, true, 16);
    let expected = |grow: &str, bytes: u32| {
        format!(
            "push rbp; mov rbp, rsp; push rbx; push r8; {grow}; movups [rbp-0x20], xmm9; \
             movups xmm9, [rbp-0x20]; add rsp, {bytes:#x}; pop r8; pop rbx; pop rbp; ret 0x10"
        )
    };
    check.sequence(&expected("sub rsp, 0x70", 0x70), whole);
    check.frame().locals_bytes = 4096 - 48;
    let grow = format!("lea r11, [rbp-0x1010]; {PROBES}; ja @5; mov rsp, r11; test [rsp], esp");
    check.sequence(&expected(&grow, 4096), whole);
}

#[test]
fn branches_reach_just_inside_and_outside_each_range() {
    let check = Checker::new();
    check.reach(127, 1, |emitter, label| emitter.jump(label));
    check.reach(127, 1, |emitter, label| emitter.jump_if(Condition::LESS, label));
}
