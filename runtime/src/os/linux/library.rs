//! Shared libraries, and the symbols of the process.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};

use super::fork;
use crate::Error;

/// A shared library, which stays loaded while this lives.
#[derive(Debug)]
pub struct Library(NonNull<c_void>);

// SAFETY: the loader's functions take a handle from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Loads a library. The loader searches its usual places for a name with no slash.
    ///
    /// # Safety
    /// The library's constructors run now, and its destructors when it is dropped.
    pub unsafe fn open(path: &Path) -> Result<Self, Error> {
        // SAFETY: the caller keeps the same terms.
        unsafe { Self::open_in(libc::RTLD_LOCAL, path) }
    }

    /// Loads a library, and makes its symbols the process's, as if the program were linked with it.
    ///
    /// # Safety
    /// As for [`Self::open`].
    pub unsafe fn open_global(path: &Path) -> Result<Self, Error> {
        // SAFETY: the caller keeps the same terms.
        unsafe { Self::open_in(libc::RTLD_GLOBAL, path) }
    }

    /// # Safety
    /// As for [`Self::open`].
    unsafe fn open_in(scope: c_int, path: &Path) -> Result<Self, Error> {
        let name = CString::new(path.as_os_str().as_bytes())
            .map_err(|_| Error::Library(format!("{path:?} contains a null byte")))?;
        // SAFETY: the caller accepts what the library does.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | scope) };
        NonNull::new(handle).map(Self).ok_or_else(|| Error::Library(last_error()))
    }

    /// The address of a symbol of this library, or of one that it depends on.
    pub fn symbol(&self, name: &str) -> Option<usize> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle is open while this lives.
        unsafe { lookup(self.0.as_ptr(), &name) }
    }

    /// The address of the library's `PT_DYNAMIC` segment.
    pub(super) fn dynamic_section(&self) -> io::Result<usize> {
        /// The start of `struct link_map`.
        #[repr(C)]
        struct LinkMap {
            bias: usize,
            name: *const c_char,
            dynamic: *const c_void,
        }
        let mut map = ptr::null::<LinkMap>();
        // SAFETY: this request stores one pointer, to a record that lives as long as the handle.
        match unsafe {
            (libc::dlinfo(self.0.as_ptr(), libc::RTLD_DI_LINKMAP, (&raw mut map).cast()), map.as_ref())
        } {
            (0, Some(map)) => Ok(map.dynamic.expose_provenance()),
            _ => Err(io::Error::other(last_error())),
        }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open.
        unsafe { libc::dlclose(self.0.as_ptr()) };
    }
}

fn last_error() -> String {
    // SAFETY: the message is null or a C string, which lasts until this thread's next call of the loader.
    unsafe { libc::dlerror().as_ref().map(|message| CStr::from_ptr(message).to_string_lossy().into_owned()) }
        .unwrap_or_default()
}

/// The address of a symbol that the program or one of its libraries exports.
pub(super) fn lookup_in_process(name: &CStr) -> Option<usize> {
    // SAFETY: this handle is always valid.
    unsafe { lookup(libc::RTLD_DEFAULT, name) }
}

/// # Safety
/// The handle is open, or is `RTLD_DEFAULT`.
unsafe fn lookup(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the caller's promise.
    let address = unsafe { libc::dlsym(handle, name.as_ptr()) };
    if address.is_null() {
        // SAFETY: always safe. It keeps our miss from the program's own next `dlerror`.
        unsafe { libc::dlerror() };
        return None;
    }
    Some(address.expose_provenance())
}

/// Searches the process, then the libraries that a C or C++ compiler would link with.
pub(crate) fn find_symbol(name: &str) -> Option<usize> {
    const NAMES: [&CStr; 4] = [c"libm.so.6", c"libgcc_s.so.1", c"libstdc++.so.6", c"libatomic.so.1"];
    static HANDLES: [AtomicPtr<c_void>; NAMES.len()] = [const { AtomicPtr::new(ptr::null_mut()) }; _];

    let name = CString::new(name).ok()?;
    lookup_in_process(&name).or_else(|| {
        NAMES.iter().zip(&HANDLES).find_map(|(library, cached)| {
            let mut handle = cached.load(Ordering::Acquire);
            if handle.is_null() {
                // SAFETY: these are the system's own libraries. They are never closed, so a race is harmless.
                handle = fork::in_loader(|| unsafe {
                    libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL)
                });
                cached.store(handle, Ordering::Release);
            }
            // SAFETY: a handle that is not null stays open.
            unsafe { lookup(NonNull::new(handle)?.as_ptr(), &name) }
        })
    })
}

// The personalities of C++ and C as the host was linked with them, or null. Rust has no weak references.
std::arch::global_asm!(
    ".pushsection .data.rel.ro.fettle_linked_personalities, \"aw\"",
    ".balign 8",
    ".weak fettle_linked_personalities, __gxx_personality_v0, __gcc_personality_v0",
    ".hidden fettle_linked_personalities",
    "fettle_linked_personalities: .quad __gxx_personality_v0, __gcc_personality_v0",
    ".popsection",
);

/// A personality must belong to the unwinder that calls it. In a host that links its own statically, one from
/// a shared library would abort.
fn linked_personality(index: usize) -> Option<*const ()> {
    unsafe extern "C" {
        static fettle_linked_personalities: [usize; 2];
    }
    // SAFETY: the assembly above defines the two words, and only the loader writes them.
    let address = unsafe { fettle_linked_personalities[index] };
    (address != 0).then(|| ptr::with_exposed_provenance(address))
}

/// What a program gets from its static link and `dlsym` cannot find, and what compiled code calls
/// even in a host that has no dynamic symbols.
pub(crate) fn builtin(name: &str) -> Option<*const ()> {
    unsafe extern "C" {
        static __dso_handle: u8;
        fn at_quick_exit(handler: extern "C" fn()) -> c_int;
    }
    Some(match name {
        "__dso_handle" => (&raw const __dso_handle).cast(),
        "atexit" => libc::atexit as _,
        "at_quick_exit" => at_quick_exit as _,
        "pthread_atfork" => libc::pthread_atfork as _,
        "__gxx_personality_v0" => linked_personality(0)?,
        "__gcc_personality_v0" => linked_personality(1)?,
        // A static link has no table of names to find it in.
        "_setjmp" => super::set_jump as _,
        "memcpy" => libc::memcpy as _,
        "memmove" => libc::memmove as _,
        "memset" => libc::memset as _,
        _ => return None,
    })
}
