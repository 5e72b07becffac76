// Moves calls between the interpreter and compiled code.
//
// Compiled code never runs the interpreter below itself. When a callee cannot go on, its compiled callers return
// too, and the interpreter takes over all their frames. So recursion needs no more C stack than a fixed budget.
#include "jit.h"

// Lua lets C calls nest 200 deep, and each level has a budget of its own, so only the first few are generous.
static intptr_t native_stack_budget(const lua_State *L) {
    return getCcalls(L) < 8 ? 8192 : 512;
}

static intptr_t native_stack_pointer(void) {
    return (intptr_t)__builtin_frame_address(0);
}

static Outcome run(lua_State *L, CallInfo *ci, Code code) {
    ci->callstatus &= ~(CIST_RECORDING | CIST_LOCALS_EDITED);
    ci->NATIVE_LIMIT = native_stack_pointer() - native_stack_budget(L);
    return code(L, ci);
}

static Outcome interpret(lua_State *L, CallInfo *ci, int pc) {
    ci->u.l.trap = (ci->callstatus & CIST_RECORDING) != 0;
    if (ci->u.l.trap) luaJ_observe(L, ci, pc);
    return EXITED;
}

// Gives whether the function now has a profile.
static bool warm_up(lua_State *L, Routine *routine, bool is_first_run) {
    const Settings *settings = luaJ_settings();
    if (settings->mode == FETTLE_LUA_ON && is_first_run) {
        routine->fuel = settings->hot;
        return false;
    }
    routine->fuel = INT64_MAX;
    return settings->mode != FETTLE_LUA_OFF && luaJ_profile(L, routine);
}

// The code for a frame that is at the start of its function or of a loop, if it is time to have some.
static Code code_at(Routine *routine, int pc) {
    Profile *profile = routine->profile;
    if (!profile->current && (profile->warmup-- > 0 || !luaJ_start_version(profile))) return NULL;
    return pc == 0 ? routine->code : luaJ_enter_loop(profile, pc);
}

Outcome luaJ_attend(lua_State *L, CallInfo *ci) {
    Routine *routine = running_routine(ci);
    const int pc = (int)(ci->u.l.savedpc - routine->proto.code);
    // A tail call leaves the bit of the function before.
    if (pc == 0) ci->callstatus &= ~CIST_RECORDING;
    const bool is_first_run = !routine->has_run;
    if (is_first_run) luaJ_count(FUNCTIONS_RUN);
    routine->has_run = true;
    if (!routine->profile && !warm_up(L, routine, is_first_run)) {
        ci->u.l.trap = 0;
        return EXITED;
    }

    if (pc == 0 || routine->profile->sites[pc].loop) {
        const Code code = code_at(routine, pc);
        if (code) return run(L, ci, code);
        ci->callstatus |= CIST_RECORDING;
    }
    return interpret(L, ci, pc);
}

Outcome luaJ_not_compiled(lua_State *L, CallInfo *ci) {
    (void)L;
    ci->u.l.savedpc = running_routine(ci)->proto.code;
    return CALLED;
}

Outcome luaJ_finish_call(lua_State *L, Outcome outcome) {
    while (outcome == TAIL_CALLED) outcome = running_routine(L->ci)->code(L, L->ci);
    return outcome;
}

Outcome luaJ_call(lua_State *L, StkId func, int wanted) {
    CallInfo *callee = luaD_precall(L, func, wanted);
    if (!callee) return RETURNED;
    callee->NATIVE_LIMIT = callee->previous->NATIVE_LIMIT;
    if (native_stack_pointer() < callee->NATIVE_LIMIT) return CALLED;
    return luaJ_finish_call(L, running_routine(callee)->code(L, callee));
}

// Lua sets a frame's trap when it gets a hook, and also when the stack has only moved.
bool luaJ_must_exit(lua_State *L, CallInfo *ci, const Instruction *pc) {
    ci->u.l.trap = 0;
    if (!L->hookmask && !(ci->callstatus & CIST_LOCALS_EDITED)) return false;
    ci->u.l.savedpc = pc;
    return true;
}
