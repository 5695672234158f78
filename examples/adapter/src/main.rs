//! The whole session-warden command line, with the logbook among its runtimes.

fn main() -> std::process::ExitCode {
    warden_cli::Cli::new().runtime(example_adapter::LogbookKind).run()
}
