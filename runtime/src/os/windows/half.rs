//! Conversions between `half` and `fp128`, as GCC calls them. MinGW's shared libgcc lacks these two.

/// How many more bits of significand an `fp128` has.
const WIDENING: u32 = 102;
const FRACTION_BITS: u32 = 112;
/// The difference between the two biases.
const REBIAS: i32 = 16383 - 15;
const QUAD_SPECIAL: i32 = 0x7fff;
const INFINITY: u16 = 0x7c00;
const FRACTION: u16 = 0x3ff;
const QUIET: u16 = 0x200;

/// `__extendhftf2`, which is exact.
pub(super) extern "C" fn extend(result: &mut std::mem::MaybeUninit<u128>, half: u16) {
    let (exponent, fraction) = match (half & INFINITY, half & FRACTION) {
        (0, 0) => (0, 0),
        (0, fraction) => {
            let shift = fraction.leading_zeros() - 5;
            (1 + REBIAS - shift as i32, fraction << shift & FRACTION)
        }
        (INFINITY, 0) => (QUAD_SPECIAL, 0),
        (INFINITY, payload) => (QUAD_SPECIAL, payload | QUIET),
        (exponent, fraction) => (i32::from(exponent >> 10) + REBIAS, fraction),
    };
    result.write(
        u128::from(half >> 15) << 127
            | (exponent as u128) << FRACTION_BITS
            | u128::from(fraction) << WIDENING,
    );
}

/// `__trunctfhf2`, which rounds to the nearest, and a tie to even.
pub(super) extern "C" fn truncate(&quad: &u128) -> u16 {
    let (exponent, fraction) =
        ((quad >> FRACTION_BITS) as i32 & QUAD_SPECIAL, quad & ((1 << FRACTION_BITS) - 1));
    let magnitude = match exponent - REBIAS {
        _ if exponent == QUAD_SPECIAL && fraction != 0 => INFINITY | QUIET | (fraction >> WIDENING) as u16,
        31.. => INFINITY,
        ..-10 => 0,
        exponent => {
            let (significand, shift) =
                (fraction | 1 << FRACTION_BITS, WIDENING + (1 - exponent).max(0) as u32);
            let rounded = (significand + (1 << (shift - 1)) - 1 + (significand >> shift & 1)) >> shift;
            // The leading 1 adds one to the exponent, and a carry one more.
            (((exponent - 1).max(0) as u16) << 10) + rounded as u16
        }
    };
    ((quad >> 127) as u16) << 15 | magnitude
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extended(half: u16) -> u128 {
        let mut result = std::mem::MaybeUninit::uninit();
        extend(&mut result, half);
        // SAFETY: it has been written.
        unsafe { result.assume_init() }
    }

    #[test]
    fn every_half_comes_back_and_what_lies_between_rounds_to_the_nearest() {
        assert_eq!([0x3c00, 0xc000, 1].map(extended), [0x3fff << 112, 0xc000 << 112, 0x3fe7 << 112]);
        assert_eq!([INFINITY, 0xfe01].map(|half| truncate(&extended(half))), [INFINITY, 0xfe01]);
        for half in 1..INFINITY - 1 {
            let middle = extended(half).midpoint(extended(half + 1));
            let nearest = [extended(half), middle - 1, middle, middle + 1].map(|quad| truncate(&quad));
            assert_eq!(nearest, [half, half, half.next_multiple_of(2), half + 1]);
        }
        let (least_tie, greatest_tie) = (0x3fe6 << 112, 0x400e_ffe0 << 96);
        let edges = [least_tie, least_tie + 1, greatest_tie - 1, greatest_tie].map(|quad| truncate(&quad));
        assert_eq!(edges, [0, 1, INFINITY - 1, INFINITY]);
    }
}
