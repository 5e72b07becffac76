//! Walks of stacks and of embedded references, for collectors and for stack traces.

use std::ffi::c_void;
use std::ops::ControlFlow;
use std::ptr;

use fettle::ir::Position;
use fettle::{Engine, Frame, Function, Parked, Root};

use crate::convert::{Bool, Text};
use crate::error::{Failure, Result};
use crate::thread::Token;

objects! {
    /// The stack of a thread or fiber that has stopped, for another to walk.
    fettle_parked = Parked, fettle_parked_free(parked);
}

structs! {
    /// A call of one of the engine's functions that is in progress.
    fettle_frame = RawFrame {
        /// The bytes that this version of the library fills.
        size: usize,
        function: *const Function,
        /// The file that the position refers to. It is empty if the builder was given none.
        source_file: Text,
        /// The position that the builder gave the call or the exit that the function is at, or 0.
        line: u32,
        column: u32,
        /// Whether it is a copy within the next frame, which then has the roots of both. An inlined call shows only
        /// if its function has positions.
        is_inlined: Bool,
        /// The library's own.
        internal: *const c_void,
    }
}

impl RawFrame {
    fn new(frame: &Frame<'_>) -> Self {
        let Position { line, column } = frame.position();
        Self {
            size: size_of::<Self>(),
            function: frame.function(),
            source_file: frame.source_file().unwrap_or_default().into(),
            line,
            column,
            is_inlined: frame.is_inlined().into(),
            internal: ptr::from_ref(frame).cast(),
        }
    }
}

callbacks! {
    /// Visits one frame of a walk, and gives whether to go on. It may throw, and must not `longjmp`.
    fettle_frame_callback = FrameCallback(data: *mut c_void, frame: *const RawFrame) -> Bool;

    /// Visits a word that holds a `ref`, and may change it. The word may be null, or whatever else the program keeps
    /// in a `ref`. The callback may throw, and must not `longjmp`.
    fettle_root_callback = RootCallback(data: *mut c_void, root: *mut u64);
}

impl FrameCallback {
    fn with(self, data: *mut c_void) -> Result<impl Fn(&Frame<'_>) -> ControlFlow<()>> {
        let visit = self.0.ok_or_else(|| Failure::null().about("visit"))?;
        Ok(move |frame: &Frame<'_>| {
            // SAFETY: the host vouches for its callback, and the frame outlives the call.
            let goes_on = unsafe { visit(data, &RawFrame::new(frame)) }.get();
            if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    }
}

impl RootCallback {
    fn with(self, data: *mut c_void) -> Result<impl Fn(&Root)> {
        let visit = self.0.ok_or_else(|| Failure::null().about("visit"))?;
        // SAFETY: the host vouches for its callback, and the root outlives the call.
        Ok(move |root: &Root| unsafe { visit(data, root.as_ptr()) })
    }
}

functions! {
    /// Records the calling stack, before the thread waits for a collector or switches to another fiber. The result
    /// serves until the host's function that calls this returns to generated code.
    fn fettle_thread_park(thread: &Token) -> Box<Parked> { thread.thread.park().into() }
}

reentrant_functions! {
    /// Visits the frames of this engine's functions on the calling stack, the innermost first. C frames between need
    /// unwind tables, which are the default. Gives false only for an error, and not if `visit` stops the walk.
    fn fettle_thread_walk(thread: &Token, visit: FrameCallback, data: *mut c_void) -> bool {
        thread.thread.walk(visit.with(data)?);
        true
    }

    /// As `fettle_thread_walk`. The frames must still exist as they were parked, until this returns. So their stack
    /// must not have been freed, and the thread must not have returned into them, or left them by an exception, a trap
    /// or `longjmp`. It is an error if the frames are seen to be gone, but that cannot always be seen.
    fn fettle_parked_walk(parked: &Parked, visit: FrameCallback, data: *mut c_void) -> bool {
        // SAFETY: the header passes the terms on to the host.
        unsafe { parked.walk(visit.with(data)?) }.map(|()| true)?
    }

    /// Visits the roots of all the frames of `fettle_thread_walk`. If any frame is at no safepoint, it fails and
    /// visits none.
    fn fettle_thread_walk_roots(thread: &Token, visit: RootCallback, data: *mut c_void) -> bool {
        thread.thread.walk_roots(visit.with(data)?).map(|()| true)?
    }

    /// As `fettle_thread_walk_roots`, under the terms of `fettle_parked_walk`.
    fn fettle_parked_walk_roots(parked: &Parked, visit: RootCallback, data: *mut c_void) -> bool {
        // SAFETY: the header passes the terms on to the host.
        unsafe { parked.walk_roots(visit.with(data)?) }.map(|()| true)?
    }

    /// Visits the roots of the frame that a running callback was given: its live `ref` values, the words of its root
    /// slots, and the values of the exit that it is taking. For a call that still waits for code, the arguments.
    ///
    /// It is an error if the function has `ref` values and is at no safepoint: it is in a call that was promised not
    /// to collect, or in a callback for hot code, or a signal has interrupted it.
    fn fettle_frame_walk_roots(frame: &RawFrame, visit: RootCallback, data: *mut c_void) -> bool {
        // SAFETY: a callback's arguments last until it ends, and the header allows no later use.
        let frame = unsafe { frame.internal.cast::<Frame<'_>>().as_ref() };
        let visit = visit.with(data)?;
        frame.ok_or_else(|| Failure::not_lent("frame"))?.roots()?.for_each(visit);
        true
    }

    /// Visits each `fettle_build_embedded` of each body that may yet run: also of those that have no code so far,
    /// and of those that have been replaced or removed while something still holds their code.
    fn fettle_engine_walk_embedded(engine: &Engine, visit: RootCallback, data: *mut c_void) -> bool {
        engine.walk_embedded(visit.with(data)?);
        true
    }
}
