// Numeric and generic `for` loops. From register A on, a numeric one has its index, its limit, its step and its
// variable; over integers, the limit becomes the number of turns that remain.
#include "ir.h"

static void write_after_a(Translator *t, Instruction i, int distance, int tag, fettle_value bits) {
    luaJ_write_slot(t, slot_of(t, GETARG_A(i) + distance), luaJ_typed(tag, bits));
}

static void read_control(Translator *t, Instruction i, int tag, fettle_value control[3]) {
    for (int distance = 0; distance < 3; distance++) {
        LuaValue value = luaJ_read_after_a(t, i, distance);
        control[distance] = luaJ_narrow(t, &value, tag);
    }
}

static void prepare_integer_loop(Translator *t, Instruction i) {
    fettle_value control[3];
    read_control(t, i, INTEGER, control);
    const fettle_value first = control[0], last = control[1], step = control[2];
    luaJ_require(t, step);
    const fettle_value ascends = COMPARE(SGT, step, I64(0));
    const fettle_value low = EMIT(select, ascends, first, last), high = EMIT(select, ascends, last, first);
    luaJ_branch(t, COMPARE(SGT, low, high));
    // Only a real division is slow enough to be worth avoiding.
    const fettle_block counted = new_block(t);
    const fettle_value count = parameter(t, counted, FETTLE_I64), span = EMIT(sub, high, low), stride = EMIT(abs, step);
    leave_if(t, COMPARE(EQ, stride, I64(1)), passing(t, counted, span));
    EMIT(jump, passing(t, counted, EMIT(unchecked, EMIT(udiv, span, stride))));
    switch_to(t, counted);
    write_after_a(t, i, 1, INTEGER, count);
    write_after_a(t, i, 3, INTEGER, first);
}

static void turn_numeric_loop(Translator *t, Instruction i) {
    const int tag = luaJ_read_after_a(t, i, 2).expected == KIND(FLOAT) ? FLOAT : INTEGER;
    fettle_value control[3];
    read_control(t, i, tag, control);
    const fettle_value limit = control[1], step = control[2];
    const fettle_value index = tag == FLOAT ? EMIT(fadd, control[0], step) : EMIT(add, control[0], step);
    fettle_value goes_on = limit;
    if (tag == FLOAT) {
        goes_on = EMIT(select, EMIT(fcmp, FETTLE_FCMP_GT, step, EMIT(f64, 0)), EMIT(fcmp, FETTLE_FCMP_LE, index, limit),
                       EMIT(fcmp, FETTLE_FCMP_GE, index, limit));
    }
    const State state = t->state;
    const fettle_block done = new_block(t);
    leave_unless(t, goes_on, done);
    if (tag == INTEGER) write_after_a(t, i, 1, INTEGER, EMIT(sub, limit, I64(1)));
    write_after_a(t, i, 0, tag, index);
    write_after_a(t, i, 3, tag, index);
    luaJ_jump(t, luaJ_jump_target(proto(t), t->pc));
    switch_to(t, done);
    t->state = state;
}

static void turn_generic_loop(Translator *t, Instruction i) {
    const LuaValue key = luaJ_read_slot(t, slot_of(t, GETARG_A(i) + 4), 0);
    if (key.tag == NIL) return;
    const State state = t->state;
    const fettle_block done = new_block(t);
    leave_if(t, luaJ_has_tag(t, &key, NIL), done);
    luaJ_write_slot(t, slot_of(t, GETARG_A(i) + 2), key);
    luaJ_jump(t, luaJ_jump_target(proto(t), t->pc));
    switch_to(t, done);
    t->state = state;
}

void luaJ_translate_loop(Translator *t, Instruction i) {
    switch (GET_OPCODE(i)) {
    case OP_FORPREP: prepare_integer_loop(t, i); break;
    case OP_FORLOOP: turn_numeric_loop(t, i); break;
    case OP_TFORLOOP: turn_generic_loop(t, i); break;
    default: {
        LuaValue to_be_closed = luaJ_read_slot(t, slot_of(t, GETARG_A(i) + 3), 0);
        luaJ_narrow(t, &to_be_closed, NIL);
    }
    }
}

void luaJ_require_nothing_to_close(Translator *t, int slot) {
    const fettle_value level = luaJ_slot_address(t, slot), open = LOAD(THREAD, t->L, lua_State, openupval);
    luaJ_require(t, COMPARE(ULT, LOAD(THREAD, t->L, lua_State, tbclist.p), level));
    const fettle_block done = new_block(t);
    leave_unless(t, open, done);
    luaJ_require(t, COMPARE(ULT, LOAD(OBJECTS, open, UpVal, v.p), level));
    continue_in(t, done);
}
