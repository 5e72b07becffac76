//! Random C signatures, with Fettle on either or both sides of the call.
//!
//! A caller reads its arguments from `input`, and a callee its result. Each writes what it receives to
//! `output`. Every scalar has a cell of its own in both. What C does on both sides is the right answer.

use std::fmt::Write;
use std::process::Command;

use fettle::ir::{Address, Body, Builder, Param, Signature, StructLayout, Type, Value};
use fettle::{Function, Tier};

use super::hot_module;
use crate::support::*;

const CASES: usize = 250;
const CELL: usize = 16;
/// Sixteen parameters and a result, each of at most 64 fields.
const BYTES: usize = 17 * 64 * CELL;

#[derive(Clone, Debug)]
enum CType {
    Scalar { ty: Type, is_signed: bool },
    Struct(Vec<Type>),
}

#[derive(Debug)]
struct Case {
    name: String,
    params: Vec<CType>,
    fixed_params: Option<usize>,
    result: CType,
}

impl CType {
    fn random(random: &mut Random, scalars: &[Type]) -> Self {
        use Type::{F32, F64, I8, I16, I32, I64, V128};
        if random.below(3) > 0 {
            return Self::Scalar { ty: random.pick(scalars), is_signed: random.below(2) == 0 };
        }
        let palettes: [&[Type]; 7] = [
            &[I8],
            &[F32],
            &[F64],
            &[F32, F64],
            &[I32, F32],
            &[I8, I16, I32, I64, F32, F64],
            &[V128, V128, F64],
        ];
        let (palette, limit) = (random.pick(&palettes), random.pick(&[8, 16, 16, 32, 64]));
        let size = 1 + random.below(limit) as u32;
        let mut fields = vec![random.pick(palette)];
        while StructLayout::of(fields.clone()).size() <= size {
            fields.push(random.pick(palette));
        }
        fields.truncate((fields.len() - 1).max(1));
        Self::Struct(fields)
    }

    fn param(&self) -> Param {
        match self {
            &Self::Scalar { ty: ty @ (Type::I8 | Type::I16), is_signed: true } => Param::Signed(ty),
            &Self::Scalar { ty, .. } => ty.into(),
            Self::Struct(fields) => StructLayout::of(fields.clone()).into(),
        }
    }

    fn in_c(&self) -> String {
        match self {
            Self::Scalar { ty: Type::F32, .. } => "float".into(),
            Self::Scalar { ty: Type::F64, .. } => "double".into(),
            Self::Scalar { ty: Type::V128, .. } => "vector".into(),
            Self::Scalar { ty, is_signed } => {
                format!("{}int{}_t", if *is_signed { "" } else { "u" }, ty.bits())
            }
            Self::Struct(fields) => {
                let field = |(i, &ty)| format!("{} f{i};", Self::Scalar { ty, is_signed: false }.in_c());
                format!("struct {{ {} }}", fields.iter().enumerate().map(field).collect::<String>())
            }
        }
    }

    /// C statements that apply `GET` or `PUT` to each scalar of `variable`, the value with this index.
    fn c_transfer(&self, operation: &str, variable: &str, index: usize) -> String {
        let cell = index * 64;
        match self {
            // Widening shows whether the other side extended the value as the convention demands.
            Self::Scalar { ty: Type::I8 | Type::I16, .. } if operation == "PUT" => {
                format!("{{ int32_t wide = {variable}; PUT(wide, {cell}); }}")
            }
            Self::Scalar { .. } => format!("{operation}({variable}, {cell});"),
            Self::Struct(fields) => {
                (0..fields.len()).map(|i| format!("{operation}({variable}.f{i}, {});", cell + i)).collect()
            }
        }
    }

    /// Reads the value with this index from `input`. A struct goes to `place`, or else to a new slot.
    fn get(&self, b: &mut Builder, index: usize, place: Option<Value>) -> Value {
        match self {
            &Self::Scalar { ty: ty @ (Type::I8 | Type::I16 | Type::I32), .. } => {
                let cell = cell(b, "input", index, 0);
                let dirty = b.load(Type::I64, cell);
                b.trunc(ty, dirty)
            }
            &Self::Scalar { ty, .. } => {
                let cell = cell(b, "input", index, 0);
                b.load(ty, cell)
            }
            Self::Struct(fields) => {
                let layout = StructLayout::of(fields.clone());
                let place = place.unwrap_or_else(|| b.stack_slot(layout.size(), layout.align()));
                for (field, (&ty, &(offset, _))) in fields.iter().zip(layout.fields()).enumerate() {
                    let cell = cell(b, "input", index, field);
                    let value = b.load(ty, cell);
                    b.store(value, Address::new(place, offset as i32));
                }
                place
            }
        }
    }

    /// Writes the value with this index to `output`.
    fn put(&self, b: &mut Builder, index: usize, value: Value) {
        let scalars = match self {
            Self::Scalar { ty: Type::I8 | Type::I16, is_signed: true } => vec![b.sext(Type::I32, value)],
            Self::Scalar { ty: Type::I8 | Type::I16, .. } => vec![b.zext(Type::I32, value)],
            Self::Scalar { .. } => vec![value],
            Self::Struct(fields) => {
                let layout = StructLayout::of(fields.clone());
                let load =
                    |(&ty, &(offset, _)): (&Type, &(u32, _))| b.load(ty, Address::new(value, offset as i32));
                fields.iter().zip(layout.fields()).map(load).collect()
            }
        };
        for (field, scalar) in scalars.into_iter().enumerate() {
            let cell = cell(b, "output", index, field);
            b.store(scalar, cell);
        }
    }
}

fn cell(b: &mut Builder, array: &str, index: usize, field: usize) -> Address {
    Address::new(b.address_of(array), ((index * 64 + field) * CELL) as i32)
}

/// The index of the result among a case's values.
const RESULT: usize = 16;

impl Case {
    fn random(number: usize) -> Self {
        use Type::{F32, F64, I8, I16, I32, I64, V128};
        let random = &mut Random(number as u64);
        // Leaning to one register class uses it up.
        let palettes: [&[Type]; 3] =
            [&[I8, I16, I32, I64], &[F32, F64, V128], &[I8, I16, I32, I64, F32, F64, V128]];
        let (palette, count) = (random.pick(&palettes), random.below(17));
        let mut params: Vec<_> = (0..count).map(|_| CType::random(random, palette)).collect();
        let fixed_params = (count > 0 && number.is_multiple_of(3)).then(|| 1 + random.below(count));
        // C promotes variadic arguments, and `va_start` needs the last fixed one to be so too.
        for param in params.iter_mut().skip(fixed_params.map_or(count, |fixed| fixed - 1)) {
            *param = CType::random(random, &[I32, I64, F64, F64]);
            if number.is_multiple_of(2) && matches!(param, CType::Struct(_)) {
                *param = CType::Scalar { ty: F64, is_signed: true };
            }
        }
        Self {
            name: format!("case{number}"),
            params,
            fixed_params,
            result: CType::random(random, palettes[2]),
        }
    }

    fn fixed(&self) -> &[CType] {
        &self.params[..self.fixed_params.unwrap_or(self.params.len())]
    }

    fn write_c(&self, c: &mut String) -> std::fmt::Result {
        let Self { name, params, result, .. } = self;
        writeln!(c, "typedef {} {name}_result;", result.in_c())?;
        for (i, param) in params.iter().enumerate() {
            writeln!(c, "typedef {} {name}_{i};", param.in_c())?;
        }
        let fixed = (0..self.fixed().len()).map(|i| format!("{name}_{i} a{i}"));
        let list = fixed.chain(self.fixed_params.map(|_| "...".into())).collect::<Vec<_>>().join(", ");
        let list = if list.is_empty() { "void" } else { &list };

        writeln!(c, "{name}_result {name}_callee({list}) {{")?;
        if let Some(fixed) = self.fixed_params {
            writeln!(c, "va_list list; va_start(list, a{});", fixed - 1)?;
            (fixed..params.len())
                .try_for_each(|i| writeln!(c, "{name}_{i} a{i} = va_arg(list, {name}_{i});"))?;
            writeln!(c, "va_end(list);")?;
        }
        for (i, param) in params.iter().enumerate() {
            writeln!(c, "{}", param.c_transfer("PUT", &format!("a{i}"), i))?;
        }
        writeln!(c, "{name}_result r; {} return r; }}", result.c_transfer("GET", "r", RESULT))?;

        writeln!(c, "void {name}_caller({name}_result (*callee)({list})) {{")?;
        for (i, param) in params.iter().enumerate() {
            writeln!(c, "{name}_{i} a{i}; {}", param.c_transfer("GET", &format!("a{i}"), i))?;
        }
        let arguments = (0..params.len()).map(|i| format!("a{i}")).collect::<Vec<_>>().join(", ");
        writeln!(c, "{name}_result r = callee({arguments}); {} }}", result.c_transfer("PUT", "r", RESULT))
    }

    /// The signature that lists these parameters, and how many hidden ones precede them.
    fn signature(&self, params: &[CType]) -> (Signature, usize) {
        let params = params.iter().map(CType::param);
        let (signature, hidden) = match self.result.param() {
            Param::Struct(layout) => {
                let params = [Type::I64.into()].into_iter().chain(params).collect();
                (Signature::from_params(params, vec![]).with_struct_result((*layout).clone()), 1)
            }
            result => (Signature::from_params(params.collect(), vec![result]), 0),
        };
        (self.fixed_params.into_iter().fold(signature, |s, fixed| s.with_variadic(hidden + fixed)), hidden)
    }

    /// It calls its argument, or with `callee` that function directly.
    fn caller(&self, name: &str, callee: Option<&str>) -> Body {
        let mut b = Builder::new(name, Signature::new(&[Type::I64], &[]));
        let (signature, _) = self.signature(&self.params);
        let place = signature.struct_result().map(|layout| b.stack_slot(layout.size(), layout.align()));
        let values = self.params.iter().enumerate().map(|(i, param)| param.get(&mut b, i, None));
        let arguments: Vec<_> = place.into_iter().chain(values).collect();
        let callee = callee.map_or(b.param(0), |name| b.address_of(name));
        let results = b.call(callee, &signature, &arguments);
        self.result.put(&mut b, RESULT, place.unwrap_or_else(|| results[0]));
        b.ret(&[]);
        b.finish().unwrap()
    }

    /// There is none if it would need `va_arg` for a struct, which is the front end's to lower.
    fn callee(&self, name: &str) -> Option<Body> {
        let (signature, hidden) = self.signature(self.fixed());
        let mut b = Builder::new(name, signature);
        let list = b.stack_slot(32, 8);
        if self.fixed_params.is_some() {
            b.va_start(list);
        }
        for (i, param) in self.params.iter().enumerate() {
            let value = match param {
                _ if i < self.fixed().len() => b.param(hidden + i),
                CType::Scalar { ty, .. } => b.va_arg(*ty, list),
                CType::Struct(_) => return None,
            };
            param.put(&mut b, i, value);
        }
        let place = (hidden == 1).then(|| b.param(0));
        let result = [self.result.get(&mut b, RESULT, place)];
        b.ret(&result[hidden..]);
        Some(b.finish().unwrap())
    }
}

fn agree_with(compiler: Command) {
    let cases: Vec<_> = (0..CASES).map(Case::random).collect();
    let mut c = format!(
        "#include <stdarg.h>\n#include <stdint.h>\n#include <string.h>
        typedef int64_t vector __attribute__((vector_size(16)));
        char input[{BYTES}], output[{BYTES}];
        #define GET(x, cell) memcpy(&x, input + {CELL} * cell, sizeof x)
        #define PUT(x, cell) memcpy(output + {CELL} * cell, &x, sizeof x)\n"
    );
    cases.iter().for_each(|case| case.write_c(&mut c).unwrap());
    let library = native::library(compiler, "signatures.c", &c, fettle_runtime::Library::open);
    let in_c = |name: &str| library.symbol(name).unwrap() as *const u8;
    let [input, output] = ["input", "output"].map(|name| in_c(name).cast::<[u8; BYTES]>().cast_mut());
    let mut random = Random(0);
    unsafe { *input = std::array::from_fn(|_| random.next() as u8) };
    let observe = |caller: *const u8, callee: *const u8| unsafe {
        *output = [0; BYTES];
        os::call(caller, [callee.expose_provenance(), 0]);
        *output
    };

    // The tier after each call. The first passes a lazy stub, and the second, if it is hot, the hot entry.
    let cool = [Tier::Fast; 2];
    let hot = [Tier::Fast, Tier::Opt, Tier::Opt];
    for (case, is_hot) in cases.iter().flat_map(|case| [(case, false), (case, true)]) {
        let (module, tiers) = if is_hot { (hot_module(), &hot[..]) } else { (module(), &cool[..]) };
        let [c_caller, c_callee] = ["caller", "callee"].map(|role| in_c(&format!("{}_{role}", case.name)));
        for (name, address) in [("input", in_c("input")), ("output", in_c("output")), ("in C", c_callee)] {
            module.bind(name, address).unwrap();
        }
        let define = |body| module.define(body).unwrap();
        let fallback = module.declare("falls back", case.signature(case.fixed()).0).unwrap();
        fallback.set_fallback(Some(c_callee)).unwrap();
        let expected = observe(c_caller, c_callee);
        let check = |direction: &str, caller, callee, compiled: Option<&Function>| {
            for (round, &tier) in tiers.iter().enumerate() {
                let wrong = observe(caller, callee).iter().zip(&expected).position(|(a, b)| a != b);
                let wrong = wrong.map(|byte| byte / CELL / 64);
                assert_eq!(
                    wrong, None,
                    "a value is wrong in call {round} of {tiers:?} {direction}: {case:?}"
                );
                compiled.inspect(|function| assert_eq!(function.tier(), Some(tier), "{direction}: {case:?}"));
            }
        };
        let check_caller = |direction, body, callee| {
            let caller = define(body);
            check(direction, caller.address(), callee, Some(&caller));
        };
        check_caller("to C, directly", case.caller("a", Some("in C")), c_callee);
        check_caller("to C, indirectly", case.caller("b", None), c_callee);
        check("to a fallback", c_caller, fallback.address(), None);
        if let Some((first, second)) = case.callee("first").zip(case.callee("second")) {
            let (first, second) = (define(first), define(second));
            check("from C", c_caller, first.address(), Some(&first));
            check_caller("to itself", case.caller("c", Some("second")), second.address());
        }
    }
}

#[test]
fn signatures_agree_with_gcc() {
    agree_with(compilers::gnu("gcc"));
}

#[test]
fn signatures_agree_with_clang() {
    agree_with(compilers::clang());
}
