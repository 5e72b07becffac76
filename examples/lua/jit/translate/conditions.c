// Equality and truth.
#include "ir.h"

// Values of these kinds equal only themselves.
#define IDENTITY_KINDS                                                                                                 \
    (KIND(NIL) | KIND(FALSE) | KIND(TRUE) | KIND(SHORT_STRING) | KIND(LUA_FUNCTION) | KIND(C_FUNCTION) |               \
     KIND(LUA_VCCL) | KIND(LUA_VTHREAD) | KIND(LUA_VLIGHTUSERDATA))

void luaJ_finish_test(Translator *t, Instruction i, fettle_value holds) {
    luaJ_branch(t, GETARG_k(i) ? holds : EMIT(xor, holds, I8(1)));
}

static fettle_value is_identical(Translator *t, const LuaValue *known, const LuaValue *other) {
    const fettle_value has_tag = luaJ_has_tag(t, other, known->tag);
    if (novariant(known->tag) <= LUA_TBOOLEAN) return has_tag;
    return EMIT(and, has_tag, COMPARE(EQ, known->bits, luaJ_bits(t, other)));
}

// Gives whether `one` has a tag that lets its bits decide, with what it then requires of `other`.
static bool compare_bits(Translator *t, Instruction i, LuaValue *one, LuaValue *other) {
    const int tag = luaJ_only_tag(one->expected);
    if (tag == UNKNOWN) return false;
    if (tag == INTEGER && !(other->expected & KIND(FLOAT))) {
        luaJ_require(t, EMIT(xor, luaJ_has_tag(t, other, FLOAT), I8(1)));
    } else if (tag == TABLE) {
        luaJ_require_no_metamethod(t, luaJ_narrow(t, one, TABLE), TM_EQ);
        const fettle_block checked = new_block(t);
        leave_unless(t, luaJ_has_tag(t, other, TABLE), checked);
        luaJ_require_no_metamethod(t, luaJ_bits(t, other), TM_EQ);
        continue_in(t, checked);
    } else if (!(KIND(tag) & IDENTITY_KINDS)) {
        return false;
    }
    luaJ_narrow(t, one, tag);
    luaJ_finish_test(t, i, is_identical(t, one, other));
    return true;
}

void luaJ_translate_equality(Translator *t, Instruction i) {
    const OpCode op = GET_OPCODE(i);
    LuaValue left = luaJ_read(t, i, A);
    LuaValue right = op == OP_EQ    ? luaJ_read(t, i, B)
                     : op == OP_EQK ? luaJ_constant(t, &proto(t)->k[GETARG_B(i)])
                                    : luaJ_typed(INTEGER, I64(GETARG_sB(i)));
    if (is_only(&left, NUMBER_KINDS) && is_only(&right, NUMBER_KINDS)) {
        luaJ_compare_numbers(t, i, &left, &right);
    } else if (!compare_bits(t, i, &right, &left) && !compare_bits(t, i, &left, &right)) {
        luaJ_take_slow_path(t);
    }
}

static fettle_value is_true(Translator *t, const LuaValue *value) {
    static_assert(NIL == 0 && FALSE == 1, "one comparison tells both from the rest");
    return COMPARE(UGT, luaJ_tag(t, value), I8(FALSE));
}

// Goes on only along the way that a known tag takes, so that the other does not widen its label.
static void test(Translator *t, Instruction i, const LuaValue *value) {
    const bool is_assigned = GET_OPCODE(i) == OP_TESTSET;
    if (value->tag != UNKNOWN && (value->tag > FALSE) != GETARG_k(i)) return;
    const State state = t->state;
    const fettle_block not_taken = value->tag == UNKNOWN ? new_block(t) : (fettle_block){0};
    if (not_taken.id) (GETARG_k(i) ? leave_unless : leave_if)(t, is_true(t, value), not_taken);
    if (is_assigned) luaJ_set_result(t, i, *value);
    luaJ_jump(t, luaJ_jump_target(proto(t), t->pc));
    if (!not_taken.id) return;
    switch_to(t, not_taken);
    t->state = state;
}

void luaJ_translate_truth(Translator *t, Instruction i) {
    const LuaValue value = luaJ_read(t, i, GET_OPCODE(i) == OP_TEST ? A : B);
    if (GET_OPCODE(i) != OP_NOT) {
        test(t, i, &value);
        return;
    }
    const fettle_value tag = EMIT(select, is_true(t, &value), I8(FALSE), I8(TRUE));
    const int slot = slot_of(t, GETARG_A(i));
    STORE(STACK, luaJ_slot_address(t, slot), TValue, tt_, tag);
    t->state.slots[slot] = (Slot){UNKNOWN, IN_MEMORY};
}
