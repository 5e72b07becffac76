// Hands functions to the engine, and takes them back.
//
// A version's code stays until its prototype is collected. No call of it can be in progress then, since a frame
// holds its closure, so the engine needs no pins. Few versions pile up: each has learnt something.
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "jit.h"

// A version may take twice the exits of the one before, up to this many doublings.
#define MAX_PATIENCE 8

// One for all states. It is null if there is no engine.
static fettle_module *module;

static fettle_body *supply_body(void *unused, const fettle_function *function) {
    (void)unused;
    Version *version = fettle_function_user_data(function);
    fettle_body *body = luaJ_translate(version);
    version->has_body = body != NULL;
    return body;
}

static void note_compiled(Profile *profile) {
    if (!profile->has_run_compiled) luaJ_count(FUNCTIONS_RUN_COMPILED);
    profile->has_run_compiled = true;
}

// Only fast code is made on the state's own thread, so other events must leave the version alone.
static void hear_event(void *unused, const fettle_function *function, const fettle_event *event) {
    (void)unused;
    if (event->kind == FETTLE_EVENT_FAILED) luaJ_count(FAILURES);
    else if (event->tier == FETTLE_TIER_OPT) luaJ_count(OPTIMISED);
    else if (event->kind == FETTLE_EVENT_COMPILED)
        note_compiled(((Version *)fettle_function_user_data(function))->profile);
}

static void start_engine(void) {
    luaJ_find_library_functions();
    fettle_config *config = fettle_config_new();
    fettle_config_set_body_callback(config, supply_body);
    fettle_config_set_exit_callback(config, luaJ_take_exit);
    fettle_config_set_event_callback(config, hear_event);
    // A host that lowers one threshold to test the JIT wants the optimiser's code run too.
    fettle_config_set_hot_calls(config, 2 * luaJ_settings()->hot);
    fettle_config_set_hot_turns(config, 2 * luaJ_settings()->hot);
    fettle_engine *engine = fettle_engine_new(config);
    module = fettle_module_new(engine, NULL);
    fettle_engine_free(engine);
    fettle_config_free(config);
}

static void give_up(Profile *profile) {
    luaJ_retire_version(profile);
    routine_of(profile->proto)->fuel = INT64_MAX;
}

static Outcome cannot_compile(lua_State *L, CallInfo *ci) {
    give_up(running_routine(ci)->profile);
    return luaJ_not_compiled(L, ci);
}

// Such as "nbody.lua:20#3", for profilers and debuggers.
static void name_version(Version *version) {
    static _Atomic uint64_t serial;
    const Proto *p = version->profile->proto;
    char *chunk = version->chunk;
    chunk[0] = '?';
    if (p->source) luaO_chunkid(chunk, getstr(p->source), tsslen(p->source));
    // A chunk's name need not be UTF-8.
    for (char *c = chunk; *c; c++) {
        if (*c < ' ' || *c > '~') *c = '?';
    }
    snprintf(version->name, sizeof version->name, "%s:%d#%" PRIu64, chunk, p->linedefined, ++serial);
}

static Version *declare_version(Profile *profile) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_engine);
    Version *version = calloc(1, sizeof(Version));
    if (!version) return NULL;
    version->profile = profile;
    name_version(version);
    fettle_signature *signature = luaJ_code_signature();
    version->function = fettle_module_declare(module, version->name, signature);
    fettle_signature_free(signature);
    if (!version->function) {
        free(version);
        return NULL;
    }
    fettle_function_set_user_data(version->function, version);
    fettle_function_set_fallback(version->function, (fettle_code)cannot_compile);
    luaJ_count(VERSIONS);
    version->generation = profile->generation;
    const int doublings = profile->generation < MAX_PATIENCE ? profile->generation : MAX_PATIENCE;
    version->exits_left = (int64_t)luaJ_settings()->warm << doublings;
    version->older = profile->versions;
    return profile->versions = version;
}

static Code fail(Profile *profile) {
    luaJ_count(FAILURES);
    give_up(profile);
    return NULL;
}

Code luaJ_compile_function(Profile *profile) {
    profile->current = declare_version(profile);
    if (!profile->current) return fail(profile);
    return routine_of(profile->proto)->code = (Code)fettle_function_address(profile->current->function);
}

void luaJ_retire_version(Profile *profile) {
    routine_of(profile->proto)->code = luaJ_not_compiled;
    profile->current = NULL;
    profile->generation++;
    profile->warmup = luaJ_settings()->warm;
    for (int pc = 0; pc < profile->site_count; pc++) {
        Loop *loop = profile->sites[pc].loop;
        if (!loop) continue;
        loop->entry = NULL;
        loop->version = NULL;
        loop->visits = 0;
    }
}

static Code compile_entry(Version *version, int pc) {
    fettle_function **entries =
        (fettle_function **)realloc((void *)version->entries, (version->entry_count + 1) * sizeof *entries);
    if (!entries) return fail(version->profile);
    version->entries = entries;
    char name[sizeof version->name + 32];
    snprintf(name, sizeof name, "%s loop %d", version->name, pc);
    fettle_function *entry = fettle_function_define_entry(version->function, pc, name);
    if (!entry) return fail(version->profile);
    entries[version->entry_count++] = entry;
    fettle_function_set_user_data(entry, version);
    luaJ_count(LOOP_ENTRIES);
    if (fettle_function_compile(entry, FETTLE_TIER_FAST)) return (Code)fettle_function_address(entry);
    // The event has counted this failure.
    give_up(version->profile);
    return NULL;
}

Code luaJ_compile_loop(Profile *profile, int pc) {
    Loop *loop = profile->sites[pc].loop;
    Version *version = loop->version ? loop->version : profile->current;
    // To translate the whole function again would take quadratic time for a script that is a row of loops.
    if (!loop->version && version->has_body) {
        version = declare_version(profile);
        if (!version) return fail(profile);
        version->is_supplement = true;
    }
    return loop->entry = compile_entry(version, pc);
}

void luaJ_free_arena(Arena *arena) {
    for (Arena *next; arena; arena = next) {
        next = arena->next;
        free(arena);
    }
}

static void remove_function(fettle_function *function) {
    fettle_function_remove(function);
    fettle_function_free(function);
}

void luaJ_free_versions(Profile *profile) {
    if (profile->has_run_compiled) luaJ_count(FUNCTIONS_FREED);
    for (Version *version = profile->versions, *older; version; version = older) {
        older = version->older;
        for (int i = 0; i < version->entry_count; i++) remove_function(version->entries[i]);
        remove_function(version->function);
        free((void *)version->entries);
        free(version->exits);
        luaJ_free_arena(version->frames);
        luaJ_free_arena(version->exit_slots);
        free(version);
    }
}
