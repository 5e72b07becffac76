// lvm.c includes a header of this name at the start of `luaV_execute`. This one adds the JIT's ways in.
//
// Calls, returns and backward jumps use up fuel, and nothing else costs the interpreter anything. Recording and
// entering loops ride on `trap`, which Lua already tests before each instruction for the sake of hooks.
#include <ljumptab.h>

#define is_out_of_fuel() l_unlikely(--routine_of(cl->p)->fuel < 0)

// Its one use is `cl = ci_func(ci);`, as a function starts or is returned to.
#undef ci_func
#define ci_func(ci)                                                                                                \
    clLvalue(s2v((ci)->func.p));                                                                                   \
    if (is_out_of_fuel() && !L->hookmask) goto attend

#undef dojump
#define dojump(ci, i, extra)                                                                                       \
    {                                                                                                              \
        const int distance = GETARG_sJ(i) + (extra);                                                               \
        pc += distance;                                                                                            \
        if (distance < 0 && is_out_of_fuel()) (ci)->u.l.trap = 1;                                                  \
        updatetrap(ci);                                                                                            \
    }

#undef vmcase
#define vmcase(op)                                                                                                 \
    L_##op : if (((op) == OP_FORLOOP || (op) == OP_TFORCALL) && is_out_of_fuel()) ci->u.l.trap = 1;

#undef vmfetch
#define vmfetch()                                                                                                  \
    {                                                                                                              \
        if (l_unlikely(trap)) goto trapped;                                                                        \
        i = *(pc++);                                                                                               \
    }

#undef vmbreak
#define vmbreak                                                                                                    \
    vmfetch();                                                                                                     \
    goto *disptab[GET_OPCODE(i)];

// The code below cannot see `i`, so it comes back here.
#undef vmdispatch
#define vmdispatch(op)                                                                                             \
    goto *disptab[op];                                                                                             \
    fetch:                                                                                                         \
    i = *(pc++);                                                                                                   \
    goto *disptab[op];

goto startfunc;

trapped:
if (L->hookmask || routine_of(cl->p)->fuel >= 0) {
    trap = luaG_traceexec(L, pc);
    updatebase(ci);
    goto fetch;
}
savepc(L);

attend:
switch (luaJ_attend(L, ci)) {
case RETURNED:
    trap = L->hookmask;
    goto ret;
case EXITED:
    ci = L->ci;
    cl = clLvalue(s2v(ci->func.p));
    k = cl->p->k;
    pc = ci->u.l.savedpc;
    if (l_unlikely(L->hookmask)) {
        ci->u.l.trap = 1;
        luaG_traceexec(L, pc);
    }
    updatetrap(ci);
    updatebase(ci);
    goto fetch;
default:
    ci = L->ci;
    goto startfunc;
}
