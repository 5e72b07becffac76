// Operators on numbers, and their order.
#include <math.h>

#include "ir.h"

fettle_value luaJ_as_float(Translator *t, LuaValue *value, bool is_exact) {
    if (!may_be(value, KIND(INTEGER))) return luaJ_narrow(t, value, FLOAT);
    if (!may_be(value, KIND(FLOAT))) luaJ_narrow(t, value, INTEGER);
    luaJ_handle_only(t, value, NUMBER_KINDS);
    const fettle_value bits = luaJ_bits(t, value), converted = EMIT(sint_to_float, FETTLE_F64, bits);
    const fettle_value is_small = COMPARE(ULE, EMIT(add, bits, I64(1LL << 53)), I64(1LL << 54));
    if (value->tag == INTEGER) {
        if (is_exact) luaJ_require(t, is_small);
        return converted;
    }
    luaJ_require(t, luaJ_has_type(t, value, LUA_TNUMBER));
    const fettle_value is_float = luaJ_has_tag(t, value, FLOAT);
    if (is_exact) luaJ_require(t, EMIT(or, is_float, is_small));
    return EMIT(select, is_float, EMIT(bitcast, FETTLE_F64, bits), converted);
}

// Requires an integer, or a float that has the value of one.
static fettle_value as_integer(Translator *t, LuaValue *value) {
    if (!(value->expected & KIND(FLOAT))) return luaJ_narrow(t, value, INTEGER);
    luaJ_handle_only(t, value, NUMBER_KINDS);
    const fettle_value bits = luaJ_bits(t, value), number = EMIT(bitcast, FETTLE_F64, bits);
    const fettle_block done = new_block(t);
    const fettle_value integer = parameter(t, done, FETTLE_I64);
    leave_if(t, luaJ_has_tag(t, value, INTEGER), passing(t, done, bits));
    luaJ_require(t, luaJ_has_tag(t, value, FLOAT));
    luaJ_require(t, EMIT(fcmp, FETTLE_FCMP_LT, number, EMIT(f64, 0x1p63)));
    const fettle_value truncated = EMIT(float_to_sint, FETTLE_I64, number);
    luaJ_require(t, EMIT(fcmp, FETTLE_FCMP_EQ, EMIT(sint_to_float, FETTLE_F64, truncated), number));
    EMIT(jump, passing(t, done, truncated));
    switch_to(t, done);
    return integer;
}

// Each ends the instruction, given both operands as integers or both as floats.
typedef void (*Finish)(Translator *t, Instruction i, fettle_value left, fettle_value right);

// Builds a path for each of the two that the operands may come to. With one alone, they are converted to it.
static void on_numbers(Translator *t, Instruction i, LuaValue *left, LuaValue *right, Finish integers, Finish floats) {
    if (!may_be(left, NUMBER_KINDS) || !may_be(right, NUMBER_KINDS)) {
        luaJ_take_slow_path(t);
        return;
    }
    if (!floats || (integers && !may_be(left, KIND(FLOAT)) && !may_be(right, KIND(FLOAT)))) {
        const fettle_value first = as_integer(t, left);
        integers(t, i, first, as_integer(t, right));
        return;
    }
    if (integers && may_be(left, KIND(INTEGER)) && may_be(right, KIND(INTEGER))) {
        const State state = t->state;
        const fettle_block others = new_block(t);
        leave_unless(t, luaJ_has_tag(t, left, INTEGER), others);
        leave_unless(t, luaJ_has_tag(t, right, INTEGER), others);
        integers(t, i, luaJ_bits(t, left), luaJ_bits(t, right));
        luaJ_jump(t, luaJ_next_pc(proto(t), t->pc));
        switch_to(t, others);
        t->state = state;
    }

    const bool is_exact = testTMode(GET_OPCODE(i));
    const fettle_value first = luaJ_as_float(t, left, is_exact);
    floats(t, i, first, luaJ_as_float(t, right, is_exact));
}

// --- Arithmetic -------------------------------------------------------------------------------------------------

// Lua rounds quotients down, where the machine rounds them towards zero.
static fettle_value divide(Translator *t, const Arithmetic *arithmetic, fettle_value a, fettle_value b) {
    const bool is_remainder = arithmetic->operation == LUA_OPMOD;
    const lua_Integer divisor = arithmetic->right.index < 0 ? ivalue(&arithmetic->right.constant) : 0;
    if (divisor > 0 && (divisor & (divisor - 1)) == 0) {
        return is_remainder ? EMIT(and, a, I64(divisor - 1)) : EMIT(ashr, a, I64(__builtin_ctzll(divisor)));
    }
    if (divisor == 0) luaJ_require(t, b);
    const fettle_value quotient = EMIT(sdiv, a, b), rest = EMIT(sub, a, EMIT(mul, quotient, b));
    fettle_value is_too_high = COMPARE(SLT, rest, I64(0));
    if (divisor <= 0) is_too_high = EMIT(and, COMPARE(NE, rest, I64(0)), COMPARE(SLT, EMIT(xor, rest, b), I64(0)));
    if (is_remainder) return EMIT(select, is_too_high, EMIT(add, rest, b), rest);
    return EMIT(sub, quotient, widen(t, is_too_high));
}

// A negative count shifts right, and a large one leaves nothing.
static fettle_value shift_left(Translator *t, fettle_value bits, fettle_value count) {
    const fettle_value negated = EMIT(neg, count);
    const fettle_value right = EMIT(select, COMPARE(ULT, negated, I64(64)), EMIT(lshr, bits, negated), I64(0));
    return EMIT(select, COMPARE(ULT, count, I64(64)), EMIT(shl, bits, count), right);
}

static void finish_integer_arithmetic(Translator *t, Instruction i, fettle_value a, fettle_value b) {
    const Arithmetic arithmetic = luaJ_decode_binary(proto(t), t->pc);
    fettle_value result;
    switch (arithmetic.operation) {
    case LUA_OPADD: result = EMIT(add, a, b); break;
    case LUA_OPSUB: result = EMIT(sub, a, b); break;
    case LUA_OPMUL: result = EMIT(mul, a, b); break;
    case LUA_OPBAND: result = EMIT(and, a, b); break;
    case LUA_OPBOR: result = EMIT(or, a, b); break;
    case LUA_OPBXOR: result = EMIT(xor, a, b); break;
    case LUA_OPSHL: result = shift_left(t, a, b); break;
    case LUA_OPSHR: result = shift_left(t, a, EMIT(neg, b)); break;
    default: result = divide(t, &arithmetic, a, b); break;
    }
    luaJ_set_result(t, i, luaJ_typed(INTEGER, result));
}

static double power(double base, double exponent) {
    return exponent == 2 ? base * base : pow(base, exponent);
}

static void finish_float_arithmetic(Translator *t, Instruction i, fettle_value a, fettle_value b) {
    const Arithmetic arithmetic = luaJ_decode_binary(proto(t), t->pc);
    const bool is_by_two = arithmetic.right.index < 0 && nvalue(&arithmetic.right.constant) == 2;
    fettle_value result;
    switch (arithmetic.operation) {
    case LUA_OPADD: result = EMIT(fadd, a, b); break;
    case LUA_OPSUB: result = EMIT(fsub, a, b); break;
    case LUA_OPMUL: result = EMIT(fmul, a, b); break;
    case LUA_OPDIV: result = EMIT(fdiv, a, b); break;
    case LUA_OPIDIV: result = EMIT(floor, EMIT(fdiv, a, b)); break;
    case LUA_OPMOD: result = CALL(FETTLE_F64, ADDRESS(luaV_modf), t->L, a, b); break;
    default: result = is_by_two ? EMIT(fmul, a, a) : CALL(FETTLE_F64, ADDRESS(power), a, b); break;
    }
    luaJ_set_result(t, i, luaJ_typed(FLOAT, result));
}

static LuaValue read_operand(Translator *t, Instruction i, const Operand *operand) {
    if (operand->index < 0) return luaJ_constant(t, &operand->constant);
    return luaJ_read(t, i, operand->index == GETARG_B(i) ? B : C);
}

void luaJ_translate_binary(Translator *t, Instruction i) {
    const Arithmetic arithmetic = luaJ_decode_binary(proto(t), t->pc);
    LuaValue left = read_operand(t, i, &arithmetic.left), right = read_operand(t, i, &arithmetic.right);
    const bool is_bitwise = arithmetic.operation >= LUA_OPBAND;
    const bool is_for_floats = arithmetic.operation == LUA_OPDIV || arithmetic.operation == LUA_OPPOW;
    on_numbers(t, i, &left, &right, is_for_floats ? NULL : finish_integer_arithmetic,
               is_bitwise ? NULL : finish_float_arithmetic);
}

static void finish_integer_unary(Translator *t, Instruction i, fettle_value a, fettle_value same) {
    (void)same;
    luaJ_set_result(t, i, luaJ_typed(INTEGER, GET_OPCODE(i) == OP_UNM ? EMIT(neg, a) : EMIT(not, a)));
}

static void finish_float_negation(Translator *t, Instruction i, fettle_value a, fettle_value same) {
    (void)same;
    luaJ_set_result(t, i, luaJ_typed(FLOAT, EMIT(fneg, a)));
}

void luaJ_translate_unary(Translator *t, Instruction i) {
    LuaValue value = luaJ_read(t, i, B);
    on_numbers(t, i, &value, &value, finish_integer_unary, GET_OPCODE(i) == OP_UNM ? finish_float_negation : NULL);
}

// --- Comparison -------------------------------------------------------------------------------------------------

static const struct {
    fettle_int_condition integers;
    fettle_float_condition floats;
} CONDITIONS[NUM_OPCODES] = {
    [OP_EQ] = {FETTLE_ICMP_EQ, FETTLE_FCMP_EQ},   [OP_EQK] = {FETTLE_ICMP_EQ, FETTLE_FCMP_EQ},
    [OP_EQI] = {FETTLE_ICMP_EQ, FETTLE_FCMP_EQ},  [OP_LT] = {FETTLE_ICMP_SLT, FETTLE_FCMP_LT},
    [OP_LE] = {FETTLE_ICMP_SLE, FETTLE_FCMP_LE},  [OP_LTI] = {FETTLE_ICMP_SLT, FETTLE_FCMP_LT},
    [OP_LEI] = {FETTLE_ICMP_SLE, FETTLE_FCMP_LE}, [OP_GTI] = {FETTLE_ICMP_SGT, FETTLE_FCMP_GT},
    [OP_GEI] = {FETTLE_ICMP_SGE, FETTLE_FCMP_GE},
};

static void finish_integer_comparison(Translator *t, Instruction i, fettle_value a, fettle_value b) {
    luaJ_finish_test(t, i, EMIT(icmp, CONDITIONS[GET_OPCODE(i)].integers, a, b));
}

static void finish_float_comparison(Translator *t, Instruction i, fettle_value a, fettle_value b) {
    luaJ_finish_test(t, i, EMIT(fcmp, CONDITIONS[GET_OPCODE(i)].floats, a, b));
}

void luaJ_compare_numbers(Translator *t, Instruction i, LuaValue *left, LuaValue *right) {
    on_numbers(t, i, left, right, finish_integer_comparison, finish_float_comparison);
}

void luaJ_translate_order(Translator *t, Instruction i) {
    const bool has_register = GET_OPCODE(i) == OP_LT || GET_OPCODE(i) == OP_LE;
    LuaValue left = luaJ_read(t, i, A),
             right = has_register ? luaJ_read(t, i, B) : luaJ_typed(INTEGER, I64(GETARG_sB(i)));
    luaJ_compare_numbers(t, i, &left, &right);
}
