//! Holds the command line to `flags.txt`.

use std::collections::BTreeSet;

use clap::{Arg, ArgAction, CommandFactory};

use crate::arguments::{Command, LIMITS};
use crate::{in_repository, read};

/// One line for each part of an argument that can be added on its own.
fn facts_of(argument: &Arg) -> Vec<String> {
    let name = match argument.get_long() {
        Some(long) => format!("--{long}"),
        None if argument.is_last_set() => "-- ARGUMENT".into(),
        None => "FILE".into(),
    };
    let takes_value = argument.get_action().takes_values();
    let mut parts = vec![if takes_value { "takes a value" } else { "is a switch" }.to_owned()];
    parts.extend(argument.get_short().map(|short| format!("is also -{short}")));
    parts.extend((!argument.is_required_set()).then(|| "is optional".into()));
    parts.extend(matches!(argument.get_action(), ArgAction::Append).then(|| "can be repeated".into()));
    parts.extend(argument.get_value_delimiter().map(|between| format!("splits at `{between}`")));
    if takes_value {
        parts.extend(
            argument.get_default_values().iter().map(|value| format!("defaults to {}", value.display())),
        );
        let choices = argument.get_possible_values();
        let choices = choices.iter().map(|choice| choice.get_name());
        // Passes come and go.
        let promised = choices.filter(|&choice| name != "--print-after" || choice == "all");
        parts.extend(promised.map(|choice| format!("can be {choice}")));
    }
    if name == "--limit" {
        parts.extend(LIMITS.map(|(limit, _)| format!("can set {limit}")));
    }
    parts.iter().map(|part| format!("{name} {part}")).collect()
}

#[test]
fn the_command_keeps_all_that_is_recorded() {
    let mut current = BTreeSet::new();
    for command in Command::command().get_subcommands() {
        let facts = command.get_arguments().flat_map(facts_of);
        current.extend(facts.map(|fact| format!("{} {fact}", command.get_name())));
    }
    let path = in_repository("engine/cli/flags.txt");
    let (notes, recorded): (Vec<_>, Vec<_>) =
        read(&path).lines().map(String::from).partition(|line| line.starts_with('#'));

    let lost: Vec<_> = recorded.iter().filter(|&line| !current.contains(line)).collect();
    assert!(lost.is_empty(), "these changes break scripts; see the top of flags.txt: {lost:#?}");
    if std::env::var_os("FETTLE_BLESS").is_some() {
        std::fs::write(path, notes.into_iter().chain(current).map(|line| line + "\n").collect::<String>())
            .unwrap();
    } else {
        let added: Vec<_> = current.iter().filter(|line| !recorded.contains(line)).collect();
        assert!(
            added.is_empty(),
            "flags.txt lacks these; if they are to be promises, run .ci/record: {added:#?}"
        );
    }
}
