#!/usr/bin/env python3
"""Holds the `fettle` crate's public items to api.txt. With FETTLE_BLESS=1, adds the new ones to it.

It reads rustdoc's pages, which stable Rust writes. Unlike rustdoc's JSON, they have the items that come from
fettle-codegen, under the names that `fettle` gives them.
"""

import html
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ENGINE = Path(__file__).resolve().parent
RECORD = ENGINE / "api.txt"
# The other automatic traits differ between compilers, or follow from private fields by accident.
AUTOMATIC_TRAITS = ("Send", "Sync")
# The first two come with derived traits, and stable Rust cannot name them.
IGNORED_TRAITS = ("StructuralPartialEq", "TrivialClone", "Drop")


def cargo(*arguments: str) -> str:
    environment = {**os.environ, "RUSTDOCFLAGS": "--deny warnings"}
    outcome = subprocess.run(["cargo", *arguments], cwd=ENGINE, env=environment, stdout=subprocess.PIPE, text=True)
    if outcome.returncode != 0:
        sys.exit(outcome.returncode)
    return outcome.stdout


def plain(markup: str) -> str:
    """A declaration on one line, less what is no promise: attributes, layout, discriminants and parameters' names."""
    # A link has the name that `fettle` gives a type, and its text the name that the type was declared with.
    markup = re.sub(r'<a [^>]*href="(?!http)[\w./]*\b(?:struct|enum)\.(\w+)\.html"[^>]*>\w+', r"\1", markup)
    text = html.unescape(re.sub(r"<[^>]*>", "", re.sub(r"<div[^>]*>", " ", markup)))
    text = re.sub(r"#\[[^]]*\]|ⓘ|\bpub |(?<=[a-zA-Z0-9]) = \d+$", "", text)
    text = re.sub(r"\s+", " ", text).replace("( ", "(").replace(", )", ")").strip(" ,;")
    return re.sub(r"(?<=, )\w+: (?=.*\))|(?<=\()\w+: ", "", text) if "fn " in text else text


def section(page: str, name: str) -> str:
    found = re.search(rf'<h2 id="{name}".*?(?=<h2 id="[\w-]+" class="[^"]*section-header|\Z)', page, re.S)
    return found[0] if found else ""


def headers(markup: str, level: int) -> list[str]:
    return [plain(each) for each in re.findall(rf'<h{level} class="code-header">(.*?)</h{level}>', markup, re.S)]


def facts_of(path: Path, prefix: str) -> Iterator[str]:
    """One line for each part of an item that can be added on its own."""
    page = path.read_text(encoding="utf-8")
    kind, name, _ = path.name.split(".")
    full = prefix + name
    markup = re.findall(r'<pre class="rust item-decl">(.*?)</pre>', page, re.S)[0]
    if kind in ("fn", "type", "constant"):
        # Limits may be raised.
        declaration = plain(markup).split(" = ")[0] if kind == "constant" else plain(markup)
        yield f"{full}: {declaration}"
        return

    head = re.split(r" ?[{(]", plain(markup))[0]
    yield f"{full}: {head}"
    variants = headers(section(page, "variants"), 3)
    if kind == "enum" and "non_exhaustive" not in markup:
        yield f"{full}: exactly {', '.join(variants)}"
    else:
        yield from (f"{full}: variant {variant}" for variant in variants)
    fields = re.findall(r'<span id="(?:structfield|variant\.(\w+)\.field)\.\w+".*?<code>(.*?)</code>', page, re.S)
    if kind == "struct" and fields and "non_exhaustive" not in markup and "private field" not in markup:
        yield f"{full}: exactly {', '.join(plain(field) for _, field in fields)}"
    else:
        yield from (f"{full}: field {variant + '.' if variant else ''}{plain(field)}" for variant, field in fields)

    own = re.findall(r" (\w+(?:<.*?>)?)", plain(markup))[0]
    if kind == "trait":
        # One line for them all, since a new one breaks every implementation.
        required = headers(section(page, "required-methods"), 4)
        yield f"{full}: requires {'; '.join(required) or 'no method'}"
    for part, label in (("implementations", ""), ("provided-methods", "provided ")):
        # Whether rustdoc keeps `Self` depends on its version, and on the crate that the item is from.
        yield from (f"{full}: {label}{member.replace('Self', own)}" for member in headers(section(page, part), 4))
    traits = section(page, "trait-implementations")
    for each in headers(traits, 3) + [member for member in headers(traits, 4) if member.startswith("type ")]:
        if not any(f" {trait} for " in each for trait in IGNORED_TRAITS):
            yield f"{full}: {each}"
    for implementation in headers(section(page, "synthetic-implementations"), 3):
        yield from (f"{full}: is {trait}" for trait in AUTOMATIC_TRAITS if f" {trait} for " in implementation)


def facts() -> set[str]:
    cargo("doc", "--quiet", "--locked", "--no-deps", "--package", "fettle")
    target = json.loads(cargo("metadata", "--no-deps", "--format-version", "1"))["target_directory"]
    pages = Path(target) / "doc" / "fettle"
    found: set[str] = set()
    for link in re.findall(r'<li><a href="([\w/]*\w+\.\w+\.html)"', (pages / "all.html").read_text(encoding="utf-8")):
        found.update(facts_of(pages / link, "".join(f"{module}::" for module in link.split("/")[:-1])))
    return found


def main() -> None:
    lines = RECORD.read_text(encoding="utf-8").splitlines()
    notes = [line for line in lines if line.startswith("#")]
    recorded, current = set(lines) - set(notes), facts()
    if lost := sorted(recorded - current):
        sys.exit("\n".join(["these changes break Rust programs; see the top of engine/api.txt:", *lost]))
    if "FETTLE_BLESS" in os.environ:
        RECORD.write_text("".join(f"{line}\n" for line in notes + sorted(current)), encoding="utf-8")
    elif added := sorted(current - recorded):
        sys.exit("\n".join(["engine/api.txt lacks these; if they are to be promises, run .ci/record:", *added]))


if __name__ == "__main__":
    main()
