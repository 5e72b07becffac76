// Takes the place of lfunc.c, so that each prototype is a `Routine`.
#define LUA_CORE

#include "../jit.h"

static GCObject *new_object(lua_State *L, int tag, size_t size) {
    if (tag != LUA_VPROTO) return luaC_newobj(L, tag, size);
    Routine *routine = (Routine *)luaC_newobj(L, tag, sizeof(Routine));
    routine->fuel = 0;
    routine->code = luaJ_not_compiled;
    routine->profile = NULL;
    routine->has_run = false;
    return (GCObject *)routine;
}

static void free_prototype(lua_State *L, Proto *proto) {
    if (routine_of(proto)->profile) luaJ_release_profile(routine_of(proto)->profile);
    luaM_freemem(L, proto, sizeof(Routine));
}

#define luaC_newobj new_object
// lfunc.c frees nothing else with it.
#undef luaM_free
#define luaM_free free_prototype

#include <lfunc.c> // NOLINT(bugprone-suspicious-include)
