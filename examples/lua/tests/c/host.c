// A host that was written for stock Lua. It runs the scenario that its argument names.
//
// It is linked with `--wrap` for mmap and mprotect, so that it can play a system that denies executable memory.
#include <errno.h>
#include <fettle_lua.h>
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static atomic_bool denies_code;

void *__real_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset);
int __real_mprotect(void *address, size_t size, int protection);

static int is_denied(int protection) {
    if (!denies_code || !(protection & PROT_EXEC)) return 0;
    errno = EACCES;
    return 1;
}

void *__wrap_mmap(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    return is_denied(protection) ? MAP_FAILED : __real_mmap(address, size, protection, flags, file, offset);
}

void *__wrap_mmap64(void *address, size_t size, int protection, int flags, int file, off_t offset) {
    return __wrap_mmap(address, size, protection, flags, file, offset);
}

int __wrap_mprotect(void *address, size_t size, int protection) {
    return is_denied(protection) ? -1 : __real_mprotect(address, size, protection);
}

static const char SUM[] = "local function square(n) return n * n end "
                          "local sum = 0 for i = 1, 100000 do sum = sum + square(i) end return sum";

static lua_State *with_libraries(lua_State *L) {
    luaL_openlibs(L);
    return L;
}

static void run(lua_State *L, const char *source) {
    int status = luaL_loadstring(L, source);
    if (status == LUA_OK) status = lua_pcall(L, 0, 1, 0);
    printf("%d %s\n", status, lua_tostring(L, -1));
    lua_settop(L, 0);
}

static void *run_states(void *unused) {
    for (int i = 0; i < 3; i++) {
        lua_State *L = with_libraries(luaL_newstate());
        run(L, SUM);
        run(L, "local function deep(n) return n == 0 and 0 or 1 + deep(n - 1) end return deep(100000)");
        lua_close(L);
    }
    return unused;
}

// Lua's own recursion needs no C stack, so hosts give its threads little.
static void threads(void) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, (size_t)256 << 10);
    pthread_t all[4];
    for (int i = 0; i < 4; i++) pthread_create(&all[i], &small, run_states, NULL);
    for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
}

static void *allocate_within_limit(void *used, void *block, size_t old_size, size_t size) {
    size_t after = *(size_t *)used - (block ? old_size : 0) + size;
    if (after > 1 << 20) return NULL;
    *(size_t *)used = after;
    if (size > 0) return realloc(block, size);
    free(block);
    return NULL;
}

static void memory_limit(void) {
    size_t used = 0;
    lua_State *L = with_libraries(lua_newstate(allocate_within_limit, &used));
    run(L, "local list while true do list = { list, function() return list end } end");
    run(L, "local function deep() return 1 + deep() end return deep()");
    run(L, SUM);
    lua_close(L);
    printf("%zu bytes are left\n", used);
}

static void yield_from_hook(lua_State *L, lua_Debug *event) {
    (void)event;
    lua_yield(L, 0);
}

// A scheduler that preempts a coroutine, in a function that is already hot.
static void preemption(void) {
    lua_State *L = with_libraries(luaL_newstate());
    luaL_loadstring(L, SUM);
    lua_pushvalue(L, 1);
    lua_call(L, 0, 0);
    lua_State *thread = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, thread, 1);
    lua_sethook(thread, yield_from_hook, LUA_MASKCOUNT, 1001);
    int slices = 0, results;
    while (lua_resume(thread, L, 0, &results) == LUA_YIELD) {
        if (++slices == 100) lua_sethook(thread, NULL, 0, 0);
    }
    printf("%d %s\n", slices, lua_tostring(thread, -1));
    lua_close(L);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    denies_code = strcmp(argv[1], "denied") == 0;
    if (strcmp(argv[1], "threads") == 0) threads();
    else if (strcmp(argv[1], "limit") == 0) memory_limit();
    else if (strcmp(argv[1], "preemption") == 0) preemption();
    else run_states(NULL);
    fettle_lua_print_statistics(stderr);
    return 0;
}
