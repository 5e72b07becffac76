// Handles a side exit: makes the Lua stack what the interpreter would have left, and learns from the surprise.
#include "jit.h"

// After so many exits that taught nothing, as for a division by zero, an instruction gets a slow path.
#define UNEXPLAINED_EXITS 16

static void write_slots(StkId func, const Exit *exit, const uint64_t *bits) {
    for (int i = 0; i < exit->saved_count; i++) {
        TValue *slot = s2v(func + exit->saved[i].slot);
        val_(slot).i = l_castU2S(bits[i]);
        settt_(slot, exit->saved[i].tag);
    }
}

static CallInfo *next_call_info(lua_State *L, StkId top) {
    if (L->ci->next) return L->ci->next;
    // An emergency collection must see the inlined frames' values. It does not move the stack.
    StkId old_top = L->top.p;
    if (top > old_top) L->top.p = top;
    CallInfo *ci = luaE_extendCI(L, 1);
    L->top.p = old_top;
    return ci;
}

// Gives each inlined call the frame that it would have had, and makes the innermost the current one.
static void restore_frames(lua_State *L, StkId func, const Frame *frame, int pc, StkId inner_top) {
    const Proto *p = frame->profile->proto;
    if (frame->caller) {
        StkId top = func + frame->func + 1 + p->maxstacksize;
        if (top > inner_top) inner_top = top;
        restore_frames(L, func, frame->caller, frame->call_pc + 1, inner_top);
        CallInfo *ci = next_call_info(L, inner_top);
        ci->func.p = func + frame->func;
        ci->top.p = top;
        ci->nresults = (short)frame->wanted;
        ci->callstatus = 0;
        L->ci = ci;
    }
    L->ci->u.l.savedpc = p->code + pc;
    L->ci->u.l.trap = 1;
    L->ci->callstatus |= CIST_RECORDING;
}

static void learn(lua_State *L, Version *version, const Exit *exit, uint64_t count) {
    luaJ_count(EXITS);
    luaJ_observe(L, L->ci, exit->pc);
    Site *site = &exit->frame->profile->sites[exit->pc];
    if (exit->is_instructions_own && site->revision == exit->revision && count >= UNEXPLAINED_EXITS) {
        site->feedback.needs_slow_path = true;
    }
    if (--version->exits_left == 0 && version->generation == version->profile->generation)
        luaJ_retire_version(version->profile);
}

bool luaJ_take_exit(void *unused, const fettle_function *function, const fettle_taken_exit *taken) {
    (void)unused;
    Version *version = fettle_function_user_data(function);
    const Exit *exit = &version->exits[taken->id];
    lua_State *L = (lua_State *)taken->values[0];
    StkId func = L->ci->func.p;
    write_slots(func, exit, taken->values + 1);
    restore_frames(L, func, exit->frame, exit->pc, L->ci->top.p);
    if (!L->hookmask) learn(L, version, exit, taken->count);
    taken->results[0] = EXITED;
    return true;
}
