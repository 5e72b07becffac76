// Makes and frees profiles, with what can be told about a function without running it.
#include <stdlib.h>

#include "jit.h"

// Such functions are data or generated code, and would take long to compile.
#define MAX_INSTRUCTIONS 20000

static void count_locals(const Proto *p, Site *sites) {
    // Stripped code does not say which registers are variables, so any may be.
    for (int pc = 0; p->sizelineinfo == 0 && pc < p->sizecode; pc++) sites[pc].local_count = p->maxstacksize;
    for (int i = 0; i < p->sizelocvars; i++) {
        for (int pc = p->locvars[i].startpc; pc < p->locvars[i].endpc; pc++) sites[pc].local_count++;
    }
}

// Widens `capture` to the scope of the variable in `index`. That of a local function starts after its closure.
static void add_capture(const Proto *p, const Site *sites, int closure_pc, int index, Capture *capture) {
    int first = closure_pc, last = closure_pc;
    while (first > 0 && sites[first - 1].local_count > index) first--;
    while (last + 1 < p->sizecode && sites[last + 1].local_count > index) last++;
    if (first < capture->first) capture->first = first;
    if (last > capture->last) capture->last = last;
}

static void find_captures(const Proto *p, const Site *sites, Capture *captures) {
    for (int index = 0; index < p->maxstacksize; index++) captures[index] = (Capture){p->sizecode, -1};
    for (int pc = 0; pc < p->sizecode; pc++) {
        if (GET_OPCODE(p->code[pc]) != OP_CLOSURE) continue;
        const Proto *inner = p->p[GETARG_Bx(p->code[pc])];
        for (int i = 0; i < inner->sizeupvalues; i++) {
            const int index = inner->upvalues[i].idx;
            if (inner->upvalues[i].instack && pc > captures[index].last) {
                add_capture(p, sites, pc, index, &captures[index]);
            }
        }
    }
}

static bool find_loops(const Proto *p, Site *sites) {
    for (int pc = 0; pc < p->sizecode; pc++) {
        const int target = luaJ_jump_target(p, pc);
        if (target < 0 || target > pc || sites[target].loop) continue;
        sites[target].loop = calloc(1, sizeof(Loop) + sites[target].local_count * sizeof(Kinds));
        if (!sites[target].loop) return false;
    }
    return true;
}

static void drop_reference(Profile *profile) {
    if (--profile->references == 0) free(profile);
}

Profile *luaJ_profile(lua_State *L, Routine *routine) {
    Proto *p = &routine->proto;
    if (routine->profile || p->sizecode > MAX_INSTRUCTIONS) return routine->profile;
    Profile *profile = malloc(sizeof(Profile));
    if (!profile) return NULL;
    *profile = (Profile){
        .proto = p,
        .references = 1,
        .global = G(L),
        .sites = calloc(p->sizecode, sizeof(Site)),
        .captures = calloc(p->maxstacksize, sizeof(Capture)),
        .site_count = p->sizecode,
        .warmup = luaJ_settings()->mode == FETTLE_LUA_ALWAYS ? 0 : luaJ_settings()->warm,
    };
    if (profile->sites && profile->captures) {
        count_locals(p, profile->sites);
        find_captures(p, profile->sites, profile->captures);
        if (find_loops(p, profile->sites)) {
            luaJ_find_live_registers(p, profile->sites);
            routine->fuel = -1;
            return routine->profile = profile;
        }
    }
    luaJ_release_profile(profile);
    return NULL;
}

// The prototype's arrays may be gone already.
void luaJ_release_profile(Profile *profile) {
    luaJ_free_versions(profile);
    for (int pc = 0; profile->sites && pc < profile->site_count; pc++) {
        Profile *const *callees = profile->sites[pc].feedback.targets.callees;
        for (int i = 0; i < MAX_CALLEES && callees[i]; i++) drop_reference(callees[i]);
        free(profile->sites[pc].loop);
    }
    free(profile->sites);
    free(profile->captures);
    profile->proto = NULL;
    drop_reference(profile);
}
