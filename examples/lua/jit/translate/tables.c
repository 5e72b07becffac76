// Reads and writes of tables and upvalues.
//
// Lua's tables have no shapes, so the inline cache of a field is the position of its node, checked by the key that
// is there. It is never stale, and needs no invalidation.
#include "ir.h"

typedef struct {
    LuaValue value;
    // It is a short string that is known now.
    const TString *name;
} Key;

static const TValue NIL_VALUE = {{NULL}, LUA_VNIL};

static LuaValue in_table(fettle_value slot, Kinds expected) {
    return (LuaValue){.tag = UNKNOWN, .base = slot, .is_in_table = true, .expected = expected};
}

static fettle_value is_empty(Translator *t, fettle_value slot) {
    const LuaValue value = in_table(slot, 0);
    return luaJ_has_type(t, &value, LUA_TNIL);
}

static Key constant_key(Translator *t, const TValue *constant) {
    return (Key){luaJ_constant(t, constant), ttisshrstring(constant) ? tsvalue(constant) : NULL};
}

// --- Finding a key's slot ---------------------------------------------------------------------------------------

static void leave_unless_key(Translator *t, fettle_value node, fettle_value string, fettle_block other) {
    leave_unless(t, COMPARE(EQ, LOAD(OBJECTS, node, Node, u.key_val), string), other);
    leave_unless(t, COMPARE(EQ, LOAD(OBJECTS, node, Node, u.key_tt), I8(SHORT_STRING)), other);
}

static fettle_value find_at_position(Translator *t, fettle_value table, fettle_value string, Position position) {
    if (position.index > 0)
        luaJ_require(t, COMPARE(UGE, LOAD(OBJECTS, table, Table, lsizenode), I8(position.log_size)));
    const fettle_value node = element(t, LOAD(OBJECTS, table, Table, node), I64(position.index), sizeof(Node));
    leave_unless_key(t, node, string, luaJ_bailout(t));
    return node;
}

static fettle_value find_in_chain(Translator *t, fettle_value table, const Key *key, fettle_block absent) {
    const fettle_value string = key->value.bits;
    const fettle_value hash = key->name ? I32(key->name->hash) : LOAD(OBJECTS, string, TString, hash);
    const fettle_value mask = EMIT(not, EMIT(shl, I32(-1), LOAD(OBJECTS, table, Table, lsizenode)));
    const fettle_value first =
        element(t, LOAD(OBJECTS, table, Table, node), widen(t, EMIT(and, hash, mask)), sizeof(Node));
    const fettle_block probe = new_block(t), other = new_block(t), found = new_block(t);
    const fettle_value node = parameter(t, probe, FETTLE_I64);
    EMIT(jump, passing(t, probe, first));
    switch_to(t, probe);
    leave_unless_key(t, node, string, other);
    EMIT(jump, found);
    switch_to(t, other);
    const fettle_value next = LOAD(OBJECTS, node, Node, u.next);
    leave_unless(t, next, absent);
    EMIT(jump, passing(t, probe, element(t, node, EMIT(sext, FETTLE_I64, next), sizeof(Node))));
    switch_to(t, found);
    return node;
}

static fettle_value find_integer(Translator *t, fettle_value table, fettle_value integer) {
    const fettle_value index = EMIT(sub, integer, I64(1));
    const fettle_value is_in_array = COMPARE(ULT, index, widen(t, LOAD(OBJECTS, table, Table, alimit)));
    const fettle_value in_array = element(t, LOAD(OBJECTS, table, Table, array), index, sizeof(TValue));
    if (!feedback(t)->access.was_outside_array) {
        luaJ_require(t, is_in_array);
        return in_array;
    }
    const fettle_block found = new_block(t);
    const fettle_value slot = parameter(t, found, FETTLE_I64);
    leave_if(t, is_in_array, passing(t, found, in_array));
    EMIT(jump, passing(t, found, CALL(FETTLE_I64, ADDRESS(luaH_getint), table, integer)));
    switch_to(t, found);
    return slot;
}

static const TValue *find_any(Table *table, lua_Integer bits, lu_byte tag) {
    const TValue key = {{.i = bits}, tag};
    return luaH_get(table, &key);
}

// A missing key either leaves for `absent` or gives an empty slot. `position` is null unless the key must be there.
static fettle_value find(Translator *t, fettle_value table, const Key *key, const Position *position,
                         fettle_block absent) {
    if (key->name && position && position->state == POSITION_FIXED)
        return find_at_position(t, table, key->value.bits, *position);
    if (key->value.tag == SHORT_STRING) return find_in_chain(t, table, key, absent);
    if (key->value.tag == INTEGER) return find_integer(t, table, key->value.bits);
    return CALL(FETTLE_I64, ADDRESS(find_any), table, luaJ_bits(t, &key->value), luaJ_tag(t, &key->value));
}

// --- Metatables -------------------------------------------------------------------------------------------------

static Key event_key(Translator *t, TMS event) {
    const TString *name = t->frame->profile->global->tmname[event];
    return (Key){luaJ_typed(SHORT_STRING, ADDRESS(name)), name};
}

void luaJ_require_no_metamethod(Translator *t, fettle_value table, TMS event) {
    const fettle_value metatable = LOAD(OBJECTS, table, Table, metatable);
    const fettle_block done = new_block(t);
    leave_unless(t, metatable, done);
    luaJ_require(t, EMIT(and, LOAD(OBJECTS, metatable, Table, flags), I8(1 << event)));
    continue_in(t, done);
}

// Requires a metatable whose `__index` is a table, and gives that.
static fettle_value follow_index(Translator *t, fettle_value metatable) {
    luaJ_require(t, metatable);
    const Key key = event_key(t, TM_INDEX);
    LuaValue index = in_table(find(t, metatable, &key, &feedback(t)->access.index, luaJ_bailout(t)), 0);
    return luaJ_narrow(t, &index, TABLE);
}

// Gives the slot that holds the key's value, in `table` or in one that it inherits from, or else a slot with nil.
static fettle_value search_chain(Translator *t, fettle_value first, const Key *key) {
    const fettle_block search = new_block(t), absent = new_block(t), found = new_block(t);
    const fettle_value table = parameter(t, search, FETTLE_I64), depth = parameter(t, search, FETTLE_I32);
    const fettle_value result = parameter(t, found, FETTLE_I64);
    const fettle_block nowhere =
        feedback(t)->access.was_absent ? passing(t, found, ADDRESS(&NIL_VALUE)) : luaJ_bailout(t);
    EMIT(jump, fettle_builder_target(t->builder, search, (fettle_value[]){first, I32(1)}, 2));

    switch_to(t, search);
    const fettle_value slot = find(t, table, key, NULL, absent);
    EMIT(branch, is_empty(t, slot), absent, passing(t, found, slot));

    switch_to(t, absent);
    const fettle_value metatable = LOAD(OBJECTS, table, Table, metatable);
    leave_unless(t, metatable, nowhere);
    const Key index_key = event_key(t, TM_INDEX);
    LuaValue index = in_table(find(t, metatable, &index_key, NULL, nowhere), 0);
    if (feedback(t)->access.was_absent) leave_if(t, is_empty(t, index.base), nowhere);
    const fettle_value next[] = {luaJ_narrow(t, &index, TABLE), EMIT(add, depth, I32(1))};
    EMIT(branch, COMPARE(ULT, depth, I32(MAX_INHERITANCE)), fettle_builder_target(t->builder, search, next, 2),
         luaJ_bailout(t));

    switch_to(t, found);
    return result;
}

// --- Reads ------------------------------------------------------------------------------------------------------

// Narrows a slot that must not be empty.
static LuaValue present(Translator *t, fettle_value slot) {
    LuaValue value = in_table(slot, feedback(t)->value);
    if (value.expected != KIND(NIL)) luaJ_speculate(t, &value);
    if (value.tag == UNKNOWN) luaJ_require(t, EMIT(xor, is_empty(t, slot), I8(1)));
    return value;
}

static LuaValue get(Translator *t, LuaValue *object, const Key *key) {
    const Access *access = &feedback(t)->access;
    const bool is_string = is_only(object, STRING_KINDS);
    fettle_value table;
    if (is_string) {
        luaJ_require(t, luaJ_has_type(t, object, LUA_TSTRING));
        table = follow_index(t, LOAD(OBJECTS, ADDRESS(t->frame->profile->global), global_State, mt[LUA_TSTRING]));
    } else {
        table = luaJ_narrow(t, object, TABLE);
    }
    // A method of the object's own class.
    const bool is_inherited_once = access->depths == 2 && !access->was_absent && key->name && !is_string;
    if (is_inherited_once) {
        const fettle_block absent = new_block(t);
        EMIT(branch, is_empty(t, find(t, table, key, NULL, absent)), absent, luaJ_bailout(t));
        switch_to(t, absent);
        table = follow_index(t, LOAD(OBJECTS, table, Table, metatable));
    } else if (access->depths > 1 || access->was_absent) {
        LuaValue value = in_table(search_chain(t, table, key), feedback(t)->value);
        luaJ_speculate(t, &value);
        return value;
    }
    return present(t, find(t, table, key, &access->key, luaJ_bailout(t)));
}

static Key register_key(Translator *t, Instruction i, Field field) {
    Key key = {.value = luaJ_read(t, i, field)};
    luaJ_speculate(t, &key.value);
    return key;
}

void luaJ_translate_get(Translator *t, Instruction i) {
    const OpCode op = GET_OPCODE(i);
    LuaValue object = op == OP_GETTABUP ? luaJ_upvalue(t, GETARG_B(i), 0) : luaJ_read(t, i, B);
    const Key key = op == OP_GETI ? (Key){.value = luaJ_typed(INTEGER, I64(GETARG_C(i)))}
                    : op == OP_GETTABLE || (op == OP_SELF && !GETARG_k(i)) ? register_key(t, i, C)
                                                                           : constant_key(t, &proto(t)->k[GETARG_C(i)]);
    const LuaValue value = get(t, &object, &key);
    if (op != OP_SELF) {
        luaJ_set_result(t, i, value);
        return;
    }
    luaJ_write_slot(t, slot_of(t, GETARG_A(i) + 1), object);
    luaJ_write_slot(t, slot_of(t, GETARG_A(i)), value);
}

void luaJ_translate_length(Translator *t, Instruction i) {
    LuaValue object = luaJ_read(t, i, B);
    fettle_value length;
    if (may_be(&object, KIND(TABLE))) {
        const fettle_value table = luaJ_narrow(t, &object, TABLE);
        luaJ_require_no_metamethod(t, table, TM_LEN);
        length = CALL(FETTLE_I64, ADDRESS(luaH_getn), table);
    } else {
        length = luaJ_string_length(t, &object);
    }
    luaJ_set_result(t, i, luaJ_typed(INTEGER, length));
}

// --- Writes -----------------------------------------------------------------------------------------------------

static void table_barrier(lua_State *L, GCObject *table, GCObject *value) {
    luaC_objbarrierback(L, table, value);
}

static void upvalue_barrier(lua_State *L, GCObject *upvalue, GCObject *value) {
    luaC_objbarrier(L, (UpVal *)upvalue, (Table *)value);
}

// Tells the collector if an object that it has finished with now refers to another.
static void keep_invariant(Translator *t, fettle_value object, const LuaValue *value,
                           void (*barrier)(lua_State *, GCObject *, GCObject *)) {
    if (value->tag != UNKNOWN && !(value->tag & BIT_ISCOLLECTABLE)) return;
    const fettle_block after = if_rarely(t, EMIT(and, LOAD(OBJECTS, object, GCObject, marked), I8(bitmask(BLACKBIT))));
    leave_unless(t, EMIT(and, luaJ_tag(t, value), I8(BIT_ISCOLLECTABLE)), after);
    CALL(0, ADDRESS(barrier), t->L, object, luaJ_bits(t, value));
    continue_in(t, after);
}

// An empty slot may be filled if the table has it, and no metamethod wants to know.
static void allow_empty(Translator *t, fettle_value table, const LuaValue *slot) {
    const fettle_block done = new_block(t);
    leave_unless(t, is_empty(t, slot->base), done);
    luaJ_require(t, COMPARE(NE, luaJ_tag(t, slot), I8(LUA_VABSTKEY)));
    luaJ_require_no_metamethod(t, table, TM_NEWINDEX);
    STORE(OBJECTS, table, Table, flags, EMIT(and, LOAD(OBJECTS, table, Table, flags), I8(~maskflags)));
    continue_in(t, done);
}

void luaJ_translate_set(Translator *t, Instruction i) {
    const OpCode op = GET_OPCODE(i);
    LuaValue object = op == OP_SETTABUP ? luaJ_upvalue(t, GETARG_A(i), 0) : luaJ_read(t, i, A);
    const Key key = op == OP_SETI       ? (Key){.value = luaJ_typed(INTEGER, I64(GETARG_B(i)))}
                    : op == OP_SETTABLE ? register_key(t, i, B)
                                        : constant_key(t, &proto(t)->k[GETARG_B(i)]);
    // A field that has always been new, as in a constructor, would only be looked for twice.
    if (key.name && feedback(t)->value == KIND(NIL) && feedback(t)->needs_slow_path) {
        luaJ_take_slow_path(t);
        return;
    }
    const LuaValue value = GETARG_k(i) ? luaJ_constant(t, &proto(t)->k[GETARG_C(i)]) : luaJ_read(t, i, C);
    const fettle_value table = luaJ_narrow(t, &object, TABLE);
    const Access *access = &feedback(t)->access;
    const LuaValue slot = in_table(find(t, table, &key, access->was_absent ? NULL : &access->key, luaJ_bailout(t)), 0);
    const bool keeps_tag = !access->was_absent && value.tag != UNKNOWN && feedback(t)->value == KIND(value.tag);
    if (keeps_tag) {
        luaJ_require(t, luaJ_has_tag(t, &slot, value.tag));
        store(t, TABLE_BITS, value.bits, slot.base, 0);
    } else {
        if (access->was_absent) allow_empty(t, table, &slot);
        else luaJ_require(t, EMIT(xor, is_empty(t, slot.base), I8(1)));
        luaJ_store(t, &slot, &value);
    }
    keep_invariant(t, table, &value, table_barrier);
}

void luaJ_translate_set_upvalue(Translator *t, Instruction i) {
    const LuaValue value = luaJ_read(t, i, A), cell = luaJ_upvalue(t, GETARG_B(i), 0);
    luaJ_store(t, &cell, &value);
    keep_invariant(t, luaJ_upvalue_object(t, GETARG_B(i)), &value, upvalue_barrier);
}
