// Records what instructions meet. It repeats their lookups, and calls no metamethod.
#include <string.h>

#include "operands.h"

static Kinds kind_of(const TValue *value) {
    return ttisnil(value) ? KIND(LUA_VNIL) : KIND(rawtt(value));
}

static void note_position(Position *position, const Table *table, const TValue *slot) {
    const Position seen = {POSITION_FIXED, (int)(nodefromval(slot) - table->node), table->lsizenode};
    if (position->state == POSITION_UNSEEN) *position = seen;
    if (position->index != seen.index || position->log_size != seen.log_size) position->state = POSITION_VARIES;
}

static const TValue *look_up(Access *access, Table *table, const TValue *key) {
    if (ttisinteger(key) && l_castS2U(ivalue(key)) - 1 >= table->alimit) access->was_outside_array = true;
    const TValue *slot = luaH_get(table, key);
    if (ttisshrstring(key) && !isempty(slot)) note_position(&access->key, table, slot);
    return slot;
}

static const TValue *metamethod(lua_State *L, Table *metatable, TMS event) {
    return metatable ? luaH_getshortstr(metatable, G(L)->tmname[event]) : &G(L)->nilvalue;
}

static void observe_get(lua_State *L, Feedback *feedback, const TValue *object, const TValue *key) {
    Access *access = &feedback->access;
    if (ttisstring(object)) {
        Table *metatable = G(L)->mt[LUA_TSTRING];
        object = metamethod(L, metatable, TM_INDEX);
        if (ttistable(object)) note_position(&access->index, metatable, object);
    }
    for (int depth = 0; depth < MAX_INHERITANCE && ttistable(object); depth++) {
        Table *table = hvalue(object);
        const TValue *slot = look_up(access, table, key);
        if (!isempty(slot)) {
            access->depths |= 1U << depth;
            feedback->value |= kind_of(slot);
            return;
        }
        object = metamethod(L, table->metatable, TM_INDEX);
        if (ttisnil(object)) {
            access->was_absent = true;
            feedback->value |= KIND(LUA_VNIL);
            return;
        }
        if (depth == 0) note_position(&access->index, table->metatable, object);
    }
    feedback->needs_slow_path = true;
}

static void observe_set(lua_State *L, Feedback *feedback, const TValue *object, const TValue *key) {
    if (!ttistable(object)) return;
    const TValue *slot = look_up(&feedback->access, hvalue(object), key);
    feedback->value |= kind_of(slot);
    if (!isempty(slot)) return;
    feedback->access.was_absent = true;
    if (isabstkey(slot) || !ttisnil(metamethod(L, hvalue(object)->metatable, TM_NEWINDEX))) {
        feedback->needs_slow_path = true;
    }
}

static void observe_callee(lua_State *L, Targets *targets, const TValue *function) {
    if (ttislcf(function) && (!targets->c_function || targets->c_function == fvalue(function))) {
        targets->c_function = fvalue(function);
        return;
    }
    for (int i = 0; i < MAX_CALLEES && ttisLclosure(function); i++) {
        // What warm code calls is warm too: it may be inlined, and compiled callers stop at an interpreted callee.
        Profile *callee = luaJ_profile(L, routine_of(clLvalue(function)->p));
        if (!callee) break;
        if (!targets->callees[i]) {
            targets->callees[i] = callee;
            callee->references++;
        }
        if (targets->callees[i] == callee) return;
    }
    targets->had_others = true;
}

static bool has_metamethod(lua_State *L, const TValue *value, TMS event) {
    return ttistable(value) && !ttisnil(metamethod(L, hvalue(value)->metatable, event));
}

static bool has_something_to_close(lua_State *L, StkId level) {
    return L->tbclist.p >= level || (L->openupval && uplevel(L->openupval) >= level);
}

static void observe_operands(Feedback *feedback, const Proto *p, StkId base, Instruction i) {
    const OpCode op = GET_OPCODE(i);
    const bool is_run = op == OP_CALL || op == OP_TAILCALL || (op >= OP_FORLOOP && op <= OP_TFORLOOP);
    const int a = GETARG_A(i);
    const int registers[] = {a, is_run ? a + 1 : getarg(i, POS_B, SIZE_B), is_run ? a + 2 : getarg(i, POS_C, SIZE_C)};
    for (int n = 0; n < 3; n++) {
        // A field that is no register gives the kinds of some other value, which nobody asks for.
        if (registers[n] < p->maxstacksize) feedback->operands[n] |= kind_of(s2v(base + registers[n]));
    }
}

static void observe_effect(lua_State *L, CallInfo *ci, Feedback *feedback, Instruction i) {
    TValue integer;
    switch (GET_OPCODE(i)) {
    case OP_GETUPVAL: feedback->value |= kind_of(UPVALUE(B)); break;
    case OP_GETTABUP:
        feedback->needs_slow_path |= !ttistable(UPVALUE(B));
        observe_get(L, feedback, UPVALUE(B), K(C));
        break;
    case OP_GETTABLE: observe_get(L, feedback, R(B), R(C)); break;
    case OP_GETFIELD: observe_get(L, feedback, R(B), K(C)); break;
    case OP_SELF: observe_get(L, feedback, R(B), RKC); break;
    case OP_GETI:
        setivalue(&integer, GETARG_C(i));
        observe_get(L, feedback, R(B), &integer);
        break;
    case OP_SETTABUP:
        feedback->needs_slow_path |= !ttistable(UPVALUE(A));
        observe_set(L, feedback, UPVALUE(A), K(B));
        break;
    case OP_SETTABLE: observe_set(L, feedback, R(A), R(B)); break;
    case OP_SETFIELD: observe_set(L, feedback, R(A), K(B)); break;
    case OP_SETI:
        setivalue(&integer, GETARG_B(i));
        observe_set(L, feedback, R(A), &integer);
        break;
    case OP_LEN: feedback->needs_slow_path |= has_metamethod(L, R(B), TM_LEN); break;
    case OP_EQ: feedback->needs_slow_path |= has_metamethod(L, R(A), TM_EQ) || has_metamethod(L, R(B), TM_EQ); break;
    case OP_CLOSE: feedback->needs_slow_path |= has_something_to_close(L, RA); break;
    case OP_RETURN: feedback->needs_slow_path |= has_something_to_close(L, BASE); break;
    case OP_TFORPREP: feedback->needs_slow_path |= !ttisnil(s2v(RA + 3)); break;
    case OP_CALL:
    case OP_TAILCALL:
    case OP_TFORCALL: observe_callee(L, &feedback->targets, R(A)); break;
    default: break;
    }
}

static void observe_site(lua_State *L, CallInfo *ci, Profile *profile, int pc) {
    Site *site = &profile->sites[pc];
    const Instruction i = profile->proto->code[pc];
    unsigned char before[sizeof(Feedback)];
    memcpy(before, &site->feedback, sizeof before);
    site->feedback.has_run = true;
    observe_operands(&site->feedback, profile->proto, ci->func.p + 1, i);
    observe_effect(L, ci, &site->feedback, i);
    if (memcmp(before, (const unsigned char *)&site->feedback, sizeof before) != 0) site->revision++;
}

void luaJ_observe(lua_State *L, CallInfo *ci, int pc) {
    Profile *profile = running_routine(ci)->profile;
    const Site *site = &profile->sites[pc];
    for (int index = 0; site->loop && index < site->local_count; index++) {
        site->loop->locals[index] |= kind_of(s2v(ci->func.p + 1 + index));
    }
    observe_site(L, ci, profile, pc);
    // The interpreter goes on to the first call of the iterator without a pause.
    if (GET_OPCODE(profile->proto->code[pc]) == OP_TFORPREP) {
        observe_site(L, ci, profile, luaJ_next_pc(profile->proto, pc));
    }
}
