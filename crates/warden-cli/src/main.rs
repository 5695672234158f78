//! The `session-warden` program.

fn main() -> std::process::ExitCode {
    warden_cli::Cli::new().run()
}
