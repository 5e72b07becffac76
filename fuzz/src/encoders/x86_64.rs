//! x86-64, as iced-x86 reads it.

use fettle_codegen::Feature;
use iced_x86::{CpuidFeature, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::{Decoded, Effect};

pub fn decode(code: &[u8]) -> Result<Vec<Decoded>, String> {
    let decode = |inst: Instruction| {
        let feature = match inst.cpuid_features() {
            _ if inst.is_invalid() => return Err(format!("there is no instruction at {:#x}", inst.ip())),
            [CpuidFeature::SSE4_1] => Some(Feature::Sse41),
            [CpuidFeature::POPCNT] => Some(Feature::Popcnt),
            [CpuidFeature::LZCNT] => Some(Feature::Lzcnt),
            [CpuidFeature::BMI1] => Some(Feature::Bmi1),
            [CpuidFeature::BMI2] => Some(Feature::Bmi2),
            [CpuidFeature::FMA] => Some(Feature::Fma),
            features if features.iter().all(is_baseline) => None,
            features => return Err(format!("the instruction at {:#x} needs {features:?}", inst.ip())),
        };
        let branch_target = (inst.op0_kind() == OpKind::NearBranch64).then(|| inst.near_branch64() as usize);
        Ok(Decoded { offset: inst.ip() as usize, branch_target, feature })
    };
    Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(decode).collect()
}

/// `endbr64` and `pause` are no-ops where they are unknown.
fn is_baseline(feature: &CpuidFeature) -> bool {
    use CpuidFeature::*;
    matches!(
        feature,
        INTEL8086
            | INTEL186
            | INTEL286
            | INTEL386
            | INTEL486
            | X64
            | CMOV
            | SSE
            | SSE2
            | MULTIBYTENOP
            | PAUSE
            | CET_IBT
    )
}

/// Runs a probe up to its return or its first access to memory that is no stack.
pub fn run(code: &[u8], args: [u64; 2]) -> Effect {
    let mut registers = [0; 16];
    (registers[Register::RDI.number()], registers[Register::RSI.number()]) = args.into();
    for inst in Decoder::new(64, code, DecoderOptions::NONE) {
        let read = |register: Register| {
            if register.is_gpr() { registers[register.full_register().number()] } else { 0 }
        };
        let address = || {
            inst.virtual_address(u32::from(inst.op0_kind() != OpKind::Memory), 0, |it, _, _| Some(read(it)))
        };
        let size = inst.memory_size().size() as u32;
        let second = match (inst.mnemonic(), inst.op0_kind(), inst.op1_kind()) {
            (Mnemonic::Ret, ..) => break,
            (Mnemonic::Push | Mnemonic::Pop | Mnemonic::Leave, ..) => continue,
            (Mnemonic::Lea, ..) => address().unwrap(),
            (_, OpKind::Memory, _) => return Effect::Stored(address().unwrap(), size),
            (_, _, OpKind::Memory) => return Effect::Loaded(address().unwrap(), size),
            (_, _, OpKind::Register) if inst.op1_register().is_gpr() => {
                read(inst.op1_register()) & mask(inst.op1_register())
            }
            (_, _, OpKind::Register) => 0,
            _ => inst.immediate(1),
        };
        let (to, first) = (inst.op0_register(), read(inst.op0_register()));
        let result = match inst.mnemonic() {
            Mnemonic::Movaps => continue,
            Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Lea => second,
            Mnemonic::Add => first.wrapping_add(second),
            Mnemonic::Sub => first.wrapping_sub(second),
            Mnemonic::And => first & second,
            Mnemonic::Or => first | second,
            Mnemonic::Xor => first ^ second,
            Mnemonic::Not => !first,
            other => panic!("the model lacks {other:?}"),
        };
        assert!(to.size() >= 4, "the model lacks a write to {to:?}");
        registers[to.full_register().number()] = result & mask(to);
    }
    Effect::Returned(registers[Register::RAX.number()])
}

fn mask(register: Register) -> u64 {
    u64::MAX >> (64 - 8 * register.size())
}
