//! Bad input gets an error with its place and cause. In each case, `»` marks the place.

use fettle_codegen::Architecture;

use crate::{SAMPLE, read, read_top_level};

#[track_caller]
fn assert_refused(marked: &str, cause: &str) {
    let (before, after) = marked.split_once('»').expect("a mark");
    let place = (before.split('\n').count(), before.rsplit('\n').next().unwrap().chars().count() + 1);
    let error = read(format!("{before}{after}")).expect_err(marked);
    assert!(error.message().contains(cause) && (error.line(), error.column()) == place, "{marked}\n{error}");
}

#[track_caller]
fn assert_bodies_refused(cases: &[(&str, &str)]) {
    for (body, cause) in cases {
        assert_refused(
            &format!("define void @f(i32 %x, ptr %p, i1 %c) {{\nstart:\n{body}\nret void\n}}"),
            cause,
        );
    }
}

#[test]
fn syntax() {
    assert_bodies_refused(&[
        ("%y = »plus i32 %x, 1", "expected an instruction, found `plus`"),
        ("%y = add i32 %x »1", "expected `,`, found `1`"),
        ("%y = add »int %x, 1", "expected a type, found `int`"),
        ("%y = icmp »less i32 %x, 1", "expected a condition"),
        ("%y = add i32 %x, »\u{1}", "found the byte 0x01"),
        ("store i32 0, ptr %p, align »3", "not a power of two"),
        ("%y = load atomic i32, ptr %p »sometimes", "expected an ordering"),
        ("%y = add i32 %x, 1\n»next:", "has no terminator"),
        ("%y = add i32 %x, 1, !note »!7", "`!7` is not defined"),
    ]);
    assert_refused("»int main() {}", "expected a top-level entity");
    assert_refused("@a = global i32 1 »2", "expected the end of the line");
    assert_refused("@a = »variable i32 1", "expected `global`");
    assert_refused("@a = global [1 x i8] c»\"a", "ends inside this string");
    assert_refused("»define void @f() {\n ret void", "ends inside the body of `@f`");
    assert_refused("declare void @f() »#3", "`#3` is not defined");
    assert_refused("!0 = !{i32 1»)", "expected `}`");
}

#[test]
fn types() {
    assert_bodies_refused(&[
        ("%y = add i64 »%x, 1", "`%x` has type `i32`, but is used as `i64`"),
        ("%y = add »ptr %p, %p", "expected an integer, found type `ptr`"),
        ("%y = fadd »i32 %x, %x", "expected a float"),
        ("%y = fadd double 1.0, »1", "expected a value of type `double`"),
        ("%y = fadd float 1.0, »0.1", "not exact"),
        ("%y = zext i32 %x to »i32", "cannot turn type `i32` into `i32`"),
        ("%y = bitcast ptr %p to »i64", "cannot turn"),
        ("%y = select i1 %c, i32 %x, »i64 0", "expected type `i32`, found `i64`"),
        ("%y = load »void, ptr %p", "has a size"),
        ("store i32 »@f, ptr %p", "expected type `i32`, found `ptr`"),
        ("%y = getelementptr { i8, i8 }, ptr %p, i32 0, »i32 %x", "a constant below 2"),
        ("%y = getelementptr i8, ptr %p, i32 0, »i32 0", "no elements"),
        ("%y = extractvalue { i8 } undef, »1", "has no member 1"),
        ("%y = shufflevector <2 x i8> undef, <2 x i8> undef, »<1 x i32> <i32 4>", "constants below 4"),
        ("%y = call i32 »@llvm.ctpop.i32(i64 1)", "not the argument and result types"),
        ("call void (i32) »@f(i64 1)", "do not match"),
        ("»%y = store i32 0, ptr %p", "no result"),
        ("br »i32 %x, label %a, label %a\na:", "expected type `i1`"),
        ("ret »i32 %x", "expected type `void`"),
        ("br label %b\na:\n%z = add i8 »%y, 1\nret void\nb:\n%y = add i32 1, 1", "`%y` has type `i32`"),
    ]);
    assert_refused("@a = global [2 x i8] [i8 1»]", "must have 2 members");
    assert_refused("@a = global [2 x i8] »c\"abc\"", "a string of 3 bytes");
    assert_refused("@a = global »%T zeroinitializer", "`%T` is not defined");
    assert_refused("%T = type { [1 x »%T] }", "contains itself");
    assert_refused("%T = type opaque\n@a = global »%T zeroinitializer", "has a size");
}

#[test]
fn names() {
    assert_bodies_refused(&[
        ("%y = add i32 »%z, 1", "`%z` is not defined"),
        ("%y = freeze i32 »%9", "`%9` is not defined"),
        ("call void »@g()", "`@g` is not defined or declared"),
        ("br label »%nowhere", "`%nowhere` is not defined"),
        ("»%x = add i32 1, 1", "`%x` is defined twice"),
        ("%5 = add i32 1, 1\n»%4 = add i32 1, 1", "out of order"),
        ("br label %a\na:\nbr label %a\n»a:", "defined twice"),
        ("br label »%x", "both a value and a block"),
    ]);
    assert_refused("@a = global i8 0\ndeclare void »@a()", "`@a` is defined twice");
    assert_refused("@a = global ptr »@b", "`@b` is not defined or declared");
    assert_refused("»@a = alias i8, ptr @a", "leads to no definition");
    assert_refused(
        "@a = global ptr blockaddress(@f, »%b)\ndefine void @f() {\nret void\n}",
        "`%b` is not defined",
    );
}

/// Most of these uses leave no instruction behind, so the IR's verifier could not see them.
#[test]
fn dominance_is_checked_as_written() {
    let diamond = "br i1 %c, label %a, label %b\na:\n%y = add i32 %x, 0\nbr label %b\nb:\n";
    for user in [
        "%z = add i32 »%y, 1",
        "%z = freeze i32 »%y",
        "%z = and i32 »%y, 0",
        "%z = phi i32 [ »%y, %start ], [ %y, %a ]",
    ] {
        assert_bodies_refused(&[(
            &format!("{diamond}{user}"),
            "the definition of `%y` does not dominate this use",
        )]);
    }
    assert_bodies_refused(&[
        ("%z = freeze i32 »%y\n%y = add i32 %x, 1", "does not dominate"),
        ("%y = add i32 »%y, 1", "does not dominate"),
    ]);
}

#[test]
fn control_flow() {
    assert_bodies_refused(&[
        ("br label »%start", "entry block"),
        ("br label %a\na:\n%y = add i32 1, 1\n%z = »phi i32 [ 0, %start ]", "only `phi` may come before"),
        (
            "br i1 %c, label %a, label %b\na:\nbr label %b\nb:\n%z = »phi i32 [ 0, %a ]",
            "no value for its predecessor `%start`",
        ),
        ("br label %a\na:\n%z = phi i32 [ 0, %start ], [ »1, %a ]", "`%a`, which does not branch here"),
        ("br i1 %c, label %a, label %a\na:\n%z = phi i32 [ 0, %start ], [ »1, %start ]", "different values"),
        ("switch i8 0, label %a [ i8 -1, label %a »i8 255, label %a ]\na:", "already has this case"),
        ("»musttail call void @f(i32 %x, ptr %p, i1 %c)\nstore i8 0, ptr %p", "followed by a `ret`"),
        ("»invoke void @f() to label %a unwind label %a\na:", "landing"),
    ]);
}

#[test]
fn unsupported_features_are_named() {
    assert_bodies_refused(&[
        ("call void »asm \"nop; cpuid\", \"\"()", "inline assembly (`cpuid`) is not supported"),
        ("call void »@llvm.x86.rdtsc()", "the intrinsic `llvm.x86.rdtsc` is not supported"),
        ("call »ghccc void @f()", "the calling convention `ghccc`"),
        ("call void @f() »[ \"deopt\"() ]", "an operand bundle"),
        ("%y = load ptr »addrspace(1), ptr %p", "`addrspace(1)`"),
        ("%y = load »<vscale x 4 x i32>, ptr %p", "a scalable vector"),
        ("%y = load »bfloat, ptr %p", "the type `bfloat`"),
        ("»%y = udiv i256 1, 1", "division of integers wider than 128 bits"),
        ("»%y = load atomic i128, ptr %p acquire, align 16", "an atomic operation on `i128`"),
        ("%y = »cleanuppad within none []", "`cleanuppad` cannot be compiled"),
        ("%y = »catchswitch within none [label %start] unwind to caller", "`catchswitch` cannot be compiled"),
        ("»cleanupret from %y unwind to caller", "x86_64-w64-windows-gnu"),
    ]);
    assert_refused("»module asm \"ret\"", "module-level inline assembly");
    assert_refused("@a = »ifunc void (), ptr @a", "`ifunc`");
    assert_refused(
        "@a = global i64 »mul (i64 ptrtoint (ptr @a to i64), i64 2)",
        "no number, address or difference",
    );
}

#[test]
fn other_targets_and_formats() {
    assert_refused("target triple = »\"aarch64-unknown-linux-gnu\"", "the target is x86_64");
    assert_refused("target triple = »\"x86_64-pc-windows-msvc\"", "the target is x86_64");
    for triple in
        ["x86_64-apple-darwin", "x86_64-pc-windows-cygnus", "i686-w64-windows-gnu", "aarch64-w64-mingw32"]
    {
        assert_refused(&format!("target triple = »\"{triple}\""), "make it for the 64-bit");
    }
    assert_refused("target datalayout = »\"e-p:32:32\"", "`p:32:32`");
    assert!(
        read_top_level(SAMPLE, Architecture::Aarch64)
            .unwrap_err()
            .message()
            .contains("the target is aarch64")
    );
    assert!(read(*b"BC\xC0\xDE\x35\x14").unwrap_err().message().contains("llvm-dis"));
}

#[test]
fn a_bad_body_spoils_no_other() {
    let text = "define void @bad() {\n nonsense\n}\ndefine void @good() {\n ret void\n}";
    let unit = read_top_level(text, Architecture::X86_64).unwrap();
    assert_eq!(unit.functions[0].body.get().unwrap_err().line(), 2);
    assert_eq!(unit.functions[1].body.get().unwrap().instruction_count(), 1);
}

#[test]
fn a_file_cut_after_its_first_use_of_anything_is_refused() {
    let (first, last) = (SAMPLE.find("%Leaf]").unwrap(), SAMPLE.find("%Leaf =").unwrap());
    for end in (first..last).chain(SAMPLE.find("blockaddress").unwrap()..SAMPLE.trim_end().len()) {
        assert!(read(&SAMPLE[..end]).is_err(), "cut after {:?}", &SAMPLE[end - 30..end]);
    }
}

/// Replaces, drops or repeats tokens at random. Anything may be the outcome but a panic.
#[test]
fn damaged_files_never_panic() {
    let tokens: Vec<&str> = SAMPLE.split_inclusive([' ', ',', '(', '\n']).collect();
    // Changing a type everywhere tends to leave the file valid, which takes it further into the reader.
    let types: Vec<&str> =
        "i1;i8;i16;i24;i32;i64;i100;i128;i300;ptr;half;double;x86_fp80;fp128;void;{};%Leaf;\
                            <1 x i64>;<2 x ptr>;<3 x i1>;<2 x fp128>;[0 x i8];[2 x x86_fp80]"
            .split(';')
            .collect();
    let mut state = 1u64;
    let mut random = |bound: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    };
    let rounds = std::env::var("FETTLE_DAMAGE_ROUNDS").map_or(5000, |rounds| rounds.parse().unwrap());
    let accepted = (0..rounds).filter(|_| {
        let mut damaged = tokens.clone();
        for _ in 0..random(3) {
            let (at, other) = (random(damaged.len()), tokens[random(tokens.len())]);
            match random(4) {
                0 => damaged[at] = "",
                1 => damaged.insert(at, other),
                _ => damaged[at] = other,
            }
        }
        let [old, new] = [(); 2].map(|()| types[random(types.len())]);
        read(damaged.concat().replace(old, new)).is_ok()
    });
    assert!((1..rounds).contains(&accepted.count()));
}
