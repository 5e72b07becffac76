//! Side exits: what the callback gets, and how an exit is counted and linked.

use std::ffi::c_void;
use std::ptr;

use fettle::ir::{Position, Signature, Type};
use fettle::{Exit, Function, TakenExit};

use crate::convert::{Bool, Number, Room, fill};
use crate::error::{Draft, Failure};

objects! {
    /// A handle to a side exit of one body, which all its tiers and inlined copies share. The handle keeps no code
    /// alive.
    fettle_exit = Exit, fettle_exit_free(exit);
}

structs! {
    /// An exit that has just been taken.
    fettle_taken_exit = RawTakenExit {
        /// The bytes that this version of the library fills.
        size: usize,
        /// The function's context argument, or null if it has none.
        context: *mut c_void,
        /// The bits of each value, zero-extended. A walk reports those of type `ref` as roots, so read one again
        /// after a collection.
        values: *const u64,
        /// The bits that the function will return, at first zeros. They are not roots, so set them last.
        results: *mut u64,
        value_count: u32,
        result_count: u32,
        /// The number that the builder was given.
        id: u32,
        /// The position that the builder gave it, or 0.
        line: u32,
        column: u32,
        /// Zero. It keeps later fields out of the padding.
        reserved: u32,
        /// How often it has gone to the callback, this time included.
        count: u64,
        /// The library's own.
        internal: *const c_void,
    }
}

impl RawTakenExit {
    #[inline]
    pub fn new(exit: &TakenExit<'_>) -> Self {
        let (values, results, Position { line, column }) = (exit.values(), exit.results(), exit.position());
        Self {
            size: size_of::<Self>(),
            context: exit.context().cast(),
            values: values.as_ptr().cast(),
            results: results.as_ptr().cast_mut().cast(),
            value_count: values.len() as u32,
            result_count: results.len() as u32,
            id: exit.id(),
            line,
            column,
            reserved: 0,
            count: exit.count(),
            internal: ptr::from_ref(exit).cast(),
        }
    }
}

callbacks! {
    /// Handles a side exit of `function`, which then returns the exit's results. It may collect. If it gives false,
    /// the function traps with `FETTLE_TRAP_NO_HANDLER`.
    fettle_exit_callback =
        ExitCallback(data: *mut c_void, function: *const Function, exit: *const RawTakenExit) -> Bool;
}

functions! {
    /// The exit of the function's present body that has this number. Having none is an error.
    fn fettle_function_exit(function: &Function, id: u32) -> Box<Exit> {
        function.exit(id).ok_or_else(|| Failure::no_site(function, "exit", id))?.into()
    }

    /// Stores handles to the first `capacity` exits of its present body, in the order of their numbers, and gives
    /// how many it has. The caller frees each that was stored.
    fn fettle_function_exits(function: &Function, exits[capacity]: Room<*mut Exit>) -> usize {
        fill(exits, function.exits(), |exit| Box::into_raw(exit.into()))
    }

    /// A handle to the exit that a running callback was given. The function may have another body by now.
    fn fettle_taken_exit_handle(exit: &RawTakenExit) -> Box<Exit> {
        // SAFETY: a callback's arguments last until it ends, and the header allows no later use.
        let exit = unsafe { exit.internal.cast::<TakenExit<'_>>().as_ref() };
        exit.ok_or_else(|| Failure::not_lent("exit"))?.exit().into()
    }

    /// Another handle to the same exit.
    fn fettle_exit_clone(exit: &Exit) -> Box<Exit> { exit.clone().into() }

    /// The number that the builder was given.
    fn fettle_exit_id(exit: &Exit) -> u32 { exit.id() }

    /// Stores the types of its first `capacity` values, and gives how many it has.
    fn fettle_exit_types(exit: &Exit, types[capacity]: Room<Number<Type>>) -> usize {
        fill(types, exit.types().to_vec(), Number::from)
    }

    /// How often it has gone to the callback. Threads count without locking, so this may fall short.
    fn fettle_exit_count(exit: &Exit) -> u64 { exit.count() }

    /// What a function must take and give to be linked to it: its values, and the results and the convention of
    /// its own function. The target may also mark a parameter as its context.
    fn fettle_exit_link_signature(exit: &Exit) -> Box<Draft<Signature>> { Draft::new(exit.link_signature()) }

    /// From now on, makes the exit a tail call of `target` with its values, in place of the callback. The exit must
    /// have been built as linkable. The target must have its `fettle_exit_link_signature`, and belong to the same
    /// module or to one that it imports.
    ///
    /// A target that has been removed is refused. If it is removed later the link stays, and the exit is then a call
    /// of a function that cannot be compiled, so unlink it first.
    fn fettle_exit_link(exit: &Exit, target: &Function) -> bool { exit.link(target).map(|()| true)? }

    /// Sends the exit to the callback again.
    fn fettle_exit_unlink(exit: &Exit) { exit.unlink() }

    /// The function that it is linked to. Gives null, with no error, if there is none.
    fn fettle_exit_target(exit: &Exit) -> Option<Box<Function>> { exit.target().map(Box::new) }
}
