//! Lists compiled code as assembly, with its labels, relocations and source positions.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::ir::Function;
use crate::{Architecture, CompiledFunction, Relocation, RelocationKind, target};

/// One instruction, as a target's disassembler sees it.
pub(crate) struct Decoded {
    pub offset: usize,
    pub len: usize,
    /// The instruction, less its `target`, which is its last operand.
    pub text: String,
    /// Where a direct branch or call leads, or which of the function's data the instruction names.
    pub target: Option<usize>,
}

/// The assembly listing of what `function` was compiled to. Names are quoted, so that no name can pass for
/// an instruction.
// Inlined, so that a caller which names one architecture is linked without the other decoders.
#[inline(always)]
pub fn disassemble(function: &Function, compiled: &CompiledFunction, architecture: Architecture) -> String {
    let code = &compiled.bytes[..compiled.code_len];
    let insts = match architecture {
        Architecture::X86_64 | Architecture::Win64 => target::x86_64::disassemble::decode(code),
        Architecture::Aarch64 => target::aarch64::disassemble::decode(code),
    };
    list(function, compiled, &insts)
}

fn list(function: &Function, compiled: &CompiledFunction, insts: &[Decoded]) -> String {
    let relocation_in = |start: usize, len: usize| {
        let index = compiled.relocations.partition_point(|relocation| (relocation.offset as usize) < start);
        compiled.relocations.get(index).filter(|relocation| (relocation.offset as usize) < start + len)
    };
    let describe = |relocation: &Relocation| match relocation.kind {
        RelocationKind::CheckPoint(_) => format!("assume {}", relocation.target.describe(function)),
        RelocationKind::Absolute8(0) | RelocationKind::Call => relocation.target.describe(function),
        RelocationKind::Absolute8(addend) => format!("{}{addend:+}", relocation.target.describe(function)),
    };
    let local = insts.iter().filter(|inst| relocation_in(inst.offset, inst.len).is_none());
    let labels: BTreeSet<_> = local.filter_map(|inst| inst.target).collect();

    let mut lines = vec![format!("{:?}:", function.name())];
    let mut positions = compiled.positions.iter().peekable();
    for inst in insts {
        if labels.contains(&inst.offset) {
            lines.push(format!(".L{:x}:", inst.offset));
        }
        if let Some((_, position)) =
            std::iter::from_fn(|| positions.next_if(|&&(from, _)| from as usize <= inst.offset)).last()
        {
            lines.push(format!("    ; position {}:{}", position.line, position.column));
        }
        let suffix = match (relocation_in(inst.offset, inst.len), inst.target) {
            (Some(relocation), Some(_)) => format!(" {}", describe(relocation)),
            (Some(relocation), None) => format!("  ; {}", describe(relocation)),
            (None, Some(target)) if target >= compiled.code_len => match relocation_in(target, 1) {
                Some(relocation) => format!(" {target:#x}  ; {}", describe(relocation)),
                None => format!(" {target:#x}"),
            },
            (None, Some(target)) => format!(" .L{target:x}"),
            (None, None) => String::new(),
        };
        lines.push(format!("    {}{suffix}", inst.text));
    }
    let mut offset = compiled.code_len;
    while offset < compiled.bytes.len() {
        let end = (offset + 1).next_multiple_of(8).min(compiled.bytes.len());
        let mut line = format!("    {offset:#x}: .byte");
        for (index, byte) in compiled.bytes[offset..end].iter().enumerate() {
            // Writing to a string cannot fail.
            let _ = write!(line, "{} {byte:#04x}", if index == 0 { "" } else { "," });
        }
        lines.push(
            relocation_in(offset, end - offset)
                .map_or(line.clone(), |found| format!("{line}  ; {}", describe(found))),
        );
        offset = end;
    }
    lines.join("\n") + "\n"
}
