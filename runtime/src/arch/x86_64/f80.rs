//! C's `long double`, for generated code that keeps it in memory and has no x87 instructions.
//!
//! A number takes 16 bytes, of which the first ten count. A result may overwrite an operand.

use std::arch::asm;

type F80 = [u8; 16];

pub(crate) fn builtin(name: &str) -> Option<*const ()> {
    Some(match name.strip_prefix("__fettle_f80_")? {
        "add" => add as _,
        "sub" => sub as _,
        "mul" => mul as _,
        "div" => div as _,
        "compare" => compare as _,
        "from_f32" => from_f32 as _,
        "from_f64" => from_f64 as _,
        "from_i64" => from_i64 as _,
        "from_u64" => from_u64 as _,
        "to_f32" => to_f32 as _,
        "to_f64" => to_f64 as _,
        "to_i64" => to_i64 as _,
        "to_u64" => to_u64 as _,
        _ => return None,
    })
}

/// The x87's control word.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Control(u16);

impl Control {
    pub(super) const DEFAULT: Self = Self(0x37f);
    const FULL_PRECISION: u16 = 0x300;

    pub(super) fn get() -> Self {
        let mut word = 0;
        // SAFETY: it writes only `word`.
        unsafe { asm!("fnstcw [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        Self(word)
    }

    pub(super) fn set(self) {
        // SAFETY: Rust's own arithmetic does not use the x87.
        unsafe { asm!("fldcw [{}]", in(reg) &raw const self.0, options(nostack)) };
    }
}

/// A thread on Windows starts with the x87 rounding every result to 53 bits.
fn at_full_precision(operation: impl Fn()) {
    let own = Control::get();
    let full = Control(own.0 | Control::FULL_PRECISION);
    if own == full {
        return operation();
    }
    full.set();
    operation();
    own.set();
}

/// Runs x87 instructions that leave its register stack empty.
macro_rules! x87 {
    ($($arguments:tt)+) => {
        // SAFETY: they touch only their operands, which the caller vouches for.
        unsafe {
            asm!(
                $($arguments)+,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        }
    };
}

macro_rules! arithmetic {
    ($($name:ident: $instruction:literal),+) => {$(
        /// # Safety
        /// Each pointer leads to 16 bytes.
        unsafe extern "C" fn $name(result: *mut F80, a: *const F80, b: *const F80) {
            at_full_precision(|| x87!(
                "fld tbyte ptr [{b}]",
                "fld tbyte ptr [{a}]",
                concat!($instruction, " st, st(1)"),
                "fstp tbyte ptr [{result}]",
                "fstp st(0)",
                a = in(reg) a, b = in(reg) b, result = in(reg) result
            ));
        }
    )+};
}

arithmetic!(add: "fadd", sub: "fsub", mul: "fmul", div: "fdiv");

macro_rules! widen {
    ($($name:ident($type:ty): $load:literal),+) => {$(
        /// # Safety
        /// The pointer leads to 16 bytes.
        unsafe extern "C" fn $name(result: *mut F80, value: $type) {
            x87!(concat!($load, " [{}]"), "fstp tbyte ptr [{}]", in(reg) &raw const value, in(reg) result);
        }
    )+};
}

widen!(from_f32(f32): "fld dword ptr", from_f64(f64): "fld qword ptr", from_i64(i64): "fild qword ptr");

macro_rules! narrow {
    ($($name:ident -> $type:ty: $store:literal),+) => {$(
        /// # Safety
        /// The pointer leads to 16 bytes.
        unsafe extern "C" fn $name(value: *const F80) -> $type {
            let mut result: $type = 0.0;
            x87!("fld tbyte ptr [{}]", concat!($store, " [{}]"), in(reg) value, in(reg) &raw mut result);
            result
        }
    )+};
}

narrow!(to_f32 -> f32: "fstp dword ptr", to_f64 -> f64: "fstp qword ptr");

/// -1, 0 or 1 as `a` is below, equal to or above `b`, and 2 if they are unordered.
///
/// # Safety
/// Each pointer leads to 16 bytes.
unsafe extern "C" fn compare(a: *const F80, b: *const F80) -> i32 {
    let (above, below, unordered): (u8, u8, u8);
    x87!(
        "fld tbyte ptr [{b}]",
        "fld tbyte ptr [{a}]",
        "fucomip st, st(1)",
        "fstp st(0)",
        "seta {above}",
        "setb {below}",
        "setp {unordered}",
        a = in(reg) a, b = in(reg) b,
        above = out(reg_byte) above, below = out(reg_byte) below, unordered = out(reg_byte) unordered
    );
    if unordered != 0 { 2 } else { i32::from(above) - i32::from(below) }
}

// The x87 has no unsigned conversions, and truncates only after a change of mode. But the format is a
// plain 64-bit significand under a 15-bit exponent, so these are shifts.

/// The exponent at which the significand is the number itself.
const INTEGER_EXPONENT: u32 = 16383 + 63;

/// # Safety
/// The pointer leads to 16 bytes.
unsafe extern "C" fn from_u64(result: *mut F80, value: u64) {
    let shift = value.leading_zeros();
    let bits =
        if value == 0 { 0 } else { u128::from(INTEGER_EXPONENT - shift) << 64 | u128::from(value << shift) };
    // SAFETY: the result has 16 bytes.
    unsafe { result.write(bits.to_le_bytes()) };
}

/// Rounds towards zero. What is too large saturates and a NaN gives 0, as for the other floats.
fn truncate(value: F80) -> i128 {
    let bits = u128::from_le_bytes(value);
    let (significand, exponent, negative) = (bits as u64, (bits >> 64) as u32 & 0x7fff, bits >> 79 & 1 == 1);
    let magnitude = match INTEGER_EXPONENT.checked_sub(exponent) {
        Some(shift) => i128::from(significand.unbounded_shr(shift)),
        None if exponent == 0x7fff && significand << 1 != 0 => 0,
        None => i128::MAX,
    };
    if negative { -magnitude } else { magnitude }
}

/// # Safety
/// The pointer leads to 16 bytes.
unsafe extern "C" fn to_i64(value: *const F80) -> i64 {
    // SAFETY: the value has 16 bytes.
    truncate(unsafe { value.read() }).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// # Safety
/// The pointer leads to 16 bytes.
unsafe extern "C" fn to_u64(value: *const F80) -> u64 {
    // SAFETY: the value has 16 bytes.
    truncate(unsafe { value.read() }).clamp(0, u64::MAX.into()) as u64
}
