//! Host code in C and C++, built when a test first needs it.

use std::env::consts::DLL_EXTENSION;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use fettle_runtime::Library;

use super::{Unary, compilers};

/// Builds and loads a shared library. The compiler tells the language by `file_name`.
pub fn library(
    mut compiler: Command,
    file_name: &str,
    source: &str,
    open: unsafe fn(&Path) -> Result<Library, fettle_runtime::Error>,
) -> Library {
    // Windows keeps a library while it is loaded, so the folder may stay behind.
    let folder = tempfile::tempdir_in(std::path::absolute(env!("CARGO_TARGET_TMPDIR")).unwrap()).unwrap();
    let (input, output) =
        (folder.path().join(file_name), folder.path().join("library").with_extension(DLL_EXTENSION));
    std::fs::write(&input, source).unwrap();
    compilers::run(compiler.args(["-O2", "-shared", "-fPIC", "-o"]).arg(&output).arg(input));
    unsafe { open(&output) }.unwrap()
}

/// The address of something in `host.cpp`.
pub fn address(name: &str) -> *const u8 {
    static HOST: LazyLock<Library> =
        LazyLock::new(|| library(compilers::gnu("g++"), "host.cpp", include_str!("host.cpp"), Library::open));
    HOST.symbol(name).unwrap() as *const u8
}

/// One of the functions of `host.cpp` that leave by a throw or a jump.
pub fn leaver(name: &str) -> Unary {
    unsafe { std::mem::transmute(address(name)) }
}

/// One of the functions of `host.cpp` that call another.
pub fn caller(name: &str) -> extern "C-unwind" fn(*const u8, i64) -> i64 {
    unsafe { std::mem::transmute(address(name)) }
}
