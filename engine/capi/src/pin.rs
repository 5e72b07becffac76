//! Pins, which keep code from being freed under a thread.

use crate::thread::Token;

functions! {
    /// Keeps all that a call could reach from now on from being freed, until the matching `fettle_thread_unpin`.
    /// Pins nest. Neither call takes a lock or an atomic read-modify-write.
    ///
    /// With reclamation, a thread or fiber must be pinned from before it reads a function's address until the
    /// call has ended. Without, pins are only counted.
    fn fettle_thread_pin(thread: &Token) { thread.thread.pin() }

    /// Ends the latest pin. It is an error if there is none.
    fn fettle_thread_unpin(thread: &Token) -> bool { thread.thread.unpin().map(|()| true)? }

    /// How many pins the token holds. Save it beside a `setjmp`, for `fettle_thread_restore_pins`.
    fn fettle_thread_pin_mark(thread: &Token) -> usize { thread.thread.pin_mark() }

    /// Ends the pins made since `mark` was saved, which a `longjmp` or an exception has left. It is an error if
    /// the token holds fewer than it did then.
    fn fettle_thread_restore_pins(thread: &Token, mark: usize) -> bool {
        thread.thread.restore_pins(mark).map(|()| true)?
    }

    /// Makes the token's pins as if they began now, except that they keep the code on the calling stack, and its
    /// modules. A main loop that never returns calls this now and then. It is an error if there is no pin.
    ///
    /// All the generated frames that the token protects must be on the calling stack, and C frames above them need
    /// unwind tables. Addresses that were read earlier must not be used if their function may have been removed
    /// since, or if their module may have been freed and has no frame on the stack.
    fn fettle_thread_renew_pin(thread: &Token) -> bool {
        // SAFETY: the header passes the terms on to the host.
        unsafe { thread.thread.renew_pin() }.map(|()| true)?
    }
}
