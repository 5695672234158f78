//! The `/warden` commands that only report: `status`, `spending` and `why`.

use jiff::tz::TimeZone;
use warden_burn::{By, Tally};
use warden_core::text::{counted, in_short};
use warden_core::time::{clock_time, roughly};
use warden_core::{SessionKey, Timestamp};
use warden_supervisor::{ActionKind, Record};
use warden_views::sessions::{self, Row, State};

use super::{Command, Refusal, Reply, Target, quoted};
use crate::commands::burn::{self, Keys, Query};
use crate::commands::status;

/// These keep a reply to about one screen of a phone.
const MOST_CHATS: usize = 10;
const MOST_RECORDS: usize = 5;

fn and_more(count: usize) -> Option<String> {
    (count > MOST_CHATS).then(|| format!("- and {} more", count - MOST_CHATS))
}

fn spent(tally: &Tally) -> String {
    format!("{} tokens, {}", in_short(tally.tokens.consumed()), tally.cost_in_words())
}

/// What `record` says that we did.
fn deed(record: &Record) -> String {
    let deed = match record.kind() {
        ActionKind::Rotate => "started a new session",
        ActionKind::Undo => "went back to the previous session",
        ActionKind::Abort => "stopped a turn",
        ActionKind::Kill => "ended a process",
        ActionKind::Cancel => "gave up on starting a new session",
        ActionKind::Wake => "started a turn",
        ActionKind::Probe => "tested the model",
        ActionKind::Restart => "restarted the gateway",
        ActionKind::Handoff => "saved the handoff",
        ActionKind::ModelSwitch => "changed the model",
        ActionKind::Pause => "paused the agent",
        ActionKind::Resume => "ended the pause",
        ActionKind::Alert => "sent an alert",
        _ => return format!("recorded {}", quoted(&record.action)),
    };
    if record.is_trial() { format!("would have {deed}") } else { deed.into() }
}

impl Command {
    pub(super) fn time(&self, at: Timestamp) -> String {
        clock_time(at, self.app.now(), &TimeZone::system())
    }

    pub(super) async fn status(&mut self, text: &str) -> Reply {
        let target = self.reported(text).await?;
        let status = status::survey(&mut self.app, false).await?;
        let survey = &status.survey;
        let mut rows = status.rows(self.app.now());
        rows.retain(|Row { name, state, .. }| {
            name.runtime == self.place.runtime
                && target.has_chat(&name.key.agent, &name.key.channel)
                && (*state != State::Ended || matches!(target, Target::Chat(_)))
        });
        let mut lines = Vec::new();
        if rows.len() != 1 {
            let counts: Vec<_> = sessions::counts(&rows).into_iter().map(|own| own.1).collect();
            lines.push(match rows.len() {
                0 => "There is no session yet.".into(),
                all => format!("{}: {}.", counted(all, "chat"), counts.join(", ")),
            });
        }
        for Row { chat, name, state } in rows.iter().take(MOST_CHATS) {
            let chat = &survey.chats[*chat];
            let context = match chat.fill.percent {
                Some(percent) => format!("its context is {percent}% full"),
                None => format!("its context has {} tokens", in_short(chat.tokens)),
            };
            let note = sessions::note(chat, *state).map(|note| format!(" {}", quoted(note)));
            let [name, note] = [self.called(name), note.unwrap_or_default()];
            lines.push(format!("- {name}: {}, and {context}.{note}", state.as_str()));
        }
        lines.extend(and_more(rows.len()));
        for pause in &survey.pauses {
            if pause.runtime == self.place.runtime && target.touches_agent(&pause.agent) {
                let end = pause.until.map_or("you resume it".into(), |at| self.time(at));
                // A budget's figures add up all of the agent's chats.
                let why = self.place.is_private.then(|| format!(" {}", quoted(&pause.evidence)));
                let [agent, why] = [quoted(&pause.agent), why.unwrap_or_default()];
                lines.push(format!("\n{agent} is paused until {end}.{why}"));
            }
        }
        Ok(lines.join("\n"))
    }

    pub(super) fn spending(&self, period: &str) -> Reply {
        let query = Query {
            window: Some(period.to_owned()).filter(|period| !period.is_empty()),
            by: Keys { first: By::Session, second: None },
            since: None,
            until: None,
            agent: None,
            project: None,
            solo: false,
            timezone: None,
            is_rows_only: !self.place.is_private,
            needs_timeline: false,
        };
        if !query.has_valid_period(&self.app) {
            let advice = "Give a period such as `5h`, `7d`, `today` or `all`.";
            return Err(Refusal::Told(format!("{} is no period. {advice}", quoted(period))));
        }
        let mut found = burn::find(&self.app, &query)?;
        let target = self.within_reach();
        found.groups.retain(|chat| {
            chat.payer.runtime == self.place.runtime.as_str()
                && target.has_chat(&chat.payer.agent, &chat.payer.channel)
        });
        found.groups.sort_by_key(|chat| std::cmp::Reverse(chat.tally.tokens.consumed()));
        let total: Tally = found.groups.iter().map(|chat| chat.tally).sum();
        let when = match found.period.window {
            Some(length) => format!("in the last {}", roughly(length)),
            None => format!("in the period {}", quoted(period)),
        };
        let who = if self.place.is_private { "The agents" } else { "This chat" };
        let mut lines = vec![match total.calls {
            0 => format!("{who} used no tokens {when}."),
            _ => format!("{who} used {}, {when}. Costs are at list prices.", spent(&total)),
        }];
        if self.place.is_private {
            let largest = &found.groups[..found.groups.len().min(MOST_CHATS)];
            let names = burn::names_of(&self.app, largest.iter().map(|chat| &chat.payer));
            for (name, chat) in names.iter().zip(largest) {
                lines.push(format!("- {}: {}", self.called(name), spent(&chat.tally)));
            }
            lines.extend(and_more(found.groups.len()));
            let is_ours = |agent: &String| found.groups.iter().any(|own| own.payer.agent == *agent);
            let budgets = found.budgets.iter().filter(|own| own.agent.as_ref().is_none_or(is_ours));
            lines.extend(budgets.map(|budget| format!("\n{}", quoted(&budget.in_words))));
        }
        Ok(lines.join("\n"))
    }

    pub(super) async fn why(&mut self, text: &str) -> Reply {
        let target = self.reported(text).await?;
        let is_private = self.place.is_private;
        let is_shown = |record: &Record| {
            let agent = record.agent.as_deref().unwrap_or_default();
            let is_about_it = match &record.channel {
                Some(channel) => target.has_chat(agent, channel),
                None => target.touches_agent(agent),
            };
            // An alert can list other chats that wait for the same reason.
            record.runtime.as_deref() == Some(self.place.runtime.as_str())
                && is_about_it
                && (is_private || record.kind() != ActionKind::Alert)
        };
        let history = self.app.observer()?.history(None, u32::MAX)?;
        let records: Vec<_> = history.into_iter().filter(is_shown).take(MOST_RECORDS).collect();
        let line = |record: &Record| {
            let agent = record.agent.clone().unwrap_or_default();
            let about = match &record.channel {
                Some(channel) => self.name(&SessionKey::new(agent, channel)),
                None => quoted(agent),
            };
            // Only a rotation's evidence is sure to be of its own chat alone.
            let why = match is_private || record.kind() == ActionKind::Rotate {
                true => record.evidence.lines().next().unwrap_or(&record.reason),
                false => &record.reason,
            };
            format!("- {}, {about}: we {}. {}", self.time(record.at), deed(record), quoted(why))
        };
        Ok(match records.is_empty() {
            true => "Nothing has been done yet.".into(),
            false => records.iter().map(line).collect::<Vec<_>>().join("\n"),
        })
    }
}
