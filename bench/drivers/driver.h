/* What the drivers share. Each takes one optional argument, the number of rounds, and prints a checksum. */
#ifndef DRIVER_H
#define DRIVER_H

#include <inttypes.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECKSUM_START UINT64_C(0xcbf29ce484222325)
#define DEFAULT_ROUNDS 10

#ifdef FREESTANDING
/* In WebAssembly there is no C library but freestanding.c. These come from host.mjs. */
_Noreturn void fail(const char *what);
int64_t cpu_nanoseconds(void);
void report(const char *name, uint64_t sum, int64_t started);

#define require(condition, what) ((condition) ? (void)0 : fail(what))
#define rounds(argc, argv) DEFAULT_ROUNDS
#else
static inline void require(int condition, const char *what) {
    if (!condition) {
        (void)fprintf(stderr, "failed: %s\n", what);
        abort();
    }
}

static inline int rounds(int argc, char **argv) {
    return argc > 1 ? (int)strtol(argv[1], NULL, 10) : DEFAULT_ROUNDS;
}

/* A program times itself, so that no engine's start-up or compilation counts as run time. */
static inline int64_t cpu_nanoseconds(void) {
    struct timespec now;
    require(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0, "clock_gettime");
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline void report(const char *name, uint64_t sum, int64_t started) {
    (void)fprintf(stderr, "{\"run_ns\": %" PRId64 "}\n", cpu_nanoseconds() - started);
    printf("%s %016" PRIx64 "\n", name, sum);
}
#endif

static inline unsigned char *allocate(size_t size) {
    unsigned char *bytes = malloc(size);
    require(bytes != NULL, "malloc");
    return bytes;
}

/* FNV-1a. */
static inline uint64_t checksum(uint64_t sum, const void *data, size_t size) {
    const unsigned char *bytes = data;
    for (size_t i = 0; i < size; i++) {
        sum = (sum ^ bytes[i]) * UINT64_C(0x100000001b3);
    }
    return sum;
}

static inline uint32_t next_random(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*state >> 33);
}

/* Made-up words with a skewed frequency, which compress about as prose does. */
static inline unsigned char *make_text(size_t size) {
    unsigned char *text = allocate(size);
    uint64_t state = 1;
    size_t at = 0;
    while (at < size) {
        uint64_t word = next_random(&state) % (1U << (2 + next_random(&state) % 11));
        for (uint32_t letters = 2 + next_random(&word) % 8; letters > 0 && at < size; letters--) {
            text[at++] = (unsigned char)('a' + next_random(&word) % 26);
        }
        if (at < size) {
            text[at++] = next_random(&state) % 12 ? ' ' : '\n';
        }
    }
    return text;
}

#endif
