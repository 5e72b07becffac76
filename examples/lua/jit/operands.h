// The operands of the instruction `i`, in the frame `ci`.
#ifndef FETTLE_LUA_OPERANDS_H
#define FETTLE_LUA_OPERANDS_H

#include "jit.h"

#define BASE (ci->func.p + 1)
#define RA (BASE + GETARG_A(i))
#define R(field) s2v(BASE + GETARG_##field(i))
#define K(field) (ci_func(ci)->p->k + GETARG_##field(i))
#define RKC (GETARG_k(i) ? K(C) : R(C))
#define UPVALUE(field) (ci_func(ci)->upvals[GETARG_##field(i)]->v.p)

#endif
