// Initialisers, linkage, thread-locals and start-up.
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

struct __attribute__((packed)) Record {
    char tag;
    const char *text;
    unsigned low : 3;
    long long middle : 37;
    float real;
};

struct Record records[3] = {{'a', &"a \"quoted\" \\ string"[2], 5, -77, 1e-42F}, [2] = {.real = -0.0F}};
struct Record *last = &records[2];
uintptr_t past_last = (uintptr_t)&records[2] + sizeof(struct Record);
long double precise[] = {0.1L, -1e4000L};
__int128 wide = -((__int128)1 << 100U);
_BitInt(77) odd = -12345;
// On x86-64, an encoding that the x87 rejects.
union { uint64_t words[2]; long double number; } unnormal = {{1, 1}};
short lanes __attribute__((vector_size(8))) = {1, -2, 3, -4};
_Alignas(4096) char page[1 << 20] = {1};

int tentative __attribute__((common));
__attribute__((weak)) int replaceable = 3;
extern int absent __attribute__((weak));
extern int also_replaceable __attribute__((alias("replaceable")));
int renamed __asm__("a.name$with.signs") = 4;

static int triple(int number) { return number * 3; }
int times_three(int number) __attribute__((alias("triple")));

_Thread_local int counter = 10;
static _Thread_local const char *greeting = "hello";

static void *count(void *step) {
    counter += *(int *)step;
    printf("%s %d\n", greeting++, counter);
    return NULL;
}

__attribute__((constructor(200))) static void second(void) { puts("second"); }
__attribute__((constructor(101))) static void first(void) { puts("first"); }
__attribute__((destructor)) static void finally(void) { puts("finally"); }
#ifdef __ELF__
static void third(void) { puts("third"); }
__attribute__((section(".init_array"), used)) static void (*const start_up)(void) = third;
#endif

__attribute__((noinline)) static const char *day(int number) {
    switch (number) {
    case 0: return "Sunday";
    case 1: return "Monday";
    case 2: return "Tuesday";
    case 3: return "Wednesday";
    default: return "later";
    }
}

int main(int argc, char **argv) {
    (void)argv;
    printf("%c %s %d %ld\n", records->tag, records->text, records->low, (long)records->middle);
    printf("%a %g\n", records->real, last->real);
    printf("%d %La %La\n", past_last == (uintptr_t)(last + 1), precise[0], precise[1]);
    printf("%ld %d %d %d\n", (long)(wide >> 90U), (int)(odd / 5), lanes[argc], page[0] + page[argc << 19U]);
    printf("%d %d %d %d %d\n", tentative, also_replaceable, &absent == NULL, renamed, times_three(argc));
    printf("%d %d\n", __builtin_isnan(unnormal.number), __builtin_isnormal(unnormal.number));
    puts(day(argc + 1));
    pthread_t thread = 0;
    count(&argc);
    pthread_create(&thread, NULL, count, &renamed);
    pthread_join(thread, NULL);
    count(&argc);
    return 0;
}
