//! Hardened code has no gap that a decoder can find, on every target. The run time's tests do the same for
//! stubs and veneers.

#![cfg(feature = "disassemble")]

mod audit;
mod decode;

use std::collections::BTreeSet;
use std::sync::Arc;

use fettle_codegen::Architecture::{Aarch64, X86_64};
use fettle_codegen::Hardening::{Bti, Cet, Pac, Retpoline, Sls};
use fettle_codegen::ir::random::{self, Options, Seeded};
use fettle_codegen::ir::{Function, Opcode, text};
use fettle_codegen::opt::{Linked, LoopEntry, Request, optimize};
use fettle_codegen::{
    Architecture, Compiler, ExceptionModel, Hardening, Source, Subtarget, Thunk, Trace, disassemble,
};

use self::audit::Audit;
use self::decode::{Kind, decode};

const SEEDS: u64 = 12;

/// Every kind of indirect branch and target. The table has a hole, an edge with moves, a block that only
/// jumps and a loop header.
const EVERYTHING: &str = "fettle 1
import @_setjmp(i64) -> i32
function @everything(%callee: i64, %x: i64) -> i64 {
    personality fettle
    %again = call @_setjmp(%x) returns_twice
    jump head
head:
    %key: i64 = load [%x]
    switch %key { 1: head, 2: only_jumps, 3: done(5), 4: try, 6: done(%x), default: leave }
only_jumps:
    jump try
try:
    %result = invoke %callee(%x) as (i64) -> i64 to returned unwind pad
returned:
    jump done(%result)
pad:
    %exception, %selector = landing_pad catch 7
    jump done(%exception)
done(%value: i64):
    return %value
leave:
    tail_call %callee(%callee, %x) as (i64, i64) -> i64
}";

/// An interpreter's loop, whose dispatch the optimising tier copies to the end of each case.
const INTERPRETER: &str = "fettle 1
function @interpret(%start: i64, %callee: i64) -> i64 {
    personality fettle
    jump fetch(%start, 0)
fetch(%at: i64, %sum: i64):
    %op: i32 = load [%at]
    %next = add %at, 4
    switch %op { 0: fetch(%next, %sum), 1: triple, 2: flip, 3: try, 5: fetch(%start, 1), default: done }
triple:
    %tripled = mul %sum, 3
    jump fetch(%next, %tripled)
flip:
    %flipped = not %sum
    jump fetch(%next, %flipped)
try:
    %result = invoke %callee(%sum) as (i64) -> i64 to returned unwind pad
returned:
    jump fetch(%next, %result)
pad:
    %exception, %selector = landing_pad catch 7
    %tag, %payload = catch %exception
    jump fetch(%next, %payload)
done:
    return %sum
}";

fn parsed(text: &'static str) -> Arc<Function> {
    text::parse(Source::new("test.fet", text)).unwrap().functions[0].body.get().unwrap()
}

fn everything() -> Arc<Function> {
    parsed(EVERYTHING)
}

/// The whole function, or the rest of it from a loop on.
fn optimized(function: &Arc<Function>, loop_entry: Option<&LoopEntry>) -> Arc<Function> {
    let linked = Linked { body: Arc::clone(function), referents: (0..function.symbols().len()).collect() };
    let request = Request { loop_entry, ..Request::default() };
    optimize(&linked, request, &mut (), &mut Trace::default()).unwrap().body
}

/// What the first of a function's loops that can leave its fast frame moves into.
fn rest_of(function: &Arc<Function>) -> Option<Arc<Function>> {
    let mut compiler = compiler(X86_64, &[], ExceptionModel::Tables);
    let headers = compiler.compile_counting(function, &mut Trace::default()).unwrap().counted_loops.clone();
    let entry = headers.into_iter().find_map(|header| compiler.loop_entry(function, header))?;
    Some(optimized(function, Some(&entry)))
}

fn compiler(architecture: Architecture, hardenings: &[Hardening], model: ExceptionModel) -> Compiler {
    let subtarget = Subtarget::baseline(architecture).with_exception_model(model);
    Compiler::new(subtarget.with_hardenings(hardenings).unwrap())
}

/// Every set of hardenings that can work, the empty one aside.
fn combinations() -> impl Iterator<Item = (Architecture, Vec<Hardening>)> {
    let subsets = (1..1 << Hardening::ALL.len()).map(|set| {
        Hardening::ALL.iter().copied().filter(|&it| set >> it as u32 & 1 != 0).collect::<Vec<_>>()
    });
    let pairs =
        subsets.flat_map(|subset| [X86_64, Aarch64].map(|architecture| (architecture, subset.clone())));
    pairs.filter(|(architecture, subset)| Subtarget::baseline(*architecture).with_hardenings(subset).is_ok())
}

fn second_returns(function: &Function) -> usize {
    let insts = function.blocks().flat_map(|block| function.insts(block));
    insts
        .filter(|&&inst| function.node(inst).opcode() == Opcode::Call && function.returns_twice(inst))
        .count()
}

#[test]
fn hardened_code_has_no_unprotected_branch_or_target() {
    let options = Options::default().with_exceptions(true);
    let units = (0..SEEDS)
        .map(|seed| random::program(&mut Seeded::new(seed), options.with_speculation(seed % 2 == 1)));
    let bodies = units.flat_map(|unit| unit.functions).map(|function| function.body.get().unwrap());
    let plain: Vec<_> = bodies.chain([everything(), parsed(INTERPRETER)]).collect();
    let whole: Vec<_> = plain.iter().map(|function| optimized(function, None)).collect();
    let rests: Vec<_> = plain.iter().filter_map(rest_of).collect();
    assert!(rests.len() > 1);
    assert_eq!(combinations().count(), 5 + 7);
    for (architecture, hardenings) in combinations() {
        for &model in ExceptionModel::ALL {
            let mut compiler = compiler(architecture, &hardenings, model);
            let uncounted = plain.iter().chain(&whole).chain(&rests).map(|function| (function, false));
            for (function, counts) in uncounted.chain(plain.iter().map(|function| (function, true))) {
                let compiled = match counts {
                    true => compiler.compile_counting(function, &mut Trace::default()).unwrap(),
                    false => compiler.compile(function).unwrap(),
                };
                let audit = Audit::new(architecture, compiled);
                for &hardening in &hardenings {
                    let gaps = audit.gaps(hardening, second_returns(function));
                    let listing = || disassemble(function, compiled, architecture);
                    assert!(gaps.is_empty(), "{}{hardening} of {hardenings:?}, {model}: {gaps:?}", listing());
                }
            }
        }
    }
}

#[test]
fn the_audited_code_includes_copies_of_a_dispatch() {
    let function = optimized(&parsed(INTERPRETER), None);
    for (architecture, hardening) in [(X86_64, Cet), (Aarch64, Bti)] {
        let mut compiler = compiler(architecture, &[hardening], ExceptionModel::Tables);
        let compiled = compiler.compile(&function).unwrap();
        let insts = decode(architecture, &compiled.bytes[..compiled.code_len]);
        assert!(insts.iter().filter(|inst| matches!(inst.kind, Kind::IndirectJump { .. })).count() > 1);
    }
}

#[test]
fn the_audit_finds_each_kind_of_gap_in_plain_code() {
    let expected: [(_, _, &[&str]); 6] = [
        (X86_64, Retpoline, &["indirect call", "indirect jump"]),
        (X86_64, Cet, &["entry", "landing pad", "second return", "table target"]),
        (X86_64, Sls, &["indirect jump", "return"]),
        (Aarch64, Sls, &["indirect call", "indirect jump", "return"]),
        (Aarch64, Bti, &["entry", "jump register", "landing pad", "second return", "table target"]),
        (Aarch64, Pac, &["entry", "exit"]),
    ];
    for (architecture, hardening, gaps) in expected {
        let found = ExceptionModel::ALL.iter().flat_map(|&model| {
            let mut compiler = compiler(architecture, &[], model);
            Audit::new(architecture, compiler.compile(&everything()).unwrap()).gaps(hardening, 1)
        });
        assert_eq!(Vec::from_iter(BTreeSet::from_iter(found)), gaps, "{hardening} on {architecture}");
    }
}

#[test]
fn the_return_point_of_a_call_that_returns_twice_is_marked() {
    for (architecture, hardening) in [(X86_64, Cet), (Aarch64, Bti)] {
        let mut compiler = compiler(architecture, &[hardening], ExceptionModel::Tables);
        let audit = Audit::new(architecture, compiler.compile(&everything()).unwrap());
        assert!(audit.follows_call(*audit.jump_markers().first().unwrap()));
    }
}

#[test]
fn the_retpoline_holds_speculation_and_returns_to_r11() {
    let mut compiler = compiler(X86_64, &[Retpoline, Sls], ExceptionModel::Tables);
    let thunk = compiler.compile_thunk(Thunk::Retpoline).unwrap();
    let listing = disassemble(&everything(), thunk, X86_64);
    let lines: Vec<_> = listing.lines().skip(1).map(str::trim).collect();
    let expected = "call .Lc; .L5:; pause; lfence; jmp .L5; .Lc:; mov [rsp], r11; ret; int3";
    assert_eq!(lines.join("; "), expected);
    // `DW_CFA_advance_loc 5`, `DW_CFA_def_cfa rsp, 16`.
    assert_eq!(thunk.cfi, [0x45, 0x0c, 7, 16]);
    assert!(compiler.compile_thunk(Thunk::BarredCall).is_err());
}

#[test]
fn the_thunk_for_calls_is_barred_and_can_be_reached_by_a_veneer() {
    let mut compiler = compiler(Aarch64, &[Sls, Bti, Pac], ExceptionModel::Tables);
    let thunk = compiler.compile_thunk(Thunk::BarredCall).unwrap();
    let kinds: Vec<_> = decode(Aarch64, &thunk.bytes).iter().map(|inst| inst.kind).collect();
    let (marker, jump) =
        (Kind::Marker { for_calls: true, for_jumps: false }, Kind::IndirectJump { can_enter: true });
    assert_eq!(kinds, [marker, Kind::Other, jump, Kind::Barrier, Kind::Other]);
}
