//! Embeds the supervisor to list each OpenClaw chat with its verdict. It changes nothing.
//!
//! `cargo run -p warden-examples --bin survey`

use adapter_openclaw::{Home, OpenClaw};
use warden_core::{Env, Result};
use warden_supervisor::{Builder, Settings, Supervisor};

#[tokio::main]
async fn main() -> Result<()> {
    let env: Env = std::env::vars().collect();
    let mut settings = Settings::default();
    settings.limits.max_context_percent = 60;

    let builder =
        Supervisor::builder(env.expand("~/.local/state/my-warden")).settings(settings).read_only();
    let supervisor = Home::discover(&env)
        .into_iter()
        .map(OpenClaw::new)
        .fold(builder, Builder::runtime)
        .build()?;

    let survey = supervisor.survey().await?;
    for chat in &survey.chats {
        println!("{}: {} tokens, {:?}", chat.state.key, chat.tokens, chat.decision.verdict);
    }
    survey.problems.iter().for_each(|problem| eprintln!("{}", problem.message));
    Ok(())
}
