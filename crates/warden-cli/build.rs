//! Claude Code starts this program for each tool call and each status line. Linked to a fixed address,
//! it has no 40,000 pointers to adjust first, which is a third of such a call. With the unwinder
//! linked in, it also has one library less to load.

fn main() {
    let is = |variable: &str, value: &str| std::env::var(variable).is_ok_and(|own| own == value);
    let is_static =
        std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|all| all.contains("crt-static"));
    if is("CARGO_CFG_TARGET_OS", "linux")
        && is("CARGO_CFG_TARGET_ENV", "gnu")
        && !is_static
        && !is("CARGO_FEATURE_PIE", "1")
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
