//! Rules for the source of the crates that the compiler does not check.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::{files_under, fixture};

/// The Rust files of a crate, each without its comments and its unit tests.
fn code_of(name: &str) -> Vec<(PathBuf, String)> {
    let comment = Regex::new(r"(?m)^\s*//.*").unwrap();
    let files = files_under(&fixture(&format!("../../crates/{name}/src"))).into_iter();
    let files = files.filter(|(path, _)| !path.ends_with("tests.rs"));
    let code = files.filter(|(path, _)| path.extension().is_some_and(|ending| ending == "rs")).map(
        |(path, bytes)| {
            let text = String::from_utf8(bytes).unwrap();
            let product = text.split("#[cfg(test)]\nmod tests").next().unwrap();
            (path, comment.replace_all(product, "").into_owned())
        },
    );
    let code: Vec<_> = code.collect();
    assert!(!code.is_empty(), "{name} has no source");
    code
}

#[test]
fn the_shared_crates_name_no_runtime() {
    // "Claude" and `claude` alone are also a model and the provider of summaries.
    let runtime = Regex::new(
        r#"(?i:openclaw|hermes|claude code|standalone|codex|gemini|opencode)|CLAUDE_|\.claude|claude/|claude::"#,
    )
    .unwrap();
    for name in ["warden-core", "warden-supervisor", "warden-guard", "warden-ops"] {
        for (path, code) in code_of(name) {
            assert_eq!(runtime.find(&code).map(|found| found.as_str()), None, "{name}: {path:?}");
        }
    }
}

#[test]
fn nothing_public_is_hidden_from_the_reference() {
    for entry in fixture("../../crates").read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        for (path, code) in code_of(&name) {
            assert!(!code.contains("doc(hidden)"), "{name}: {path:?}");
        }
    }
}

#[test]
fn the_app_does_not_print() {
    let printing = Regex::new(r"\be?print(ln)?!|\bstd(out|err)\(\)").unwrap();
    for (path, code) in code_of("warden-app") {
        assert!(!printing.is_match(&code), "{path:?}");
    }
}

/// The modules that `code`, which is in the module `own`, names by `crate::` or `super::`.
fn imports(own: &[String], code: &str) -> Vec<Vec<String>> {
    let path = Regex::new(r"\b(crate|super)((?:::\w+)*)(?:::\{([^;]*)\};)?").unwrap();
    let mut found = Vec::new();
    for import in path.captures_iter(code) {
        let start = if &import[1] == "super" { &own[..own.len() - 1] } else { &[] };
        for ending in import.get(3).map_or("", |group| group.as_str()).split(',') {
            let names = import[2].split("::").chain(ending.trim().split("::"));
            let names = names.filter(|name| !name.is_empty()).map(str::to_owned);
            found.push(start.iter().cloned().chain(names).collect());
        }
    }
    found
}

/// The files and folders that import each other, directly or not, and of which one is a folder.
fn cycles_between_folders(files: &[(PathBuf, String)]) -> BTreeSet<PathBuf> {
    let module_of = |path: &Path| -> Vec<String> {
        let path = path.with_extension("");
        let names = path.iter().map(|name| name.to_str().unwrap().to_owned());
        names.filter(|name| name != "mod" && name != "lib").collect()
    };
    // An import joins the two neighbours in one folder at which the modules' paths part.
    let mut arrows = BTreeSet::new();
    for (path, code) in files {
        let own = module_of(path);
        for used in imports(&own, code) {
            if let Some(at) = own.iter().zip(&used).position(|(own, used)| own != used) {
                arrows.insert((PathBuf::from_iter(&own[..=at]), PathBuf::from_iter(&used[..=at])));
            }
        }
    }
    let is_folder = |module: &Path| files.iter().any(|(path, _)| path.starts_with(module));
    let reaches_itself = |start: &PathBuf| {
        let mut reached = vec![start];
        let mut index = 0;
        while let Some(from) = reached.get(index).copied() {
            for (_, to) in arrows.iter().filter(|(own, _)| own == from) {
                if to == start {
                    return true;
                } else if !reached.contains(&to) {
                    reached.push(to);
                }
            }
            index += 1;
        }
        false
    };
    arrows
        .iter()
        .map(|(from, _)| from.clone())
        .filter(|from| is_folder(from) && reaches_itself(from))
        .collect()
}

#[test]
fn no_folder_is_in_an_import_cycle() {
    let file = |path: &str, code: &str| (PathBuf::from(path), code.to_owned());
    let tangled = [file("a/one.rs", "use crate::{b::B, c};"), file("b.rs", "super::a::run()")];
    assert_eq!(Vec::from_iter(cycles_between_folders(&tangled)), [Path::new("a")]);

    for name in ["warden-cli", "warden-app", "warden-views", "warden-ops", "warden-config"] {
        assert_eq!(cycles_between_folders(&code_of(name)), BTreeSet::new(), "{name}");
    }
}
