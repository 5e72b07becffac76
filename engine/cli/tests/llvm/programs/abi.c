// Values of awkward types, passed and returned with every count of registers left.
// CALLER and CALLEE choose the halves of the program, which meet only through the table.
#include <complex.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

typedef __int128 Wide;
typedef long double Long;
typedef long double complex LongComplex;
typedef float complex FloatComplex;
typedef _Float16 Half;
typedef signed char Byte;
typedef unsigned short Short;
typedef float Floats2 __attribute__((vector_size(8)));
typedef long long Longs1 __attribute__((vector_size(8)));
typedef short Shorts8 __attribute__((vector_size(16)));
typedef struct { char a[3]; } Odd;
typedef struct { long a, b; } Pair;
typedef struct { float a, b, c; } Triple;
typedef struct { double a; int b; } Mixed;
typedef struct { long double a; } Boxed;
typedef struct { long a[5]; } Big;

// For Windows, gcc and clang pass these differently, and clang's own code converts a `Half` wrongly.
#define SHORT_VECTORS(X) X(Floats2, ((Floats2){6, 7}), x[0] * 10 + x[1]) X(Longs1, ((Longs1){13}), x[0])
#ifndef _WIN32
#define DISPUTED_TYPES(X) X(Half, 1.5F, x) SHORT_VECTORS(X)
#elif defined(ALL_CLANG)
#define DISPUTED_TYPES(X) SHORT_VECTORS(X)
#else
typedef __float128 Quad;
#define DISPUTED_TYPES(X) X(Quad, 14, x)
#endif

// Each type, a value of it, and a number that depends on all of a value `x`.
#define TYPES(X)                                                                                     \
    X(bool, true, x)                                                                                 \
    X(Byte, -5, x)                                                                                   \
    X(Short, 65000, x)                                                                               \
    X(Wide, ((Wide)3 << 64U) + 7, (long)(x >> 64U) * 10 + (long)x)                                   \
    X(Long, 1 + 0x1p-60L, (x - 1) * 0x1p62L)                                                         \
    X(LongComplex, 2 + 3 * I, __real__ x * 10 + __imag__ x)                                          \
    X(FloatComplex, 4 + 5 * I, __real__ x * 10 + __imag__ x)                                         \
    DISPUTED_TYPES(X)                                                                                \
    X(Shorts8, ((Shorts8){1, 2, 3, 4, 5, 6, 7, 8}), x[0] * 100 + x[3] * 10 + x[7])                   \
    X(Odd, ((Odd){{1, 2, 3}}), x.a[0] * 100 + x.a[1] * 10 + x.a[2])                                  \
    X(Pair, ((Pair){8, 9}), x.a * 10 + x.b)                                                          \
    X(Triple, ((Triple){3, 4, 5}), x.a * 100 + x.b * 10 + x.c)                                       \
    X(Mixed, ((Mixed){5, 6}), x.a * 10 + x.b)                                                        \
    X(Boxed, ((Boxed){12}), x.a)                                                                     \
    X(Big, ((Big){{1, 2, 3, 4, 5}}), x.a[0] * 100 + x.a[2] * 10 + x.a[4])

// The registers that are taken before the value, and the arguments that take them.
#define FIVE long i1, double d1, long i2, double d2, long i3, double d3, \
             long i4, double d4, long i5, double d5
#define SEVEN FIVE, long i6, double d6, long i7, double d7
#define SUM_OF_FIVE (i1 + d1 + i2 + d2 + i3 + d3 + i4 + d4 + i5 + d5)
#define SUM_OF_SEVEN (SUM_OF_FIVE + i6 + d6 + i7 + d7)
#define FIVE_VALUES 1, 1, 2, 2, 3, 3, 4, 4, 5, 5

#define MEMBERS(T, value, digest)                                                                    \
    T (*first_##T)(T, long, double);                                                                 \
    T (*sixth_##T)(FIVE, T, long, double);                                                           \
    T (*eighth_##T)(SEVEN, T, long, double);
struct Table {
    TYPES(MEMBERS)
    void (*variadic)(int, ...);
};

extern const struct Table table;
void call_all(const struct Table *callees);

#ifdef CALLEE
#define REPORT(T, digest) printf(#T " %g, then %ld %g\n", (double)(digest), i, d)
#define DEFINE(T, value, digest)                                                                     \
    static T first_##T(T x, long i, double d) { return REPORT(T, digest), x; }                       \
    static T sixth_##T(FIVE, T x, long i, double d) { return REPORT(T, digest + SUM_OF_FIVE), x; }   \
    static T eighth_##T(SEVEN, T x, long i, double d) { return REPORT(T, digest + SUM_OF_SEVEN), x; }
TYPES(DEFINE)

static void variadic(int rounds, ...) {
    va_list list;
    va_start(list, rounds);
    while (rounds-- > 0) {
        const Long number = va_arg(list, Long);
        const Pair pair = va_arg(list, Pair);
        const Triple triple = va_arg(list, Triple);
        printf("%Lg %ld %g %d\n", number, pair.b, triple.c, va_arg(list, int));
    }
#ifndef ALL_CLANG
    printf("%g\n", va_arg(list, Floats2)[1]);
#endif
    va_end(list);
}

#define ENTRIES(T, value, digest) first_##T, sixth_##T, eighth_##T,
const struct Table table = {TYPES(ENTRIES) variadic};
#endif

#ifdef CALLER
#define CALL(T, value, digest)                                                                       \
    for (int form = 0; form < 3; form++) {                                                           \
        const T x = form == 0   ? callees->first_##T(value, 11, 12)                                  \
                    : form == 1 ? callees->sixth_##T(FIVE_VALUES, value, 11, 12)                     \
                                : callees->eighth_##T(FIVE_VALUES, 6, 6, 7, 7, value, 11, 12);       \
        printf(#T " returned %g\n", (double)(digest));                                               \
    }
#define ROUND(n) (Long)(n), (Pair){0, (n) + 1}, (Triple){0, 0, (n) + 2}, (n) + 3

void call_all(const struct Table *callees) {
    TYPES(CALL)
    callees->variadic(3, ROUND(10), ROUND(20), ROUND(30), (Floats2){6, 7});
}
#endif

#ifdef MAIN
int main(void) {
    call_all(&table);
    return 0;
}
#endif
