use std::process::Command;

use serde_json::Value;

const PURE: [&str; 4] = ["warden-core", "warden-burn", "warden-extract", "warden-memory"];
const ADAPTERS: [&str; 6] = [
    "adapter-openclaw",
    "adapter-hermes",
    "adapter-standalone",
    "adapter-codex",
    "adapter-gemini",
    "adapter-opencode",
];
/// What gives a crate a runtime, a database, the network or processes.
const EFFECTFUL: [&str; 7] =
    ["tokio", "rusqlite", "reqwest", "procfs", "rustix", "notify", "tempfile"];

/// Which of our crates `name` may depend on.
fn allowed(name: &str) -> Vec<&'static str> {
    let engine = [&PURE[..], &["warden-host"]].concat();
    let with = |lower: &str, more: &[&'static str]| [&allowed(lower), more].concat();
    match name {
        "warden-core" | "warden-tests" => vec![],
        "warden-burn" | "warden-extract" | "warden-memory" | "warden-host" => vec!["warden-core"],
        "warden-services" => vec!["warden-core", "warden-host"],
        "adapter-common" => vec!["warden-core", "warden-host"],
        _ if ADAPTERS.contains(&name) => {
            vec!["warden-core", "warden-burn", "warden-extract", "warden-host", "adapter-common"]
        }
        "warden-supervisor" => engine,
        "warden-guard" | "warden-learn" => [engine, vec!["warden-supervisor"]].concat(),
        "warden-config" => with("warden-guard", &["warden-guard", "warden-learn"]),
        "warden-ops" => with("warden-config", &["warden-config"]),
        "warden-views" => with("warden-ops", &["warden-ops"]),
        "warden-app" => with("warden-views", &["warden-views", "warden-services"]),
        "warden-cli" => with("warden-app", &[&["warden-app"], &ADAPTERS[..]].concat()),
        "example-adapter" => vec!["warden-core", "warden-cli"],
        "example-embed" => vec!["warden-core", "warden-supervisor"],
        "example-pure" => PURE.to_vec(),
        new => panic!("say here what {new} may depend on"),
    }
}

#[test]
fn dependencies_point_one_way_and_the_pure_crates_stay_pure() {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--offline", "--format-version=1"])
        .output();
    let metadata: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    assert!(packages.len() > PURE.len());
    for package in packages {
        let name = package["name"].as_str().unwrap();
        for dependency in
            package["dependencies"].as_array().unwrap().iter().filter(|d| d["kind"].is_null())
        {
            let on = dependency["name"].as_str().unwrap();
            assert!(
                dependency["path"].is_null() || allowed(name).contains(&on),
                "{name} depends on {on}"
            );
            let is_pure = PURE.contains(&name) || name == "example-pure";
            assert!(!(is_pure && EFFECTFUL.contains(&on)), "{name} depends on {on}");
        }
    }
}
