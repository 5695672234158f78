//! The `chat-command` command, through which a gateway's plugin answers `/warden`.

use serde_json::json;
use warden_app::App;
use warden_app::commands::chat::{Place, answer, finish_rotate};

use crate::output::{Done, say, say_json};

#[derive(clap::Args)]
pub struct Asked {
    /// What the owner wrote after /warden
    #[arg(default_value = "", hide_default_value = true)]
    text: String,
    /// The installation that has the chat, such as `openclaw`
    #[arg(long)]
    runtime: String,
    /// The chat's agent, if the installation has several
    #[arg(long)]
    agent: Option<String>,
    /// The chat's full key
    #[arg(long)]
    channel: String,
    /// Only the owner can read the reply, so it may mention other chats
    #[arg(long)]
    private: bool,
    /// Rotate this chat, now that `/warden rotate` has been answered
    #[arg(long, hide = true)]
    finish_rotate: bool,
}

pub async fn run(app: App, asked: Asked, json: bool) -> Done {
    let place = Place::new(&app, &asked.runtime, asked.agent, &asked.channel, asked.private)?;
    if asked.finish_rotate {
        return Ok(finish_rotate(app, place).await?);
    }
    let reply = answer(app, place, &asked.text).await;
    if json { say_json(&json!({"reply": reply})) } else { say(&reply) }
}
