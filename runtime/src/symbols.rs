//! Finding what generated code refers to by name.

use crate::exception::sjlj;
use crate::{arch, exception, os, thread_local};

/// The address of a function or variable.
///
/// The search takes the run time's own routines first, then the process, then the system's math,
/// compiler-support and C++ libraries, which it loads when it first gets that far.
pub fn find_symbol(name: &str) -> Option<usize> {
    match builtin(name) {
        Some(routine) => Some(routine.expose_provenance()),
        None => os::find_symbol(name),
    }
}

fn builtin(name: &str) -> Option<*const ()> {
    Some(match name {
        "__fettle_thread_local" => thread_local::address_of as _,
        "__fettle_throw" => exception::throw_by_unwinding as _,
        "__fettle_resume" => exception::resume as _,
        "__fettle_sjlj_link" => sjlj::link as _,
        "__fettle_sjlj_unlink" => sjlj::unlink as _,
        "__fettle_sjlj_throw" => sjlj::throw as _,
        "__fettle_sjlj_resume" => sjlj::resume as _,
        "__fettle_set_jump" => os::set_jump as _,
        "__fettle_tag_of" => exception::tag_of as _,
        "__fettle_catch" => exception::catch as _,
        "__fettle_personality" => os::unwind::personality as _,
        "_Unwind_Resume" => os::unwind::resume as _,
        _ => return arch::builtin(name).or_else(|| os::builtin(name)),
    })
}
