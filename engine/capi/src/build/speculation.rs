//! Builder functions for guards, assumptions, inline caches, extra entries and collection.

use fettle::ir::{Block, SideExit, Signature, Type, Value};

use super::handles::{I64, Int, Scalar, Target};
use crate::convert::{Finished, List};
use crate::signature::element;

builder_methods! {
    builder;

    /// Goes on if the integer `condition` is not zero, and otherwise does as `fettle_build_exit`. Building goes on
    /// in a new block.
    fn fettle_build_guard(condition: Int, id: u32, values[count]: List<Scalar>) {
        builder.ir.guard(condition, SideExit::new(id, &values))
    }

    /// As `fettle_build_guard`, with the exit of `fettle_build_exit_linkable`.
    fn fettle_build_guard_linkable(condition: Int, id: u32, values[count]: List<Scalar>) {
        builder.ir.guard(condition, SideExit::new(id, &values).with_linkable(true))
    }

    /// Hands values of any type but `v128` to the exit callback, returns the results that it sets, and ends the
    /// block. The host chooses `id`. Guards and exits that use the same one share a count and a link, and must pass
    /// the same types.
    fn fettle_build_exit(id: u32, values[count]: List<Scalar>) { builder.ir.exit(SideExit::new(id, &values)) }

    /// As `fettle_build_exit`, for an exit that `fettle_exit_link` accepts. It has the limits of a tail call.
    fn fettle_build_exit_linkable(id: u32, values[count]: List<Scalar>) {
        builder.ir.exit(SideExit::new(id, &values).with_linkable(true))
    }

    /// A check point: goes on while the assumption of this name is valid, and otherwise goes to `invalid`, which
    /// becomes cold. Building goes on in a new block.
    ///
    /// The name means the assumption that has it when the body is defined, or if none does, when it is first compiled.
    fn fettle_build_assume(assumption: &str, invalid: Target) {
        builder.ir.assume(assumption, builder.targets.get(invalid))
    }

    /// The `i64` that the inline cache with this number has for an `i64` key. If it has none, the cache-miss
    /// callback gives one, in a collecting call.
    fn fettle_build_inline_cache(id: u32, key: I64) -> Value { builder.ir.inline_cache(id, key) }

    /// As `fettle_build_call`, of the address that `fettle_build_inline_cache` gives.
    fn fettle_build_cached_call(
        id: u32,
        key: I64,
        signature: Finished<Signature>,
        args[count]: List<Value>,
    ) -> Option<Value> {
        builder.check_list(&args, signature.params(), "args")?;
        let results = builder.ir.cached_call(id, key, signature, &args);
        builder.called(results)
    }

    /// Makes an extra entry for `fettle_function_define_entry`, which takes the function's own parameters and then
    /// values of `types`. A call of it runs the function up to here, and goes on in the block that this gives. Any
    /// other call goes on in a new block, and so does building.
    fn fettle_build_entry(id: u32, types[count]: List<Type>) -> Block {
        let (entered, values) = builder.ir.entry(id, &types);
        builder.latest_entry = values;
        entered
    }

    /// Value number `index` of the latest `fettle_build_entry`, for use in its block.
    fn fettle_builder_entry_value(index: usize) -> Value { *element(&builder.latest_entry, index)? }

    /// A safepoint: if the `i32` at `flag_offset` bytes into the context is not zero, makes a collecting call to
    /// the poll callback.
    fn fettle_build_poll(flag_offset: i32) { builder.ir.poll(flag_offset) }

    /// A `ref` that at first has these bits, and that `fettle_engine_walk_embedded` can find and change.
    fn fettle_build_embedded(bits: u64) -> Value { builder.ir.embedded(bits) }

    /// The address of a new stack slot of `count` words, each of which a walk reports as a root. Until the function
    /// stores a `ref` in one, it holds null or a `ref` that an earlier call stored.
    fn fettle_build_root_slot(count: u32) -> Value { builder.ir.root_slot(count) }

    /// As `fettle_build_call`, and promises that no collector moves anything before the call returns. `ref` values
    /// can then stay in registers.
    fn fettle_build_call_without_collection(
        callee: I64,
        signature: Finished<Signature>,
        args[count]: List<Value>,
    ) -> Option<Value> {
        builder.check_list(&args, signature.params(), "args")?;
        let results = builder.ir.call_without_collection(callee, signature, &args);
        builder.called(results)
    }
}
