// Slow paths: whole instructions, done by Lua's own routines on the Lua stack.
//
// `savedpc` and `top` are what the interpreter would have set, because error messages, the collector, and the
// code that finishes an instruction after a yield all go by them.
#define LUA_CORE

#include "operands.h"

static void protect_frame(lua_State *L, const CallInfo *ci) {
    L->top.p = ci->top.p;
}

// --- Tables -----------------------------------------------------------------------------------------------------

static void get(lua_State *L, const TValue *object, TValue *key, StkId result) {
    const TValue *slot;
    if (luaV_fastget(L, object, key, slot, luaH_get)) {
        setobj2s(L, result, slot);
    } else {
        luaV_finishget(L, object, key, result, slot);
    }
}

static void set(lua_State *L, const TValue *object, TValue *key, TValue *value) {
    const TValue *slot;
    if (luaV_fastget(L, object, key, slot, luaH_get)) {
        luaV_finishfastset(L, object, slot, value);
    } else {
        luaV_finishset(L, object, key, value, slot);
    }
}

static int access_table(lua_State *L, CallInfo *ci, Instruction i) {
    protect_frame(L, ci);
    TValue integer;
    switch (GET_OPCODE(i)) {
    case OP_GETTABUP: get(L, UPVALUE(B), K(C), RA); break;
    case OP_GETTABLE: get(L, R(B), R(C), RA); break;
    case OP_GETFIELD: get(L, R(B), K(C), RA); break;
    case OP_GETI:
        setivalue(&integer, GETARG_C(i));
        get(L, R(B), &integer, RA);
        break;
    case OP_SELF:
        setobj2s(L, RA + 1, R(B));
        get(L, R(B), RKC, RA);
        break;
    case OP_SETTABUP: set(L, UPVALUE(A), K(B), RKC); break;
    case OP_SETTABLE: set(L, R(A), R(B), RKC); break;
    case OP_SETFIELD: set(L, R(A), K(B), RKC); break;
    default:
        setivalue(&integer, GETARG_B(i));
        set(L, R(A), &integer, RKC);
        break;
    }
    return false;
}

static unsigned int extended_c(const CallInfo *ci, Instruction i) {
    return GETARG_C(i) + (GETARG_k(i) ? GETARG_Ax(*ci->u.l.savedpc) * (MAXARG_C + 1) : 0);
}

static int new_table(lua_State *L, CallInfo *ci, Instruction i) {
    const unsigned int array_size = extended_c(ci, i), hash_size = GETARG_B(i) ? 1U << (GETARG_B(i) - 1) : 0;
    ci->u.l.savedpc++;
    StkId ra = RA;
    L->top.p = ra + 1;
    Table *table = luaH_new(L);
    sethvalue2s(L, ra, table);
    if (array_size || hash_size) luaH_resize(L, table, array_size, hash_size);
    luaC_checkGC(L);
    return false;
}

static int set_list(lua_State *L, CallInfo *ci, Instruction i) {
    StkId ra = RA;
    const unsigned int first = extended_c(ci, i), count = GETARG_B(i) ? GETARG_B(i) : L->top.p - ra - 1;
    if (GETARG_B(i)) protect_frame(L, ci);
    Table *table = hvalue(s2v(ra));
    if (first + count > luaH_realasize(table)) luaH_resizearray(L, table, first + count);
    for (unsigned int n = 0; n < count; n++) {
        setobj2t(L, &table->array[first + n], s2v(ra + 1 + n));
        luaC_barrierback(L, obj2gco(table), s2v(ra + 1 + n));
    }
    return false;
}

// --- Operators --------------------------------------------------------------------------------------------------

static const TValue *operand(const CallInfo *ci, const Operand *operand) {
    return operand->index < 0 ? &operand->constant : s2v(BASE + operand->index);
}

static int binary(lua_State *L, CallInfo *ci, Instruction i) {
    protect_frame(L, ci);
    const Proto *p = ci_func(ci)->p;
    const Arithmetic arithmetic = luaJ_decode_binary(p, pcRel(ci->u.l.savedpc, p));
    StkId result = RA;
    const TValue *left = operand(ci, &arithmetic.left), *right = operand(ci, &arithmetic.right);
    if (luaO_rawarith(L, arithmetic.operation, left, right, s2v(result))) return false;
    i = *ci->u.l.savedpc++;
    const TMS event = GETARG_C(i);
    switch (GET_OPCODE(i)) {
    case OP_MMBIN: luaT_trybinTM(L, R(A), R(B), result, event); break;
    case OP_MMBINI: luaT_trybiniTM(L, R(A), GETARG_sB(i), GETARG_k(i), result, event); break;
    default: luaT_trybinassocTM(L, R(A), K(B), GETARG_k(i), result, event); break;
    }
    return false;
}

static int unary(lua_State *L, CallInfo *ci, Instruction i) {
    protect_frame(L, ci);
    if (GET_OPCODE(i) == OP_LEN) luaV_objlen(L, RA, R(B));
    else luaO_arith(L, GET_OPCODE(i) == OP_UNM ? LUA_OPUNM : LUA_OPBNOT, R(B), R(B), RA);
    return false;
}

static int concatenate(lua_State *L, CallInfo *ci, Instruction i) {
    L->top.p = RA + GETARG_B(i);
    luaV_concat(L, GETARG_B(i));
    luaC_checkGC(L);
    return false;
}

static bool holds(lua_State *L, const CallInfo *ci, Instruction i) {
    TValue immediate;
    if (GETARG_C(i)) {
        setfltvalue(&immediate, GETARG_sB(i));
    } else {
        setivalue(&immediate, GETARG_sB(i));
    }
    switch (GET_OPCODE(i)) {
    case OP_EQ: return luaV_equalobj(L, R(A), R(B));
    case OP_EQK: return luaV_rawequalobj(R(A), K(B));
    case OP_EQI: return luaV_rawequalobj(R(A), &immediate);
    case OP_LT: return luaV_lessthan(L, R(A), R(B));
    case OP_LE: return luaV_lessequal(L, R(A), R(B));
    case OP_LTI: return luaV_lessthan(L, R(A), &immediate);
    case OP_LEI: return luaV_lessequal(L, R(A), &immediate);
    case OP_GTI: return luaV_lessthan(L, &immediate, R(A));
    default: return luaV_lessequal(L, &immediate, R(A));
    }
}

static int compare(lua_State *L, CallInfo *ci, Instruction i) {
    protect_frame(L, ci);
    return holds(L, ci, i) == GETARG_k(i);
}

// --- Scopes and loops -------------------------------------------------------------------------------------------

static int close_scope(lua_State *L, CallInfo *ci, Instruction i) {
    protect_frame(L, ci);
    luaF_close(L, RA, LUA_OK, 1);
    return false;
}

static int mark_to_be_closed(lua_State *L, CallInfo *ci, Instruction i) {
    protect_frame(L, ci);
    luaF_newtbcupval(L, GET_OPCODE(i) == OP_TFORPREP ? RA + 3 : RA);
    return false;
}

static int new_closure(lua_State *L, CallInfo *ci, Instruction i) {
    protect_frame(L, ci);
    LClosure *closure = ci_func(ci);
    luaJ_pushclosure(L, closure->p->p[GETARG_Bx(i)], closure->upvals, BASE, RA);
    luaC_condGC(L, L->top.p = RA + 1, (void)0);
    return false;
}

static int prepare_loop(lua_State *L, CallInfo *ci, Instruction i) {
    protect_frame(L, ci);
    return luaJ_forprep(L, RA);
}

static int turn_loop(lua_State *L, CallInfo *ci, Instruction i) {
    (void)L;
    StkId ra = RA;
    if (!ttisinteger(s2v(ra + 2))) return luaJ_floatforloop(ra);
    if (val_(s2v(ra + 1)).i == 0) return false;
    val_(s2v(ra + 1)).i = intop(-, val_(s2v(ra + 1)).i, 1);
    val_(s2v(ra)).i = intop(+, val_(s2v(ra)).i, ivalue(s2v(ra + 2)));
    setivalue(s2v(ra + 3), val_(s2v(ra)).i);
    return true;
}

static int call_iterator(lua_State *L, CallInfo *ci, Instruction i) {
    StkId ra = RA;
    for (int n = 0; n < 3; n++) setobjs2s(L, ra + 4 + n, ra + n);
    L->top.p = ra + 7;
    luaD_call(L, ra + 4, GETARG_C(i));
    return false;
}

// --- Calls ------------------------------------------------------------------------------------------------------

static int prepare_varargs(lua_State *L, CallInfo *ci, Instruction i) {
    luaT_adjustvarargs(L, GETARG_A(i), ci, ci_func(ci)->p);
    return false;
}

static int get_varargs(lua_State *L, CallInfo *ci, Instruction i) {
    protect_frame(L, ci);
    luaT_getvarargs(L, ci, RA, GETARG_C(i) - 1);
    return false;
}

// How far a variadic function has moved its frame up.
static int vararg_shift(const CallInfo *ci, Instruction i) {
    return GETARG_C(i) ? ci->u.l.nextraargs + GETARG_C(i) : 0;
}

static int tail_call(lua_State *L, CallInfo *ci, Instruction i) {
    const int shift = vararg_shift(ci, i);
    if (GETARG_B(i)) L->top.p = RA + GETARG_B(i);
    if (GETARG_k(i)) luaF_closeupval(L, BASE);
    const int results = luaD_pretailcall(L, ci, RA, (int)(L->top.p - RA), shift);
    if (results < 0) return TAIL_CALLED;
    ci->func.p -= shift;
    luaD_poscall(L, ci, results);
    return RETURNED;
}

static int return_values(lua_State *L, CallInfo *ci, Instruction i) {
    const int count = GETARG_B(i) ? GETARG_B(i) - 1 : (int)(L->top.p - RA);
    if (GETARG_k(i)) {
        ci->u2.nres = count;
        if (L->top.p < ci->top.p) protect_frame(L, ci);
        luaF_close(L, BASE, CLOSEKTOP, 1);
    }
    L->top.p = RA + count;
    ci->func.p -= vararg_shift(ci, i);
    luaD_poscall(L, ci, count);
    return RETURNED;
}

SlowPath luaJ_slow_path(OpCode op) {
    if (luaJ_is_binary(op)) return binary;
    if (op >= OP_EQ && op <= OP_GEI) return compare;
    if ((op >= OP_GETTABUP && op <= OP_SETFIELD) || op == OP_SELF) return access_table;
    switch (op) {
    case OP_NEWTABLE: return new_table;
    case OP_SETLIST: return set_list;
    case OP_UNM:
    case OP_BNOT:
    case OP_LEN: return unary;
    case OP_CONCAT: return concatenate;
    case OP_CLOSE: return close_scope;
    case OP_TBC:
    case OP_TFORPREP: return mark_to_be_closed;
    case OP_CLOSURE: return new_closure;
    case OP_FORPREP: return prepare_loop;
    case OP_FORLOOP: return turn_loop;
    case OP_TFORCALL: return call_iterator;
    case OP_VARARGPREP: return prepare_varargs;
    case OP_VARARG: return get_varargs;
    case OP_TAILCALL: return tail_call;
    case OP_RETURN: return return_values;
    default: return NULL;
    }
}
