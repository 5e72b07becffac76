//! Every link within the manual leads to a file, and to a heading that the file has.

use std::path::Path;

use crate::{pages, read};

/// The name that GitHub gives a heading in links.
fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || matches!(*c, ' ' | '-' | '_');
    heading.trim().chars().filter(is_kept).collect::<String>().to_lowercase().replace(' ', "-")
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let is_wanted = |line: &str| line.starts_with('#') && anchor(line.trim_start_matches('#')) == wanted;
    target.exists() && (wanted.is_empty() || read(&target).lines().any(is_wanted))
}

#[test]
fn no_link_is_broken() {
    let (mut count, mut broken) = (0, Vec::new());
    for page in pages() {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            count += 1;
            if !leads_somewhere(&page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(count >= 100, "only {count} links were found");
    assert!(broken.is_empty(), "{broken:#?}");
}
