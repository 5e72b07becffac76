//! Applies every operation, on every kind of type, to edge values, and compares the results with
//! LLVM's. The operations are generated here; `programs/operations.c` calls them.

use std::fmt::Write;

use tempfile::TempDir;

use crate::{assert_agrees_with_native, emit_llvm, program};

const WIDTHS: [u32; 16] = [1, 3, 8, 13, 16, 24, 32, 40, 59, 64, 65, 100, 127, 128, 200, 320];

/// A scalar, or a vector if it has lanes.
#[derive(Clone, Copy, PartialEq)]
struct Ty {
    is_float: bool,
    bits: u32,
    lanes: Option<u32>,
}

fn int(bits: u32) -> Ty {
    Ty { is_float: false, bits, lanes: None }
}

fn float(bits: u32) -> Ty {
    Ty { is_float: true, bits, lanes: None }
}

fn vector(lanes: u32, element: Ty) -> Ty {
    Ty { lanes: Some(lanes), ..element }
}

fn floats() -> Vec<Ty> {
    let x87 = cfg!(target_arch = "x86_64").then_some(80);
    // For MinGW, LLVM 19 calls libgcc wrongly for these, so its build is no reference. `abi.c` has GCC's.
    let soft = [16, 128].into_iter().filter(|_| !cfg!(windows));
    [32, 64].into_iter().chain(soft).chain(x87).map(float).collect()
}

impl Ty {
    fn element(self) -> Self {
        Self { lanes: None, ..self }
    }

    fn total_bits(self) -> u32 {
        self.bits * self.lanes.unwrap_or(1)
    }

    fn with_element(self, element: Self) -> Self {
        Self { lanes: self.lanes, ..element }
    }

    /// As an intrinsic's name has it.
    fn suffix(self) -> String {
        let lanes = self.lanes.map(|lanes| format!("v{lanes}")).unwrap_or_default();
        format!("{lanes}{}{}", if self.is_float { 'f' } else { 'i' }, self.bits)
    }

    fn constant(self, value: impl std::fmt::Display) -> String {
        if self.lanes.is_some() { format!("splat ({} {value})", self.element()) } else { value.to_string() }
    }
}

impl std::fmt::Display for Ty {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.lanes, self.is_float, self.bits) {
            (Some(lanes), ..) => write!(f, "<{lanes} x {}>", self.element()),
            (_, false, bits) => write!(f, "i{bits}"),
            (_, _, 16) => f.write_str("half"),
            (_, _, 32) => f.write_str("float"),
            (_, _, 64) => f.write_str("double"),
            (_, _, 80) => f.write_str("x86_fp80"),
            _ => f.write_str("fp128"),
        }
    }
}

#[derive(Default)]
struct Suite {
    text: String,
    entries: Vec<String>,
}

impl Suite {
    /// Adds a function in which `body` computes `%r`, of type `result`, from `%a`, `%b` and `%c`.
    fn add(&mut self, name: &str, operand: Ty, result: Ty, body: &str) {
        let (index, name) = (self.entries.len(), format!("{name} {operand} to {result}"));
        let text = &mut self.text;
        writeln!(text, "@name{index} = constant [{} x i8] c\"{name}\\00\"", name.len() + 1).unwrap();
        writeln!(text, "define void @case{index}(ptr %out, ptr %a.in, ptr %b.in, ptr %c.in) {{").unwrap();
        // Memory holds only whole bytes.
        let stored = |ty: Ty| ty.with_element(int(ty.bits.next_multiple_of(8)));
        for input in ["%a", "%b", "%c"] {
            match stored(operand) {
                padded if padded.bits == operand.bits => {
                    writeln!(text, "{input} = load {operand}, ptr {input}.in, align 1")
                }
                padded => writeln!(
                    text,
                    "{input}.padded = load {padded}, ptr {input}.in, align 1\n\
                     {input} = trunc {padded} {input}.padded to {operand}"
                ),
            }
            .unwrap();
        }
        let widths = [1, result.bits.next_multiple_of(8) + 8, result.bits];
        let [flags, wide, bits] = widths.map(|bits| result.with_element(int(bits)));
        let ending = match result.is_float {
            // NaNs may differ in their payloads.
            true => format!(
                "%is.nan = fcmp uno {result} %r, %r\n%bits = bitcast {result} %r to {bits}\n\
                 %out.value = select {flags} %is.nan, {bits} {}, {bits} %bits\nstore {bits} %out.value",
                bits.constant(-1)
            ),
            // Extending shows any stray bits above the width.
            false => format!("%out.value = zext {result} %r to {wide}\nstore {wide} %out.value"),
        };
        writeln!(text, "{body}\n{ending}, ptr %out, align 1\nret void\n}}").unwrap();
        let (is_float, bits) = (u8::from(operand.is_float), operand.bits);
        self.entries
            .push(format!("%Case {{ ptr @name{index}, ptr @case{index}, i32 {is_float}, i32 {bits} }}"));
    }

    /// Adds a call of `llvm.{name}` on the first `arity` operands, and then `extra` arguments.
    fn add_intrinsic(&mut self, name: &str, ty: Ty, arity: usize, extra: &str) {
        self.add(name, ty, ty, &format!("%r = {}", intrinsic_call(name, ty, ty, arity, extra)));
    }

    fn check(self) {
        let (folder, count) = (TempDir::new().unwrap(), self.entries.len());
        let module = folder.path().join("cases.ll");
        let table = format!(
            "@count = constant i32 {count}\n@cases = constant [{count} x %Case] [{}]",
            self.entries.join(", ")
        );
        std::fs::write(&module, format!("%Case = type {{ ptr, ptr, i32, i32 }}\n{}{table}\n", self.text))
            .unwrap();
        assert_agrees_with_native(&[module, emit_llvm(&program("operations.c"), &["-O1"], &folder)], &folder);
    }
}

fn intrinsic_call(name: &str, result: impl std::fmt::Display, ty: Ty, arity: usize, extra: &str) -> String {
    let args: Vec<_> = ["%a", "%b", "%c"][..arity].iter().map(|arg| format!("{ty} {arg}")).collect();
    format!("call {result} @llvm.{name}.{}({}{extra})", ty.suffix(), args.join(", "))
}

fn add_integer_operations(suite: &mut Suite, ty: Ty) {
    let flags = ty.with_element(int(1));
    for op in ["add", "sub", "mul", "and", "or", "xor"] {
        suite.add(op, ty, ty, &format!("%r = {op} {ty} %a, %b"));
        suite.add(op, ty, ty, &format!("%r = {op} {ty} {}, %a", ty.constant(0)));
        suite.add(op, ty, ty, &format!("%r = {op} {ty} %a, {}", ty.constant(-1)));
    }
    for op in ["shl", "lshr", "ashr"] {
        let (small, last) = (ty.with_element(int(512)), ty.bits - 1);
        let count = format!(
            "%b.wide = zext {ty} %b to {small}\n%b.low = trunc {small} %b.wide to {word}\n\
             %n.low = urem {word} %b.low, {}\n\
             %n.wide = zext {word} %n.low to {small}\n%n = trunc {small} %n.wide to {ty}",
            ty.with_element(int(32)).constant(ty.bits),
            word = ty.with_element(int(32))
        );
        suite.add(op, ty, ty, &format!("{count}\n%r = {op} {ty} %a, %n"));
        for count in [last / 2, 64.min(last), last] {
            suite.add(op, ty, ty, &format!("%r = {op} {ty} %a, {}", ty.constant(count)));
        }
    }
    for op in ["udiv", "urem", "sdiv", "srem"].into_iter().filter(|_| (2..=128).contains(&ty.bits)) {
        let [one, two] = [1, 2].map(|number| ty.constant(number));
        let divisor = format!(
            "%next = add {ty} %b, {one}\n%bad = icmp ult {ty} %next, {two}\n\
             %d = select {flags} %bad, {ty} {one}, {ty} %b"
        );
        suite.add(op, ty, ty, &format!("{divisor}\n%r = {op} {ty} %a, %d"));
    }
    for condition in ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"] {
        suite.add(condition, ty, flags, &format!("%r = icmp {condition} {ty} %a, %b"));
    }
    for name in ["smin", "smax", "umin", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"] {
        suite.add_intrinsic(name, ty, 2, "");
    }
    for name in ["sadd", "uadd", "ssub", "usub", "smul", "umul"] {
        let pair = format!("{{ {ty}, {flags} }}");
        let call = intrinsic_call(&format!("{name}.with.overflow"), &pair, ty, 2, "");
        for (index, result) in [ty, flags].into_iter().enumerate() {
            suite.add(name, ty, result, &format!("%pair = {call}\n%r = extractvalue {pair} %pair, {index}"));
        }
    }
    ["abs", "ctlz", "cttz"].into_iter().for_each(|name| suite.add_intrinsic(name, ty, 1, ", i1 false"));
    let bswap = ty.bits.is_multiple_of(16).then_some("bswap");
    ["ctpop", "bitreverse"].into_iter().chain(bswap).for_each(|name| suite.add_intrinsic(name, ty, 1, ""));
    for name in ["fshl", "fshr"].into_iter().filter(|_| ty.bits <= 128) {
        suite.add_intrinsic(name, ty, 3, "");
        suite.add_intrinsic(name, ty, 2, &format!(", {ty} {}", ty.constant(ty.bits / 3)));
        suite.add_intrinsic(name, ty, 1, &format!(", {ty} %a, {ty} %b"));
    }
}

#[test]
fn integers() {
    let mut suite = Suite::default();
    WIDTHS.into_iter().for_each(|bits| add_integer_operations(&mut suite, int(bits)));
    suite.check();
}

fn add_float_operations(suite: &mut Suite, ty: Ty) {
    for op in ["fadd", "fsub", "fmul", "fdiv", "frem"] {
        suite.add(op, ty, ty, &format!("%r = {op} {ty} %a, %b"));
    }
    suite.add("fneg", ty, ty, &format!("%r = fneg {ty} %a"));
    let conditions = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true";
    for condition in conditions.split(' ') {
        suite.add(condition, ty, ty.with_element(int(1)), &format!("%r = fcmp {condition} {ty} %a, %b"));
    }
    for classes in (0..10).map(|class| 1 << class).chain([0x1F8, 0x207]) {
        let flags = ty.with_element(int(1));
        let call = intrinsic_call("is.fpclass", flags, ty, 1, &format!(", i32 {classes}"));
        suite.add(&format!("class {classes}"), ty, flags, &format!("%r = {call}"));
    }
    suite.add_intrinsic("fabs", ty, 1, "");
    suite.add_intrinsic("copysign", ty, 2, "");
    // On x86-64, LLVM 19 passes `fp128` to the functions for `long double`.
    if ty.bits == 128 && cfg!(target_arch = "x86_64") {
        return;
    }
    for name in ["sqrt", "floor", "ceil", "trunc", "round", "rint", "nearbyint", "sin"] {
        suite.add_intrinsic(name, ty, 1, "");
    }
    for name in ["minnum", "maxnum"] {
        // Either zero may be the result for two, and adding one hides its sign.
        let call = intrinsic_call(name, ty, ty, 2, "");
        suite.add(name, ty, ty, &format!("%extreme = {call}\n%r = fadd {ty} %extreme, zeroinitializer"));
    }
    if matches!(ty.bits, 32 | 64) {
        ["minimum", "maximum", "pow"].into_iter().for_each(|name| suite.add_intrinsic(name, ty, 2, ""));
        suite.add_intrinsic("fmuladd", ty, 3, "");
        // The native build calls the C library, and MinGW's `fma` rounds more than once.
        if !cfg!(windows) {
            suite.add_intrinsic("fma", ty, 3, "");
        }
    }
}

#[test]
fn floating_point() {
    let mut suite = Suite::default();
    for ty in floats() {
        add_float_operations(&mut suite, ty);
    }
    suite.check();
}

#[test]
fn conversions() {
    let mut suite = Suite::default();
    let mut cast =
        |op: &str, from: Ty, to: Ty| suite.add(op, from, to, &format!("%r = {op} {from} %a to {to}"));
    for (narrow, wide) in WIDTHS.into_iter().flat_map(|a| WIDTHS.map(|b| (a, b))).filter(|(a, b)| a < b) {
        cast("zext", int(narrow), int(wide));
        cast("sext", int(narrow), int(wide));
        cast("trunc", int(wide), int(narrow));
    }
    for (narrow, wide) in floats().into_iter().flat_map(|a| floats().into_iter().map(move |b| (a, b))) {
        if narrow.bits < wide.bits {
            cast("fpext", narrow, wide);
            cast("fptrunc", wide, narrow);
        }
    }
    let mixed: Vec<_> = floats()
        .into_iter()
        .flat_map(|ty| [1, 8, 24, 32, 59, 64, 100, 128].map(|bits| (ty, int(bits))))
        .collect();
    for &(float, int) in &mixed {
        cast("sitofp", int, float);
        cast("uitofp", int, float);
    }
    for (float, int) in mixed {
        for sign in ["s", "u"] {
            let name = format!("fpto{sign}i.sat.{}", int.suffix());
            suite.add(&name, float, int, &format!("%r = {}", intrinsic_call(&name, int, float, 1, "")));
        }
    }
    suite.check();
}

#[test]
fn vectors() {
    let mut suite = Suite::default();
    for ty in [vector(4, int(1)), vector(3, int(8)), vector(2, int(64))] {
        add_integer_operations(&mut suite, ty);
    }
    add_float_operations(&mut suite, vector(2, float(32)));
    let shapes = [
        (16, int(1)),
        (2, int(8)),
        (8, int(8)),
        (4, int(16)),
        (2, int(32)),
        (3, int(32)),
        (4, int(24)),
        (8, int(32)),
        (2, int(128)),
        (4, float(64)),
    ];
    let shapes = shapes.map(|(lanes, element)| vector(lanes, element));
    for ty in shapes {
        let (element, lanes, whole) = (ty.element(), ty.lanes.unwrap(), int(ty.total_bits()));
        for other in shapes.into_iter().chain([whole]).filter(|other| other.total_bits() == ty.total_bits()) {
            suite.add("bitcast", ty, other, &format!("%r = bitcast {ty} %a to {other}"));
        }
        suite.add("bitcast", whole, ty, &format!("%r = bitcast {whole} %a to {ty}"));
        let index = format!("%byte = load i8, ptr %c.in\n%i = urem i8 %byte, {lanes}");
        suite.add("extract", ty, element, &format!("{index}\n%r = extractelement {ty} %a, i8 %i"));
        let last = format!("%e = extractelement {ty} %b, i32 {}", lanes - 1);
        suite.add(
            "insert",
            ty,
            ty,
            &format!("{index}\n{last}\n%r = insertelement {ty} %a, {element} %e, i8 %i"),
        );
        let mask = format!("<3 x i32> <i32 {}, i32 0, i32 {lanes}>", lanes * 2 - 1);
        suite.add("shuffle", ty, vector(3, element), &format!("%r = shufflevector {ty} %a, {ty} %b, {mask}"));
        let integer_steps = ["add", "mul", "and", "or", "xor", "smin", "smax", "umin", "umax"];
        for step in integer_steps.into_iter().filter(|_| !ty.is_float) {
            let call = intrinsic_call(&format!("vector.reduce.{step}"), element, ty, 1, "");
            suite.add(step, ty, element, &format!("%r = {call}"));
        }
    }
    suite.check();
}
