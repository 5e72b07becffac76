//! The form of the IR that the reader makes, which decides how fast the code runs.

use fettle_codegen::Architecture;
use fettle_codegen::ir::text::print;
use fettle_codegen::ir::{Function, Inlining, Linkage, Opcode};

use crate::{SAMPLE, read, read_top_level};

fn opcodes(function: &Function) -> Vec<Opcode> {
    function
        .blocks()
        .flat_map(|block| function.insts(block))
        .map(|&inst| function.node(inst).opcode())
        .collect()
}

#[test]
fn the_way_a_file_is_saved_does_not_matter() {
    let listing = |text: &str| print(&read_top_level(text, Architecture::X86_64).unwrap()).unwrap();
    let variants = [
        SAMPLE.replace('\n', "\r\n"),
        SAMPLE.replace('\n', " ; remark\r"),
        SAMPLE.replace('\n', " \n\n"),
        SAMPLE.replace('\n', " ; a \"remark }\n"),
        SAMPLE.replace("  ", "\t").replace(", ", "\t,\t"),
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.trim_end().to_owned(),
    ];
    variants.iter().for_each(|variant| assert_eq!(listing(variant), listing(SAMPLE)));
}

#[test]
fn the_top_level_becomes_a_unit() {
    let unit = read_top_level(SAMPLE, Architecture::X86_64).unwrap();
    let [text, node, labels, local] = &unit.data[..] else { panic!("{:?}", unit.data) };
    assert_eq!(
        (&text.bytes[..], text.size, text.writable, text.linkage),
        (&b"a;\""[..], 4, false, Linkage::Private)
    );
    assert_eq!((node.size, &node.bytes[24..]), (32, &[0, 0, 0xC0, 0x3F, 0, 0, 0xC0, 0x7F][..]));
    assert_eq!((&*node.relocations[0].target, node.relocations[0].addend), ("text", 1));
    assert_eq!(labels.bytes, [1]);
    assert!(local.thread_local && local.size == 16 && local.align == 16);
    assert_eq!((&*unit.aliases[0].target, unit.aliases[0].linkage), ("node", Linkage::Weak));
    assert_eq!((&*unit.constructors[0].function, unit.constructors[0].priority), ("shared", 7));
    let mut imports: Vec<_> = unit.imports.iter().map(|import| &*import.name).collect();
    imports.sort_unstable();
    assert_eq!(imports, ["__gxx_personality_v0", "callee", "type"]);
}

#[test]
fn element_addresses_fold_into_accesses() {
    let text = "define i32 @f(ptr %p, i64 %i) {
        %field = getelementptr { i64, [9 x i32] }, ptr %p, i64 0, i32 1
        %element = getelementptr [9 x i32], ptr %field, i64 1, i64 %i
        %value = load i32, ptr %element
        ret i32 %value
    }";
    let function = &read(text).unwrap()[0];
    let [.., load, _] = function.insts(Function::ENTRY) else { panic!() };
    let (address, params) = (function.node(*load).address(), function.params(Function::ENTRY));
    assert_eq!((address.base(), address.index(), address.offset()), (params[0], Some((params[1], 2)), 44));
}

#[test]
fn a_widening_multiplication_keeps_nothing_of_its_zero_halves() {
    let text = "define i128 @f(i64 %a, i64 %b) {
        %x = zext i64 %a to i128
        %y = zext i64 %b to i128
        %product = mul i128 %x, %y
        ret i128 %product
    }";
    assert_eq!(opcodes(&read(text).unwrap()[0]), [Opcode::Mul, Opcode::UMulHigh, Opcode::Return]);
}

#[test]
fn only_the_scalar_types_of_c_get_alias_classes() {
    let mut text = String::from("define void @f(ptr %p) {\n");
    text.extend((10..17).map(|tag| format!("store i64 0, ptr %p, !tbaa !{tag}\n")));
    text += r#"ret void
        }
        !0 = !{!"Simple C/C++ TBAA"}
        !1 = !{!"omnipotent char", !0, i64 0}
        !2 = !{!"int", !1, i64 0}
        !3 = !{!"any pointer", !1, i64 0}
        !4 = !{!"p1 int", !3, i64 0}
        !5 = !{!"Struct", !2, i64 0, !3, i64 8}
        !6 = !{!"int", !0, i64 0}
        !7 = !{!"int", !7, i64 0}
        !10 = !{!2, !2, i64 0}
        !11 = !{!3, !3, i64 0}
        !12 = !{!4, !4, i64 0}
        !13 = !{!5, !3, i64 8}
        !14 = !{!1, !1, i64 0}
        !15 = !{!6, !6, i64 0}
        !16 = !{!7, !7, i64 0}"#;
    let function = &read(text).unwrap()[0];
    let stores = &function.insts(Function::ENTRY)[..7];
    let classes: Vec<_> = stores.iter().map(|&store| function.node(store).address().alias_class()).collect();
    assert_eq!(classes, [2, 1, 1, 1, 0, 0, 0]);
}

#[test]
fn attributes_steer_inlining() {
    let inlining = |attributes| {
        let text =
            format!("define void @f() {attributes} {{ ret void }}\nattributes #0 = {{ noinline cold }}");
        read(text).unwrap()[0].inlining()
    };
    assert_eq!(
        ["", "alwaysinline nounwind", "#0"].map(inlining),
        [Inlining::Auto, Inlining::Always, Inlining::Never]
    );
}

/// Blocks are numbered as the text first names them. Gives the cold ones.
fn cold_blocks(body: &str) -> Vec<usize> {
    let text = format!(
        "declare void @rare() cold\ndefine void @f(i1 %c) {{\n{body}\n}}\n\
         !0 = !{{!\"branch_weights\", i32 1, i32 2000}}"
    );
    let function = &read(text).unwrap()[0];
    function
        .blocks()
        .enumerate()
        .filter(|&(_, block)| function.is_cold(block))
        .map(|(index, _)| index)
        .collect()
}

#[test]
fn detours_are_cold() {
    let rest = "more:\n br label %usual\nusual:\n ret void";
    assert_eq!(
        cold_blocks(&format!(
            "br i1 %c, label %side, label %usual, !prof !0\nside:\n br label %more\n{rest}"
        )),
        [1, 3]
    );
    assert_eq!(
        cold_blocks(&format!(
            "br i1 %c, label %side, label %usual\nside:\n call void @rare()\n br label %more\n{rest}"
        )),
        [1, 3]
    );
    assert_eq!(cold_blocks(&format!("br i1 %c, label %side, label %more\nside:\n unreachable\n{rest}")), [1]);
    let expect = "%e = call i1 @llvm.expect.i1(i1 %c, i1 true)";
    assert_eq!(cold_blocks(&format!("{expect}\n br i1 %e, label %usual, label %more\n{rest}")), [2]);
}

#[test]
fn what_follows_a_long_loop_is_not_cold() {
    assert_eq!(
        cold_blocks("br label %loop\nloop:\n br i1 %c, label %exit, label %loop, !prof !0\nexit:\n ret void"),
        []
    );
}

#[test]
fn a_pair_of_registers_is_never_split() {
    let signature = |params: &str, architecture| {
        let unit =
            read_top_level(format!("define void @f({params}) {{ unreachable }}"), architecture).unwrap();
        unit.functions[0].signature.params().len()
    };
    // An `i128` is two parameters where it gets two registers in turn, and otherwise one struct.
    assert_eq!(signature("i64, i128", Architecture::X86_64), 3);
    assert_eq!(signature("i64, i64, i64, i64, i64, i128", Architecture::X86_64), 6);
    assert_eq!(signature("i64, i64, i128", Architecture::Aarch64), 4);
    assert_eq!(signature("i64, i128", Architecture::Aarch64), 2);
    assert_eq!(signature("[4 x float], [4 x double]", Architecture::Aarch64), 8);
    assert_eq!(signature("float, [4 x float], [4 x double]", Architecture::Aarch64), 6);
}

#[test]
fn a_module_for_mingw_is_read_for_win64_alone() {
    let layout = "e-m:w-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128";
    for triple in ["x86_64-w64-windows-gnu", "x86_64-w64-mingw32", "x86_64-pc-windows-gnu"] {
        let text = format!(
            "target datalayout = \"{layout}\"\ntarget triple = \"{triple}\"
            declare dllimport i32 @g()
            define dso_local dllexport win64cc i32 @f() {{\n%x = call i32 @g()\nret i32 %x\n}}"
        );
        let unit = read_top_level(&*text, Architecture::Win64).unwrap();
        assert!(opcodes(&unit.functions[0].body.get().unwrap()).contains(&Opcode::Return));
        assert!(read(text).unwrap_err().message().contains("the target is x86_64"));
    }
    assert!(
        read_top_level(SAMPLE, Architecture::Win64).unwrap_err().message().contains("the target is win64")
    );
}
