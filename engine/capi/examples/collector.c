// A precise, copying collector for two threads that run generated code.
//
// Each thread allocates from its own share of the heap. One that has used its share up sets every thread's
// flag, and the others see it at their next poll. The last to stop collects.
#include <fettle.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 2, CELLS = 1024, LENGTH = 100, REPEATS = 2000, SEED = 7, POISON = 0xdd };

typedef struct cell {
    int64_t value;
    struct cell *next, *moved_to;
} cell;

// The context of generated code.
typedef struct mutator {
    int32_t must_stop;
    cell *free, *end;
    fettle_thread *thread;
    fettle_parked *parked;
    bool wants_trace;
    int64_t result;
} mutator;

typedef int64_t (*job)(mutator *);

static fettle_engine *engine;
static job inner, outer;
static mutator mutators[THREADS];

// The lock guards all of these, and the shares and `parked` of threads that have stopped.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t collected = PTHREAD_COND_INITIALIZER;
static cell spaces[2][CELLS], *copied_end;
static int running = THREADS, collections;

static void require(bool holds, const char *why) {
    if (!holds) {
        fprintf(stderr, "%s\n", why ? why : fettle_last_error());
        abort();
    }
}

// --- The collector ----------------------------------------------------------------------------------------

static cell *forward(cell *old) {
    if (old && !old->moved_to) {
        *copied_end = *old;
        old->moved_to = copied_end++;
    }
    return old ? old->moved_to : NULL;
}

static void forward_root(void *unused, uint64_t *root) {
    (void)unused;
    *root = (uintptr_t)forward((cell *)(uintptr_t)*root);
}

static void share_out(cell *space, cell *first_free) {
    const ptrdiff_t share = (space + CELLS - first_free) / THREADS;
    require(share > 0, "the heap is full");
    for (int i = 0; i < THREADS; i++) {
        mutators[i].free = first_free + i * share;
        mutators[i].end = mutators[i].free + share;
    }
}

static void ask_to_stop(bool must_stop) {
    for (int i = 0; i < THREADS; i++) {
        __atomic_store_n(&mutators[i].must_stop, must_stop, __ATOMIC_RELAXED);
    }
}

// Cheney's algorithm. Every thread has parked or ended.
static void collect(void) {
    cell *from = spaces[collections % 2], *to = spaces[(collections + 1) % 2];
    copied_end = to;
    require(fettle_engine_walk_embedded(engine, forward_root, NULL), NULL);
    for (mutator *m = mutators; m < mutators + THREADS; m++) {
        if (m->parked) {
            require(fettle_parked_walk_roots(m->parked, forward_root, NULL), NULL);
            fettle_parked_free(m->parked);
            m->parked = NULL;
            running++;
        }
    }
    for (cell *scanned = to; scanned < copied_end; scanned++) {
        scanned->next = forward(scanned->next);
    }
    memset(from, POISON, sizeof spaces[0]); // A reference that was missed now gives a wrong sum or a crash.
    share_out(to, copied_end);
    collections++;
    ask_to_stop(false);
    pthread_cond_broadcast(&collected);
}

// Returns after a collection.
static void stop(mutator *m) {
    pthread_mutex_lock(&lock);
    ask_to_stop(true);
    m->parked = fettle_thread_park(m->thread);
    if (--running == 0) {
        collect();
    }
    while (m->parked) {
        pthread_cond_wait(&collected, &lock);
    }
    pthread_mutex_unlock(&lock);
}

static void on_poll(void *unused, const fettle_function *function, void *context) {
    (void)unused, (void)function;
    stop(context);
}

// --- What generated code calls ----------------------------------------------------------------------------

static cell *allocate(mutator *m) {
    if (m->free == m->end) {
        stop(m);
    }
    *m->free = (cell){0, NULL, NULL};
    return m->free++;
}

// It puts a C frame between two generated ones, both of which have roots.
static int64_t repeat_inner(mutator *m) {
    int64_t total = 0;
    for (int i = 0; i < REPEATS; i++) {
        total += inner(m);
    }
    return total;
}

static bool print_frame(void *unused, const fettle_frame *frame) {
    (void)unused;
    const fettle_text name = fettle_function_name(frame->function), file = frame->source_file;
    printf("at %.*s (%.*s:%" PRIu32 ":%" PRIu32 ")\n", (int)name.size, name.data, (int)file.size, file.data,
           frame->line, frame->column);
    return true;
}

static int64_t trace_once(mutator *m) {
    if (m->wants_trace) {
        m->wants_trace = false;
        require(fettle_thread_walk(m->thread, print_frame, NULL), NULL);
    }
    return 0;
}

// --- The program ------------------------------------------------------------------------------------------

static fettle_signature *signature_giving(fettle_type result) {
    const fettle_type context = FETTLE_I64;
    fettle_signature *signature = fettle_signature_new(&context, 1, &result, 1);
    fettle_signature_set_context(signature, 0);
    return signature;
}

// Any call may collect, unless it is built as one that does not.
static fettle_value call(fettle_builder *b, const char *callee, fettle_type result) {
    fettle_signature *signature = signature_giving(result);
    const fettle_value context = fettle_builder_param(b, 0);
    const fettle_value value =
        fettle_build_call(b, fettle_build_address_of(b, callee), signature, &context, 1);
    fettle_signature_free(signature);
    return value;
}

// Defines this, from `line` of "lists.toy" on:
//
//     list = seed; for i in 1..=LENGTH { list = cell(i, list) }
//     total = callee()
//     for cell in list { total += cell.value }; return total
static job define(const fettle_module *module, const char *name, uint32_t line, const char *callee,
                  cell *seed) {
    const int32_t value_at = offsetof(cell, value), next_at = offsetof(cell, next);
    fettle_signature *signature = signature_giving(FETTLE_I64);
    fettle_builder *b = fettle_builder_new(name, signature);
    fettle_signature_free(signature);
    fettle_builder_set_source_file(b, "lists.toy");
    const fettle_block grow = fettle_builder_block(b), grown = fettle_builder_block(b);
    const fettle_block add = fettle_builder_block(b), done = fettle_builder_block(b);
    const fettle_variable list = fettle_builder_variable(b, FETTLE_REF);
    const fettle_variable i = fettle_builder_variable(b, FETTLE_I64);
    const fettle_variable total = fettle_builder_variable(b, FETTLE_I64);

    fettle_builder_set_position(b, line, 1);
    fettle_build_set(b, list, fettle_build_embedded(b, (uintptr_t)seed));
    fettle_build_jump(b, grow);

    fettle_builder_switch_to(b, grow);
    fettle_build_poll(b, offsetof(mutator, must_stop));
    const fettle_value count =
        fettle_build_add(b, fettle_build_get(b, i), fettle_build_int(b, FETTLE_I64, 1));
    const fettle_value head = call(b, "allocate", FETTLE_REF);
    fettle_build_store(b, count, head, value_at);
    fettle_build_store(b, fettle_build_get(b, list), head, next_at);
    fettle_build_set(b, list, head);
    fettle_build_set(b, i, count);
    const fettle_value length = fettle_build_int(b, FETTLE_I64, LENGTH);
    fettle_build_branch(b, fettle_build_icmp(b, FETTLE_ICMP_SLT, count, length), grow, grown);

    fettle_builder_switch_to(b, grown);
    fettle_builder_set_position(b, line + 1, 9);
    fettle_build_set(b, total, call(b, callee, FETTLE_I64));
    fettle_build_jump(b, add);

    fettle_builder_switch_to(b, add);
    fettle_builder_set_position(b, line + 2, 1);
    fettle_build_poll(b, offsetof(mutator, must_stop));
    const fettle_value value = fettle_build_load(b, FETTLE_I64, fettle_build_get(b, list), value_at);
    const fettle_value next = fettle_build_load(b, FETTLE_REF, fettle_build_get(b, list), next_at);
    const fettle_value sum = fettle_build_add(b, fettle_build_get(b, total), value);
    fettle_build_set(b, total, sum);
    fettle_build_set(b, list, next);
    const fettle_value null = fettle_build_int(b, FETTLE_REF, 0);
    fettle_build_branch(b, fettle_build_icmp(b, FETTLE_ICMP_NE, next, null), add, done);

    fettle_builder_switch_to(b, done);
    fettle_build_ret(b, &sum, 1);

    fettle_function *function = fettle_module_define(module, fettle_builder_finish(b));
    require(function != NULL, NULL);
    const job address = (job)fettle_function_address(function);
    fettle_function_free(function); // The module keeps the function.
    return address;
}

static void *run(void *context) {
    mutator *m = context;
    m->result = outer(m);
    pthread_mutex_lock(&lock);
    if (--running == 0 && m->must_stop) { // The others are waiting for this thread.
        collect();
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

int main(void) {
    fettle_config *config = fettle_config_new();
    fettle_config_set_poll_callback(config, on_poll);
    engine = fettle_engine_new(config);
    fettle_config_free(config);
    fettle_module *module = fettle_module_new(engine, NULL);
    require(fettle_module_bind_code(module, "allocate", (fettle_code)allocate) &&
                fettle_module_bind_code(module, "repeat_inner", (fettle_code)repeat_inner) &&
                fettle_module_bind_code(module, "trace_once", (fettle_code)trace_once),
            NULL);

    cell *seed = spaces[0]; // Only the two bodies keep it.
    seed->value = SEED;
    share_out(spaces[0], seed + 1);
    inner = define(module, "inner", 2, "trace_once", seed);
    outer = define(module, "outer", 8, "repeat_inner", seed);

    pthread_t threads[THREADS];
    mutators[0].wants_trace = true;
    for (int i = 0; i < THREADS; i++) {
        mutators[i].thread = fettle_thread_new(engine);
        require(pthread_create(&threads[i], NULL, run, &mutators[i]) == 0, "cannot start a thread");
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        fettle_thread_free(mutators[i].thread);
        const int64_t one_list = SEED + LENGTH * (LENGTH + 1) / 2;
        require(mutators[i].result == one_list * (REPEATS + 1), "a sum is wrong");
        printf("thread %d: %" PRId64 "\n", i, mutators[i].result);
    }
    printf("%d collections\n", collections);

    fettle_module_free(module);
    fettle_engine_free(engine);
}
