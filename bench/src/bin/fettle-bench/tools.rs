//! Builds the programs that are measured, and keeps what has not changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::process::{command, run};

/// What a Debian or Ubuntu system needs, beyond Rust.
const PACKAGES: &str =
    "clang-19 llvm-19-dev libzstd-dev zlib1g-dev libc6-dev-arm64-cross luajit lld-19 wasi-libc";

pub struct Tools {
    /// The directory of this crate.
    pub root: &'static Path,
    /// Where cargo builds.
    target: PathBuf,
    /// Where everything else that is built goes.
    pub work: PathBuf,
    pub rounds: u32,
    pub fettle: PathBuf,
    pub probe: PathBuf,
    pub cranelift: PathBuf,
    pub llvm_backend: PathBuf,
    pub orc: PathBuf,
}

impl Tools {
    pub fn build(fettle: Option<PathBuf>, rounds: u32) -> Result<Self> {
        let mut tools = Self::locate(rounds)?;
        run(command!("llvm-config-19", "--version"))
            .with_context(|| format!("try `apt install {PACKAGES}`"))?;
        tools.cargo_build(tools.root, &[])?;
        match fettle {
            Some(fettle) => tools.fettle = fettle,
            None => tools.cargo_build(&tools.root.join(".."), &[])?,
        }
        tools.build_llvm_peer(&tools.llvm_backend, "backend.cpp", "irreader passes x86 aarch64")?;
        tools.build_llvm_peer(&tools.orc, "orc.cpp", "orcjit native")?;
        Ok(tools)
    }

    /// Builds none of the other programs.
    pub fn build_probe() -> Result<Self> {
        let tools = Self::locate(1)?;
        tools.cargo_build(tools.root, &["--bin=probe"])?;
        Ok(tools)
    }

    fn locate(rounds: u32) -> Result<Self> {
        let target = std::env::current_exe()?.ancestors().nth(2).context("no target directory")?.to_owned();
        let (work, release) = (target.join("work"), target.join("release"));
        std::fs::create_dir_all(&work)?;
        run(command!("clang-19", "--version")).with_context(|| format!("try `apt install {PACKAGES}`"))?;
        Ok(Self {
            root: Path::new(env!("CARGO_MANIFEST_DIR")),
            rounds,
            fettle: release.join("fettle"),
            probe: release.join("probe"),
            cranelift: release.join("cranelift"),
            llvm_backend: work.join("backend"),
            orc: work.join("orc"),
            work,
            target,
        })
    }

    fn cargo_build(&self, workspace: &Path, flags: &[&str]) -> Result<()> {
        let mut build = cargo("build", workspace);
        let status = build.args(flags).args(["--release", "--target-dir"]).arg(&self.target).status()?;
        ensure!(status.success(), "building {} failed", workspace.display());
        Ok(())
    }

    /// Links LLVM statically and at a fixed address, which is how it starts soonest.
    fn build_llvm_peer(&self, output: &Path, source: &str, components: &str) -> Result<()> {
        let (source, header) = (self.root.join("llvm").join(source), self.root.join("llvm/peer.h"));
        cached(output, &[&source, &header], components, || {
            let mut config = command!("llvm-config-19", "--link-static", "--cxxflags", "--ldflags", "--libs");
            config.args(components.split(' '));
            let mut clang = command!("clang++-19", "-O2", "-no-pie", &source, "-o", output);
            clang.args(run(config)?.output.split_whitespace());
            clang.args(["-static-libstdc++", "-Wl,--gc-sections,--as-needed", "-lz", "-lzstd"]);
            run(clang).map(drop).with_context(|| format!("try `apt install {PACKAGES}`"))
        })
    }
}

pub fn cargo(subcommand: &str, workspace: &Path) -> Command {
    command!(env!("CARGO"), subcommand, "--manifest-path", workspace.join("Cargo.toml"))
}

/// Calls `build`, unless `output` was last built from files with the same text and by the same recipe.
pub fn cached(
    output: &Path,
    inputs: &[&Path],
    recipe: impl Hash,
    build: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    recipe.hash(&mut hasher);
    for input in inputs {
        std::fs::read(input).with_context(|| format!("reading {}", input.display()))?.hash(&mut hasher);
    }
    let (stamp, key) = (output.with_added_extension("stamp"), hasher.finish().to_string());
    if output.exists() && std::fs::read_to_string(&stamp).is_ok_and(|old| old == key) {
        return Ok(());
    }
    eprintln!("building {}", output.display());
    // An interrupted build must not pass for the earlier one.
    std::fs::write(&stamp, "")?;
    build()?;
    Ok(std::fs::write(stamp, key)?)
}
