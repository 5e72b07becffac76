/* Integer arithmetic with more live values than registers: ChaCha's block function (Bernstein, 2008). */
#include "../driver.h"

enum { BLOCKS = 60000, DOUBLE_ROUNDS = 10, WORDS = 16 };

static uint32_t rotate(uint32_t word, int count) { return word << count | word >> (32 - count); }

static void quarter_round(uint32_t *a, uint32_t *b, uint32_t *c, uint32_t *d) {
    *d = rotate(*d ^ (*a += *b), 16);
    *b = rotate(*b ^ (*c += *d), 12);
    *d = rotate(*d ^ (*a += *b), 8);
    *b = rotate(*b ^ (*c += *d), 7);
}

static void advance(uint32_t *state) {
    uint32_t x[WORDS];
    memcpy(x, state, sizeof x);
    for (int round = 0; round < DOUBLE_ROUNDS; round++) {
        quarter_round(&x[0], &x[4], &x[8], &x[12]);
        quarter_round(&x[1], &x[5], &x[9], &x[13]);
        quarter_round(&x[2], &x[6], &x[10], &x[14]);
        quarter_round(&x[3], &x[7], &x[11], &x[15]);
        quarter_round(&x[0], &x[5], &x[10], &x[15]);
        quarter_round(&x[1], &x[6], &x[11], &x[12]);
        quarter_round(&x[2], &x[7], &x[8], &x[13]);
        quarter_round(&x[3], &x[4], &x[9], &x[14]);
    }
    for (int index = 0; index < WORDS; index++) {
        state[index] += x[index];
    }
}

int main(int argc, char **argv) {
    int64_t started = cpu_nanoseconds();
    uint32_t state[WORDS];
    uint64_t seed = 1;
    for (int index = 0; index < WORDS; index++) {
        state[index] = next_random(&seed);
    }
    for (int64_t block = (int64_t)rounds(argc, argv) * BLOCKS; block > 0; block--) {
        advance(state);
    }
    report("chacha", checksum(CHECKSUM_START, state, sizeof state), started);
    return 0;
}
