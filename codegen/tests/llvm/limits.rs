//! Input at and beyond the stated limits.

use std::fmt::Write;

use crate::read;

#[track_caller]
fn assert_refused(text: String, cause: &str) {
    let error = read(text).expect_err(cause);
    assert!(error.message().contains(cause), "{error}");
}

fn in_function(body: &str) -> String {
    format!("define void @f(ptr %p) {{\n{body}\nret void\n}}")
}

#[test]
fn nesting() {
    let array =
        |depth| format!("@a = global {}i8{} zeroinitializer", "[1 x ".repeat(depth), "]".repeat(depth));
    let sum = |depth| format!("i64 {}1{}", "add (i64 1, i64 ".repeat(depth), ")".repeat(depth));
    let in_data = |depth| format!("@a = global {}", sum(depth));
    let in_code = |depth| in_function(&format!("store {}, ptr %p", sum(depth)));
    let names = |order: &mut dyn Iterator<Item = usize>| {
        order.map(|level| format!("%t{} = type {{ %t{level} }}\n", level + 1)).collect::<String>()
            + "%t0 = type {}"
    };
    let cases: [&dyn Fn(usize) -> String; 5] =
        [&array, &in_data, &in_code, &|depth| names(&mut (0..depth)), &|depth| names(&mut (0..depth).rev())];
    for nested in cases {
        read(nested(120)).unwrap();
        assert_refused(nested(20_000), "nest only 128 deep");
    }
    read(format!("!0 = {}{}", "!{".repeat(100_000), "}".repeat(100_000))).unwrap();
}

#[test]
fn sizes() {
    read(in_function("%a = alloca [16777216 x i8]")).unwrap();
    read("@a = global [4000000000 x i8] zeroinitializer").unwrap();
    read(in_function("%4000000000 = load [99999999999 x {}], ptr %p")).unwrap();
    assert_refused(in_function("%a = alloca i64, i64 -1"), "the limit is 268435456");
    assert_refused(
        in_function("%a = alloca [200000000 x i8]\n%b = alloca [200000000 x i8]"),
        "the limit is 268435456",
    );
    assert_refused(in_function("%a = alloca i8, align 131072"), "the limit is 65536");
    assert_refused(in_function("%a = load [1025 x i8], ptr %p"), "more than 1024 scalars");
    assert_refused(in_function("%a = load i4097, ptr %p"), "1 to 4096 bits");
    assert_refused("@a = global [99999999999 x i8] zeroinitializer".into(), "the limit is");
    assert_refused("%a = type [9999999999 x [9999999999 x i8]]".into(), "overflows");
    let late_byte =
        |name, zeros| format!("@{name} = global {{ [{zeros} x i8], i8 }} {{ [{zeros} x i8] undef, i8 1 }}\n");
    assert_refused(late_byte("a", 4_000_000_000u64), "zeros that other bytes follow");
    assert_refused(late_byte("a", 1) + &late_byte("b", 1 << 28), "zeros that other bytes follow");
}

#[test]
fn a_function_of_a_million_instructions_in_deeply_nested_loops() {
    const DEPTH: usize = 200_000;
    let mut text = String::from("define void @f(ptr %p, i1 zeroext %c) {\nbr label %head0\n");
    for level in 0..DEPTH {
        writeln!(text, "head{level}:\n%v{level} = load i8, ptr %p\nbr label %head{}", level + 1).unwrap();
    }
    writeln!(text, "head{DEPTH}:").unwrap();
    for level in (0..DEPTH).rev() {
        writeln!(text, "%w{level} = add i8 %v{level}, 1\nstore i8 %w{level}, ptr %p").unwrap();
        writeln!(text, "br i1 %c, label %head{level}, label %exit{level}\nexit{level}:").unwrap();
    }
    assert_eq!(read(text + "ret void\n}").unwrap()[0].instruction_count(), 5 * DEPTH + 2);
}
