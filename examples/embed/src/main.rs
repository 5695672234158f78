//! A host program that keeps its own agents healthy: `cargo run -p example-embed`.

use std::time::Duration;

use example_embed::Agents;
use warden_core::SessionKey;
use warden_supervisor::{Settings, Supervisor};

/// It stands in for a model, and knows only what is in its prompt.
fn model(prompt: &str) -> String {
    if prompt.contains("Always answer in French") { "D'accord." } else { "All right." }.to_owned()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let agents = Agents::new(model);
    let [support, on_stage] = ["support", "on-stage"].map(|chat| SessionKey::new("ada", chat));
    for chat in [&support, &on_stage] {
        agents.say(chat, "Always answer in French.");
        (0..200).for_each(|order| drop(agents.say(chat, &format!("Where is order {order}?"))));
    }

    let mut settings = Settings::default();
    settings.limits.idle = Duration::ZERO;
    let supervisor = Supervisor::builder()
        .runtime(agents.clone())
        .settings(settings)
        .veto(|proposal| proposal.session.channel == "on-stage")
        .build()?;

    // A real host would pass its own signal to shut down.
    let mut happenings = supervisor.subscribe();
    let first_record = async {
        if let Ok(Some(record)) =
            tokio::time::timeout(Duration::from_secs(60), happenings.next()).await
        {
            println!(
                "{} {}: {}",
                record.action,
                record.channel.unwrap_or_default(),
                record.evidence
            );
        }
    };
    supervisor.run(first_record).await?;

    let survey = supervisor.survey().await?;
    for chat in &survey.chats {
        println!("{} has {} tokens", chat.state.key.channel, chat.tokens);
    }
    let reply = agents.say(&support, "Are you still there?");
    println!("The new session replies: {reply}");
    assert_eq!(survey.chats.iter().map(|chat| chat.turns).collect::<Vec<_>>(), [201, 0]);
    assert_eq!(reply, "D'accord.");
    Ok(())
}
