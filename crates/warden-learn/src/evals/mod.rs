//! The `eval-memory` task: tests an agent's memory, as its runtime would show it, against fixed
//! cases.

mod cases;

use cases::Case;
use serde::{Deserialize, Serialize};
use serde_json::json;
use warden_core::text::{one_line, safe_name, shell_word};
use warden_core::{Page, Result};
use warden_extract::redact;
use warden_host::files;
use warden_memory::files::without_block;

use crate::asking::{Form, blank, part};
use crate::report::{Trend, fingerprint, plain, section, table};
use crate::run::Run;
use crate::{Agent, Prompt};

const FILE: &str = "results.json";

#[derive(Deserialize)]
struct Answer {
    answer: String,
}

impl Form for Answer {
    fn fault(&self) -> Option<String> {
        blank([("answer", &self.answer)])
    }
}

#[derive(Deserialize)]
struct Verdict {
    pass: bool,
    #[serde(default)]
    note: String,
}

impl Form for Verdict {}

/// One agent's eval results on one day.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    agent: String,
    /// The fingerprint of the set of cases that the agent was tested on.
    set: String,
    cases: Vec<CaseResult>,
    /// The agent's lessons that its runtime leaves out of the prompt because of a size cap.
    beyond_cap: Vec<String>,
}

/// The result of one eval case.
#[derive(Serialize, Deserialize)]
struct CaseResult {
    id: String,
    /// Whether the case passed, or `None` if the answering or the judging model failed.
    pass: Option<bool>,
    note: String,
}

impl Entry {
    /// Returns how many cases passed, and how many were judged.
    fn counts(&self) -> (i64, i64) {
        let verdicts = self.cases.iter().filter_map(|case| case.pass);
        verdicts.fold((0, 0), |(passed, all), pass| (passed + i64::from(pass), all + 1))
    }

    /// Returns the pass rate as a rounded percentage, or `None` if no case was judged.
    fn rate(&self) -> Option<i64> {
        let (passed, judged) = self.counts();
        (200 * passed + judged).checked_div(2 * judged)
    }

    fn result_in_words(&self) -> String {
        let (passed, judged) = self.counts();
        let missing = self.cases.len() as i64 - judged;
        let missing = if missing > 0 { format!(", {missing} missing") } else { String::new() };
        self.rate()
            .map_or("missing".into(), |rate| format!("{rate}%, {passed} of {judged}{missing}"))
    }

    fn judged(&self) -> impl Iterator<Item = &str> {
        self.cases.iter().filter(|case| case.pass.is_some()).map(|case| &*case.id)
    }

    fn trend(&self, earlier: &[Vec<Self>]) -> Trend {
        let own = earlier.iter().flatten().filter(|old| {
            (&old.agent, &old.set) == (&self.agent, &self.set) && old.judged().eq(self.judged())
        });
        Trend::new(self.rate(), own.filter_map(Self::rate))
    }
}

impl Run<'_> {
    pub async fn evals(&self) -> Result<()> {
        let settings = &self.learning.settings;
        let agents = self.agents(&settings.eval_agents)?;
        let earlier = self.earlier(FILE);
        let mut entries: Vec<Entry> = files::read_json(&self.in_report(FILE)).unwrap_or_default();
        for agent in self.each(&agents, |agent| &agent.name) {
            let Some(entry) = self.or_problem(&agent.name, self.eval_one(agent).await)?.flatten()
            else {
                continue;
            };
            let trend = entry.trend(&earlier);
            let mut details = json!(entry);
            details["rate"] = json!(entry.rate());
            details["change"] = json!(trend.change());
            let cut = Some(entry.beyond_cap.len()).filter(|count| *count > 0);
            let cut = cut.map(|count| {
                format!("; {count} of its lessons are outside its runtime's size cap")
            });
            self.result(
                format!(
                    "{}: {}{}{}",
                    agent.name,
                    entry.result_in_words(),
                    trend.remark(),
                    cut.unwrap_or_default()
                ),
                details,
            );
            entries.retain(|old| old.agent != entry.agent);
            entries.push(entry);
        }
        if self.outcome().results.is_empty() {
            self.outcome().text = "No agent was tried. `session-warden eval-memory --generate AGENT` writes its cases.\n".into();
            return self.digest(settings.eval_notify, "Memory evals", "").await;
        }
        let rate = |entry: &Entry| {
            let (passed, judged) = entry.counts();
            Some(format!(
                "{}\t{passed}\t{judged}\t{}\n",
                one_line(&entry.agent, 200),
                entry.rate()?
            ))
        };
        self.write(
            &self.in_report("rates.tsv"),
            &entries.iter().filter_map(rate).collect::<String>(),
        )?;
        let page = Page::new(
            &["evals", &self.day],
            "report",
            &format!("Memory evals, {}", self.day),
            markdown(&self.day, &entries, &earlier),
        );
        self.report(
            FILE,
            &entries,
            page.tagged(&["evals"]).with("scope", "shared").with("trust", "verified"),
        )?;
        self.digest(settings.eval_notify, "Memory evals", &self.where_reported()).await
    }

    async fn eval_one(&self, agent: &Agent) -> Result<Option<Entry>> {
        let Some(cases) = agent.cases()? else {
            self.log(&format!(
                "SKIP {0}: it has no cases; `eval-memory --generate {0}` writes them",
                shell_word(&agent.name)
            ));
            return Ok(None);
        };
        // session-warden's own block in a memory file counts toward the runtime's size caps, but is
        // not part of what is tested. So it is removed only after the caps have been applied.
        let shown = |(path, text): &(std::path::PathBuf, String)| {
            part(
                "file",
                &format!(
                    "{}\n\n{}",
                    path.file_name().unwrap_or_default().to_string_lossy(),
                    redact(&without_block(text))
                ),
            )
        };
        let memory: String = agent.prompt_files()?.iter().map(shown).collect();
        let mut entry = Entry {
            agent: agent.name.clone(),
            set: fingerprint(&cases),
            cases: Vec::new(),
            beyond_cap: agent.beyond_cap()?,
        };
        for case in self.each(&cases, |case| &case.id) {
            let verdict = self.try_case(agent, case, &memory).await?;
            let note =
                verdict.as_ref().map_or("A model gave no usable answer.", |verdict| &verdict.note);
            entry.cases.push(CaseResult {
                id: case.id.clone(),
                note: one_line(note, 300),
                pass: verdict.map(|verdict| verdict.pass),
            });
        }
        Ok(Some(entry))
    }

    async fn try_case(&self, agent: &Agent, case: &Case, memory: &str) -> Result<Option<Verdict>> {
        let settings = &self.learning.settings;
        let situation = part("situation", &case.question);
        let about = (&*format!("{} {}", agent.name, case.id), &*fingerprint(case));
        let asked = self.ask_versioned(
            about,
            Prompt::ANSWER,
            &settings.eval_model,
            format!("{memory}{situation}"),
        );
        let Some(Answer { answer }) = asked.await? else { return Ok(None) };
        self.write(
            &self.in_report(&format!("{}/{}.txt", safe_name(&agent.name), safe_name(&case.id))),
            &answer,
        )?;
        let material = situation + &part("expected", &case.expected) + &part("answer", &answer);
        self.ask_versioned(about, Prompt::VERDICT, &settings.eval_judge_model, material).await
    }
}

fn markdown(day: &str, entries: &[Entry], earlier: &[Vec<Entry>]) -> String {
    let row = |entry: &Entry| {
        [entry.agent.clone(), entry.result_in_words()]
            .into_iter()
            .chain(entry.trend(earlier).cells())
            .collect()
    };
    let mut text = format!(
        "# Memory evals, {day}\n\nA model answered each case from the memory that the runtime would show. Only runs that judged the same cases are compared.\n\n{}",
        table(&["Agent", "Passed", "Change", "Trend"], entries.iter().map(row))
    );
    for entry in entries {
        let failed = entry.cases.iter().filter(|case| case.pass != Some(true));
        let failed: Vec<_> = failed.map(|case| format!("{}: {}", case.id, case.note)).collect();
        for (heading, lines) in [
            ("cases that did not pass", &failed),
            ("lessons outside the size cap, which never reach it", &entry.beyond_cap),
        ] {
            let lines: Vec<_> = lines.iter().map(|line| plain(line)).collect();
            text += &section(&format!("{}: {heading}", plain(&entry.agent)), &lines);
        }
    }
    text
}
