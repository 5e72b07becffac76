// Calls and returns.
//
// A Lua function is inlined if all that it has done so far needs none of Lua's routines. Nothing can then see that
// its frame is missing, and an exit makes it. Other calls set up the frame in line and go straight to the callee's
// code.
#include "ir.h"

#define MAX_INLINED_DEPTH 4
// In instructions.
#define MAX_CALLEE_SIZE 120
#define MAX_INLINED_SIZE 600

// --- Inlining ---------------------------------------------------------------------------------------------------

// This spares a pass for most of the callees that would be refused.
static bool has_needed_lua(const Profile *callee) {
    for (int pc = 0; pc < callee->site_count; pc++) {
        const Feedback *seen = &callee->sites[pc].feedback;
        const OpCode op = GET_OPCODE(callee->proto->code[pc]);
        const bool allocates = op == OP_NEWTABLE || op == OP_CONCAT || op == OP_CLOSURE;
        if (seen->has_run && (allocates || seen->needs_slow_path)) return true;
    }
    return false;
}

static bool fits_in_line(const Translator *t, const Profile *callee, int func) {
    const Proto *p = callee->proto;
    int depth = 0;
    for (const Frame *frame = t->frame; frame; frame = frame->caller, depth++) {
        if (frame->profile == callee) return false;
    }
    return depth <= MAX_INLINED_DEPTH && !p->is_vararg && callee->sites[0].feedback.has_run &&
           p->sizecode <= MAX_CALLEE_SIZE && t->inlined_size + p->sizecode <= MAX_INLINED_SIZE &&
           func + 1 + p->maxstacksize <= MAX_SLOTS && !has_needed_lua(callee);
}

// The same in every pass. Null if the callee cannot be inlined here.
static Frame *inlined_frame(Translator *t, Profile *callee, const Call *call) {
    for (Frame *frame = t->frames; frame; frame = frame->next) {
        if (frame->caller == t->frame && frame->call_pc == t->pc && frame->profile == callee) {
            return frame->is_refused ? NULL : frame;
        }
    }
    if (!fits_in_line(t, callee, call->func)) return NULL;
    t->inlined_size += callee->site_count;
    return luaJ_new_frame(
        t,
        (Frame){.profile = callee, .caller = t->frame, .call_pc = t->pc, .func = call->func, .wanted = call->wanted});
}

// Lua's own condition, so that the stack grows and overflows at the same calls.
static fettle_value has_stack_for(Translator *t, const Call *call, fettle_value frame_size) {
    const fettle_value top = luaJ_slot_address(t, call->func + 1 + call->argument_count);
    return COMPARE(ULT, element(t, top, frame_size, sizeof(StackValue)), LOAD(THREAD, t->L, lua_State, stack_last.p));
}

static void inline_call(Translator *t, Frame *frame, const Call *call) {
    const Proto *p = frame->profile->proto;
    luaJ_require(t, has_stack_for(t, call, I64(p->maxstacksize)));
    for (int n = 0; call->copies_values && n < 3; n++) luaJ_write_slot(t, call->func + n, call->values[n]);
    for (int n = call->argument_count; n < p->numparams; n++)
        luaJ_write_slot(t, call->func + 1 + n, luaJ_typed(NIL, I64(0)));
    luaJ_forget_from(t, call->func + 1 + p->numparams);
    const Bailout bailout = t->bailout;
    luaJ_translate_frame(t, frame);
    if (is_reachable(t)) fettle_build_unreachable(t->builder);
    t->frame = frame->caller;
    t->pc = frame->call_pc;
    t->bailout = bailout;
}

// The constants of a prototype may be swept before it is.
static bool is_collected(const Profile *profile) {
    return !profile->proto || isdead(profile->global, profile->proto);
}

// Inlines the callees that it can, and gives whether those are all that have come.
static bool inline_all_callees(Translator *t, Call *call) {
    const Targets *targets = &feedback(t)->targets;
    if (call->values[0].expected != KIND(LUA_FUNCTION) || targets->had_others || feedback(t)->needs_slow_path)
        return false;
    bool has_all = targets->callees[0] != NULL;
    for (int n = 0; n < MAX_CALLEES && targets->callees[n]; n++) {
        if (is_collected(targets->callees[n])) continue;
        Frame *frame = inlined_frame(t, targets->callees[n], call);
        has_all &= frame != NULL;
        if (!frame) continue;
        const fettle_value p = LOAD(OBJECTS, luaJ_narrow(t, &call->values[0], LUA_FUNCTION), LClosure, p);
        const State state = t->state;
        const fettle_block other = new_block(t);
        leave_unless(t, COMPARE(EQ, LOAD(OBJECTS, p, Routine, profile), ADDRESS(frame->profile)), other);
        inline_call(t, frame, call);
        if (frame->is_refused) t->inlined_size -= frame->profile->site_count;
        has_all &= !frame->is_refused;
        switch_to(t, other);
        t->state = state;
    }
    return has_all;
}

void luaJ_deliver(Translator *t, int func, int wanted, const LuaValue *results, int count) {
    const int delivered = wanted == LUA_MULTRET ? count : wanted;
    for (int n = 0; n < delivered; n++) luaJ_write_slot(t, func + n, n < count ? results[n] : luaJ_typed(NIL, I64(0)));
    luaJ_forget_from(t, func + delivered);
    if (wanted != LUA_MULTRET) return;
    t->state.top = func + count;
    STORE(THREAD, t->L, lua_State, top.p, luaJ_slot_address(t, t->state.top));
}

// --- Real calls -------------------------------------------------------------------------------------------------

static Call decode_call(Translator *t, Instruction i) {
    const int a = slot_of(t, GETARG_A(i));
    Call call = {.func = a, .argument_count = GETARG_B(i) - 1, .wanted = GETARG_C(i) - 1};
    if (GET_OPCODE(i) == OP_TFORCALL) call = (Call){a + 4, 2, GETARG_C(i), .copies_values = true};
    else if (GETARG_B(i) == 0 && t->state.top >= 0) call.argument_count = t->state.top - a - 1;
    if (GET_OPCODE(i) == OP_TAILCALL) call.wanted = LUA_MULTRET;
    for (int n = 0; n < 3 && (n == 0 || n <= call.argument_count); n++) call.values[n] = luaJ_read_after_a(t, i, n);
    return call;
}

// As `luaD_precall` does for a Lua function that needs nothing allocated. Gives the callee's outcome.
static fettle_value call_directly(Translator *t, const Call *call, fettle_block otherwise) {
    const fettle_value func = luaJ_slot_address(t, call->func), ci = LOAD(THREAD, t->ci, CallInfo, next);
    leave_unless(t, luaJ_has_tag(t, &call->values[0], LUA_FUNCTION), otherwise);
    const fettle_value p = LOAD(OBJECTS, luaJ_bits(t, &call->values[0]), LClosure, p);
    const fettle_value frame_size = widen(t, LOAD(OBJECTS, p, Proto, maxstacksize));
    leave_unless(t, has_stack_for(t, call, frame_size), otherwise);
    leave_if(t, COMPARE(UGT, LOAD(OBJECTS, p, Proto, numparams), I8(call->argument_count)), otherwise);
    leave_unless(t, ci, otherwise);
    leave_if(t, EMIT(stack_exhausted, offsetof(CallInfo, NATIVE_LIMIT)), otherwise);
    STORE(THREAD, ci, CallInfo, func.p, func);
    STORE(THREAD, ci, CallInfo, top.p,
          element(t, luaJ_slot_address(t, call->func + 1), frame_size, sizeof(StackValue)));
    STORE(THREAD, ci, CallInfo, nresults, EMIT(int, FETTLE_I16, call->wanted));
    STORE(THREAD, ci, CallInfo, callstatus, EMIT(int, FETTLE_I16, 0));
    STORE(THREAD, ci, CallInfo, NATIVE_LIMIT, LOAD(THREAD, t->ci, CallInfo, NATIVE_LIMIT));
    STORE(THREAD, t->L, lua_State, ci, ci);
    return CALL(FETTLE_I32, LOAD(OBJECTS, p, Routine, code), t->L, ci);
}

void luaJ_call_any(Translator *t) {
    const Call call = decode_call(t, proto(t)->code[t->pc]);
    luaJ_before_lua(t);
    const fettle_block general = new_block(t), ended = new_block(t), returned = new_block(t);
    const fettle_value outcome = parameter(t, ended, FETTLE_I32);
    if (call.argument_count >= 0) {
        STORE(THREAD, t->L, lua_State, top.p, luaJ_slot_address(t, call.func + 1 + call.argument_count));
    }
    if (call.argument_count >= 0 && may_be(&call.values[0], KIND(LUA_FUNCTION))) {
        if (call.values[0].expected == KIND(LUA_FUNCTION)) fettle_builder_set_cold(t->builder, general);
        const fettle_value direct = call_directly(t, &call, general);
        const fettle_block unfinished = cold_block(t);
        EMIT(branch, direct, unfinished, returned);
        switch_to(t, unfinished);
        EMIT(jump, passing(t, ended, CALL(FETTLE_I32, ADDRESS(luaJ_finish_call), t->L, direct)));
    } else {
        EMIT(jump, general);
    }
    switch_to(t, general);
    EMIT(jump, passing(t, ended,
                       CALL(FETTLE_I32, ADDRESS(luaJ_call), t->L, luaJ_slot_address(t, call.func), I32(call.wanted))));
    switch_to(t, ended);
    const fettle_block abandoned = cold_block(t);
    EMIT(branch, outcome, abandoned, returned);
    switch_to(t, abandoned);
    end_with(t, outcome);
    switch_to(t, returned);
    luaJ_after_lua(t, call.func);
}

void luaJ_translate_call(Translator *t, Instruction i) {
    Call call = decode_call(t, i);
    if (call.argument_count >= 0 && luaJ_translate_library_call(t, &call)) return;
    // A tail call replaces its caller's frame, so an exit could not make the frames that Lua would have.
    const bool may_inline = call.argument_count >= 0 && GET_OPCODE(i) != OP_TAILCALL;
    if (may_inline && inline_all_callees(t, &call)) EMIT(jump, luaJ_bailout(t));
    else luaJ_take_slow_path(t);
}

// --- Returns ----------------------------------------------------------------------------------------------------

static void pad_results(StkId results, int count, int wanted) {
    for (; count < wanted; count++) setnilvalue(s2v(results + count));
}

static void return_to_caller(Translator *t, const LuaValue *results, int count) {
    luaJ_deliver(t, 0, count, results, count);
    for (int slot = 0; slot < count; slot++) luaJ_flush_slot(t, slot);
    const fettle_value wanted = EMIT(sext, FETTLE_I64, LOAD(THREAD, t->ci, CallInfo, nresults));
    const fettle_value func = luaJ_slot_address(t, 0);
    const fettle_value delivered = EMIT(select, COMPARE(SLT, wanted, I64(0)), I64(count), wanted);
    STORE(THREAD, t->L, lua_State, top.p, element(t, func, delivered, sizeof(StackValue)));
    STORE(THREAD, t->L, lua_State, ci, LOAD(THREAD, t->ci, CallInfo, previous));
    const fettle_block after = if_rarely(t, COMPARE(SGT, wanted, I64(count)));
    CALL(0, ADDRESS(pad_results), func, I32(count), EMIT(trunc, FETTLE_I32, wanted));
    continue_in(t, after);
    end_with(t, I32(RETURNED));
}

void luaJ_translate_return(Translator *t, Instruction i) {
    enum { MAX_RESULTS = 8 };
    const int first = slot_of(t, GETARG_A(i));
    const bool is_general = GET_OPCODE(i) == OP_RETURN;
    const int count = !is_general ? GET_OPCODE(i) == OP_RETURN1 : GETARG_B(i) ? GETARG_B(i) - 1 : t->state.top - first;
    Frame *frame = t->frame;
    // An open list must end within the frame that takes it.
    const bool overflows =
        frame->caller && frame->wanted == LUA_MULTRET && frame->func + count > slot_count(frame->caller);
    if (is_general && (count < 0 || count > MAX_RESULTS || overflows || proto(t)->is_vararg)) {
        luaJ_take_slow_path(t);
        return;
    }
    if (is_general && GETARG_k(i)) luaJ_require_nothing_to_close(t, slot_of(t, 0));
    LuaValue results[MAX_RESULTS] = {0};
    for (int n = 0; n < count; n++) results[n] = luaJ_read_slot(t, first + n, 0);
    if (!frame->caller) {
        return_to_caller(t, results, count);
        return;
    }
    luaJ_deliver(t, frame->func, frame->wanted, results, count);
    t->frame = frame->caller;
    luaJ_jump(t, frame->call_pc + 1);
    t->frame = frame;
}
