// The passes over a function, and the choice of a translation for each instruction.
#include <stdlib.h>

#include "ir.h"

void *luaJ_allocate(Translator *t, Arena **arena, size_t size) {
    if (size == 0) return NULL;
    Arena *allocation = calloc(1, sizeof(Arena) + size);
    if (!allocation) longjmp(t->out_of_memory, 1);
    allocation->next = *arena;
    *arena = allocation;
    return allocation->contents;
}

Frame *luaJ_new_frame(Translator *t, Frame frame) {
    frame.labels = (Label **)luaJ_allocate(t, &t->scratch, frame.profile->site_count * sizeof(Label *));
    frame.next = t->frames;
    t->frames = luaJ_allocate(t, &t->version->frames, sizeof(Frame));
    *t->frames = frame;
    return t->frames;
}

static void translate_load(Translator *t, Instruction i) {
    const Proto *p = proto(t);
    LuaValue value;
    switch (GET_OPCODE(i)) {
    case OP_MOVE: value = luaJ_read(t, i, B); break;
    case OP_LOADI: value = luaJ_typed(INTEGER, I64(GETARG_sBx(i))); break;
    case OP_LOADF: value = luaJ_typed(FLOAT, EMIT(f64, GETARG_sBx(i))); break;
    case OP_LOADK: value = luaJ_constant(t, &p->k[GETARG_Bx(i)]); break;
    case OP_LOADKX: value = luaJ_constant(t, &p->k[GETARG_Ax(p->code[t->pc + 1])]); break;
    case OP_LOADTRUE: value = luaJ_typed(TRUE, I64(0)); break;
    case OP_GETUPVAL:
        value = luaJ_upvalue(t, GETARG_B(i), feedback(t)->value);

        luaJ_speculate(t, &value);
        break;
    default: value = luaJ_typed(FALSE, I64(0)); break;
    }
    luaJ_set_result(t, i, value);
}

static void translate_fast_path(Translator *t, Instruction i) {
    const OpCode op = GET_OPCODE(i);
    switch (op) {
    case OP_MOVE:
    case OP_LOADI:
    case OP_LOADF:
    case OP_LOADK:
    case OP_LOADKX:
    case OP_LOADFALSE:
    case OP_LFALSESKIP:
    case OP_LOADTRUE:
    case OP_GETUPVAL: translate_load(t, i); break;
    case OP_LOADNIL:
        for (int n = 0; n <= GETARG_B(i); n++) luaJ_write_slot(t, slot_of(t, GETARG_A(i) + n), luaJ_typed(NIL, I64(0)));
        break;
    case OP_SETUPVAL: luaJ_translate_set_upvalue(t, i); break;
    case OP_GETTABUP:
    case OP_GETTABLE:
    case OP_GETI:
    case OP_GETFIELD:
    case OP_SELF: luaJ_translate_get(t, i); break;
    case OP_SETTABUP:
    case OP_SETTABLE:
    case OP_SETI:
    case OP_SETFIELD: luaJ_translate_set(t, i); break;
    case OP_UNM:
    case OP_BNOT: luaJ_translate_unary(t, i); break;
    case OP_LEN: luaJ_translate_length(t, i); break;
    case OP_CLOSE: luaJ_require_nothing_to_close(t, slot_of(t, GETARG_A(i))); break;
    case OP_JMP: luaJ_jump(t, luaJ_jump_target(proto(t), t->pc)); break;
    case OP_EQ:
    case OP_EQK:
    case OP_EQI: luaJ_translate_equality(t, i); break;
    case OP_LT:
    case OP_LE:
    case OP_LTI:
    case OP_LEI:
    case OP_GTI:
    case OP_GEI: luaJ_translate_order(t, i); break;
    case OP_NOT:
    case OP_TEST:
    case OP_TESTSET: luaJ_translate_truth(t, i); break;
    case OP_CALL:
    case OP_TAILCALL:
    case OP_TFORCALL: luaJ_translate_call(t, i); break;
    case OP_RETURN:
    case OP_RETURN0:
    case OP_RETURN1: luaJ_translate_return(t, i); break;
    case OP_FORPREP:
    case OP_FORLOOP:
    case OP_TFORPREP:
    case OP_TFORLOOP: luaJ_translate_loop(t, i); break;
    default:
        if (luaJ_is_binary(op)) luaJ_translate_binary(t, i);
        else luaJ_take_slow_path(t);
    }
}

// The interpreter executes some instructions as part of the one before, where nothing records them.
static bool is_worth_compiling(const Translator *t, Instruction i) {
    const OpCode op = GET_OPCODE(i);
    const bool ends_library_call = op == OP_RETURN && t->state.top >= 0;
    return feedback(t)->has_run || op == OP_TFORLOOP || ends_library_call || t->compiles_everything;
}

static void translate_instruction(Translator *t) {
    const Instruction i = proto(t)->code[t->pc];
    const int line = luaG_getfuncline(proto(t), t->pc);
    // A position belongs to the version's own source file, so inlined code has that of its call.
    if (!t->frame->caller && line > 0) fettle_builder_set_position(t->builder, line, 0);
    luaJ_arrive(t, t->pc);
    if (!is_worth_compiling(t, i)) {
        continue_in(t, cold_block(t));
        luaJ_exit(t, t->pc, false);
        return;
    }
    const State before = t->state;
    t->bailout =
        (Bailout){.is_slow_path = feedback(t)->needs_slow_path || (!feedback(t)->has_run && t->compiles_everything)};
    translate_fast_path(t, i);
    luaJ_finish_instruction(t, &before);
}

void luaJ_translate_frame(Translator *t, Frame *frame) {
    t->frame = frame;
    frame->progress = -1;
    // The instruction that the current block goes on with.
    int next = 0;
    for (int pc = 0; pc < frame->profile->site_count && !frame->is_refused; pc++) {
        const bool is_label = frame->labels[pc] || frame->profile->sites[pc].loop;
        if (is_reachable(t) && (is_label || pc != next)) luaJ_jump(t, next);
        frame->progress = t->pc = pc;
        if (frame->labels[pc]) luaJ_open_label(t);
        if (!is_reachable(t)) continue;
        translate_instruction(t);
        next = luaJ_next_pc(proto(t), pc);
        // The words that an instruction skips are its own, unless something jumps to them.
        while (pc + 1 < next && !frame->labels[pc + 1] && !frame->profile->sites[pc + 1].loop) pc++;
    }
}

static void begin_call(Translator *t) {
    EMIT(set, t->func, LOAD(THREAD, t->ci, CallInfo, func.p));
    STORE(THREAD, t->ci, CallInfo, u.l.trap, I32(0));
    t->state = (State){.top = -1};
    t->state.slots[0] = (Slot){LUA_FUNCTION, IN_MEMORY};
    luaJ_forget_from(t, 1);
}

static void add_loop_entries(Translator *t) {
    const Profile *profile = t->frame->profile;
    const State start = t->state;
    for (int pc = 1; pc < profile->site_count; pc++) {
        const Site *site = &profile->sites[pc];
        if (!site->loop || !(site->feedback.has_run || t->compiles_everything)) continue;
        if (site->loop->version && site->loop->version != t->version) continue;
        site->loop->version = t->version;
        const fettle_block entered = EMIT(entry, pc, NULL, 0), called = fettle_builder_current_block(t->builder);
        switch_to(t, entered);
        luaJ_jump(t, pc);
        switch_to(t, called);
        t->state = start;
    }
}

static void leave_if_hooked(Translator *t) {
    const fettle_block after = if_rarely(t, load_hook_mask(t));
    end_with(t, CALL(FETTLE_I32, ADDRESS(luaJ_not_compiled), t->L, t->ci));
    switch_to(t, after);
}

fettle_signature *luaJ_code_signature(void) {
    fettle_signature *signature =
        fettle_signature_new((fettle_type[]){FETTLE_I64, FETTLE_I64}, 2, (fettle_type[]){FETTLE_I32}, 1);
    fettle_signature_set_context(signature, 1);
    return signature;
}

static void translate_pass(Translator *t, Frame *root) {
    fettle_signature *signature = luaJ_code_signature();
    fettle_builder_free(t->builder);
    t->builder = fettle_builder_new(t->version->name, signature);
    fettle_signature_free(signature);
    fettle_builder_set_source_file(t->builder, t->version->chunk);
    t->pass++;
    t->widening_passes += t->has_widened;
    t->is_void = t->has_widened = false;
    luaJ_free_arena(t->version->exit_slots);
    t->version->exit_slots = NULL;
    t->exit_count = 0;
    t->L = fettle_builder_param(t->builder, 0);
    t->ci = fettle_builder_param(t->builder, 1);
    t->func = fettle_builder_variable(t->builder, FETTLE_I64);
    for (int slot = 0; slot < MAX_SLOTS; slot++) t->integers[slot] = t->floats[slot] = (fettle_variable){0};

    t->frame = root;
    root->progress = -1;
    begin_call(t);
    add_loop_entries(t);
    if (t->version->is_supplement) fettle_build_unreachable(t->builder);
    else leave_if_hooked(t);
    luaJ_translate_frame(t, root);
}

static fettle_body *translate_until_stable(Translator *t) {
    if (setjmp(t->out_of_memory)) {
        fettle_builder_free(t->builder);
        fettle_set_error("there is no memory to translate a Lua function");
        return NULL;
    }
    Frame *root = luaJ_new_frame(t, (Frame){.profile = t->version->profile});
    do translate_pass(t, root);
    while (t->is_void);
    return fettle_builder_finish(t->builder);
}

fettle_body *luaJ_translate(Version *version) {
    Translator t = {.version = version, .compiles_everything = luaJ_settings()->mode == FETTLE_LUA_ALWAYS};
    fettle_body *body = translate_until_stable(&t);
    luaJ_free_arena(t.scratch);
    return body;
}
