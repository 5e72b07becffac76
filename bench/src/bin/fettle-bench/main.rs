//! Measures Fettle beside Cranelift and LLVM, and writes the results into `docs/benchmarks.md`, which
//! also states the method.

mod corpus;
mod counts;
mod engines;
mod figure;
mod kernels;
mod plot;
mod process;
mod report;
mod sections;
mod tools;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use sections::Section;
use tools::Tools;

/// Measures Fettle beside Cranelift and LLVM, and writes the results into docs/.
#[derive(Parser)]
struct Options {
    /// The sections to run [default: all]
    sections: Vec<Section>,
    /// How often to take each measurement
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Print the results, and leave docs/ as it is
    #[arg(long)]
    print_only: bool,
    /// Build the programs and the corpus, and measure nothing
    #[arg(long, conflicts_with_all = ["sections", "rounds", "print_only"])]
    build_only: bool,
    /// Count instructions with callgrind, and fail if compiling or the compiled code takes more than counts.json says
    #[arg(long, exclusive = true)]
    check_counts: bool,
    /// Count them, and write counts.json
    #[arg(long, exclusive = true)]
    record_counts: bool,
    /// Use this build of the `fettle` command instead of making one
    #[arg(long, value_name = "FILE")]
    fettle: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if options.check_counts || options.record_counts {
        let tools = Tools::build_probe()?;
        if options.check_counts { counts::check(&tools) } else { counts::record(&tools) }?;
        return Ok(ExitCode::SUCCESS);
    }
    let tools = Tools::build(options.fettle, options.rounds)?;
    if options.build_only {
        corpus::build_all(&tools)?;
        return Ok(ExitCode::SUCCESS);
    }
    let sections = if options.sections.is_empty() { Section::value_variants() } else { &options.sections };
    let (mut status, mut headlines) = (ExitCode::SUCCESS, Vec::new());
    for &section in sections {
        match section.measure(&tools) {
            Ok(report) => {
                println!("## {section}\n\n{}", report.markdown());
                if !options.print_only {
                    report.publish(&section.to_string(), &tools)?;
                }
                headlines.extend(report.headlines);
            }
            // The other sections took minutes, and are still worth having.
            Err(error) => {
                eprintln!("error: section {section}: {error:#}");
                status = ExitCode::FAILURE;
            }
        }
    }
    if !headlines.is_empty() {
        println!("## Aims\n\n{}", report::ratio_table(&headlines));
    }
    Ok(status)
}
