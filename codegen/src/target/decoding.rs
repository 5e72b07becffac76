//! Checks what a target encodes against a disassembler that shares no code with it.
//!
//! A case is an instruction and the assembly that it stands for. Its virtual registers are placeholders:
//! each takes every allocatable register in turn, and the others differ from it. In the assembly `%0` is
//! placeholder 0 at the instruction's type, `%0:i8` the same at another type, and `@3` the address of the
//! sequence's instruction 3, or `@data` of what follows the code.

use std::collections::BTreeSet;
use std::marker::PhantomData;

use crate::disassemble::Decoded;
use crate::ir::{Builder, Function, Signature, Type};
use crate::machine::emit::{Assembler, EmitBuffers, Emitter, Label};
use crate::machine::{
    Class, FrameNeeds, MachineConstant, MachineFunction, MachineInst, Move, OpInfo, Operand, Reg, SharedOp,
    Site, Target, slots_in,
};
use crate::{CompiledFunction, Hardening, Helper, RelocationTarget, Subtarget};

/// The indices of the sites that a case can name.
pub const INDIRECT_SITE: i32 = 0;
pub const DIRECT_SITE: i32 = 1;

/// A target whose code can be read back.
pub trait Decodable: Target {
    fn decode(code: &[u8]) -> Vec<Decoded>;

    /// What the disassembler calls a register that holds this type.
    fn register_name(reg: Reg, ty: Type) -> String;
}

pub fn words<const N: usize>() -> [Operand; N] {
    std::array::from_fn(|index| Operand::virtual_reg(index, Class::Word))
}

/// Placeholders for float registers, numbered from 4.
pub fn floats<const N: usize>() -> [Operand; N] {
    std::array::from_fn(|index| Operand::virtual_reg(4 + index, Class::Float))
}

/// The first two spill slots, which are 16 bytes apart.
pub fn slots() -> [Operand; 2] {
    words().map(Operand::spill)
}

pub fn inst<const N: usize>(
    op: impl Into<u8>,
    variant: impl Into<u8>,
    ty: Type,
    operands: [Operand; N],
) -> MachineInst {
    MachineInst::new(op, ty, operands).with_variant(variant)
}

/// Collects the cases that fail, and reports them all when it is dropped.
pub struct Checker<T> {
    source: Function,
    function: MachineFunction,
    subtarget: Subtarget,
    checked_ops: BTreeSet<u8>,
    failures: Vec<String>,
    target: PhantomData<T>,
}

impl<T: Decodable> Checker<T> {
    /// A checker for a frame of 32 bytes of spill slots and 64 of locals.
    pub fn new() -> Self {
        let mut builder = Builder::new("case", Signature::new(&[], &[]));
        builder.ret(&[]);
        let mut function = MachineFunction::default();
        (function.frame.spill_bytes, function.frame.locals_bytes) = (32, 64);
        function.spill_offsets = vec![0, 16];
        let direct = Site { target: Some(RelocationTarget::Helper(Helper::MemCopy)), ..Site::default() };
        function.sites = vec![Site::default(), direct];
        let source = builder.finish().unwrap();
        let subtarget = Subtarget::baseline(T::ARCHITECTURE);
        Self {
            source,
            function,
            subtarget,
            checked_ops: BTreeSet::new(),
            failures: Vec::new(),
            target: PhantomData,
        }
    }

    pub fn harden(&mut self, hardenings: &[Hardening]) {
        self.subtarget = Subtarget::baseline(T::ARCHITECTURE).with_hardenings(hardenings).unwrap();
    }

    pub fn function(&mut self) -> &mut MachineFunction {
        &mut self.function
    }

    pub fn frame(&mut self) -> &mut FrameNeeds {
        &mut self.function.frame
    }

    /// Checks an instruction. A branch leads to itself.
    pub fn inst(&mut self, inst: MachineInst, expected: &str) {
        self.checked_ops.insert(inst.op);
        let info = &T::OPS[usize::from(inst.op)];
        for turn in 0..Reg::COUNT / 2 {
            let mut allocated = inst;
            for slot in slots_in(info.uses | info.defs) {
                allocated.operands[slot] = Self::allocate(inst.operands[slot], turn);
            }
            let is_right = self.sequence(&Self::fill_in(expected, inst.ty, turn), |emitter| {
                match info.has(OpInfo::BRANCH) {
                    true => T::branch(emitter, &allocated, true, Label::START),
                    false => T::encode(emitter, &allocated),
                }
            });
            if !is_right {
                break;
            }
        }
    }

    /// Checks a move of all that a register of the type's class holds.
    pub fn copy(&mut self, ty: Type, to: Operand, from: Operand, expected: &str) {
        (0..Reg::COUNT / 2).all(|turn| {
            let action =
                Move { to: Self::allocate(to, turn), from: Self::allocate(from, turn), class: Class::of(ty) };
            self.sequence(&Self::fill_in(expected, ty, turn), |emitter| {
                T::encode_move(emitter, action, false)
            })
        });
    }

    pub fn constant(&mut self, ty: Type, to: Operand, constant: MachineConstant, expected: &str) {
        self.function.constants = vec![constant];
        self.copy(ty, to, Operand::constant(0, Class::of(ty)), expected);
    }

    /// Checks whatever `emit` emits, and says whether it is right.
    pub fn sequence(&mut self, expected: &str, emit: impl FnOnce(&mut Emitter<T>)) -> bool {
        let compiled = self.assemble(emit);
        let insts = T::decode(&compiled.bytes[..compiled.code_len]);
        let text = |inst: &Decoded| match inst.target {
            Some(target) if target >= compiled.code_len && compiled.bytes.len() > compiled.code_len => {
                format!("{} @data", inst.text)
            }
            Some(target) => format!("{} @{}", inst.text, insts.partition_point(|inst| inst.offset < target)),
            None => inst.text.clone(),
        };
        let actual = insts.iter().map(text).collect::<Vec<_>>().join("; ");
        if actual != expected {
            self.failures.push(format!("meant:   {expected}\ndecoded: {actual}"));
        }
        actual == expected
    }

    pub fn assemble(&self, emit: impl FnOnce(&mut Emitter<T>)) -> CompiledFunction {
        let (mut buffers, mut output) = (EmitBuffers::default(), CompiledFunction::default());
        let (frame, subtarget) = (T::lay_out_frame(self.subtarget, &self.function.frame), self.subtarget);
        let mut emitter =
            Emitter::new(&self.source, &self.function, frame, subtarget, Assembler::default(), &mut buffers);
        emit(&mut emitter);
        emitter.finish(&mut output).unwrap();
        output
    }

    /// Checks that a branch arrives from every distance near `reach`, forwards and backwards, and that it takes
    /// its shortest form wherever that is sure to be enough. Distances are multiples of `step`.
    pub fn reach(&self, reach: usize, step: usize, branch: impl Fn(&mut Emitter<T>, Label)) {
        let short_len = self.assemble(|emitter| branch(emitter, Label::START)).code_len;
        let mut lens = BTreeSet::new();
        for gap in (reach - 4 * step..=reach + 4 * step).step_by(step) {
            for is_forward in [false, true] {
                let code = self.assemble(|emitter| {
                    let label = if is_forward { emitter.asm.label() } else { Label::START };
                    if is_forward {
                        branch(emitter, label);
                    }
                    skip(emitter, gap);
                    if is_forward { emitter.asm.bind(label) } else { branch(emitter, label) }
                });
                let (len, start) = (code.code_len - gap, if is_forward { 0 } else { gap });
                let insts = T::decode(&code.bytes[start..start + len]);
                let (last, skips) = insts.split_last().unwrap();
                let goal = if is_forward { code.code_len } else { 0 };
                assert_eq!(
                    last.target.map(|target| target.wrapping_add(start)),
                    Some(goal),
                    "over {gap} bytes"
                );
                assert!(skips.iter().all(|skip| skip.target == Some(len)), "over {gap} bytes");
                assert!(len == short_len || gap + 3 * step > reach, "a long branch over {gap} bytes");
                lens.insert((is_forward, len));
            }
        }
        assert_eq!(lens.len(), 4, "each direction has a short form and a long one");
    }

    /// Fails unless every opcode that the target encodes has had a case.
    pub fn require_every_opcode(&self) {
        let is_encoded = |op: u8| op < SharedOp::Copy.into() || usize::from(op) >= SharedOp::ALL.len();
        let unchecked = (0..=u8::MAX).filter(|&op| is_encoded(op) && !self.checked_ops.contains(&op));
        let names: Vec<_> =
            unchecked.map(|op| T::OPS[usize::from(op)].name).filter(|&name| name != "invalid").collect();
        assert!(names.is_empty(), "no case for {names:?}");
    }

    fn allocate(operand: Operand, turn: usize) -> Operand {
        if !operand.is_virtual() {
            return operand;
        }
        let regs = T::registers(Subtarget::baseline(T::ARCHITECTURE)).allocatable(operand.class());
        regs.into_iter().nth((turn + 3 * operand.index()) % regs.len()).unwrap().into()
    }

    fn fill_in(template: &str, own_type: Type, turn: usize) -> String {
        let mut parts = template.split('%');
        let mut text = parts.next().unwrap().to_owned();
        for part in parts {
            let (index, rest) = (usize::from(part.as_bytes()[0] - b'0'), &part[1..]);
            let stated = |&ty: &Type| Some((ty, rest.strip_prefix(':')?.strip_prefix(ty.name())?));
            let (ty, rest) = Type::ALL.iter().find_map(stated).unwrap_or((own_type, rest));
            let placeholder = [words::<4>(), floats()].concat()[index];
            text += &T::register_name(Self::allocate(placeholder, turn).reg(), ty);
            text += rest;
        }
        text
    }
}

impl<T> Drop for Checker<T> {
    fn drop(&mut self) {
        let report = self.failures.join("\n\n");
        match std::thread::panicking() {
            true => eprintln!("{report}"),
            false => assert!(report.is_empty(), "\n{report}"),
        }
    }
}

/// Adds bytes that are never decoded.
pub fn skip<T: Target>(emitter: &mut Emitter<T>, bytes: usize) {
    (0..bytes).step_by(8).for_each(|done| emitter.asm.put(0, (bytes - done).min(8)));
}
