//! The metrics, in Prometheus's text format. No label names a chat or a session.

mod serve;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use warden_burn::wall::Axis;
use warden_burn::{Prices, Tally};
use warden_config::Setup;
use warden_core::policy::{Level, Span};
use warden_core::time::before;
use warden_core::{Pulse, Result, Timestamp};
use warden_host::blocking;
use warden_supervisor::{Supervisor, Survey};

pub use serve::serve;

/// The actions whose count is exported even when it is zero, so that an alerting rule always has a
/// series to evaluate.
const ACTIONS: [&str; 6] = ["rotate", "abort", "kill", "wake", "restart", "alert"];

/// The metrics of one scrape. It maps each metric's name to its help text and to the value for each
/// set of labels.
#[derive(Default)]
struct Page(BTreeMap<&'static str, (&'static str, BTreeMap<String, f64>)>);

impl Page {
    /// Adds `value` to the series with this `name` and these `labels`. A name that ends in `_total`
    /// is exported as a counter, and any other as a gauge.
    fn add(&mut self, name: &'static str, help: &'static str, labels: &[(&str, &str)], value: f64) {
        let label = |(key, value): &(&str, &str)| {
            format!(
                "{key}=\"{}\"",
                value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
            )
        };
        let labels = labels.iter().map(label).collect::<Vec<_>>().join(",");
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        *self.0.entry(name).or_insert((help, BTreeMap::new())).1.entry(labels).or_default() +=
            value;
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for (name, (help, series)) in &self.0 {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = writeln!(
                text,
                "# HELP session_warden_{name} {help}\n# TYPE session_warden_{name} {kind}"
            );
            series.iter().for_each(|(labels, value)| {
                _ = writeln!(text, "session_warden_{name}{labels} {value}")
            });
        }
        text
    }

    fn add_sessions(&mut self, survey: &Survey) {
        for chat in &survey.chats {
            let of = [("runtime", chat.runtime.as_str()), ("agent", &chat.state.key.agent)];
            for (level, name) in
                [(Level::Green, "green"), (Level::Yellow, "yellow"), (Level::Red, "red")]
            {
                self.add(
                    "sessions",
                    "Sessions, by how full their context is.",
                    &[of[0], of[1], ("level", name)],
                    (chat.level == level).into(),
                );
            }
            let is_critical = chat.health == warden_core::policy::Health::Critical;
            self.add(
                "sessions_critical",
                "Sessions that have failed, died or stalled.",
                &of,
                is_critical.into(),
            );
            self.add(
                "sessions_waiting",
                "Sessions that wait for a person.",
                &of,
                chat.state.waiting_for.is_some().into(),
            );
            self.add("subagents", "Subagents that are at work.", &of, chat.subagents.len() as f64);
        }
        self.add("paused_agents", "Agents that are paused.", &[], survey.pauses.len() as f64);
        self.add(
            "problems",
            "Files and stores that cannot be read.",
            &[],
            survey.problems.len() as f64,
        );
        let scanned = survey.last_scan.unwrap_or_default().as_second() as f64;
        self.add("last_scan_timestamp_seconds", "When the last scan began, or 0.", &[], scanned);
    }

    /// Adds the metrics about tokens, cost and budgets. It blocks while it reads the ledger.
    fn add_spend(&mut self, supervisor: &Supervisor, prices: &Prices) -> Result<()> {
        let settings = supervisor.settings();
        let mut sums = BTreeMap::<_, Tally>::new();
        supervisor.spend(Timestamp::MIN..=Timestamp::MAX, prices, |spend| {
            *sums
                .entry([&*spend.payer.runtime, &spend.payer.agent, spend.model].map(str::to_owned))
                .or_default() += spend.tally;
        })?;
        for ([runtime, agent, model], Tally { calls, tokens, cost_usd, unpriced_calls, .. }) in
            &sums
        {
            let of = [("runtime", &**runtime), ("agent", agent), ("model", model)];
            let kinds = [
                ("input", tokens.input),
                ("output", tokens.output),
                ("cache_write", tokens.cache_write),
                ("cache_read", tokens.cache_read),
            ];
            for (kind, count) in kinds {
                self.add(
                    "tokens_total",
                    "Tokens of all recorded model calls.",
                    &[&of[..], &[("kind", kind)]].concat(),
                    count as f64,
                );
            }
            self.add("model_calls_total", "Calls of a model.", &of, *calls as f64);
            self.add(
                "unpriced_calls_total",
                "Recorded tokens whose model has no known price.",
                &of,
                *unpriced_calls as f64,
            );
            self.add(
                "cost_dollars_total",
                "The cost of the recorded tokens, at list prices.",
                &of,
                *cost_usd,
            );
        }
        let spent = supervisor.spent(prices)?;
        let id = supervisor.id()?;
        for (span, tally) in Span::ALL.into_iter().zip(spent) {
            let of = [("span", span.name()), ("warden", &id)];
            let tokens = tally.tokens.consumed() as f64;
            self.add("spent_tokens", "What budgets in tokens count, on this host.", &of, tokens);
            self.add(
                "spent_dollars",
                "What budgets in dollars count, on this host.",
                &of,
                tally.cost_usd,
            );
        }
        self.add(
            "window_consumed_tokens",
            "Input, output and cache writes in the window of the budgets.",
            &[],
            spent[Span::Window as usize].tokens.consumed() as f64,
        );
        self.add(
            "plan_budget_tokens",
            "The plan's budget for that window, or 0.",
            &[],
            settings.plan_budget.tokens as f64,
        );
        Ok(())
    }

    /// Adds the metrics about recent actions, jobs, the outbox, the rate guard and the plan's
    /// quota.
    fn add_upkeep(&mut self, setup: &Setup, supervisor: &Supervisor) -> Result<()> {
        let now = supervisor.now();
        let taken = supervisor.action_counts(before(now, Duration::from_hours(1)))?;
        for (action, count) in taken
            .iter()
            .map(|counted| (&*counted.action, counted.count))
            .chain(ACTIONS.map(|action| (action, 0)))
        {
            self.add(
                "recent_actions",
                "What was done in the last hour.",
                &[("action", action)],
                count as f64,
            );
        }
        for job in supervisor.jobs()?.iter().filter(|job| job.next.is_some()) {
            let has_failed = job.last.as_ref().is_some_and(|last| last.failed);
            self.add(
                "job_failed",
                "Whether the job's last run failed.",
                &[("name", &job.plan.name)],
                has_failed.into(),
            );
        }
        self.add(
            "outbox_items",
            "Wakes, alerts and pages that wait.",
            &[],
            supervisor.condition()?.waiting.into(),
        );
        for demotion in supervisor.rate_limits()?.active {
            self.add(
                "provider_demoted",
                "1 while the rate guard has moved agents away from this provider.",
                &[("provider", &demotion.provider)],
                1.0,
            );
        }
        for limit in (setup.plan_limits)(now) {
            let of = [("window", if limit.axis == Axis::SevenDay { "7d" } else { "5h" })];
            self.add(
                "quota_used_ratio",
                "The used share of a window of the Claude plan.",
                &of,
                limit.forecast.used / 100.0,
            );
            let resets_at = limit.resets_at.unwrap_or_default().as_second() as f64;
            self.add("quota_reset_timestamp_seconds", "When that window resets.", &of, resets_at);
        }
        Ok(())
    }
}

/// Renders all metrics in Prometheus's text format. It uses the ledger as it is, and does not
/// update it first.
pub async fn text(setup: &Setup, supervisor: &Supervisor) -> Result<String> {
    let mut page = Page::default();
    page.add("build_info", "The version.", &[("version", env!("CARGO_PKG_VERSION"))], 1.0);
    page.add_sessions(&supervisor.survey().await?);
    for runtime in supervisor.runtimes() {
        if let Some(gateway) = runtime.gateway() {
            // Prometheus gives a scrape ten seconds, so a gateway that hangs must not use them up.
            let pulse = tokio::time::timeout(Duration::from_secs(2), gateway.pulse()).await;
            let is_up = matches!(pulse, Ok(Pulse::Up(_)));
            page.add(
                "gateway_up",
                "Whether the gateway answers.",
                &[("runtime", runtime.id().as_str())],
                is_up.into(),
            );
        }
    }
    let setup = setup.clone();
    let supervisor = supervisor.clone();
    blocking(move || {
        page.add_upkeep(&setup, &supervisor)?;
        // A mistake in the prices file must not fail the scrape, which would look as if
        // session-warden were down.
        let prices =
            warden_config::prices::load(&setup.folders).unwrap_or_else(|_| Prices::built_in());
        page.add_spend(&supervisor, &prices).map(|()| page.text())
    })
    .await
}
