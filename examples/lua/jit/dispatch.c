// Moves calls between the interpreter and compiled code.
//
// Compiled code never runs the interpreter below itself. When a callee cannot go on, its compiled callers return
// too, and the interpreter takes over all their frames. So recursion needs no more C stack than a fixed budget.
#include "jit.h"

// The compiler needs C stack of its own, which a host may not have left near Lua's limit.
#define MAX_C_CALLS_TO_COMPILE 100
#define ENTRY_PATIENCE 4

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

// Gives the code for a frame that is at the start of its function or of a loop, if it is time to have some.
// Otherwise says whether the frame is to record.
static Code code_at(lua_State *L, Routine *routine, int pc, bool *records) {
    Profile *profile = routine->profile;
    Loop *loop = profile->sites[pc].loop;
    if (profile->current && (pc == 0 || loop->entry)) return pc == 0 ? routine->code : loop->entry;
    const int warm = luaJ_settings()->warm;
    if (pc > 0 && loop->visits < INT_MAX) loop->visits++;
    *records = profile->warmup > 0 || (pc > 0 && loop->visits <= warm);
    if (profile->warmup > 0) profile->warmup--;
    if (*records || getCcalls(L) > MAX_C_CALLS_TO_COMPILE) return NULL;
    if (!profile->current && !luaJ_compile_function(profile)) return NULL;
    if (pc == 0) return routine->code;
    // A loop that is only passed through after an exit or a yield does not earn an entry at once.
    return loop->visits > ENTRY_PATIENCE * warm ? luaJ_compile_loop(profile, pc) : NULL;
}

Outcome luaJ_attend(lua_State *L, CallInfo *ci) {
    Routine *routine = running_routine(ci);
    const int pc = (int)(ci->u.l.savedpc - routine->proto.code);

    const bool is_first_run = !routine->has_run;
    if (is_first_run) luaJ_count(FUNCTIONS_RUN);
    routine->has_run = true;
    if (!routine->profile && !warm_up(L, routine, is_first_run)) {
        ci->u.l.trap = 0;
        return EXITED;
    }

    if (pc == 0 || routine->profile->sites[pc].loop) {
        bool records = false;
        const Code code = code_at(L, routine, pc, &records);
        if (code) return run(L, ci, code);
        ci->callstatus = records ? ci->callstatus | CIST_RECORDING : ci->callstatus & ~CIST_RECORDING;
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
