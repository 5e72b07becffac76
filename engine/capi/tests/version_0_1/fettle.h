/* fettle.h as of version 0.1, less its comments. It is never changed. */
#ifndef FETTLE_H
#define FETTLE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif
#define FETTLE_VERSION 1000
#define FETTLE_MAX_VALUES 2097152
#define FETTLE_MAX_BLOCKS 524288
#define FETTLE_MAX_PARAMS 4096
#define FETTLE_MAX_RESULTS_PER_CLASS 4
#define FETTLE_MAX_SLOT_BYTES 268435456
#define FETTLE_MAX_ALIGN 65536
#define FETTLE_MAX_DATA_BYTES 68719476736
#define FETTLE_MAX_NAME_BYTES 65536
#define FETTLE_MAX_NESTING 128
typedef struct fettle_config fettle_config;
typedef struct fettle_engine fettle_engine;
typedef struct fettle_module_options fettle_module_options;
typedef struct fettle_module fettle_module;
typedef struct fettle_data fettle_data;
typedef struct fettle_program fettle_program;
typedef struct fettle_initializers fettle_initializers;
typedef struct fettle_function fettle_function;
typedef struct fettle_thread fettle_thread;
typedef struct fettle_exit fettle_exit;
typedef struct fettle_assumption fettle_assumption;
typedef struct fettle_inline_cache fettle_inline_cache;
typedef struct fettle_parked fettle_parked;
typedef struct fettle_signature fettle_signature;
typedef struct fettle_layout fettle_layout;
typedef struct fettle_body fettle_body;
typedef struct fettle_wasm_module fettle_wasm_module;
typedef struct fettle_buffer fettle_buffer;
typedef struct fettle_builder fettle_builder;
typedef uint32_t fettle_type;
enum {
    FETTLE_I8 = 1,
    FETTLE_I16 = 2,
    FETTLE_I32 = 3,
    FETTLE_I64 = 4,
    FETTLE_F32 = 5,
    FETTLE_F64 = 6,
    FETTLE_V128 = 7,
    FETTLE_REF = 8
};
typedef uint32_t fettle_convention;
enum {
    FETTLE_CONVENTION_C = 1,
    FETTLE_CONVENTION_FAST = 2,
    FETTLE_CONVENTION_COLD = 3
};
typedef uint32_t fettle_int_condition;
enum {
    FETTLE_ICMP_EQ = 1,
    FETTLE_ICMP_NE = 2,
    FETTLE_ICMP_SLT = 3,
    FETTLE_ICMP_SGE = 4,
    FETTLE_ICMP_SGT = 5,
    FETTLE_ICMP_SLE = 6,
    FETTLE_ICMP_ULT = 7,
    FETTLE_ICMP_UGE = 8,
    FETTLE_ICMP_UGT = 9,
    FETTLE_ICMP_ULE = 10
};
typedef uint32_t fettle_float_condition;
enum {
    FETTLE_FCMP_EQ = 1,
    FETTLE_FCMP_NE = 2,
    FETTLE_FCMP_LT = 3,
    FETTLE_FCMP_NOT_LT = 4,
    FETTLE_FCMP_LE = 5,
    FETTLE_FCMP_NOT_LE = 6,
    FETTLE_FCMP_GT = 7,
    FETTLE_FCMP_NOT_GT = 8,
    FETTLE_FCMP_GE = 9,
    FETTLE_FCMP_NOT_GE = 10,
    FETTLE_FCMP_ORDERED = 11,
    FETTLE_FCMP_UNORDERED = 12,
    FETTLE_FCMP_ORDERED_NE = 13,
    FETTLE_FCMP_UNORDERED_EQ = 14
};
typedef uint32_t fettle_checked;
enum {
    FETTLE_CHECKED_SADD = 1,
    FETTLE_CHECKED_UADD = 2,
    FETTLE_CHECKED_SSUB = 3,
    FETTLE_CHECKED_USUB = 4,
    FETTLE_CHECKED_SMUL = 5,
    FETTLE_CHECKED_UMUL = 6,
    FETTLE_CHECKED_SDIV = 7,
    FETTLE_CHECKED_UDIV = 8,
    FETTLE_CHECKED_SREM = 9,
    FETTLE_CHECKED_UREM = 10
};
typedef uint32_t fettle_ordering;
enum {
    FETTLE_ORDERING_RELAXED = 1,
    FETTLE_ORDERING_ACQUIRE = 2,
    FETTLE_ORDERING_RELEASE = 3,
    FETTLE_ORDERING_ACQ_REL = 4,
    FETTLE_ORDERING_SEQ_CST = 5
};
typedef uint32_t fettle_atomic_op;
enum {
    FETTLE_ATOMIC_SWAP = 1,
    FETTLE_ATOMIC_ADD = 2,
    FETTLE_ATOMIC_SUB = 3,
    FETTLE_ATOMIC_AND = 4,
    FETTLE_ATOMIC_OR = 5,
    FETTLE_ATOMIC_XOR = 6
};
typedef uint32_t fettle_inlining;
enum {
    FETTLE_INLINING_AUTO = 1,
    FETTLE_INLINING_ALWAYS = 2,
    FETTLE_INLINING_NEVER = 3
};
typedef uint32_t fettle_tier;
enum {
    FETTLE_TIER_FAST = 1,
    FETTLE_TIER_OPT = 2
};
typedef uint32_t fettle_tiering;
enum {
    FETTLE_TIERING_AUTO = 1,
    FETTLE_TIERING_FAST = 2,
    FETTLE_TIERING_OPT = 3
};
typedef uint32_t fettle_priority;
enum {
    FETTLE_PRIORITY_LOW = 1,
    FETTLE_PRIORITY_NORMAL = 2,
    FETTLE_PRIORITY_HIGH = 3
};
typedef uint32_t fettle_feature;
enum {
    FETTLE_FEATURE_SSE41 = 1,
    FETTLE_FEATURE_POPCNT = 2,
    FETTLE_FEATURE_LZCNT = 3,
    FETTLE_FEATURE_BMI1 = 4,
    FETTLE_FEATURE_BMI2 = 5,
    FETTLE_FEATURE_FMA = 6,
    FETTLE_FEATURE_LSE = 7
};
typedef uint32_t fettle_exception_model;
enum {
    FETTLE_EXCEPTIONS_TABLES = 1,
    FETTLE_EXCEPTIONS_SJLJ = 2
};
typedef uint32_t fettle_hardening;
enum {
    FETTLE_HARDENING_RETPOLINE = 1,
    FETTLE_HARDENING_CET = 2,
    FETTLE_HARDENING_SLS = 3,
    FETTLE_HARDENING_BTI = 4,
    FETTLE_HARDENING_PAC = 5
};
typedef uint32_t fettle_limit;
enum {
    FETTLE_LIMIT_NAME_BYTES = 1,
    FETTLE_LIMIT_VALUES = 2,
    FETTLE_LIMIT_BLOCKS = 3,
    FETTLE_LIMIT_FRAME_BYTES = 4,
    FETTLE_LIMIT_FUNCTIONS = 5,
    FETTLE_LIMIT_DATA_BYTES = 6,
    FETTLE_LIMIT_CODE_BYTES = 7
};
typedef uint32_t fettle_debug_aid;
enum {
    FETTLE_DEBUG_SYMBOLS = 1,
    FETTLE_DEBUG_BREAKPOINTS = 2,
    FETTLE_DEBUG_PERF_MAP = 3,
    FETTLE_DEBUG_JITDUMP = 4,
    FETTLE_DEBUG_PRINT_IR = 5,
    FETTLE_DEBUG_PRINT_ASSEMBLY = 6
};
typedef uint32_t fettle_error_kind;
enum {
    FETTLE_ERROR_ARGUMENT = 1,
    FETTLE_ERROR_INVALID = 2,
    FETTLE_ERROR_UNDEFINED = 3,
    FETTLE_ERROR_DUPLICATE = 4,
    FETTLE_ERROR_NO_BODY = 5,
    FETTLE_ERROR_REMOVED = 6,
    FETTLE_ERROR_CYCLE = 7,
    FETTLE_ERROR_SYSTEM = 8,
    FETTLE_ERROR_HOST = 9,
    FETTLE_ERROR_TRAP = 10,
    FETTLE_ERROR_EXCEPTION = 11,
    FETTLE_ERROR_INTERNAL = 12,
    FETTLE_ERROR_CONTRACT = 13,
    FETTLE_ERROR_LIMIT = 14
};
typedef uint32_t fettle_trap_code;
enum {
    FETTLE_TRAP_DIVISION_BY_ZERO = 1,
    FETTLE_TRAP_OVERFLOW = 2,
    FETTLE_TRAP_STACK_OVERFLOW = 3,
    FETTLE_TRAP_NO_CODE = 4,
    FETTLE_TRAP_NOT_PINNED = 5,
    FETTLE_TRAP_NO_HANDLER = 6,
    FETTLE_TRAP_USER = 256
};
typedef uint32_t fettle_event_kind;
enum {
    FETTLE_EVENT_COMPILED = 1,
    FETTLE_EVENT_FAILED = 2,
    FETTLE_EVENT_COMPILED_LOOP = 3,
    FETTLE_EVENT_EVICTED = 4
};
typedef uint32_t fettle_cache_state;
enum {
    FETTLE_CACHE_EMPTY = 1,
    FETTLE_CACHE_MONOMORPHIC = 2,
    FETTLE_CACHE_POLYMORPHIC = 3,
    FETTLE_CACHE_GENERIC = 4
};
typedef uint32_t fettle_cache_answer;
enum {
    FETTLE_ANSWER_KEEP = 1,
    FETTLE_ANSWER_ONCE = 2
};
typedef uint32_t fettle_field_type;
enum {
    FETTLE_LONG_DOUBLE = 256,
    FETTLE_COMPLEX_LONG_DOUBLE = 257
};
typedef uint32_t fettle_clause_kind;
enum {
    FETTLE_CLAUSE_CATCH = 1,
    FETTLE_CLAUSE_FILTER = 2,
    FETTLE_CLAUSE_CLEANUP = 3
};
typedef struct fettle_value {
    uint64_t id;
} fettle_value;
typedef struct fettle_block {
    uint64_t id;
} fettle_block;
typedef struct fettle_variable {
    uint64_t id;
} fettle_variable;
typedef struct fettle_tag {
    uint64_t id;
} fettle_tag;
typedef struct fettle_text {
    const char *data;
    size_t size;
} fettle_text;
typedef struct fettle_statistic {
    fettle_text name;
    uint64_t value;
} fettle_statistic;
typedef struct fettle_source {
    const char *name;
    const void *text;
    size_t text_size;
} fettle_source;
typedef struct fettle_trap {
    size_t size;
    const fettle_function *function;
    void *context;
    fettle_trap_code code;
    uint32_t line;
    uint32_t column;
    uint32_t reserved;
} fettle_trap;
typedef struct fettle_exception {
    size_t size;
    uint64_t tag;
    uint64_t payload;
} fettle_exception;
typedef struct fettle_event {
    size_t size;
    fettle_event_kind kind;
    fettle_tier tier;
    size_t code_bytes;
    uint64_t nanoseconds;
} fettle_event;
typedef struct fettle_taken_exit {
    size_t size;
    void *context;
    const uint64_t *values;
    uint64_t *results;
    uint32_t value_count;
    uint32_t result_count;
    uint32_t id;
    uint32_t line;
    uint32_t column;
    uint32_t reserved;
    uint64_t count;
    const void *internal;
} fettle_taken_exit;
typedef struct fettle_cache_miss {
    size_t size;
    void *context;
    uint64_t key;
    uint32_t id;
    uint32_t reserved;
    const void *internal;
} fettle_cache_miss;
typedef struct fettle_cache_entry {
    uint64_t key;
    uint64_t value;
} fettle_cache_entry;
typedef struct fettle_frame {
    size_t size;
    const fettle_function *function;
    fettle_text source_file;
    uint32_t line;
    uint32_t column;
    bool is_inlined;
    const void *internal;
} fettle_frame;
typedef struct fettle_known_argument {
    size_t index;
    uint64_t bits;
} fettle_known_argument;
typedef struct fettle_address {
    size_t size;
    fettle_value base;
    fettle_value index;
    int32_t offset;
    uint8_t shift;
    uint8_t alias_class;
    bool is_volatile;
    uint8_t reserved;
} fettle_address;
typedef struct fettle_case {
    int64_t value;
    fettle_block target;
} fettle_case;
typedef struct fettle_clause {
    fettle_clause_kind kind;
    const fettle_tag *tags;
    size_t tag_count;
} fettle_clause;
typedef void (*fettle_code)(void);
typedef bool (*fettle_cache_callback)(void *data, const fettle_module *module);
typedef void (*fettle_call_callback)(void *data);
typedef fettle_body *(*fettle_body_callback)(void *data, const fettle_function *function);
typedef const void *(*fettle_resolve_callback)(void *data, const fettle_module *module, fettle_text name);
typedef void (*fettle_trap_callback)(void *data, const fettle_trap *trap);
typedef void (*fettle_poll_callback)(void *data, const fettle_function *function, void *context);
typedef void (*fettle_release_callback)(void *data, void *user_data);
typedef void (*fettle_event_callback)(void *data, const fettle_function *function, const fettle_event *event);
typedef void (*fettle_finalizer)(void *data);
typedef bool (*fettle_exit_callback)(void *data, const fettle_function *function,
                                     const fettle_taken_exit *exit);
typedef fettle_cache_answer (*fettle_cache_miss_callback)(void *data, const fettle_function *function,
                                                          const fettle_cache_miss *miss, uint64_t *value);
typedef bool (*fettle_frame_callback)(void *data, const fettle_frame *frame);
typedef void (*fettle_root_callback)(void *data, uint64_t *root);
const char *fettle_last_error(void);
fettle_error_kind fettle_last_error_kind(void);
size_t fettle_last_error_line(void);
size_t fettle_last_error_column(void);
fettle_text fettle_last_error_file(void);
fettle_text fettle_last_error_cause(void);
fettle_text fettle_last_error_excerpt(size_t *offset);
void fettle_set_error(const char *message);
void fettle_clear_error(void);
void fettle_string_free(char *string);
void fettle_config_free(fettle_config *config);
fettle_config *fettle_config_new(void);
void fettle_config_set_workers(fettle_config *config, size_t workers);
void fettle_config_set_tiering(fettle_config *config, fettle_tiering tiering);
void fettle_config_set_hot_calls(fettle_config *config, uint32_t calls);
void fettle_config_set_hot_turns(fettle_config *config, uint32_t turns);
void fettle_config_set_prefetch_callees(fettle_config *config, bool enabled);
void fettle_config_set_compiler_checks(fettle_config *config, bool enabled);
void fettle_config_set_reclamation(fettle_config *config, bool enabled);
void fettle_config_set_code_patching(fettle_config *config, bool enabled);
void fettle_config_set_code_budget(fettle_config *config, size_t bytes);
void fettle_config_set_cache_budget(fettle_config *config, size_t bytes);
void fettle_config_set_limit(fettle_config *config, fettle_limit limit, uint64_t value);
void fettle_config_set_debug_aid(fettle_config *config, fettle_debug_aid aid, bool enabled);
void fettle_config_set_baseline_cpu(fettle_config *config);
void fettle_config_set_feature(fettle_config *config, fettle_feature feature, bool allowed);
void fettle_config_set_exception_model(fettle_config *config, fettle_exception_model model);
void fettle_config_set_hardening(fettle_config *config, fettle_hardening hardening, bool enabled);
void fettle_config_set_retpoline_thunk(fettle_config *config, fettle_code thunk);
void fettle_config_set_host_data(fettle_config *config, void *data, fettle_finalizer finalizer);
void fettle_config_set_body_callback(fettle_config *config, fettle_body_callback callback);
void fettle_config_set_resolve_callback(fettle_config *config, fettle_resolve_callback callback);
void fettle_config_set_trap_callback(fettle_config *config, fettle_trap_callback callback);
void fettle_config_set_exit_callback(fettle_config *config, fettle_exit_callback callback);
void fettle_config_set_cache_miss_callback(fettle_config *config, fettle_cache_miss_callback callback);
void fettle_config_set_poll_callback(fettle_config *config, fettle_poll_callback callback);
void fettle_config_set_release_callback(fettle_config *config, fettle_release_callback callback);
void fettle_config_set_event_callback(fettle_config *config, fettle_event_callback callback);
void fettle_engine_free(fettle_engine *engine);
uint32_t fettle_version(void);
const char *fettle_version_string(void);
fettle_engine *fettle_engine_new(const fettle_config *config);
fettle_engine *fettle_engine_clone(const fettle_engine *engine);
fettle_module *fettle_engine_uncache(const fettle_engine *engine, const void *key, size_t key_size,
                                     const fettle_module_options *options);
void fettle_engine_clear_cache(const fettle_engine *engine);
void fettle_engine_finish_queue(const fettle_engine *engine);
void fettle_engine_reclaim(const fettle_engine *engine);
size_t fettle_engine_statistics(const fettle_engine *engine, fettle_statistic *statistics, size_t capacity);
uint64_t fettle_engine_statistic(const fettle_engine *engine, const char *name);
char *fettle_engine_disassemble(const fettle_engine *engine, const fettle_body *body, fettle_tier tier);
fettle_module *fettle_engine_cached(const fettle_engine *engine, const void *key, size_t key_size,
                                    const fettle_module_options *options, fettle_cache_callback build,
                                    void *data);
void fettle_module_options_free(fettle_module_options *options);
void fettle_module_free(fettle_module *module);
void fettle_data_free(fettle_data *data);
void fettle_program_free(fettle_program *program);
void fettle_initializers_free(fettle_initializers *initializers);
fettle_module_options *fettle_module_options_new(void);
void fettle_module_options_set_name(fettle_module_options *options, const char *name);
void fettle_module_options_add_import(fettle_module_options *options, const fettle_module *module);
void fettle_module_options_set_process_symbols(fettle_module_options *options, bool enabled);
fettle_module *fettle_module_new(const fettle_engine *engine, const fettle_module_options *options);
fettle_module *fettle_module_clone(const fettle_module *module);
bool fettle_module_equals(const fettle_module *module, const fettle_module *other);
fettle_text fettle_module_name(const fettle_module *module);
fettle_engine *fettle_module_engine(const fettle_module *module);
fettle_function *fettle_module_declare(const fettle_module *module, const char *name,
                                       const fettle_signature *signature);
fettle_function *fettle_module_declare_replaceable(const fettle_module *module, const char *name,
                                                   const fettle_signature *signature);
fettle_function *fettle_module_define(const fettle_module *module, fettle_body *body);
bool fettle_module_bind(const fettle_module *module, const char *name, const void *address);
bool fettle_module_bind_code(const fettle_module *module, const char *name, fettle_code code);
fettle_function *fettle_module_function(const fettle_module *module, const char *name);
void *fettle_module_lookup(const fettle_module *module, const char *name);
size_t fettle_module_functions(const fettle_module *module, fettle_function **functions, size_t capacity);
fettle_data *fettle_data_new(const void *bytes, size_t size);
fettle_data *fettle_data_zeroed(uint64_t size);
void fettle_data_set_align(fettle_data *data, uint32_t align);
void fettle_data_set_writable(fettle_data *data, bool enabled);
void fettle_data_set_thread_local(fettle_data *data, bool enabled);
void fettle_data_add_address(fettle_data *data, uint64_t offset, const char *target, int64_t addend);
fettle_program *fettle_program_read(const fettle_engine *engine, const fettle_source *sources, size_t count);
size_t fettle_initializers_constructors(const fettle_initializers *initializers, fettle_code *constructors,
                                        size_t capacity);
size_t fettle_initializers_destructors(const fettle_initializers *initializers, fettle_code *destructors,
                                       size_t capacity);
bool fettle_module_define_data(const fettle_module *module, const char *name, const fettle_data *data);
bool fettle_module_link(const fettle_module *module, const fettle_program *program,
                        fettle_initializers **initializers);
bool fettle_module_load(const fettle_module *module, const char *name, const void *text, size_t size,
                        fettle_initializers **initializers);
bool fettle_module_compile(const fettle_module *module, fettle_tier tier);
bool fettle_module_queue(const fettle_module *module, fettle_tier tier, fettle_priority priority);
void fettle_function_free(fettle_function *function);
fettle_function *fettle_function_clone(const fettle_function *function);
bool fettle_function_equals(const fettle_function *function, const fettle_function *other);
fettle_text fettle_function_name(const fettle_function *function);
fettle_signature *fettle_function_signature(const fettle_function *function);
const fettle_module *fettle_function_module(const fettle_function *function);
fettle_code fettle_function_address(const fettle_function *function);
bool fettle_function_define(const fettle_function *function, fettle_body *body);
fettle_function *fettle_function_define_entry(const fettle_function *function, uint32_t id, const char *name);
bool fettle_function_is_replaceable(const fettle_function *function);
bool fettle_function_replace(const fettle_function *function, fettle_body *body);
bool fettle_function_undefine(const fettle_function *function);
bool fettle_function_cancel(const fettle_function *function);
fettle_tier fettle_function_tier(const fettle_function *function);
bool fettle_function_error(const fettle_function *function);
bool fettle_function_set_fallback(const fettle_function *function, fettle_code fallback);
void *fettle_function_user_data(const fettle_function *function);
void fettle_function_set_user_data(const fettle_function *function, void *user_data);
void fettle_function_remove(const fettle_function *function);
bool fettle_function_compile(const fettle_function *function, fettle_tier tier);
bool fettle_function_queue(const fettle_function *function, fettle_tier tier, fettle_priority priority);
void fettle_thread_free(fettle_thread *thread);
fettle_thread *fettle_thread_new(const fettle_engine *engine);
const fettle_trap *fettle_thread_trap(const fettle_thread *thread);
const fettle_exception *fettle_thread_exception(const fettle_thread *thread);
bool fettle_thread_enter(const fettle_thread *thread, fettle_call_callback call, void *data);
void fettle_throw(uint64_t tag, uint64_t payload);
void fettle_thread_pin(const fettle_thread *thread);
bool fettle_thread_unpin(const fettle_thread *thread);
size_t fettle_thread_pin_mark(const fettle_thread *thread);
bool fettle_thread_restore_pins(const fettle_thread *thread, size_t mark);
bool fettle_thread_renew_pin(const fettle_thread *thread);
void fettle_exit_free(fettle_exit *exit);
fettle_exit *fettle_function_exit(const fettle_function *function, uint32_t id);
size_t fettle_function_exits(const fettle_function *function, fettle_exit **exits, size_t capacity);
fettle_exit *fettle_taken_exit_handle(const fettle_taken_exit *exit);
fettle_exit *fettle_exit_clone(const fettle_exit *exit);
uint32_t fettle_exit_id(const fettle_exit *exit);
size_t fettle_exit_types(const fettle_exit *exit, fettle_type *types, size_t capacity);
uint64_t fettle_exit_count(const fettle_exit *exit);
fettle_signature *fettle_exit_link_signature(const fettle_exit *exit);
bool fettle_exit_link(const fettle_exit *exit, const fettle_function *target);
void fettle_exit_unlink(const fettle_exit *exit);
fettle_function *fettle_exit_target(const fettle_exit *exit);
void fettle_assumption_free(fettle_assumption *assumption);
fettle_assumption *fettle_module_assumption(const fettle_module *module, const char *name);
fettle_assumption *fettle_assumption_clone(const fettle_assumption *assumption);
bool fettle_assumption_equals(const fettle_assumption *assumption, const fettle_assumption *other);
fettle_text fettle_assumption_name(const fettle_assumption *assumption);
bool fettle_assumption_is_valid(const fettle_assumption *assumption);
bool fettle_assumption_invalidate(const fettle_assumption *assumption);
void fettle_assumption_remove(const fettle_assumption *assumption);
void fettle_inline_cache_free(fettle_inline_cache *cache);
fettle_inline_cache *fettle_function_inline_cache(const fettle_function *function, uint32_t id);
size_t fettle_function_inline_caches(const fettle_function *function, fettle_inline_cache **caches,
                                     size_t capacity);
fettle_inline_cache *fettle_cache_miss_inline_cache(const fettle_cache_miss *miss);
fettle_inline_cache *fettle_inline_cache_clone(const fettle_inline_cache *cache);
uint32_t fettle_inline_cache_id(const fettle_inline_cache *cache);
fettle_cache_state fettle_inline_cache_state(const fettle_inline_cache *cache);
size_t fettle_inline_cache_entries(const fettle_inline_cache *cache, fettle_cache_entry *entries,
                                   size_t capacity);
uint64_t fettle_inline_cache_hits(const fettle_inline_cache *cache);
uint64_t fettle_inline_cache_misses(const fettle_inline_cache *cache);
void fettle_inline_cache_reset(const fettle_inline_cache *cache);
void fettle_parked_free(fettle_parked *parked);
fettle_parked *fettle_thread_park(const fettle_thread *thread);
bool fettle_thread_walk(const fettle_thread *thread, fettle_frame_callback visit, void *data);
bool fettle_parked_walk(const fettle_parked *parked, fettle_frame_callback visit, void *data);
bool fettle_thread_walk_roots(const fettle_thread *thread, fettle_root_callback visit, void *data);
bool fettle_parked_walk_roots(const fettle_parked *parked, fettle_root_callback visit, void *data);
bool fettle_frame_walk_roots(const fettle_frame *frame, fettle_root_callback visit, void *data);
bool fettle_engine_walk_embedded(const fettle_engine *engine, fettle_root_callback visit, void *data);
void fettle_signature_free(fettle_signature *signature);
void fettle_layout_free(fettle_layout *layout);
fettle_signature *fettle_signature_new(const fettle_type *params, size_t param_count,
                                       const fettle_type *results, size_t result_count);
void fettle_signature_set_convention(fettle_signature *signature, fettle_convention convention);
void fettle_signature_set_variadic(fettle_signature *signature, size_t fixed_params);
void fettle_signature_set_context(fettle_signature *signature, size_t index);
void fettle_signature_set_signed_param(fettle_signature *signature, size_t index);
void fettle_signature_set_signed_result(fettle_signature *signature, size_t index);
void fettle_signature_set_struct_param(fettle_signature *signature, size_t index,
                                       const fettle_layout *layout);
void fettle_signature_set_struct_result(fettle_signature *signature, const fettle_layout *layout);
fettle_signature *fettle_signature_clone(const fettle_signature *signature);
bool fettle_signature_equals(const fettle_signature *signature, const fettle_signature *other);
fettle_convention fettle_signature_convention(const fettle_signature *signature);
size_t fettle_signature_param_count(const fettle_signature *signature);
fettle_type fettle_signature_param(const fettle_signature *signature, size_t index);
bool fettle_signature_is_signed_param(const fettle_signature *signature, size_t index);
fettle_layout *fettle_signature_struct_param(const fettle_signature *signature, size_t index);
size_t fettle_signature_result_count(const fettle_signature *signature);
fettle_type fettle_signature_result(const fettle_signature *signature, size_t index);
bool fettle_signature_is_signed_result(const fettle_signature *signature, size_t index);
fettle_layout *fettle_signature_struct_result(const fettle_signature *signature);
bool fettle_signature_fixed_params(const fettle_signature *signature, size_t *count);
bool fettle_signature_context(const fettle_signature *signature, size_t *index);
fettle_layout *fettle_layout_new(uint32_t size, uint32_t align);
fettle_layout *fettle_layout_of(const fettle_field_type *fields, size_t count);
void fettle_layout_add_field(fettle_layout *layout, uint32_t offset, fettle_field_type type);
uint32_t fettle_layout_size(const fettle_layout *layout);
uint32_t fettle_layout_align(const fettle_layout *layout);
size_t fettle_layout_field_count(const fettle_layout *layout);
fettle_field_type fettle_layout_field(const fettle_layout *layout, size_t index, uint32_t *offset);
uint32_t fettle_type_bytes(fettle_field_type type);
void fettle_body_free(fettle_body *body);
fettle_body *fettle_body_clone(const fettle_body *body);
fettle_body *fettle_body_clone_as(const fettle_body *body, const char *name);
fettle_body *fettle_body_specialize(const fettle_body *body, const char *name,
                                    const fettle_known_argument *arguments, size_t count);
fettle_text fettle_body_name(const fettle_body *body);
fettle_signature *fettle_body_signature(const fettle_body *body);
size_t fettle_body_instruction_count(const fettle_body *body);
size_t fettle_body_heap_bytes(const fettle_body *body);
char *fettle_body_to_string(const fettle_body *body);
void fettle_wasm_module_free(fettle_wasm_module *module);
void fettle_buffer_free(fettle_buffer *buffer);
fettle_wasm_module *fettle_wasm_module_new(void);
void fettle_wasm_module_set_tier(fettle_wasm_module *module, fettle_tier tier);
void fettle_wasm_module_set_imported_memory(fettle_wasm_module *module, bool enabled);
void fettle_wasm_module_set_stack_bytes(fettle_wasm_module *module, uint32_t bytes);
void fettle_wasm_module_define(fettle_wasm_module *module, fettle_body *body);
void fettle_wasm_module_define_data(fettle_wasm_module *module, const char *name, const fettle_data *data);
void fettle_wasm_module_load(fettle_wasm_module *module, const char *name, const void *text, size_t size);
fettle_buffer *fettle_wasm_module_compile(const fettle_wasm_module *module);
const void *fettle_buffer_data(const fettle_buffer *buffer);
size_t fettle_buffer_size(const fettle_buffer *buffer);
void fettle_builder_free(fettle_builder *builder);
fettle_builder *fettle_builder_new(const char *name, const fettle_signature *signature);
fettle_body *fettle_builder_finish(fettle_builder *builder);
void fettle_builder_reserve(fettle_builder *builder, size_t instructions);
fettle_value fettle_builder_param(fettle_builder *builder, size_t index);
fettle_type fettle_builder_type_of(fettle_builder *builder, fettle_value value);
fettle_block fettle_builder_block(fettle_builder *builder);
fettle_value fettle_builder_block_param(fettle_builder *builder, fettle_block block, fettle_type type);
fettle_block fettle_builder_target(fettle_builder *builder, fettle_block block, const fettle_value *args,
                                   size_t count);
int64_t fettle_builder_block_address(fettle_builder *builder, fettle_block block);
void fettle_builder_set_cold(fettle_builder *builder, fettle_block block);
void fettle_builder_switch_to(fettle_builder *builder, fettle_block block);
fettle_block fettle_builder_current_block(fettle_builder *builder);
bool fettle_builder_is_terminated(fettle_builder *builder);
void fettle_builder_set_source_file(fettle_builder *builder, const char *file);
void fettle_builder_set_position(fettle_builder *builder, uint32_t line, uint32_t column);
void fettle_builder_set_inlining(fettle_builder *builder, fettle_inlining inlining);
fettle_variable fettle_builder_variable(fettle_builder *builder, fettle_type type);
fettle_type fettle_builder_type_of_variable(fettle_builder *builder, fettle_variable variable);
void fettle_build_set(fettle_builder *builder, fettle_variable variable, fettle_value value);
fettle_value fettle_build_get(fettle_builder *builder, fettle_variable variable);
fettle_value fettle_build_int(fettle_builder *builder, fettle_type type, int64_t value);
fettle_value fettle_build_f32(fettle_builder *builder, float value);
fettle_value fettle_build_f64(fettle_builder *builder, double value);
fettle_value fettle_build_bits(fettle_builder *builder, fettle_type type, uint64_t bits);
fettle_value fettle_build_address_of(fettle_builder *builder, const char *name);
fettle_value fettle_build_add(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_sub(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_mul(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_smul_high(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_umul_high(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_and(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_or(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_xor(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_smin(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_smax(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_umin(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_umax(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_sdiv(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_udiv(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_srem(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_urem(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_shl(fettle_builder *builder, fettle_value value, fettle_value count);
fettle_value fettle_build_lshr(fettle_builder *builder, fettle_value value, fettle_value count);
fettle_value fettle_build_ashr(fettle_builder *builder, fettle_value value, fettle_value count);
fettle_value fettle_build_rotl(fettle_builder *builder, fettle_value value, fettle_value count);
fettle_value fettle_build_rotr(fettle_builder *builder, fettle_value value, fettle_value count);
fettle_value fettle_build_neg(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_not(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_abs(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_clz(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_ctz(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_popcount(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_bswap(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_fadd(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_fsub(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_fmul(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_fdiv(fettle_builder *builder, fettle_value a, fettle_value b);
fettle_value fettle_build_copysign(fettle_builder *builder, fettle_value magnitude, fettle_value sign);
fettle_value fettle_build_fneg(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_fabs(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_sqrt(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_floor(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_ceil(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_ftrunc(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_nearest(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_fma(fettle_builder *builder, fettle_value a, fettle_value b, fettle_value c);
fettle_value fettle_build_sadd_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);
fettle_value fettle_build_uadd_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);
fettle_value fettle_build_ssub_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);
fettle_value fettle_build_usub_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);
fettle_value fettle_build_smul_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);
fettle_value fettle_build_umul_overflow(fettle_builder *builder, fettle_value a, fettle_value b,
                                        fettle_value *overflowed);
fettle_value fettle_build_zext(fettle_builder *builder, fettle_type to, fettle_value value);
fettle_value fettle_build_sext(fettle_builder *builder, fettle_type to, fettle_value value);
fettle_value fettle_build_trunc(fettle_builder *builder, fettle_type to, fettle_value value);
fettle_value fettle_build_sint_to_float(fettle_builder *builder, fettle_type to, fettle_value value);
fettle_value fettle_build_uint_to_float(fettle_builder *builder, fettle_type to, fettle_value value);
fettle_value fettle_build_float_to_sint(fettle_builder *builder, fettle_type to, fettle_value value);
fettle_value fettle_build_float_to_uint(fettle_builder *builder, fettle_type to, fettle_value value);
fettle_value fettle_build_bitcast(fettle_builder *builder, fettle_type to, fettle_value value);
fettle_value fettle_build_promote(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_demote(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_ref_to_int(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_int_to_ref(fettle_builder *builder, fettle_value value);
fettle_value fettle_build_unchecked(fettle_builder *builder, fettle_value result);
fettle_value fettle_build_checked(fettle_builder *builder, fettle_checked op, fettle_value a, fettle_value b);
fettle_value fettle_build_checked_or(fettle_builder *builder, fettle_checked op, fettle_value a,
                                     fettle_value b, fettle_block failure);
fettle_value fettle_build_icmp(fettle_builder *builder, fettle_int_condition condition, fettle_value a,
                               fettle_value b);
fettle_value fettle_build_fcmp(fettle_builder *builder, fettle_float_condition condition, fettle_value a,
                               fettle_value b);
fettle_value fettle_build_select(fettle_builder *builder, fettle_value condition, fettle_value if_true,
                                 fettle_value if_false);
fettle_value fettle_build_load(fettle_builder *builder, fettle_type type, fettle_value base, int32_t offset);
void fettle_build_store(fettle_builder *builder, fettle_value value, fettle_value base, int32_t offset);
fettle_value fettle_build_load_at(fettle_builder *builder, fettle_type type, const fettle_address *address);
void fettle_build_store_at(fettle_builder *builder, fettle_value value, const fettle_address *address);
fettle_value fettle_build_atomic_load(fettle_builder *builder, fettle_type type, fettle_value base,
                                      int32_t offset, fettle_ordering ordering);
void fettle_build_atomic_store(fettle_builder *builder, fettle_value value, fettle_value base, int32_t offset,
                               fettle_ordering ordering);
fettle_value fettle_build_atomic_rmw(fettle_builder *builder, fettle_atomic_op op, fettle_value value,
                                     fettle_value base, int32_t offset, fettle_ordering ordering);
fettle_value fettle_build_atomic_cas(fettle_builder *builder, fettle_value expected, fettle_value desired,
                                     fettle_value base, int32_t offset, fettle_ordering ordering);
void fettle_build_fence(fettle_builder *builder, fettle_ordering ordering);
void fettle_build_memcpy(fettle_builder *builder, fettle_value destination, fettle_value source,
                         fettle_value length);
void fettle_build_memmove(fettle_builder *builder, fettle_value destination, fettle_value source,
                          fettle_value length);
void fettle_build_memset(fettle_builder *builder, fettle_value destination, fettle_value byte,
                         fettle_value length);
fettle_value fettle_build_thread_local(fettle_builder *builder, const char *name);
fettle_value fettle_build_stack_slot(fettle_builder *builder, uint32_t size, uint32_t align);
fettle_value fettle_build_stack_alloc(fettle_builder *builder, fettle_value size, uint32_t align);
fettle_value fettle_build_stack_save(fettle_builder *builder);
void fettle_build_stack_restore(fettle_builder *builder, fettle_value mark);
fettle_value fettle_build_stack_exhausted(fettle_builder *builder, int32_t limit_offset);
fettle_value fettle_build_frame_address(fettle_builder *builder);
fettle_value fettle_build_return_address(fettle_builder *builder);
void fettle_build_va_start(fettle_builder *builder, fettle_value list);
void fettle_build_va_copy(fettle_builder *builder, fettle_value destination, fettle_value source);
fettle_value fettle_build_va_arg(fettle_builder *builder, fettle_type type, fettle_value list);
void fettle_build_jump(fettle_builder *builder, fettle_block target);
void fettle_build_branch(fettle_builder *builder, fettle_value condition, fettle_block if_true,
                         fettle_block if_false);
void fettle_build_switch(fettle_builder *builder, fettle_value value, fettle_block otherwise,
                         const fettle_case *cases, size_t count);
void fettle_build_indirect_branch(fettle_builder *builder, fettle_value address, const fettle_block *targets,
                                  size_t count);
void fettle_build_ret(fettle_builder *builder, const fettle_value *results, size_t count);
void fettle_build_unreachable(fettle_builder *builder);
void fettle_build_trap(fettle_builder *builder, fettle_trap_code code);
void fettle_build_trap_if(fettle_builder *builder, fettle_value condition, fettle_trap_code code);
void fettle_build_check_stack(fettle_builder *builder, int32_t limit_offset);
void fettle_build_check_stack_or(fettle_builder *builder, int32_t limit_offset, fettle_block failure);
fettle_value fettle_build_call(fettle_builder *builder, fettle_value callee,
                               const fettle_signature *signature, const fettle_value *args, size_t count);
fettle_value fettle_build_call_returning_twice(fettle_builder *builder, fettle_value callee,
                                               const fettle_signature *signature, const fettle_value *args,
                                               size_t count);
fettle_value fettle_build_invoke(fettle_builder *builder, fettle_value callee,
                                 const fettle_signature *signature, const fettle_value *args, size_t count,
                                 fettle_block unwind);
fettle_value fettle_builder_call_result(fettle_builder *builder, size_t index);
void fettle_build_tail_call(fettle_builder *builder, fettle_value callee, const fettle_signature *signature,
                            const fettle_value *args, size_t count);
void fettle_builder_set_personality(fettle_builder *builder);
void fettle_builder_set_named_personality(fettle_builder *builder, const char *name);
fettle_tag fettle_builder_tag(fettle_builder *builder, uint64_t number);
fettle_tag fettle_builder_symbol_tag(fettle_builder *builder, const char *name);
fettle_tag fettle_builder_any_tag(fettle_builder *builder);
fettle_value fettle_build_selector(fettle_builder *builder, fettle_tag tag);
fettle_value fettle_build_landing_pad(fettle_builder *builder, const fettle_clause *clauses, size_t count,
                                      fettle_value *selector);
fettle_value fettle_build_catch(fettle_builder *builder, fettle_value exception, fettle_value *payload);
void fettle_build_throw(fettle_builder *builder, fettle_value tag, fettle_value payload);
void fettle_build_throw_to(fettle_builder *builder, fettle_value tag, fettle_value payload,
                           fettle_block unwind);
void fettle_build_resume(fettle_builder *builder, fettle_value exception);
void fettle_build_guard(fettle_builder *builder, fettle_value condition, uint32_t id,
                        const fettle_value *values, size_t count);
void fettle_build_guard_linkable(fettle_builder *builder, fettle_value condition, uint32_t id,
                                 const fettle_value *values, size_t count);
void fettle_build_exit(fettle_builder *builder, uint32_t id, const fettle_value *values, size_t count);
void fettle_build_exit_linkable(fettle_builder *builder, uint32_t id, const fettle_value *values,
                                size_t count);
void fettle_build_assume(fettle_builder *builder, const char *assumption, fettle_block invalid);
fettle_value fettle_build_inline_cache(fettle_builder *builder, uint32_t id, fettle_value key);
fettle_value fettle_build_cached_call(fettle_builder *builder, uint32_t id, fettle_value key,
                                      const fettle_signature *signature, const fettle_value *args,
                                      size_t count);
fettle_block fettle_build_entry(fettle_builder *builder, uint32_t id, const fettle_type *types, size_t count);
fettle_value fettle_builder_entry_value(fettle_builder *builder, size_t index);
void fettle_build_poll(fettle_builder *builder, int32_t flag_offset);
fettle_value fettle_build_embedded(fettle_builder *builder, uint64_t bits);
fettle_value fettle_build_root_slot(fettle_builder *builder, uint32_t count);
fettle_value fettle_build_call_without_collection(fettle_builder *builder, fettle_value callee,
                                                  const fettle_signature *signature, const fettle_value *args,
                                                  size_t count);
#ifdef __cplusplus
}
#endif
#endif
