//! Builds small C programs, each one file that does one kind of work.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::corpus::Flavour;
use crate::process::{command, run};
use crate::tools::{Tools, cached};

/// By the name of its file in `drivers/kernels`.
#[derive(Clone, Copy)]
pub struct Kernel(pub &'static str);

pub const KERNELS: [Kernel; 6] = [
    Kernel("spheres"),
    Kernel("stencil"),
    Kernel("tree"),
    Kernel("words"),
    Kernel("chacha"),
    Kernel("queens"),
];

impl Kernel {
    /// The executable that `clang -O2` makes.
    pub fn native(self, tools: &Tools) -> Result<PathBuf> {
        self.build(tools, self.0, &["-lm"], |_| Ok(()))
    }

    pub fn module(self, tools: &Tools, flavour: Flavour) -> Result<PathBuf> {
        let flags = [flavour.flags(), &["-S", "-emit-llvm"]].concat();
        self.build(tools, &format!("{}.{}.ll", self.0, flavour.name()), &flags, |module| {
            flavour.finish(module)
        })
    }

    fn build(
        self,
        tools: &Tools,
        name: &str,
        flags: &[&str],
        finish: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let (source, output) =
            (tools.root.join(format!("drivers/kernels/{}.c", self.0)), tools.work.join(name));
        cached(&output, &[&source, &tools.root.join("drivers/driver.h")], flags, || {
            let mut clang = command!("clang-19", "-O2", &source, "-o", &output);
            clang.args(flags);
            run(clang)?;
            finish(&output)
        })?;
        Ok(output)
    }
}
