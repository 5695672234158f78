//! The `rules` command, which lists and edits the rules that every handoff carries.

use serde_json::{Value, json};
use warden_app::commands::rules::Chats;
use warden_app::{App, here};
use warden_memory::{Item, ItemKind};
use warden_supervisor::RuleChange;

use crate::output::{BOLD, Done, say, say_in, say_json};

#[derive(clap::Args)]
pub struct Asked {
    #[command(subcommand)]
    action: Option<Action>,
    /// Use the rules of this agent's chat. The default is the rules of your Claude Code sessions in
    /// this project
    #[arg(long, global = true)]
    agent: Option<String>,
    /// The chat's name or key, if the agent has several
    #[arg(long, global = true, requires = "agent")]
    channel: Option<String>,
    /// The installation, such as `openclaw:work`, if several have this agent
    #[arg(long, global = true, requires = "agent")]
    runtime: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the rules, newest first. This is the default
    List,
    /// Add a rule. It stays until you drop it
    Add {
        /// The rule
        #[arg(required = true)]
        words: Vec<String>,
    },
    /// Drop a rule, whether you added it or a summary recorded it
    Drop {
        /// The rule's id, as `rules list` shows it, or the start of the id
        id: String,
    },
}

pub async fn run(mut app: App, asked: Asked, json: bool) -> Done {
    let change = match asked.action {
        Some(Action::Add { words }) => Some(RuleChange::Add(words.join(" "))),
        Some(Action::Drop { id }) => Some(RuleChange::Drop(id)),
        Some(Action::List) | None => None,
    };
    if change.is_some() && app.is_dry() {
        return match json {
            true => say_json(&json!({"dryRun": true})),
            false => say("This is a dry run, so no rule was changed."),
        };
    }
    let Some(agent) = &asked.agent else {
        return match &change {
            Some(change) => {
                changed(change, &app.guard_for(None)?.0.change_rules(&here()?, change)?, json)
            }
            None => list(&[(None, app.guard_for(None)?.0.rules(&here()?)?)], json),
        };
    };
    let chats =
        Chats::find(&mut app, agent, asked.channel.as_deref(), asked.runtime.as_deref()).await?;
    match change {
        Some(change) => changed(&change, &chats.change(&app, change.clone()).await?, json),
        None => list(&chats.rules(&app).await?, json),
    }
}

fn source(rule: &Item) -> &'static str {
    match rule.kind {
        ItemKind::Pinned => "pinned",
        ItemKind::Quoted => "quoted",
        _ => "said",
    }
}

fn as_json(rule: &Item) -> Value {
    json!({"id": rule.id, "text": rule.text, "source": source(rule), "at": rule.at, "saidSince": rule.said_since})
}

fn changed(change: &RuleChange, rule: &Item, json: bool) -> Done {
    let verb = if matches!(change, RuleChange::Add(_)) { "added" } else { "dropped" };
    match json {
        true => say_json(&json!({verb: as_json(rule)})),
        false => say(&format!("The rule {} is {verb}: {}", rule.id, rule.text)),
    }
}

/// Prints lists of rules. Each is paired with its chat's key, or with `None` for a project's rules.
fn list(all: &[(Option<&str>, Vec<Item>)], json: bool) -> Done {
    if json {
        let each = all.iter().flat_map(|(channel, rules)| {
            rules.iter().map(move |rule| {
                let mut entry = as_json(rule);
                entry["channel"] = json!(channel);
                entry
            })
        });
        return say_json(&json!({"rules": each.collect::<Vec<_>>()}));
    } else if all.iter().all(|(_, rules)| rules.is_empty()) {
        return say("There are no rules. `session-warden rules add` pins one.");
    }
    for (channel, rules) in all.iter().filter(|(_, rules)| !rules.is_empty()) {
        channel.iter().try_for_each(|channel| say_in(BOLD, channel))?;
        for rule in rules {
            say(&format!("{}  {:6}  {}", rule.id, source(rule), rule.text))?;
            rule.said_since
                .iter()
                .try_for_each(|words| say(&format!("{:20}Said since: {words}", "")))?;
        }
    }
    Ok(())
}
