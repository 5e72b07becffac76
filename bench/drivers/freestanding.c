/* The few functions of the C library that bzip2, zlib and lz4 need, for WebAssembly. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* Blocks form a stack. One that is freed is reused once all those above it are. */
struct block {
    _Alignas(16) struct block *below;
    size_t is_free;
};

static struct block arena[1 << 21];
static struct block *top;
static struct block *unused = arena;

void *malloc(size_t size) {
    size_t units = 2 + size / sizeof *arena;
    if (units > (size_t)(arena + sizeof arena / sizeof *arena - unused)) {
        return NULL;
    }
    *unused = (struct block){top, 0};
    top = unused;
    unused += units;
    return top + 1;
}

void *calloc(size_t nmemb, size_t size) {
    void *bytes = malloc(nmemb * size);
    return bytes ? __builtin_memset(bytes, 0, nmemb * size) : NULL;
}

void free(void *ptr) {
    if (ptr) {
        ((struct block *)ptr)[-1].is_free = 1;
    }
    for (; top && top->is_free; top = top->below) {
        unused = top;
    }
}

int memcmp(const void *s1, const void *s2, size_t n) {
    const unsigned char *a = s1;
    const unsigned char *b = s2;
    for (size_t i = 0; i < n; i++) {
        if (a[i] != b[i]) {
            return a[i] - b[i];
        }
    }
    return 0;
}

/* clang calls this on Linux where only equality matters. */
int bcmp(const void *s1, const void *s2, size_t n) { return memcmp(s1, s2, n); }
