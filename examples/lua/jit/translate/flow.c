// The ways out of an instruction: to a label, to a slow path, and to the interpreter.
#include <stdlib.h>

#include "ir.h"

// Labels may widen one another for as many passes as there are slots. After this many, they assume nothing.
#define PRECISE_PASSES 16

// --- Exits ------------------------------------------------------------------------------------------------------

static Exit *add_exit(Translator *t) {
    if (t->exit_count == t->exit_capacity) {
        t->exit_capacity = 2 * t->exit_capacity + 16;
        Exit *exits = realloc(t->version->exits, t->exit_capacity * sizeof(Exit));
        if (!exits) longjmp(t->out_of_memory, 1);
        t->version->exits = exits;
    }
    return &t->version->exits[t->exit_count++];
}

void luaJ_exit(Translator *t, int pc, bool is_instructions_own) {
    fettle_value values[1 + MAX_SLOTS] = {t->L};
    Saved saved[MAX_SLOTS];
    int count = 0;
    for (int slot = 0; slot < slot_count(t->frame); slot++) {
        const Slot state = t->state.slots[slot];
        if (state.place != IN_VARIABLE) continue;
        saved[count++] = (Saved){slot, state.tag};
        values[count] = luaJ_variable(t, slot, state.tag);
    }
    EMIT(exit, t->exit_count, values, 1 + count);
    Saved *kept = luaJ_allocate(t, &t->version->exit_slots, count * sizeof(Saved));
    for (int n = 0; n < count; n++) kept[n] = saved[n];
    *add_exit(t) = (Exit){t->frame, pc, t->frame->profile->sites[pc].revision, is_instructions_own, count, kept};
}

// --- Calls of Lua's routines ------------------------------------------------------------------------------------

void luaJ_before_lua(Translator *t) {
    // An inlined function has no frame for them to see.
    for (Frame *frame = t->frame; frame->caller; frame = frame->caller) frame->is_refused = t->is_void = true;
    for (int slot = 0; slot < slot_count(t->frame); slot++) luaJ_flush_slot(t, slot);
    STORE(THREAD, t->ci, CallInfo, u.l.savedpc, ADDRESS(proto(t)->code + t->pc + 1));
}

// Tags stay known: only closures and debuggers can change another function's variables, and both are seen to.
void luaJ_after_lua(Translator *t, int first_changed_slot) {
    EMIT(set, t->func, LOAD(THREAD, t->ci, CallInfo, func.p));
    for (int slot = 0; slot < first_changed_slot; slot++) t->state.slots[slot].place = IN_MEMORY;
    luaJ_forget_from(t, first_changed_slot);
    t->state.top = -1;
    t->state.must_test_trap = true;
}

static void test_trap(Translator *t, int pc) {
    const fettle_block after = if_rarely(t, LOAD(THREAD, t->ci, CallInfo, u.l.trap));
    leave_unless(t, CALL(FETTLE_I8, ADDRESS(luaJ_must_exit), t->L, t->ci, ADDRESS(proto(t)->code + pc)), after);
    end_with(t, I32(EXITED));
    switch_to(t, after);
    t->state.must_test_trap = false;
}

static bool is_captured(const Frame *frame, int index, int pc) {
    const Capture capture = frame->profile->captures[index];
    return pc >= capture.first && pc <= capture.last;
}

void luaJ_arrive(Translator *t, int pc) {
    if (t->state.must_test_trap) test_trap(t, pc);
    if (!isIT(proto(t)->code[pc])) t->state.top = -1;
    const Registers *live = &t->frame->profile->sites[pc].live;
    for (int index = 0; index < proto(t)->maxstacksize; index++) {
        const bool is_live = live->words[index / 64] >> index % 64 & 1;
        if (is_live && !is_captured(t->frame, index, pc)) continue;
        if (is_live) luaJ_flush_slot(t, slot_of(t, index));
        t->state.slots[slot_of(t, index)] = (Slot){UNKNOWN, IN_MEMORY};
    }
}

// --- Bailouts ---------------------------------------------------------------------------------------------------

fettle_block luaJ_bailout(Translator *t) {
    if (!t->bailout.block.id) t->bailout.block = new_block(t);
    return t->bailout.block;
}

void luaJ_require(Translator *t, fettle_value condition) {
    leave_unless(t, condition, luaJ_bailout(t));
}

void luaJ_take_slow_path(Translator *t) {
    t->bailout.is_slow_path = true;
    EMIT(jump, luaJ_bailout(t));
}

// From this register on, a slow path may write, or let the collector clear. There is none if it is past the frame.
static int first_changed_register(const Translator *t, Instruction i) {
    switch (GET_OPCODE(i)) {
    case OP_TFORCALL: return GETARG_A(i) + 4;
    case OP_SETLIST: return GETARG_A(i) + 1;
    case OP_SELF:
    case OP_NEWTABLE:
    case OP_CLOSURE:
    case OP_CONCAT:
    case OP_CLOSE:
    case OP_FORPREP:
    case OP_FORLOOP:
    case OP_VARARG: return GETARG_A(i);
    default: return proto(t)->maxstacksize;
    }
}

static void call_slow_path(Translator *t) {
    const Instruction i = proto(t)->code[t->pc];
    const OpCode op = GET_OPCODE(i);
    luaJ_before_lua(t);
    const fettle_value result = CALL(FETTLE_I32, ADDRESS(luaJ_slow_path(op)), t->L, t->ci, I32(i));
    if (op == OP_RETURN || op == OP_TAILCALL) {
        end_with(t, result);
        return;
    }
    luaJ_after_lua(t, slot_of(t, first_changed_register(t, i)));
    if (testAMode(op)) t->state.slots[slot_of(t, GETARG_A(i))].tag = UNKNOWN;
    if (luaJ_jump_target(proto(t), t->pc) >= 0) luaJ_branch(t, result);
}

void luaJ_finish_instruction(Translator *t, const State *before) {
    const Bailout bailout = t->bailout;
    if (!bailout.block.id) return;
    const int next = luaJ_next_pc(proto(t), t->pc);
    const OpCode op = GET_OPCODE(proto(t)->code[t->pc]);
    if (bailout.is_slow_path && (op == OP_CALL || luaJ_slow_path(op))) {
        if (is_reachable(t)) luaJ_jump(t, next);
        switch_to(t, bailout.block);
        t->state = *before;
        if (op == OP_CALL) luaJ_call_any(t);
        else call_slow_path(t);
        return;
    }
    const fettle_block current = fettle_builder_current_block(t->builder);
    const State after = t->state;
    fettle_builder_set_cold(t->builder, bailout.block);
    switch_to(t, bailout.block);
    t->state = *before;
    luaJ_exit(t, t->pc, true);
    t->state = after;
    switch_to(t, current);
}

// --- Labels -----------------------------------------------------------------------------------------------------

// A loop assumes that each variable keeps the one tag that it has had there.
static void assume_at_loop(const Translator *t, Label *label, int pc) {
    const Site *site = &t->frame->profile->sites[pc];
    for (int index = 0; index < proto(t)->maxstacksize; index++) {
        const bool is_free = index < site->local_count && !is_captured(t->frame, index, pc);
        const int tag = is_free ? luaJ_only_tag(site->loop->locals[index]) : UNKNOWN;
        label->slots[slot_of(t, index)] = (Slot){tag, tag == UNKNOWN ? IN_MEMORY : IN_BOTH};
    }
}

static Label *label_at(Translator *t, int pc) {
    Label *label = t->frame->labels[pc];
    const int count = slot_count(t->frame);
    if (!label) {
        label = t->frame->labels[pc] = luaJ_allocate(t, &t->scratch, sizeof(Label) + count * sizeof(Slot));
        label->top = t->state.top;
        for (int slot = 0; slot < count; slot++) label->slots[slot] = t->state.slots[slot];
        if (t->frame->profile->sites[pc].loop) assume_at_loop(t, label, pc);
    }
    if (label->pass != t->pass) {
        label->pass = t->pass;
        label->block = new_block(t);
    }
    return label;
}

static bool holds_a_closure(const Translator *t, int slot) {
    const Frame *frame = t->frame;
    while (frame && frame->func != slot) frame = frame->caller;
    return frame != NULL;
}

// Gives whether it had to. Slots from `first_guarded` on may arrive unknown, and have their tags checked.
static bool widen_label(const Translator *t, Label *label, int first_guarded) {
    bool has_changed = label->top != -1 && label->top != t->state.top;
    if (has_changed) label->top = -1;
    for (int slot = 0; slot < slot_count(t->frame); slot++) {
        Slot *assumed = &label->slots[slot];
        const Slot actual = t->state.slots[slot];
        if (assumed->tag == UNKNOWN) continue;
        const bool agrees = actual.tag == assumed->tag || (actual.tag == UNKNOWN && slot >= first_guarded);
        if (!agrees || (t->widening_passes > PRECISE_PASSES && !holds_a_closure(t, slot))) {
            *assumed = (Slot){UNKNOWN, IN_MEMORY};
            has_changed = true;
        } else if (actual.place == IN_VARIABLE && assumed->place != IN_VARIABLE) {
            assumed->place = IN_VARIABLE;
            has_changed = true;
        }
    }
    return has_changed;
}

static void check_tags(Translator *t, const Label *label, int pc) {
    fettle_block failed = {0};
    for (int slot = 0; slot < slot_count(t->frame); slot++) {
        if (label->slots[slot].tag == UNKNOWN || t->state.slots[slot].tag != UNKNOWN) continue;
        if (!failed.id) failed = cold_block(t);
        const LuaValue value = luaJ_read_slot(t, slot, 0);
        leave_unless(t, luaJ_has_tag(t, &value, label->slots[slot].tag), failed);
    }
    if (!failed.id) return;
    const fettle_block passed = fettle_builder_current_block(t->builder);
    switch_to(t, failed);
    luaJ_exit(t, pc, false);
    switch_to(t, passed);
}

void luaJ_jump(Translator *t, int pc) {
    luaJ_arrive(t, pc);
    const Site *site = &t->frame->profile->sites[pc];
    const bool is_new = !t->frame->labels[pc];
    Label *label = label_at(t, pc);
    // Earlier edges, or the code after the label, were made for what it assumed before.
    if (widen_label(t, label, site->loop ? slot_of(t, 0) : MAX_SLOTS) && !is_new) t->is_void = t->has_widened = true;
    if (is_new && pc <= t->frame->progress) t->is_void = true;

    check_tags(t, label, pc);
    for (int slot = 0; slot < slot_count(t->frame); slot++) {
        const Slot assumed = label->slots[slot];
        if (assumed.place != IN_VARIABLE) luaJ_flush_slot(t, slot);
        if (assumed.place != IN_MEMORY && t->state.slots[slot].place == IN_MEMORY) luaJ_load_slot(t, slot, assumed.tag);
    }
    EMIT(jump, label->block);
}

void luaJ_branch(Translator *t, fettle_value condition) {
    const fettle_block taken = new_block(t), not_taken = new_block(t);
    EMIT(branch, condition, taken, not_taken);
    const State state = t->state;
    switch_to(t, taken);
    luaJ_jump(t, luaJ_jump_target(proto(t), t->pc));
    switch_to(t, not_taken);
    t->state = state;
}

void luaJ_open_label(Translator *t) {
    const Label *label = label_at(t, t->pc);
    switch_to(t, label->block);
    t->state.top = label->top;
    t->state.must_test_trap = false;
    for (int slot = 0; slot < slot_count(t->frame); slot++) t->state.slots[slot] = label->slots[slot];
    luaJ_forget_from(t, slot_count(t->frame));
    if (!t->frame->profile->sites[t->pc].loop) return;
    const fettle_block after = if_rarely(t, load_hook_mask(t));
    luaJ_exit(t, t->pc, false);
    switch_to(t, after);
}
