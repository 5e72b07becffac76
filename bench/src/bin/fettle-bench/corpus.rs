//! Builds six real C programs from the sources that their crates ship.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fettle_codegen::Architecture;
use serde::Deserialize;

use crate::process::{command, run};
use crate::tools::{Tools, cached, cargo};

#[derive(Hash)]
pub struct Program {
    /// Also the name of its driver.
    pub name: &'static str,
    package: &'static str,
    directory: &'static str,
    /// Without `.c`. With none listed, every C file in the directory.
    files: &'static str,
    flags: &'static [&'static str],
}

pub const SQLITE: Program = Program {
    name: "sqlite",
    package: "libsqlite3-sys",
    directory: "sqlite3",
    files: "sqlite3",
    flags: &["-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION"],
};

pub const PROGRAMS: [Program; 6] = [
    Program {
        name: "bzip2",
        package: "bzip2-sys",
        directory: "bzip2-1.0.8",
        files: "blocksort bzlib compress crctable decompress huffman randtable",
        flags: &["-DBZ_NO_STDIO"],
    },
    Program {
        name: "zlib",
        package: "libz-sys",
        directory: "src/zlib",
        files: "adler32 compress crc32 deflate infback inffast inflate inftrees trees uncompr zutil",
        flags: &[],
    },
    Program {
        name: "lz4",
        package: "lz4-sys",
        directory: "liblz4/lib",
        files: "lz4 lz4frame lz4hc xxhash",
        flags: &[],
    },
    Program { name: "lua", package: "lua-src", directory: "lua-5.4.9", files: "", flags: &[] },
    SQLITE,
    Program {
        name: "quickjs",
        package: "rquickjs-sys",
        directory: "quickjs",
        files: "dtoa libregexp libunicode quickjs",
        flags: &["-D_GNU_SOURCE", "-DNDEBUG"],
    },
];

/// Without the second, clang would turn the body of `calloc` into a call of `calloc`.
const FREESTANDING: &[&str] = &["-DFREESTANDING", "-fno-builtin-calloc"];

/// The features that Fettle uses too, and the same exports and names. WASI lends only its headers. The linker is
/// told not to pad its numbers, which it otherwise does.
const CLANG_WASM: &[&str] = &[
    "--target=wasm32-wasi",
    "-nostdlib",
    "-mbulk-memory",
    "-mnontrapping-fptoint",
    "-fvisibility=default",
    "-Wl,--no-entry,--export-dynamic,--allow-undefined,-z,stack-size=1048576",
    "-Wl,--compress-relocations,--strip-all,--keep-section=name",
];

/// How far LLVM has worked on a program's IR before the engines get it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Flavour {
    /// Optimised, without vectors. It measures a back end.
    Optimised,
    /// In SSA form, and no more: what a VM's front end hands over.
    Raw,
    /// All of `-O2`, vectors included.
    Vectorised,
}

impl Flavour {
    pub fn name(self) -> &'static str {
        match self {
            Self::Optimised => "optimised",
            Self::Raw => "raw",
            Self::Vectorised => "vectorised",
        }
    }

    /// Does to a `.ll` file what clang's flags cannot.
    pub fn finish(self, module: &Path) -> Result<()> {
        if self == Self::Raw {
            run(command!("opt-19", "-passes=sroa", "-S", module, "-o", module))?;
        }
        Ok(())
    }

    pub fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Optimised => &["-fno-vectorize", "-fno-slp-vectorize"],
            Self::Raw => &["-Xclang", "-disable-llvm-passes"],
            Self::Vectorised => &[],
        }
    }
}

impl Program {
    /// The executable that `clang -O2` makes.
    pub fn native(&self, tools: &Tools) -> Result<PathBuf> {
        let output = tools.work.join(self.name);
        self.build(tools, &output, (), |sources, clang| {
            let mut clang = clang();
            clang.args(sources).args(["-lm", "-o"]).arg(&output);
            run(clang).map(drop)
        })?;
        Ok(output)
    }

    /// The whole program as one `.ll` file.
    pub fn module(&self, tools: &Tools, flavour: Flavour, architecture: Architecture) -> Result<PathBuf> {
        let output = tools.work.join(format!("{}.{}.{architecture}.ll", self.name, flavour.name()));
        self.build(tools, &output, flavour.flags(), |sources, clang| {
            link_text(&output, sources, || {
                let mut clang = clang();
                clang.arg(format!("--target={architecture}-linux-gnu")).args(flavour.flags());
                clang
            })?;
            flavour.finish(&output)
        })?;
        Ok(output)
    }

    /// One `.ll` file that holds the optimised program so many times. Each copy exports only its `main`, as `mainN`.
    pub fn copies(&self, tools: &Tools, count: u32) -> Result<PathBuf> {
        let module = self.module(tools, Flavour::Optimised, Architecture::X86_64)?;
        let output = tools.work.join(format!("{}.times{count}.ll", self.name));
        // No text is read here, since a child's peak memory starts from this process's.
        cached(&output, &[&module.with_added_extension("stamp")], count, || {
            let parts = output.with_extension("parts");
            std::fs::create_dir_all(&parts)?;
            let mut link = command!("llvm-link-19", "-S", "-o", &output);
            for index in 0..count {
                let part = parts.join(format!("{index}.ll"));
                let mut hide = command!("opt-19", "-passes=internalize", "-internalize-public-api-list=main");
                hide.arg("-S").args([&module, Path::new("-o"), &part]);
                run(hide)?;
                run(command!("sed", "-i", format!("s/@main(/@main{index}(/"), &part))?;
                link.arg(part);
            }
            run(link)?;
            Ok(std::fs::remove_dir_all(parts)?)
        })?;
        Ok(output)
    }

    /// The optimised flavour for x86-64, with its own small C library.
    pub fn freestanding(&self, tools: &Tools) -> Result<PathBuf> {
        let (output, library) = (tools.work.join(format!("{}.freestanding.ll", self.name)), c_library(tools));
        let flags = [FREESTANDING, Flavour::Optimised.flags()].concat();
        self.build(tools, &output, (&flags, std::fs::read(&library)?), |sources, clang| {
            link_text(&output, &[sources, std::slice::from_ref(&library)].concat(), || {
                let mut clang = clang();
                clang.arg("--target=x86_64-linux-gnu").args(&flags);
                clang
            })
        })?;
        Ok(output)
    }

    /// The module that clang makes of the same sources.
    pub fn clang_wasm(&self, tools: &Tools) -> Result<PathBuf> {
        let (output, library) = (tools.work.join(format!("{}.clang.wasm", self.name)), c_library(tools));
        self.build(
            tools,
            &output,
            (FREESTANDING, CLANG_WASM, std::fs::read(&library)?),
            |sources, clang| {
                let mut clang = clang();
                clang.args(FREESTANDING).args(CLANG_WASM).args(sources).arg(&library).arg("-o").arg(&output);
                run(clang).map(drop)
            },
        )?;
        Ok(output)
    }

    /// Gives `steps` the C files and a maker of compiler commands, unless `output` is up to date.
    fn build(
        &self,
        tools: &Tools,
        output: &Path,
        recipe: impl std::hash::Hash,
        steps: impl FnOnce(&[PathBuf], &dyn Fn() -> Command) -> Result<()>,
    ) -> Result<()> {
        let directory = package_directory(tools, self.package)?.join(self.directory);
        let driver = tools.root.join(format!("drivers/{}.c", self.name));
        cached(output, &[&driver, &driver.with_file_name("driver.h")], (self, &directory, recipe), || {
            let mut sources = self.sources(&directory)?;
            sources.push(driver.clone());
            steps(&sources, &|| {
                let mut clang = command!("clang-19", "-O2", "-w", "-I", &directory);
                clang.args(self.flags);
                clang
            })
        })
    }

    fn sources(&self, directory: &Path) -> Result<Vec<PathBuf>> {
        if !self.files.is_empty() {
            return Ok(self.files.split(' ').map(|file| directory.join(format!("{file}.c"))).collect());
        }
        let paths = std::fs::read_dir(directory)?.map(|entry| Ok(entry?.path()));
        let mut paths = paths.collect::<Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
        paths.sort();
        Ok(paths)
    }
}

fn c_library(tools: &Tools) -> PathBuf {
    tools.root.join("drivers/freestanding.c")
}

/// Compiles C files, and links them into one `.ll` file.
fn link_text(output: &Path, sources: &[PathBuf], clang: impl Fn() -> Command) -> Result<()> {
    let parts = output.with_extension("parts");
    std::fs::create_dir_all(&parts)?;
    let mut link = command!("llvm-link-19", "-S", "-o", output);
    for (index, source) in sources.iter().enumerate() {
        let (mut clang, part) = (clang(), parts.join(format!("{index}.bc")));
        clang.args(["-c", "-emit-llvm", "-o"]).args([&part, source]);
        run(clang)?;
        link.arg(part);
    }
    run(link)?;
    Ok(std::fs::remove_dir_all(parts)?)
}

/// Builds every form of every program that a section asks for, a thread to a program.
pub fn build_all(tools: &Tools) -> Result<()> {
    let build = |program: &Program| {
        program.native(tools)?;
        for flavour in [Flavour::Optimised, Flavour::Raw, Flavour::Vectorised] {
            program.module(tools, flavour, Architecture::X86_64)?;
        }
        program.module(tools, Flavour::Optimised, Architecture::Aarch64).map(drop)
    };
    std::thread::scope(|scope| {
        let threads = PROGRAMS.each_ref().map(|program| scope.spawn(move || build(program)));
        threads.into_iter().try_for_each(|thread| thread.join().expect("building does not panic"))
    })
}

fn package_directory(tools: &Tools, name: &str) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    #[derive(Deserialize)]
    struct Package {
        name: String,
        manifest_path: PathBuf,
    }
    let mut query = cargo("metadata", tools.root);
    query.arg("--format-version=1");
    let metadata: Metadata = serde_json::from_str(&run(query)?.output)?;
    let package = metadata.packages.iter().find(|package| package.name == name);
    let directory = package.and_then(|package| package.manifest_path.parent());
    Ok(directory.with_context(|| format!("{name} is not a dependency"))?.to_owned())
}
