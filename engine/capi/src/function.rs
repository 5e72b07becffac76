//! The functions of a module.

use std::ffi::c_void;

use fettle::ir::{Body, Signature};
use fettle::{Function, Module, Priority, Tier, When};

use crate::convert::{Code, Nothing, Number, Text};
use crate::error::{Draft, Failure};

objects! {
    /// A handle to a function, which has one address for life. The handle keeps the function's module alive.
    /// Freeing it leaves the function in the module.
    fettle_function = Function, fettle_function_free(function);
}

functions! {
    /// Another handle to the same function, such as one that outlasts a callback.
    fn fettle_function_clone(function: &Function) -> Box<Function> { function.clone().into() }

    /// Whether two handles are of one function.
    fn fettle_function_equals(function: &Function, other: &Function) -> bool { function == other }

    /// Its name in its module, which lasts as long as the handle.
    fn fettle_function_name(function: &Function) -> Text { function.name().into() }

    /// What it takes and gives.
    fn fettle_function_signature(function: &Function) -> Box<Draft<Signature>> {
        Draft::new(function.signature().clone())
    }

    /// The module that it belongs to, which is lent for as long as `function` lasts.
    fn fettle_function_module(function: &Function) -> *const Module { function.module() }

    /// The address by which it is called, whether or not it has a body or code yet. The address keeps nothing
    /// alive: every call must end before the function is removed or its module is freed, or with reclamation be
    /// made under a pin that began before then.
    fn fettle_function_address(function: &Function) -> Code { Code::at(function.address()) }

    /// Gives the function its body, or a new one in place of a body that failed to compile.
    fn fettle_function_define(function: &Function, body: Box<Body>) -> bool {
        function.define(*body).map(|()| true)?
    }

    /// Adds to the module a function that enters the present body through its `fettle_build_entry` with this number.
    /// It takes this function's parameters and then the entry's. A missing body is asked for on this thread.
    ///
    /// It is compiled, optimised and removed as any other, and keeps that body if this function is replaced. It
    /// shares the body's exits, caches, assumptions and embedded references, and callbacks get this function. So this
    /// one is not released until the entry is removed and its code is freed.
    fn fettle_function_define_entry(function: &Function, id: u32, name: &str) -> Box<Function> {
        function.define_entry(id, name)?.into()
    }

    /// Whether it came from `fettle_module_declare_replaceable`.
    fn fettle_function_is_replaceable(function: &Function) -> bool { function.is_replaceable() }

    /// Gives a replaceable function another body, or its first, while threads may be running it. Calls that have
    /// begun go on in the old code, and those that begin after this returns run the new body.
    fn fettle_function_replace(function: &Function, body: Box<Body>) -> bool {
        function.replace(*body).map(|()| true)?
    }

    /// As `fettle_function_replace`, but leaves the function with no body. The next call asks the body callback.
    fn fettle_function_undefine(function: &Function) -> bool { function.undefine().map(|()| true)? }

    /// Withdraws a queued compilation, and tells whether one was still waiting.
    fn fettle_function_cancel(function: &Function) -> bool { function.cancel() }

    /// The tier of its code, or 0 if it has none.
    fn fettle_function_tier(function: &Function) -> Number<Tier> {
        function.tier().map_or(Number::NOTHING, Number::from)
    }

    /// Whether the latest attempt to compile it failed. If so, the reason becomes the thread's last error.
    fn fettle_function_error(function: &Function) -> bool {
        function.error().map(|error| Failure::from(error).report()).is_some()
    }

    /// Names the code that takes a call, arguments intact, if the function cannot be compiled. With null,
    /// such a call traps with `FETTLE_TRAP_NO_CODE`, and the next one tries again.
    fn fettle_function_set_fallback(function: &Function, fallback: Code) -> bool {
        function.set_fallback(fallback.address()).map(|()| true)?
    }

    /// A word of the host's, at first null. The release callback gets it in the end.
    fn fettle_function_user_data(function: &Function) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(function.user_data())
    }

    /// Sets what `fettle_function_user_data` gives.
    fn fettle_function_set_user_data(function: &Function, user_data: *mut c_void) {
        function.set_user_data(user_data.expose_provenance())
    }

    /// Frees the function's code, body and name. With reclamation that waits for older pins to end; without, no
    /// thread may be running it. The handle must still be freed.
    fn fettle_function_remove(function: &Function) { function.remove() }
}

reentrant_functions! {
    /// Compiles the function now, on this thread.
    fn fettle_function_compile(function: &Function, tier: Tier) -> bool {
        function.compile(tier, When::Now).map(|()| true)?
    }

    /// Leaves the function to a worker, or to `fettle_engine_finish_queue`. A missing body is asked for on
    /// this thread. A call that comes sooner does not wait for its turn.
    fn fettle_function_queue(function: &Function, tier: Tier, priority: Priority) -> bool {
        function.compile(tier, When::Queued(priority)).map(|()| true)?
    }
}
