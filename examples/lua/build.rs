//! Builds the library, the command, and a stock Lua with the same flags for tests and benchmarks to compare with.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    for directory in ["command", "include", "jit", "stock"] {
        println!("cargo::rerun-if-changed={directory}");
    }
    println!("cargo::rerun-if-changed={FETTLE_HEADERS}/fettle.h");
    let lua = lua_sources();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut base = cc::Build::new();
    base.opt_level(2).define("LUA_COMPAT_5_3", None);
    // C modules may call any of Lua's API, so all of it is linked and exported.
    let (exports, libraries, stock): (&[_], &[_], _) = if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        base.define("LUA_BUILD_AS_DLL", None).define("LUA_LIB", "");
        (&[], &[], out.join("stock-lua.exe"))
    } else {
        base.define("LUA_USE_LINUX", None);
        (&["-Wl,--export-dynamic-symbol=lua*"], &["-lm", "-ldl"], out.join("stock-lua"))
    };
    if env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some() {
        base.define("LUAI_ASSERT", None);
    }
    base.include(&out).include("include").include(&lua).cargo_metadata(false);

    let (hooked, plain): (Vec<_>, Vec<_>) =
        c_files(&lua).into_iter().partition(|file| HOOKED.iter().any(|name| file.ends_with(name)));
    let [hooked, plain] =
        [hooked, plain].map(|files| base.clone().warnings(false).files(files).compile_intermediates());
    let command = base.clone().files(c_files("command")).compile_intermediates();

    // A quoted include looks beside its own file first, so only a copy of lvm.c finds our ljumptab.h.
    fs::copy(lua.join("lvm.c"), out.join("lvm.c")).expect("lvm.c can be copied");
    let mut library = base.clone();
    library.flag("-iquotejit/hooks").include(FETTLE_HEADERS);
    library.files(["jit", "jit/hooks", "jit/translate"].into_iter().flat_map(c_files));
    library.objects(&plain).compile("lua");

    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=static:+whole-archive=lua");
    exports.iter().for_each(|flag| println!("cargo::rustc-link-arg-bins={flag}"));
    base.clone().objects(&command).compile("command");

    let mut link = base.get_compiler().to_command();
    link.args(plain).args(hooked).args(command).args(c_files("stock"));
    run(link.args(exports).args(libraries).arg("-o").arg(&stock));
    println!("cargo::rustc-env=STOCK_LUA={}", stock.display());
    println!("cargo::rustc-env=LUA_SOURCES={}", lua.display());
}

const FETTLE_HEADERS: &str = "../../engine/capi";
/// The files in `jit/hooks` include these, and take their places.
const HOOKED: [&str; 3] = ["ldebug.c", "lfunc.c", "lvm.c"];

/// The crate does not say where its sources are, so cargo is asked.
fn lua_sources() -> PathBuf {
    let mut cargo = Command::new(env::var_os("CARGO").expect("cargo sets it"));
    let metadata = run(cargo.args(["metadata", "--format-version=1"]));
    let metadata: serde_json::Value = serde_json::from_slice(&metadata).expect("cargo prints JSON");
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest =
        packages.find(|package| package["name"] == "lua-src").map(|package| &package["manifest_path"]);
    Path::new(manifest.and_then(|path| path.as_str()).expect("lua-src is a dependency"))
        .with_file_name("lua-5.4.9")
}

fn c_files(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = directory.as_ref().read_dir().and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
    let mut files: Vec<_> =
        entries.expect("the sources can be listed").iter().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "c"));
    files.sort();
    files
}

fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
