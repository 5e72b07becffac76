//! DLLs, and the symbols of the process.

use std::ffi::{CStr, CString, c_int, c_void};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use windows_sys::Win32::Foundation::{FreeLibrary, HMODULE};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GetModuleHandleExW, GetModuleHandleW, GetProcAddress,
    LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_WITH_ALTERED_SEARCH_PATH, LoadLibraryExW,
};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::GetCurrentProcess;
use windows_sys::core::PCWSTR;
use windows_sys::w;

use super::half;
use crate::Error;

/// A DLL, which stays loaded while this lives.
#[derive(Debug)]
pub struct Library(NonNull<c_void>);

// SAFETY: the loader's functions take a handle from any thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Loads a library. The loader searches its usual places for a name with no folder.
    ///
    /// # Safety
    /// The library's constructors run now, and its destructors when it is dropped.
    pub unsafe fn open(path: &Path) -> Result<Self, Error> {
        let refuse = |cause: io::Error| Error::Library(format!("{}: {cause}", path.display()));
        // With a full path, the libraries that it needs are sought beside it.
        let has_folder = path.components().count() > 1;
        let full = if has_folder { std::path::absolute(path).map_err(refuse)? } else { path.to_owned() };
        let mut name: Vec<u16> = full.as_os_str().encode_wide().collect();
        if name.contains(&0) {
            return Err(Error::Library(format!("{path:?} contains a null byte")));
        }
        name.push(0);
        let search = if has_folder { LOAD_WITH_ALTERED_SEARCH_PATH } else { 0 };
        // SAFETY: the caller accepts what the library does.
        let handle = unsafe { LoadLibraryExW(name.as_ptr(), ptr::null_mut(), search) };
        NonNull::new(handle).map(Self).ok_or_else(|| refuse(io::Error::last_os_error()))
    }

    /// The same: on Windows, every library's symbols are the process's.
    ///
    /// # Safety
    /// As for [`Self::open`].
    pub unsafe fn open_global(path: &Path) -> Result<Self, Error> {
        // SAFETY: the caller keeps the same terms.
        unsafe { Self::open(path) }
    }

    /// The address of a symbol that this library exports.
    pub fn symbol(&self, name: &str) -> Option<usize> {
        self.export(&CString::new(name).ok()?)
    }

    fn export(&self, name: &CStr) -> Option<usize> {
        // SAFETY: the library is loaded while this lives.
        let function = unsafe { GetProcAddress(self.0.as_ptr(), name.as_ptr().cast()) }?;
        Some((function as *const ()).expose_provenance())
    }

    /// The library that is loaded at an address, if one still is.
    fn containing(address: *const c_void) -> Option<Self> {
        let mut handle = ptr::null_mut();
        // SAFETY: with this flag the address is not read.
        unsafe {
            GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, address.cast(), &raw mut handle)
        };
        NonNull::new(handle).map(Self)
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: this holds one of the library's references.
        unsafe { FreeLibrary(self.0.as_ptr()) };
    }
}

/// A symbol of one of the system's libraries, if that is loaded.
///
/// Only the first call needs the loader's lock, whose holder may be in a `DllMain` that uses the run time. So that call
/// comes with no lock held, and no thread waits for another to fill the cache.
pub(super) fn lookup_once(cache: &OnceLock<Option<usize>>, library: PCWSTR, name: &CStr) -> Option<usize> {
    cache.get().copied().unwrap_or_else(|| {
        let found = Library::containing(handle_of(library)).and_then(|library| library.export(name));
        *cache.get_or_init(|| found)
    })
}

fn handle_of(library: PCWSTR) -> HMODULE {
    // SAFETY: each caller in this folder passes a literal.
    unsafe { GetModuleHandleW(library) }
}

/// The executable and its libraries, in the order of loading.
fn loaded_modules() -> Vec<HMODULE> {
    let mut modules = Vec::new();
    loop {
        let (room, mut needed) = (size_of_val(&modules[..]) as u32, 0);
        // SAFETY: the list has that much room.
        unsafe { K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), room, &raw mut needed) };
        modules.resize(needed as usize / size_of::<HMODULE>(), ptr::null_mut());
        if needed <= room {
            return modules;
        }
    }
}

/// Searches the executable, its C library, its other libraries, and then those that MinGW's compilers would link with.
pub(crate) fn find_symbol(name: &str) -> Option<usize> {
    const LINKED: [PCWSTR; 4] =
        [w!("libgcc_s_seh-1.dll"), w!("libstdc++-6.dll"), w!("libwinpthread-1.dll"), w!("libatomic-1.dll")];
    const C_LIBRARY: PCWSTR = if cfg!(all(target_env = "gnu", not(target_abi = "llvm"))) {
        w!("msvcrt.dll")
    } else {
        w!("ucrtbase.dll")
    };

    let name = CString::new(name).ok()?;
    // These export their own `malloc` or `sprintf`, which must not be mixed with those of the host's C library.
    let rivals = [w!("ntdll.dll"), w!("msvcrt.dll"), w!("ucrtbase.dll")].map(handle_of);
    let others = || loaded_modules().into_iter().filter(|module| !rivals.contains(module));
    let search = |module: HMODULE| Library::containing(module)?.export(&name);
    let load = |library| {
        // SAFETY: these are the compiler's own libraries. They are not sought in the current folder, and never closed.
        unsafe { LoadLibraryExW(library, ptr::null_mut(), LOAD_LIBRARY_SEARCH_DEFAULT_DIRS) }
    };
    let first = [handle_of(ptr::null()), handle_of(C_LIBRARY)].into_iter().find_map(search);
    first.or_else(|| others().find_map(search)).or_else(|| LINKED.into_iter().map(load).find_map(search))
}

/// What a program gets from its static link and no DLL exports, and what compiled code calls in any host.
pub(crate) fn builtin(name: &str) -> Option<*const ()> {
    unsafe extern "C" {
        static __ImageBase: u8;
        fn atexit(handler: extern "C" fn()) -> c_int;
        fn memcpy(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
        fn memmove(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void;
        fn memset(to: *mut c_void, byte: c_int, len: usize) -> *mut c_void;
    }
    // MinGW's round twice.
    extern "C" fn fma(a: f64, b: f64, c: f64) -> f64 {
        libm::fma(a, b, c)
    }
    extern "C" fn fmaf(a: f32, b: f32, c: f32) -> f32 {
        libm::fmaf(a, b, c)
    }
    Some(match name {
        "__dso_handle" => (&raw const __ImageBase).cast(),
        "atexit" => atexit as _,
        "__extendhftf2" => half::extend as _,
        "__trunctfhf2" => half::truncate as _,
        "fma" => fma as _,
        "fmaf" => fmaf as _,
        "memcpy" => memcpy as _,
        "memmove" => memmove as _,
        "memset" => memset as _,
        // So that IR names a personality in one way for every system.
        "__gxx_personality_v0" => ptr::with_exposed_provenance(find_symbol("__gxx_personality_seh0")?),
        "__gcc_personality_v0" => ptr::with_exposed_provenance(find_symbol("__gcc_personality_seh0")?),
        #[cfg(target_env = "gnu")]
        _ => super::mingw::linked(name)?,
        #[cfg(not(target_env = "gnu"))]
        _ => return None,
    })
}
