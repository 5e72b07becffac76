// Calls each generated operation on pairs of edge values, and prints a hash of its results.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { BYTES = 64, VALUES = 20 };

struct Case {
    const char *name;
    void (*apply)(void *out, const void *a, const void *b, const void *c);
    int is_float;
    int bits;
};

extern const struct Case cases[];
extern const int count;

// LLVM's code for AArch64 calls this, which libgcc lacks. `volatile` keeps it from calling itself.
__int128 __muloti4(__int128 a, __int128 b, int *overflow) {
    const volatile __int128 product = (__int128)((unsigned __int128)a * (unsigned __int128)b);
    *overflow = a == -1 ? b != 0 && product == b : a != 0 && product / a != b;
    return product;
}

static uint8_t next_byte(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint8_t)(state >> 56U);
}

// The first values are the edges of the width: 0, 1, the extremes and their neighbours.
static void make_integer(uint8_t *out, int bits, int value) {
    memset(out, value % 2 ? 0xFF : 0, (size_t)(bits + 7) / 8);
    const int flipped[] = {-1, 0, bits - 1, bits / 2, bits > 64 ? 64 : 1 % bits, bits > 64 ? 63 : 2 % bits};
    if (value >= 12) {
        for (int byte = 0; byte < (bits + 7) / 8; byte++) {
            out[byte] = value < 16 || byte < 2 ? next_byte() : out[byte];
        }
    } else if (value >= 2) {
        out[flipped[value / 2] / 8] ^= 1U << (unsigned)(flipped[value / 2] % 8);
    }
}

static void make_float(uint8_t *out, int bits, int value) {
    static const double values[VALUES] = {
        0.0,   -0.0,   1.0,    -1.5,   2.5,     0.1,     -127.9, 255.5,    65504.0,   3e-6,
        1e-40, 1e-310, 0x1p31, 0x1p63, -0x1p63, 1.3e19, -1e30,  INFINITY, -INFINITY, NAN,
    };
    union {
        _Float16 f16;
        float f32;
        double f64;
        long double longest;
#ifdef __x86_64__
        __float128 f128;
#else
        long double f128;
#endif
    } number;
    switch (bits) {
    case 16: number.f16 = (_Float16)values[value]; break;
    case 32: number.f32 = (float)values[value]; break;
    case 64: number.f64 = values[value]; break;
    case 80: number.longest = values[value]; break;
    default: number.f128 = values[value]; break;
    }
    memcpy(out, &number, (size_t)bits / 8);
}

int main(void) {
    for (const struct Case *test = cases; test < cases + count; test++) {
        uint8_t inputs[VALUES][BYTES];
        const int stride = (test->bits + 7) / 8;
        for (int value = 0; value < VALUES; value++) {
            for (int lane = 0; (lane + 1) * stride <= BYTES; lane++) {
                uint8_t *out = &inputs[value][(size_t)lane * stride];
                (test->is_float ? make_float : make_integer)(out, test->bits, (value + lane * 7) % VALUES);
            }
        }
        uint64_t hash = 0;
        for (int pair = 0; pair < VALUES * VALUES; pair++) {
            uint64_t out[BYTES / 8] = {0};
            test->apply(out, inputs[pair / VALUES], inputs[pair % VALUES], inputs[pair % (VALUES - 1)]);
            for (int word = 0; word < BYTES / 8; word++) {
                hash = (hash ^ (hash >> 29U) ^ out[word]) * 0x100000001B3U + 1;
            }
        }
        printf("%s: %016llx\n", test->name, (unsigned long long)hash);
    }
    return 0;
}
