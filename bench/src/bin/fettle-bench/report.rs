//! A section's results, as Markdown, and their place in the docs.

use anyhow::{Context, Result};

use crate::figure::Figure;
use crate::tools::Tools;

/// The bound that a ratio should keep.
#[derive(Clone, Copy)]
pub enum Aim {
    AtLeast(f64),
    AtMost(f64),
    /// The ratio is only for comparison.
    None,
}

#[derive(Default)]
pub struct Report {
    /// The ratios that belong in the table of aims at the top of the page, and not with the section's own.
    pub headlines: Vec<Vec<String>>,
    ratios: Vec<Vec<String>>,
    tables: Vec<String>,
    /// The SVG text of the plot that goes with the tables.
    pub plot: Option<String>,
}

impl Report {
    /// Adds a table. Its first column names the rows, and the others hold numbers.
    pub fn table(&mut self, header: &[&str], rows: &[Vec<String>]) {
        self.tables.push(table(header, rows));
    }

    pub fn ratio(&mut self, what: &str, ratio: &Figure, aim: Aim) {
        self.ratios.push(ratio_row(what, ratio, aim));
    }

    /// Adds a ratio whose row in the table of aims has this name.
    pub fn headline(&mut self, what: &str, ratio: &Figure, aim: Aim) {
        self.headlines.push(ratio_row(what, ratio, aim));
    }

    pub fn markdown(&self) -> String {
        let ratios = (!self.ratios.is_empty()).then(|| ratio_table(&self.ratios));
        ratios.iter().chain(&self.tables).map(String::as_str).collect::<Vec<_>>().join("\n")
    }

    /// Replaces the section's results in the docs, and leaves the text around them.
    pub fn publish(&self, section: &str, tools: &Tools) -> Result<()> {
        let page = tools.root.join("../docs/benchmarks.md");
        let mut results = self.markdown();
        if let Some(plot) = &self.plot {
            std::fs::write(page.with_extension("svg"), plot)?;
            results = format!("![Compile time against run time](benchmarks.svg)\n\n{results}");
        }
        let processor = fettle_bench::proc_field("/proc/cpuinfo", "model name")?;
        let cores = std::thread::available_parallelism()?;
        results += &format!("\nMeasured on {processor}, {cores} cores, with `--rounds {}`.\n", tools.rounds);
        let text = std::fs::read_to_string(&page).with_context(|| format!("reading {}", page.display()))?;
        let text = splice(&text, section, &results)?;
        let text = self.headlines.iter().try_fold(text, |text, row| replace_row(&text, row))?;
        Ok(std::fs::write(page, text)?)
    }
}

fn ratio_row(what: &str, ratio: &Figure, aim: Aim) -> Vec<String> {
    let (low, high) = ratio.range();
    let verdict = |met| if met { "met" } else { "**missed**" };
    let aim = match aim {
        Aim::AtLeast(bound) => format!("≥ {bound}: {}", verdict(ratio.best >= bound)),
        Aim::AtMost(bound) => format!("≤ {bound}: {}", verdict(ratio.best <= bound)),
        Aim::None => String::new(),
    };
    vec![what.to_owned(), number(ratio.best), format!("{} to {}", number(low), number(high)), aim]
}

pub fn ratio_table(rows: &[Vec<String>]) -> String {
    table(&["Ratio", "Measured", "By round", "Aim"], rows)
}

/// Three significant digits, or all the digits of a larger number.
pub fn number(value: f64) -> String {
    if value < 99.95 {
        let decimals = if value < 9.995 { 2 } else { 1 };
        return format!("{value:.decimals$}");
    }
    let mut digits = format!("{value:.0}");
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

pub fn duration(nanoseconds: &Figure) -> String {
    scaled(nanoseconds.best, 1000.0, ["ns", "µs", "ms", "s"])
}

pub fn size(bytes: &Figure) -> String {
    scaled(bytes.best, 1024.0, ["bytes", "KiB", "MiB", "GiB"])
}

fn scaled(value: f64, step: f64, units: [&str; 4]) -> String {
    let power = (1..4).take_while(|&power| value >= step.powi(power)).last().unwrap_or(0);
    format!("{} {}", number(value / step.powi(power)), units[power as usize])
}

fn table(header: &[&str], rows: &[Vec<String>]) -> String {
    let head = format!("| {} |\n|---|{}\n", header.join(" | "), "--:|".repeat(header.len() - 1));
    rows.iter().fold(head, |table, row| table + &format!("| {} |\n", row.join(" | ")))
}

fn splice(page: &str, section: &str, results: &str) -> Result<String> {
    let (open, close) = (format!("<!-- results: {section} -->"), "<!-- end of results -->");
    let (before, rest) = page.split_once(&open).with_context(|| format!("the page lacks `{open}`"))?;
    let (_, after) = rest.split_once(close).with_context(|| format!("`{open}` lacks its `{close}`"))?;
    Ok(format!("{before}{open}\n\n{results}\n{close}{after}"))
}

/// Replaces the first row of any table that starts as `row` does.
fn replace_row(page: &str, row: &[String]) -> Result<String> {
    let start = format!("\n| {} |", row[0]);
    let (before, rest) =
        page.split_once(&start).with_context(|| format!("the page lacks the row `{}`", row[0]))?;
    let after = rest.find('\n').map_or("", |end| &rest[end..]);
    Ok(format!("{before}\n| {} |{after}", row.join(" | ")))
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;
    use crate::sections::Section;

    #[test]
    fn numbers_keep_three_digits() {
        let printed = [0.981, 9.999, 12.34, 123.4, 1234.0, 1234567.0].map(number);
        assert_eq!(printed, ["0.98", "10.0", "12.3", "123", "1,234", "1,234,567"]);
        assert_eq!(duration(&Figure::new(vec![2_500_000.0])), "2.50 ms");
    }

    #[test]
    fn an_aim_can_be_missed() {
        let mut report = Report::default();
        report.ratio("faster", &Figure::new(vec![9.0]), Aim::AtLeast(10.0));
        report.ratio("smaller", &Figure::new(vec![1.0]), Aim::AtMost(1.1));
        assert!(report.markdown().contains("≥ 10: **missed**") && report.markdown().contains("≤ 1.1: met"));
    }

    #[test]
    fn a_headline_replaces_its_own_row() {
        let (page, row) = ("Aims\n| a, b | 1 |\n| a | 2 |\n| c | 3 |\n", ["a", "9"].map(String::from));
        assert_eq!(replace_row(page, &row).unwrap(), page.replace('2', "9"));
        assert!(replace_row(page, &["d".into()]).is_err());
    }

    #[test]
    fn each_section_has_its_own_place_in_the_docs() {
        let mut page = include_str!("../../../../docs/benchmarks.md").to_owned();
        let sections = Section::value_variants();
        for section in sections.iter().chain(sections) {
            page = splice(&page, &section.to_string(), "new results\n").unwrap();
        }
        assert_eq!(page.matches("new results").count(), sections.len());
    }
}
