//! Holds the supervisor's components to the layers that `docs/architecture.md` draws.

use std::collections::BTreeMap;
use std::fs;

use regex::Regex;

use crate::{files_under, fixture};

/// The layer of each component, from the rows of the picture.
fn layers() -> BTreeMap<String, u32> {
    let page = fs::read_to_string(fixture("../../docs/architecture.md")).unwrap();
    let row = Regex::new(r"(?m)^ *(\d) │([a-z ]+)│").unwrap();
    let mut layers = BTreeMap::new();
    for found in row.captures_iter(&page) {
        let layer = found[1].parse().unwrap();
        layers.extend(found[2].split_whitespace().map(|name| (name.to_owned(), layer)));
    }
    layers
}

/// The code of each component, without its comments.
fn components() -> BTreeMap<String, String> {
    let comment = Regex::new(r"(?m)^\s*//.*").unwrap();
    let mut components = BTreeMap::<_, String>::new();
    for (path, bytes) in files_under(&fixture("../../crates/warden-supervisor/src")) {
        let top = path.iter().next().unwrap().to_str().unwrap();
        let mut code = comment.replace_all(str::from_utf8(&bytes).unwrap(), "").into_owned();
        // From a component's top file, `super` is the crate.
        if path.ends_with(top) || path.to_str() == Some(&format!("{top}/mod.rs")) {
            code = code.replace("\nuse super::", "\nuse crate::");
        }
        if top != "lib.rs" {
            *components.entry(top.trim_end_matches(".rs").to_owned()).or_default() += &code;
        }
    }
    components
}

fn captures<'a>(pattern: &str, code: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(code).map(|found| found.get(1).unwrap().as_str()).collect()
}

#[test]
fn each_component_uses_only_those_of_lower_layers() {
    let layers = layers();
    let components = components();
    assert_eq!(Vec::from_iter(components.keys()), Vec::from_iter(layers.keys()));
    for (name, code) in &components {
        for used in captures(r"\bcrate::(\w*)", code).into_iter().filter(|used| used != name) {
            // A name that the crate's root exports would hide whose it is, so it has no layer.
            let is_lower = layers.get(used).is_some_and(|layer| *layer < layers[name]);
            assert!(is_lower, "{name} uses crate::{used}");
        }
    }
}

/// Such a method could be called from below, with no import to show it.
#[test]
fn no_component_adds_methods_to_the_types_of_another() {
    for (name, code) in components().iter().filter(|(name, _)| *name != "supervisor") {
        let own = captures(r"\b(?:struct|enum) (\w+)", code);
        for extended in captures(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{", code) {
            assert!(own.contains(&extended), "{name} adds methods to {extended}");
        }
    }
}

#[test]
fn each_method_of_the_supervisor_is_one_call() {
    let path = fixture("../../crates/warden-supervisor/src/supervisor/mod.rs");
    let code = fs::read_to_string(path).unwrap();
    let bodies = captures(r"(?s)\n    pub (?:async )?fn [^{]*\{(.*?)\n    \}", &code);
    assert_eq!(bodies.len(), code.matches(" fn ").count());
    let call = Regex::new(r"^(self\.0\.\w+\.|Builder::)\w+\([^;]*\)(\.await)?$").unwrap();
    for body in bodies {
        assert!(call.is_match(&body.split_whitespace().collect::<String>()), "{body}");
    }
}
