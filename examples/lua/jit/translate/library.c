// Standard functions that are done in line, for the arguments that raise no error and allocate nothing.
//
// A call is recognised by the address of its C function, so it makes no difference how the script came by that.
#include <lauxlib.h>
#include <lualib.h>
#include <math.h>

#include "ir.h"

static void give(Translator *t, const Call *call, int tag, fettle_value bits) {
    const LuaValue result = luaJ_typed(tag, bits);
    luaJ_deliver(t, call->func, call->wanted, &result, 1);
}

static bool is_integer(const LuaValue *value) {
    return value->expected == KIND(INTEGER);
}

// --- Numbers ----------------------------------------------------------------------------------------------------

static void math_sqrt(Translator *t, Call *call) {
    give(t, call, FLOAT, EMIT(sqrt, luaJ_as_float(t, &call->values[1], false)));
}

static void apply(Translator *t, Call *call, double (*function)(double)) {
    give(t, call, FLOAT, CALL(FETTLE_F64, ADDRESS(function), luaJ_as_float(t, &call->values[1], false)));
}

static void math_sin(Translator *t, Call *call) {
    apply(t, call, sin);
}

static void math_cos(Translator *t, Call *call) {
    apply(t, call, cos);
}

static void math_exp(Translator *t, Call *call) {
    apply(t, call, exp);
}

static void math_abs(Translator *t, Call *call) {
    LuaValue *x = &call->values[1];
    if (is_integer(x)) give(t, call, INTEGER, EMIT(abs, luaJ_narrow(t, x, INTEGER)));
    else give(t, call, FLOAT, EMIT(fabs, luaJ_narrow(t, x, FLOAT)));
}

static void round_with(Translator *t, Call *call, fettle_value (*round)(fettle_builder *, fettle_value)) {
    LuaValue *x = &call->values[1];
    if (is_integer(x)) {
        give(t, call, INTEGER, luaJ_narrow(t, x, INTEGER));
        return;
    }
    const fettle_value rounded = round(t->builder, luaJ_as_float(t, x, true));
    luaJ_require(t, EMIT(fcmp, FETTLE_FCMP_LT, EMIT(fabs, rounded), EMIT(f64, 0x1p63)));
    give(t, call, INTEGER, EMIT(unchecked, EMIT(float_to_sint, FETTLE_I64, rounded)));
}

static void math_floor(Translator *t, Call *call) {
    round_with(t, call, fettle_build_floor);
}

static void math_ceil(Translator *t, Call *call) {
    round_with(t, call, fettle_build_ceil);
}

// Lua keeps the first unless the second is strictly better, which decides for NaNs and zeros.
static void choose(Translator *t, Call *call, bool wants_greater) {
    const int tag = is_integer(&call->values[1]) ? INTEGER : FLOAT;
    const fettle_value first = luaJ_narrow(t, &call->values[1], tag), second = luaJ_narrow(t, &call->values[2], tag);
    const fettle_value low = wants_greater ? first : second, high = wants_greater ? second : first;
    const fettle_value is_better = tag == INTEGER ? COMPARE(SLT, low, high) : EMIT(fcmp, FETTLE_FCMP_LT, low, high);
    give(t, call, tag, EMIT(select, is_better, second, first));
}

static void math_min(Translator *t, Call *call) {
    choose(t, call, false);
}

static void math_max(Translator *t, Call *call) {
    choose(t, call, true);
}

// --- Strings ----------------------------------------------------------------------------------------------------

fettle_value luaJ_string_length(Translator *t, const LuaValue *value) {
    luaJ_handle_only(t, value, STRING_KINDS);
    luaJ_require(t, luaJ_has_type(t, value, LUA_TSTRING));
    const fettle_value string = luaJ_bits(t, value);
    return EMIT(select, luaJ_has_tag(t, value, SHORT_STRING), widen(t, LOAD(OBJECTS, string, TString, shrlen)),
                LOAD(OBJECTS, string, TString, u.lnglen));
}

static void string_len(Translator *t, Call *call) {
    give(t, call, INTEGER, luaJ_string_length(t, &call->values[1]));
}

static void string_byte(Translator *t, Call *call) {
    const fettle_value length = luaJ_string_length(t, &call->values[1]);
    const fettle_value index =
        call->argument_count == 1 ? I64(0) : EMIT(sub, luaJ_narrow(t, &call->values[2], INTEGER), I64(1));
    luaJ_require(t, COMPARE(ULT, index, length));
    give(t, call, INTEGER,
         widen(t, LOAD(OBJECTS, EMIT(add, luaJ_bits(t, &call->values[1]), index), TString, contents[0])));
}

// --- Iteration --------------------------------------------------------------------------------------------------

// At the end, it skips the `OP_TFORLOOP` that follows, which thus sees only integers.
static void ipairs_step(Translator *t, Call *call) {
    const fettle_value table = luaJ_narrow(t, &call->values[1], TABLE),
                       last = luaJ_narrow(t, &call->values[2], INTEGER);
    const fettle_value index = EMIT(add, last, I64(1));
    const fettle_block found = new_block(t), outside = new_block(t), ended = new_block(t), goes_on = new_block(t);
    const LuaValue results[] = {luaJ_typed(INTEGER, index),
                                {.tag = UNKNOWN, .base = parameter(t, found, FETTLE_I64), .is_in_table = true}};
    leave_unless(t, COMPARE(ULT, last, widen(t, LOAD(OBJECTS, table, Table, alimit))), outside);
    EMIT(jump, passing(t, found, element(t, LOAD(OBJECTS, table, Table, array), last, sizeof(TValue))));
    switch_to(t, outside);
    EMIT(jump, passing(t, found, CALL(FETTLE_I64, ADDRESS(luaH_getint), table, index)));
    switch_to(t, found);
    EMIT(branch, luaJ_has_type(t, &results[1], LUA_TNIL), ended, goes_on);
    const State state = t->state;
    switch_to(t, ended);
    luaJ_require_no_metamethod(t, table, TM_INDEX);
    luaJ_jump(t, t->pc + 2);
    switch_to(t, goes_on);
    t->state = state;
    luaJ_deliver(t, call->func, call->wanted, results, 2);
}

// --- Recognising them -------------------------------------------------------------------------------------------

static struct {
    // A field of a global table, or with no field the iterator that a global function gives.
    const char *global, *field;
    int least_arguments, most_arguments;
    void (*translate)(Translator *t, Call *call);
    lua_CFunction address;
} functions[] = {
    {"math", "sqrt", 1, 1, math_sqrt, NULL},     {"math", "sin", 1, 1, math_sin, NULL},
    {"math", "cos", 1, 1, math_cos, NULL},       {"math", "exp", 1, 1, math_exp, NULL},
    {"math", "abs", 1, 1, math_abs, NULL},       {"math", "floor", 1, 1, math_floor, NULL},
    {"math", "ceil", 1, 1, math_ceil, NULL},     {"math", "min", 2, 2, math_min, NULL},
    {"math", "max", 2, 2, math_max, NULL},       {"string", "len", 1, 1, string_len, NULL},
    {"string", "byte", 1, 2, string_byte, NULL}, {"ipairs", NULL, 2, 2, ipairs_step, NULL},
};

#define FUNCTION_COUNT (sizeof functions / sizeof *functions)

static int find_addresses(lua_State *L) {
    luaL_requiref(L, LUA_GNAME, luaopen_base, true);
    luaL_requiref(L, LUA_MATHLIBNAME, luaopen_math, true);
    luaL_requiref(L, LUA_STRLIBNAME, luaopen_string, true);
    for (size_t n = 0; n < FUNCTION_COUNT; n++) {
        lua_getglobal(L, functions[n].global);
        if (functions[n].field) {
            lua_getfield(L, -1, functions[n].field);
        } else {
            lua_newtable(L);
            lua_call(L, 1, 1);
        }
        functions[n].address = lua_tocfunction(L, -1);
        lua_settop(L, 0);
    }
    return 0;
}

// Lua keeps the functions to itself, and shows them only to a state. If memory is short, calls stay calls.
void luaJ_find_library_functions(void) {
    lua_State *L = luaL_newstate();
    if (!L) return;
    lua_pushcfunction(L, find_addresses);
    lua_pcall(L, 0, 0, 0);
    lua_close(L);
}

bool luaJ_translate_library_call(Translator *t, Call *call) {
    const Targets *targets = &feedback(t)->targets;
    if (call->values[0].expected != KIND(C_FUNCTION) || !targets->c_function || targets->had_others) return false;
    for (size_t n = 0; n < FUNCTION_COUNT; n++) {
        if (functions[n].address != targets->c_function) continue;
        if (call->argument_count < functions[n].least_arguments || call->argument_count > functions[n].most_arguments)
            break;
        if (!functions[n].field && !call->copies_values) break;
        luaJ_require(t, COMPARE(EQ, luaJ_narrow(t, &call->values[0], C_FUNCTION), ADDRESS(functions[n].address)));
        functions[n].translate(t, call);
        return true;
    }
    return false;
}
