//! Decodes x86-64 code for listings, with iced-x86.

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter, OpKind};

use crate::disassemble::Decoded;

pub(crate) fn decode(code: &[u8]) -> Vec<Decoded> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_signed_immediate_operands(true);
    let decoded = Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(|inst| {
        let mut text = String::new();
        let is_direct = inst.op0_kind() == OpKind::NearBranch64;
        match is_direct {
            true => formatter.format_mnemonic(&inst, &mut text),
            false => formatter.format(&inst, &mut text),
        }
        Decoded {
            offset: inst.ip() as usize,
            len: inst.len(),
            text,
            target: is_direct.then(|| inst.near_branch64() as usize),
        }
    });
    decoded.collect()
}
