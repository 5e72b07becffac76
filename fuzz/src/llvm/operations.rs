//! LLVM functions of one instruction, at any types. Most are valid, and so take the reader beyond its parser.

use fettle_codegen::ir::random::Choices;

use crate::input::Input;

/// The result's type, and an instruction. `$I` and `$J` are integers, `$F` and `$G` floats, `$P` pointers and `$B`
/// flags, all with the same number of lanes. `$E` and `$H` are one lane of `$I` and `$F`, and `$T` is any type. One
/// of the words between `|` is chosen, and `~` is a space within one.
const TEMPLATES: &[(&str, &str)] = &[
    ("$I", "add|sub|mul|and|or|xor|shl|lshr|ashr|sdiv|udiv|srem|urem $I %a, %b"),
    ("$I", "add|sub|mul|and|shl|lshr|ashr|sdiv|udiv|srem|urem $I %a, 0|1|-1|7|64|65|undef|zeroinitializer"),
    ("$F", "fadd|fsub|fmul|fdiv|frem |fast $F %x, %y|1.0|0x7FF8000000000000|0xK3FFF8000000000000000|0xH3C00"),
    ("$F", "fneg $F %x"),
    ("$B", "icmp eq|ne|slt|sle|sgt|sge|ult|ule|ugt|uge $I %a, %b|0|-1"),
    ("$B", "fcmp oeq|one|olt|ole|ogt|oge|ord|ueq|une|ult|ule|ugt|uge|uno|true|false $F %x, %y"),
    ("$J", "trunc|zext|sext|bitcast $I %a to $J"),
    ("$G", "fptrunc|fpext $F %x to $G"),
    ("$I", "fptosi|fptoui|bitcast $F %x to $I"),
    ("$F", "sitofp|uitofp|bitcast $I %a to $F"),
    ("$T", "bitcast $I %a to $T"),
    ("$I", "ptrtoint $P %q to $I"),
    ("$P", "inttoptr $I %a to $P"),
    ("$I", "select $B %c, $I %a, $I %b"),
    ("$T", "select i1 %flag, $T %t, $T poison|zeroinitializer"),
    ("$T", "freeze $T %t"),
    ("$T", "load |volatile $T, ptr %p"),
    ("void", "store $T %t|zeroinitializer|undef , ptr %p"),
    ("$T", "load atomic $T, ptr %p unordered|monotonic|acquire|seq_cst , align 16"),
    ("void", "store atomic $T %t, ptr %p monotonic|release|seq_cst , align 16"),
    (
        "$E",
        "atomicrmw xchg|add|sub|and|or|xor|nand|min|max|umin|umax ptr %p, $E %e monotonic|acq_rel|seq_cst",
    ),
    ("$H", "atomicrmw xchg|fadd|fsub|fmin|fmax ptr %p, $H %h seq_cst"),
    ("{$E,i1}", "cmpxchg |weak ptr %p, $E %e, $E 0 acquire|seq_cst monotonic|acquire"),
    ("void", "fence acquire|release|seq_cst"),
    ("ptr", "alloca $T |,$E%e , align 1|8|64"),
    ("$P", "getelementptr |inbounds $T, $P %q, $I %a"),
    ("ptr", "getelementptr {i8,[3~x~$T]}, ptr %p|@g , $E %e|1 , i32 1, $E %e|2"),
    ("$E", "extractelement $I %a, i32 0|1|9|%n"),
    ("$I", "insertelement $I %a, $E %e, i32 0|1|9|%n"),
    ("<2 x $E>", "shufflevector $I %a, $I %b, <2~x~i32> zeroinitializer|poison|<i32~1,i32~3>"),
    ("$T", "extractvalue {i8,$T} zeroinitializer|undef , 1"),
    ("{i8,$T}", "insertvalue {i8,$T} poison, $T %t, 1"),
    ("$T", "va_arg ptr %p, $T"),
    ("$T", "|tail|musttail call |fastcc|coldcc $T %p ( $T %t, $I |signext|zeroext %a, $F %x )"),
    ("void", "call void (i32,...) %p ( i32 %n, $T %t, ptr |byval($T)|sret($T) %p )"),
    ("$I", "call $I @llvm. smin|smax|umin|umax|sadd.sat|uadd.sat|ssub.sat|usub.sat|expect ( $I %a, $I %b )"),
    ("{$I,$B}", "call {$I,$B} @llvm. sadd|uadd|ssub|usub|smul|umul .with.overflow ( $I %a, $I %b )"),
    ("$J", "call $J @llvm. scmp|ucmp ( $I %a, $I %b )"),
    ("$I", "call $I @llvm. abs|ctlz|cttz ( $I %a, i1 true|false )"),
    ("$I", "call $I @llvm. ctpop|bswap|bitreverse ( $I %a )"),
    ("$I", "call $I @llvm. fshl|fshr ( $I %a, $I %a|%b , $I %b|3|zeroinitializer )"),
    ("$F", "call $F @llvm. sqrt|floor|ceil|trunc|roundeven|rint|round|sin|exp2|fabs ( $F %x )"),
    ("$F", "call $F @llvm. pow|copysign|minnum|minimum|maxnum|maximum|maximumnum ( $F %x, $F %y )"),
    ("$F", "call $F @llvm. fma|fmuladd ( $F %x, $F %y, $F %x )"),
    ("$F", "call $F @llvm. powi|ldexp ( $F %x, i32 %n )"),
    ("{$F,$I}", "call {$F,$I} @llvm. frexp ( $F %x )"),
    ("$B", "call $B @llvm. is.fpclass ( $F %x, i32 0|3|96|264|516|1023 )"),
    ("$I", "call $I @llvm. lround|llrint|fptosi.sat|fptoui.sat ( $F %x )"),
    ("$E", "call $E @llvm. vector.reduce. add|mul|and|or|xor|smin|umax ( $I %a )"),
    ("$H", "call $H @llvm. vector.reduce. fmin|fmaximum ( $F %x )"),
    ("$H", "call $H @llvm. vector.reduce. fadd|fmul ( $H %h, $F %x )"),
    ("void", "call void @llvm. memcpy|memmove ( ptr %p, ptr @g, $E %e|16 , i1 true|false )"),
    ("void", "call void @llvm. memset ( ptr %p, i8 0, $E %e|16 , i1 false )"),
    ("ptr", "call ptr @llvm. load.relative|ptrmask ( ptr %p, $E %e )"),
    ("ptr", "call ptr @llvm. frameaddress|returnaddress ( i32 0|1 )"),
    ("i1", "call i1 @llvm. is.constant ( $T %t )"),
    ("void", "call void @llvm. trap|donothing ( )"),
    ("$E", "call $E asm |sideeffect \"\", \"=r,0\"|\"=r,r\" ( $E %e )"),
];

const INTEGERS: &[&str] = &["i32", "i64", "i8", "i16", "i1", "i128", "i5", "i24", "i48", "i65", "i256"];
const FLOATS: &[&str] = &["double", "float", "double", "float", "half", "x86_fp80", "fp128"];
const AGGREGATES: &[&str] = &["ptr", "{}", "{i8,double}", "[3 x i16]", "<{i8,i64}>", "{[2 x float],{ptr}}"];

/// A module with one such function, and data of one of its types.
pub fn module(input: &mut Input) -> String {
    let (result, template) = input.pick(TEMPLATES);
    let mut instruction = String::new();
    for choices in template.split(' ') {
        let word = input.pick(&choices.split('|').collect::<Vec<_>>());
        let continues_name = instruction.ends_with('.') || word.starts_with('.');
        instruction += &format!("{}{}", if continues_name { "" } else { " " }, word.replace('~', " "));
    }
    // Damage to single words seldom changes the number of arguments.
    if let Some(comma) = instruction.rfind(',').filter(|_| instruction.ends_with(')') && input.up_to(15) == 0)
    {
        instruction.replace_range(comma.., input.pick(&[")", ", i32 %n, i32 %n)"]));
    }
    let intrinsic = instruction.split(' ').find(|word| word.starts_with("@llvm."));
    let declaration = intrinsic.map(|name| format!("declare void {name}()")).unwrap_or_default();
    // A return alone would convert a result of the wrong type.
    let used = format!("%s = select i1 %flag, {result} %r, {result} zeroinitializer\n ret {result} %s");
    let (name, ending) = if result == "void" { ("", "ret void") } else { ("%r =", &*used) };
    let contents = input.pick(&["zeroinitializer", "zeroinitializer", "undef", "poison"]);
    let text = format!(
        "@g = global $T {contents}\n{declaration}\n\
         define {result} @f(ptr %p, $P %q, $I %a, $I %b, $F %x, $F %y, $B %c, $E %e, $H %h, $T %t, i32 %n, i1 %flag) {{\n\
         {name}{instruction}\n {ending}\n}}\n"
    );
    let lanes = input.pick(&[0, 0, 0, 0, 1, 2, 3, 4, 16]);
    let vector = |lane: &str| if lanes == 0 { lane.to_owned() } else { format!("<{lanes} x {lane}>") };
    let [integer, other_integer, float, other_float] =
        [INTEGERS, INTEGERS, FLOATS, FLOATS].map(|it| input.pick(it));
    let any = [vector(other_integer), vector(other_float), input.pick(AGGREGATES).to_owned()];
    let types = [
        ("$T", input.pick(&any.each_ref()).clone()),
        ("$I", vector(integer)),
        ("$J", vector(other_integer)),
        ("$F", vector(float)),
        ("$G", vector(other_float)),
        ("$P", vector("ptr")),
        ("$B", vector("i1")),
        ("$E", integer.to_owned()),
        ("$H", float.to_owned()),
    ];
    types.iter().fold(text, |text, (placeholder, ty)| text.replace(placeholder, &format!(" {ty} ")))
}
