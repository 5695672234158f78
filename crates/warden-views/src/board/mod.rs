//! The board: a static web page about the fleet.
//!
//! The public board must be safe to publish. Each of its fields is a number, a time, a fixed word
//! from this program, the name of a model or a skill, or text from the user's roster or labels.

mod costs;
mod labels;
mod loops;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use warden_config::Setup;
use warden_core::{Error, ErrorKind, Result, async_trait};
use warden_host::{blocking, files};
use warden_learn::{Listed, promoted, roster_in, scores_in, short_role};
use warden_supervisor::{ChatReport, Job, Plan, Supervisor, Survey, Timing};

use crate::sessions::{self, Row, State};

const SESSIONS_SHOWN: usize = 12;
const SKILLS_SHOWN: usize = 20;
const SCORES_SHOWN: usize = 8;

/// Builds and writes the board. It is also the periodic job that keeps the public board up to date.
#[derive(Clone)]
pub struct Board {
    /// The settings and folders of this session-warden installation.
    pub setup: Setup,
    /// Whether to show everything, including hidden agents, chat keys, folders and commands.
    pub is_private: bool,
}

/// Decides which agents the board shows: all if it is private, and otherwise those that the roster
/// marks for it.
#[derive(Clone)]
struct Audience {
    roster: Vec<Listed>,
    is_private: bool,
}

impl Audience {
    /// Gives each gateway's agent the name that the roster uses for it. The first gateway that has
    /// an id gets the bare id, and later ones get `id@runtime`.
    fn names(&self, supervisor: &Supervisor) -> Names {
        let mut first = BTreeSet::new();
        let mut names = BTreeMap::new();
        for runtime in supervisor.runtimes() {
            // Skip the runtimes of a person's own sessions, because listing their agents would mean
            // reading every session.
            let profiles =
                runtime.models().and(runtime.agents()).and_then(|agents| agents.profiles().ok());
            for agent in profiles.into_iter().flatten().map(|profile| profile.agent) {
                let name = if first.insert(agent.clone()) {
                    agent.clone()
                } else {
                    format!("{agent}@{}", runtime.id())
                };
                names.insert((runtime.id().to_string(), agent), name);
            }
        }
        Names { audience: self.clone(), names, first }
    }

    fn shows(&self, name: &str) -> bool {
        self.is_private || self.roster.iter().any(|line| line.is_of(name) && line.on_board)
    }
}

/// Maps a runtime and an agent id to the name that the board shows for that agent.
#[derive(Clone)]
struct Names {
    audience: Audience,
    names: BTreeMap<(String, String), String>,
    first: BTreeSet<String>,
}

impl Names {
    /// The board's name for `agent` of `runtime`, or `None` if the board does not show that agent.
    fn of(&self, runtime: &str, agent: &str) -> Option<String> {
        let other =
            || if self.first.contains(agent) { format!("{agent}@{runtime}") } else { agent.into() };
        let name = self.names.get(&(runtime.into(), agent.into())).cloned().unwrap_or_else(other);
        self.audience.shows(&name).then_some(name)
    }
}

/// The last part of a model's name. The prefix is dropped because it can reveal a path or an
/// account.
fn model_name(model: &str) -> &str {
    model.rsplit(['/', '\\']).next().unwrap_or_default()
}

impl Board {
    fn names(&self, supervisor: &Supervisor) -> Result<Names> {
        Ok(Audience {
            roster: roster_in(&self.setup.settings.roster_file(&self.setup.folders))?,
            is_private: self.is_private,
        }
        .names(supervisor))
    }

    /// The board's cost data as JSON. It uses the ledger as it is, and does not update it first.
    pub async fn costs(&self, supervisor: &Supervisor) -> Result<Value> {
        let names = self.names(supervisor)?;
        let setup = self.setup.clone();
        let supervisor = supervisor.clone();
        blocking(move || costs::costs(&setup, &supervisor, &names)).await
    }

    /// The board's list of recurring tasks as JSON, and the errors from schedulers that could not
    /// be read.
    pub async fn timers(&self, supervisor: &Supervisor) -> Result<(Value, Vec<Error>)> {
        let labels = labels::read(&self.setup.folders.list("timers-labels.json"))?;
        loops::loops(&self.setup, supervisor, &labels, &self.names(supervisor)?).await
    }

    /// All of the page's data, as it goes into `live.json`, and the errors from schedulers that
    /// could not be read.
    pub async fn live(&self, supervisor: &Supervisor) -> Result<(Value, Vec<Error>)> {
        let (timers, costs, survey) =
            tokio::join!(self.timers(supervisor), self.costs(supervisor), supervisor.survey());
        let (mut timers, faults) = timers?;
        let survey = survey?;
        let names = self.names(supervisor)?;
        let rows =
            sessions::rows(&survey, sessions::names(supervisor, &survey, true), supervisor.now());
        let skills = promoted(supervisor)?.into_iter().filter_map(|(record, name)| {
            let agent = names.of(record.runtime.as_deref()?, record.agent.as_deref()?)?;
            Some(json!({"name": name, "agent": agent, "at": record.at}))
        });
        let problems =
            survey.problems.iter().filter(|_| self.is_private).map(|problem| &problem.message);
        let live = json!({
            "generatedAt": supervisor.now(),
            "private": self.is_private,
            "lastScan": survey.last_scan,
            "unreadable": survey.problems.len(),
            "problems": problems.collect::<Vec<_>>(),
            "agents": self.agents(&survey, &rows, &names),
            "costs": costs?,
            "loops": timers["loops"].take(),
            "loopsIncomplete": !faults.is_empty(),
            "skills": skills.take(SKILLS_SHOWN).collect::<Vec<_>>(),
        });
        Ok((live, faults))
    }

    fn agents(&self, survey: &Survey, rows: &[Row], names: &Names) -> Vec<Value> {
        let roster = &names.audience.roster;
        let scores = scores_in(&self.setup.folders.state);
        let listed = roster.iter().filter(|line| names.audience.shows(&line.agent));
        let name_of = |line: &Listed| {
            names.names.values().find(|name| line.is_of(name)).unwrap_or(&line.agent).clone()
        };
        let mut by_agent: BTreeMap<_, Vec<&Row>> =
            listed.map(|line| (name_of(line), Vec::new())).collect();
        for row in rows {
            names
                .of(row.name.runtime.as_str(), &row.name.key.agent)
                .into_iter()
                .for_each(|name| by_agent.entry(name).or_default().push(row));
        }
        let agent = |(name, rows): (String, Vec<&Row>)| {
            let mut chats: Vec<_> = rows.iter().map(|row| &survey.chats[row.chat]).collect();
            chats.sort_by_key(|chat| std::cmp::Reverse(chat.state.updated_at));
            let line = roster.iter().find(|line| line.is_of(&name)).cloned().unwrap_or_default();
            let own: Vec<_> = scores.iter().filter(|(_, agent, _)| *agent == name).collect();
            let own = own[own.len().saturating_sub(SCORES_SHOWN)..]
                .iter()
                .map(|(day, _, score)| json!({"date": day, "score": score}));
            let is_paused = |chat: &&ChatReport| {
                survey.pauses.iter().any(|pause| pause.is_of(&chat.runtime, &chat.state.key.agent))
            };
            let shown = if self.is_private { usize::MAX } else { SESSIONS_SHOWN };
            json!({
                "id": name,
                "title": line.title,
                "role": short_role(&line.role),
                "blurb": line.blurb,
                "runtime": chats.first().map(|chat| chat.runtime.kind()),
                "model": chats.iter().find_map(|chat| chat.state.model.as_deref()).map(model_name),
                "paused": chats.iter().any(is_paused),
                "sessionCount": chats.len(),
                "working": rows.iter().filter(|row| row.state == State::Working).count(),
                "sessions": rows.iter().take(shown).map(|row| self.session(row, &survey.chats[row.chat])).collect::<Vec<_>>(),
                "scores": own.collect::<Vec<_>>(),
            })
        };
        by_agent.into_iter().map(agent).collect()
    }

    fn session(&self, row: &Row, chat: &ChatReport) -> Value {
        let mut session = json!({
            "runtime": chat.runtime.kind(),
            "state": row.state.as_str(),
            "level": chat.level,
            "percent": chat.fill.percent,
            "subagents": chat.subagents.len(),
            "updatedAt": chat.state.updated_at,
        });
        if self.is_private {
            session["name"] = row.name.to_string().into();
            session["place"] = row.name.place().into();
            session["channel"] = chat.state.key.channel.as_str().into();
            session["cwd"] =
                json!(chat.state.folder.as_ref().map(|folder| folder.to_string_lossy()));
        }
        session
    }

    /// Writes `content` to the file `name` in `folder`. A new file of the public board is made
    /// world-readable, for a web server. It fails if that would mix a public and a private board in
    /// one folder.
    pub fn write(&self, folder: &Path, name: &str, content: &str) -> Result<PathBuf> {
        let path = folder.join(name);
        let failed = |error| Error::io("write", folder, &error);
        if !self.is_private {
            std::fs::create_dir_all(folder).map_err(failed)?;
        }
        for other in ["live.json", "costs.json", "timers.json"].map(|name| folder.join(name)) {
            let old: Value = files::read(&other)?
                .and_then(|bytes| serde_json::from_slice(&bytes).ok())
                .unwrap_or_default();
            if old["private"] == !self.is_private {
                let error = Error::new(
                    ErrorKind::Refused,
                    "a public board and a private one cannot share a folder",
                );
                return Err(error.at(&other).remedy("Give --out another"));
            }
        }
        if path.exists() || self.is_private {
            files::write(&path, content.as_bytes())?;
        } else {
            files::write_with_mode(&path, content.as_bytes(), 0o644)?;
        }
        Ok(path)
    }

    /// Writes `live.json` and `index.html`. The page embeds a copy of the data, so that it also
    /// works where it cannot fetch `live.json`.
    pub fn publish(&self, folder: &Path, live: &Value) -> Result<Vec<PathBuf>> {
        let data = live.to_string();
        let page = include_str!("page.html")
            .replace("/* board.css */", include_str!("board.css"))
            .replace("/* board.js */", include_str!("board.js"))
            .replace("/* live.json */", &data.replace('<', "\\u003c"));
        Ok(vec![self.write(folder, "live.json", &data)?, self.write(folder, "index.html", &page)?])
    }

    /// The folder that the public board is written to, from the setting `fleet_out`.
    pub fn public_folder(&self) -> PathBuf {
        self.setup.settings.env.expand(&self.setup.settings.config.fleet.board_folder)
    }
}

#[async_trait]
impl Job for Board {
    fn plan(&self) -> Plan {
        let mut plan =
            Plan::new("board", Timing::Every(Duration::from_secs(120)), Duration::from_secs(110));
        plan.needs_consent = true;
        plan
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        let folder = self.public_folder();
        self.publish(&folder, &self.live(supervisor).await?.0)?;
        Ok(format!("it is in {}", folder.display()))
    }
}
