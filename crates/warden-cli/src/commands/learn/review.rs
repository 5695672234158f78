//! The commands with which a person lists, accepts and rejects lessons and draft skills.

use serde_json::json;
use warden_app::App;
use warden_app::commands::review::{agent_named, agents, no_cards, refuse_if_dry};
use warden_core::text::{one_line, shell_word};
use warden_learn::Agent;

use crate::output::{BOLD, Done, say, say_in, say_json, warn};

/// Who is recorded as having decided on a skill when that is done from the command line.
const DECIDED_BY_COMMAND: &str = "a command";

#[derive(clap::Subcommand)]
pub enum Lessons {
    /// List the proposed lessons, with their numbers and evidence
    List {
        /// Only this agent
        agent: Option<String>,
    },
    /// Reject lessons, so that they are never proposed again
    Reject {
        /// The agent
        agent: String,
        /// The lessons' numbers, as `lessons list` shows them
        #[arg(required_unless_present = "all")]
        numbers: Vec<usize>,
        /// Reject all of the agent's proposed lessons
        #[arg(long, conflicts_with = "numbers")]
        all: bool,
    },
}

#[derive(clap::Args)]
pub struct Named {
    /// The agent
    agent: String,
    /// The name of the proposed skill
    skill: String,
}

#[derive(clap::Subcommand)]
pub enum Skills {
    /// List the proposed skills
    List {
        /// Only this agent
        agent: Option<String>,
    },
    /// Print a proposed skill
    Show(Named),
    /// Reject a skill, so that its name is never proposed again
    Reject(Named),
    /// Post a new Discord card for each proposed skill
    Cards {
        /// Only this agent
        agent: Option<String>,
    },
    /// What our OpenClaw plugin runs for a click on a card
    #[command(hide = true)]
    Click {
        #[arg(long)]
        user: String,
        #[arg(long)]
        button: String,
    },
}

/// Adds an `agent` field with the agent's name to the JSON object `value`.
fn of(agent: &Agent, mut value: serde_json::Value) -> serde_json::Value {
    value["agent"] = agent.name.as_str().into();
    value
}

pub fn lessons(app: &App, action: Option<Lessons>, json: bool) -> Done {
    let name = match action.unwrap_or(Lessons::List { agent: None }) {
        Lessons::List { agent } => agent,
        Lessons::Reject { agent, numbers, all } => {
            refuse_if_dry(app)?;
            let agent = agent_named(app, &app.observer()?, &agent)?;
            let rejected = agent.reject(&if all {
                (1..=agent.pending()?.len()).collect()
            } else {
                numbers
            })?;
            return match json {
                true => say_json(&json!({"rejected": rejected})),
                false => {
                    rejected.iter().try_for_each(|one| say(&format!("rejected: {}", one.lesson)))
                }
            };
        }
    };
    let mut all = Vec::new();
    for agent in agents(app, name)? {
        let pending = agent.pending()?;
        if !json && !pending.is_empty() {
            say_in(
                BOLD,
                &format!(
                    "{}: `session-warden apply-lessons {} --all` adds these",
                    agent.name,
                    shell_word(&agent.name)
                ),
            )?;
        }
        for one in pending.iter().filter(|_| !json) {
            let warning = if one.verified { "" } else { "UNVERIFIED " };
            say(&format!("{:3}. {warning}{}", one.number, one.lesson))?;
            one.evidence.iter().try_for_each(|evidence| say(&format!("     {evidence}")))?;
        }
        all.extend(pending.iter().map(|one| of(&agent, json!(one))));
    }
    match (json, all.is_empty()) {
        (true, _) => say_json(&json!({"lessons": all})),
        (_, true) => say("No lesson waits for review."),
        _ => Ok(()),
    }
}

pub async fn apply(app: &App, name: &str, all: bool, json: bool) -> Done {
    let supervisor = app.supervisor_unless_dry()?;
    let agent = agent_named(app, &supervisor, name)?;
    let applied = agent.apply(&supervisor, all, app.is_dry())?;
    let file = agent.profile.memory_file.display();
    let waiting = agent.pending()?.len();
    applied.warning().iter().for_each(|warning| warn(&format!("{name}: {warning}")));
    if json {
        let mut report = of(&agent, json!(applied));
        report["file"] = file.to_string().into();
        report["dryRun"] = app.is_dry().into();
        say_json(&report)?;
    } else {
        let verb = if app.is_dry() { "would add" } else { "added" };
        applied.added.iter().try_for_each(|lesson| say(&format!("{verb}: {lesson}")))?;
        say(&format!(
            "New to {file}: {}. There already: {}. Waiting for review: {waiting}.",
            applied.added.len(),
            applied.known
        ))?;
    }
    Ok(supervisor.deliver_pages().await?)
}

pub async fn promote(app: &App, draft: &Named, is_shared: bool, json: bool) -> Done {
    let supervisor = app.supervisor_unless_dry()?;
    let agent = agent_named(app, &supervisor, &draft.agent)?;
    let (verb, place) = match app.is_dry() {
        true => ("would move to", agent.place_for(&draft.skill, is_shared)?),
        false => (
            "promoted to",
            agent.promote(&supervisor, &draft.skill, is_shared, DECIDED_BY_COMMAND)?,
        ),
    };
    match json {
        true => say_json(&of(
            &agent,
            json!({"skill": draft.skill, "folder": place.to_string_lossy(), "dryRun": app.is_dry()}),
        )),
        false => say(&format!("{verb}: {}", place.display())),
    }?;
    Ok(supervisor.deliver_pages().await?)
}

pub async fn skills(app: &App, action: Option<Skills>, json: bool) -> Done {
    let (name, posts) = match action.unwrap_or(Skills::List { agent: None }) {
        Skills::List { agent } => (agent, false),
        Skills::Cards { agent } => refuse_if_dry(app).map(|()| (agent, true))?,
        Skills::Show(named) => {
            let agent = agent_named(app, &app.observer()?, &named.agent)?;
            let draft = agent.draft(&named.skill)?;
            return if json {
                say_json(&of(&agent, json!(draft)))
            } else {
                say(draft.text.trim_end())
            };
        }
        Skills::Reject(named) => {
            let supervisor = refuse_if_dry(app).and_then(|()| app.supervisor())?;
            let agent = agent_named(app, &supervisor, &named.agent)?;
            let place = agent.reject_draft(&supervisor, &named.skill, DECIDED_BY_COMMAND)?;
            return match json {
                true => say_json(&of(
                    &agent,
                    json!({"skill": named.skill, "folder": place.to_string_lossy()}),
                )),
                false => say(&format!("rejected, and kept in: {}", place.display())),
            };
        }
        Skills::Click { user, button } => {
            refuse_if_dry(app)?;
            app.start_log();
            return say_json(&json!(app.learning().click(&app.supervisor()?, &user, &button)));
        }
    };
    let learning = app.learning();
    let mut all = Vec::new();
    if posts && learning.cards.is_none() {
        return Err(no_cards().into());
    }
    for agent in agents(app, name)? {
        for draft in agent.drafts()? {
            if posts {
                learning.post_card(&agent, &draft).await?;
            }
            if !json {
                say(&format!(
                    "{} {}: {}",
                    agent.name,
                    draft.name,
                    one_line(&draft.description, 200)
                ))?;
            }
            all.push(of(&agent, json!(draft)));
        }
    }
    match (json, all.is_empty()) {
        (true, _) => say_json(&json!({"skills": all})),
        (_, true) => say("No skill waits for review."),
        _ => Ok(()),
    }
}
