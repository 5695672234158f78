//! Records the figures in a status line's payload, and computes from them how near each limit is.

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_burn::quota::{Limit, News, Quota, Sample, limits_of, worst};
use warden_burn::wall::{Axis, Gauge, Mode};
use warden_core::time::between;
use warden_core::{StatusFigures, Timestamp};
use warden_host::files;
use warden_supervisor::QuotaLog;

use crate::Guard;
use crate::record::{Record, file};

/// The shortest interval at which a session's status record is rewritten while its figures do not
/// change.
const UNCHANGED_WRITE_INTERVAL: Duration = Duration::from_secs(60);

/// The validated figures of one status-line payload. A figure that is missing or impossible is left
/// out.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub tokens: Option<u64>,
    pub window: Option<u64>,
    /// The used share of the context window, in percent.
    pub percent: Option<f64>,
    pub cost: Option<f64>,
    /// The session's total time in API calls. An increase shows that a new response has arrived.
    api_millis: Option<u64>,
    samples: Vec<Sample>,
    #[serde(default)]
    model: String,
}

impl Figures {
    pub fn of(reported: &StatusFigures) -> Self {
        let sample = |(axis, limit): (Axis, Option<(f64, Timestamp)>)| {
            limit.map(|(used, resets_at)| Sample::new(axis, used, resets_at))
        };
        let windows = [(Axis::FiveHour, reported.five_hour), (Axis::SevenDay, reported.seven_day)];
        let window = reported.window.filter(|window| *window > 0);
        let percent = reported.percent.filter(|used| (0.0..=200.0).contains(used));
        // The token count is more precise than the percentage, but it is stale when the percentage
        // is missing. So it is used only if the two agree.
        let share = |percent: f64| Some((percent * window? as f64 / 100.0) as u64);
        let agrees = |tokens: &u64| {
            let own = window.map(|window| *tokens as f64 * 100.0 / window as f64);
            percent.zip(own).is_some_and(|(percent, own)| (percent - own).abs() <= 1.0)
        };
        let tokens = reported.tokens.filter(agrees);
        Self {
            tokens: tokens.or_else(|| share(percent?)),
            window,
            percent,
            cost: reported.cost.filter(|cost| *cost >= 0.0),
            api_millis: reported.api_millis,
            samples: windows.into_iter().filter_map(sample).collect(),
            model: reported.model.clone().unwrap_or_default(),
        }
    }

    /// Replaces a context size of zero with the size from `before`. Now and then a payload reports
    /// zero, and the next one reports the old size again.
    fn ignoring_zero_context(self, before: &Self) -> Self {
        match self.percent == Some(0.0) && self.tokens.unwrap_or(0) == 0 {
            true => Self { tokens: before.tokens, percent: before.percent, ..self },
            false => self,
        }
    }

    /// The context's size as a percentage of `wall` tokens, or of its window if that cannot be
    /// computed. Returns `None` if the context is reported as larger than its window, because such
    /// a figure is meaningless.
    fn percent_of(&self, wall: Option<u64>) -> Option<f64> {
        let exact = self.tokens.zip(wall).map(|(tokens, wall)| tokens as f64 * 100.0 / wall as f64);
        exact.or(self.percent).filter(|_| self.percent <= Some(100.0))
    }

    fn resets(&self) -> impl Iterator<Item = Timestamp> {
        self.samples.iter().map(|sample| sample.resets_at)
    }
}

/// The latest figures of a session's status line, and the history of its context size and cost. The
/// status line writes this record, and the hooks read it.
#[derive(Serialize, Deserialize)]
pub struct StatusRecord {
    pub session: String,
    pub folder: Option<PathBuf>,
    pub at: Timestamp,
    pub figures: Figures,
    is_on_plan: bool,
    /// The index of the account that the session uses, among those seen in the runtime's folder.
    #[serde(default)]
    account: Option<usize>,
    /// The size in tokens at which the session's context is compacted.
    #[serde(default)]
    wall: Option<u64>,
    context: Gauge,
    /// How many times the context has shrunk. Each time, the warnings about the context can be
    /// given again.
    round: i64,
    spend: Gauge,
}

/// How near a session is to each of its limits.
#[derive(Clone, Debug, Default)]
pub struct LimitStatus {
    /// The session that this status describes. If there is none, `limits` holds only the plan's
    /// windows.
    pub session: Option<String>,
    /// The limits for which there is data.
    pub limits: Vec<Limit>,
    /// The used share of the context window, in percent.
    pub context_percent: Option<f64>,
    /// What the session has cost, in dollars.
    pub cost: Option<f64>,
}

impl LimitStatus {
    /// The limit in the most urgent mode, or `None` if all limits are NORMAL.
    pub fn worst(&self) -> Option<&Limit> {
        worst(&self.limits)
    }

    /// Like `worst`, but ignores the context limit, because reaching that one does not end the
    /// work.
    pub fn worst_but_context(&self) -> Option<&Limit> {
        worst(self.limits.iter().filter(|limit| limit.axis != Axis::Context))
    }

    /// The worst limit other than the context, followed by the worst limit of all. Both are
    /// returned so that a full context cannot hide a limit that would end the work.
    pub(crate) fn pressing(&self) -> impl Iterator<Item = &Limit> {
        self.worst_but_context().into_iter().chain(self.worst())
    }

    /// The mode of the most urgent limit.
    pub fn mode(&self) -> Mode {
        self.worst().map_or(Mode::Normal, |limit| limit.forecast.mode)
    }
}

impl Guard {
    /// Records a payload's `figures`, and returns the session's resulting status. The status
    /// includes the figures even if they could not be stored.
    pub(crate) fn record_figures(
        &self,
        record: &Record,
        folder: Option<PathBuf>,
        figures: Figures,
    ) -> LimitStatus {
        let now = self.now;
        let old = record.load::<StatusRecord>(file::STATUS_RECORD);
        let figures = match &old {
            Some(old) => figures.ignoring_zero_context(&old.figures),
            None => figures,
        };
        let is_news = old.as_ref().is_none_or(|old| old.figures != figures);
        let is_due = old
            .as_ref()
            .is_none_or(|old| old.at > now || between(old.at, now) >= UNCHANGED_WRITE_INTERVAL);
        let is_fresh = old.as_ref().is_some_and(|old| old.figures.api_millis < figures.api_millis);
        let as_news = |mut sample: Sample| {
            sample.is_fresh = is_fresh;
            News::Sample(sample)
        };
        let news: Vec<_> = figures.samples.iter().copied().map(as_news).collect();
        let mut recorded = old.unwrap_or_else(|| StatusRecord::new(&record.id, now));
        if recorded.account.is_none() || !recorded.figures.resets().eq(figures.resets()) {
            recorded.account = self.account_with(&figures.samples).or(recorded.account);
        }
        let log = self.quota_of(Some(&recorded));
        let is_recorded = !is_news || log.add(now, &news).is_ok();

        if is_news || is_due {
            recorded.folder = folder;
            self.update_record(&mut recorded, figures);
            let _ = is_recorded.then(|| record.publish(file::STATUS_RECORD, &recorded));
        }
        let plan = match (recorded.is_on_plan, is_recorded) {
            (false, _) => Vec::new(),
            (true, true) => log.limits_and_compact(now, &self.ladder),
            (true, false) => {
                let mut own = Quota::default();
                news.into_iter().for_each(|news| own.add(now, news, &self.ladder));
                own.limits(now, &self.ladder)
            }
        };
        self.limit_status_with(Some(&recorded), plan)
    }

    fn update_record(&self, recorded: &mut StatusRecord, figures: Figures) {
        let wall = figures.tokens.zip(figures.window).map(|(tokens, window)| {
            self.sessions.context_limit(recorded.folder.as_deref(), &figures.model, tokens, window)
        });
        let before = recorded.figures.percent_of(recorded.wall);
        let used = figures.percent_of(wall);
        if before.is_some_and(|before| used.is_none_or(|used| used < before / 2.0)) {
            recorded.context = Gauge::new(Axis::Context);
            recorded.round += 1;
        } else if wall != recorded.wall {
            // When the wall moves, the percentage jumps although the context has not grown, so the
            // earlier readings are discarded.
            recorded.context = Gauge::new(Axis::Context);
        }
        recorded.wall = wall;
        used.into_iter().for_each(|used| recorded.context.read(self.now, used, None, &self.ladder));
        match (figures.cost, self.settings.budget_cents) {
            (_, 0) => recorded.spend = Gauge::new(Axis::Spend),
            (Some(cost), cents) => {
                let used = (cost * 10_000.0 / cents as f64).min(100.0);
                recorded.spend.read(self.now, used, None, &self.ladder);
            }
            (None, _) => {}
        }
        recorded.is_on_plan |= !figures.samples.is_empty();
        recorded.at = self.now;
        recorded.figures = figures;
    }

    fn limit_status_with(&self, recorded: Option<&StatusRecord>, plan: Vec<Limit>) -> LimitStatus {
        let Some(recorded) = recorded else {
            return LimitStatus { limits: plan, ..LimitStatus::default() };
        };
        let limit = |axis, gauge: &Gauge, round| {
            gauge.forecast(self.now, &self.ladder).map(|forecast| Limit::new(axis, forecast, round))
        };
        let context = limit(Axis::Context, &recorded.context, recorded.round);
        let budget = self.settings.budget_cents.cast_signed();
        let spend = limit(Axis::Spend, &recorded.spend, budget).filter(|_| budget > 0);
        LimitStatus {
            session: Some(recorded.session.clone()),
            limits: context.into_iter().chain(plan).chain(spend).collect(),
            context_percent: recorded.figures.percent,
            cost: recorded.figures.cost,
        }
    }

    /// Whether a session's usage counts against the plan. For a session with no status record, we
    /// assume that it does, unless the runtime is set up to pay in another way.
    pub(crate) fn is_on_plan(&self, recorded: Option<&StatusRecord>) -> bool {
        recorded.map_or_else(|| self.sessions.uses_plan(), |recorded| recorded.is_on_plan)
    }

    /// The quota log of the account that a session uses, or the one from `quota_log` if its account
    /// is unknown.
    pub(crate) fn quota_of(&self, recorded: Option<&StatusRecord>) -> QuotaLog {
        let account = recorded.and_then(|recorded| recorded.account);
        account.map_or_else(|| self.quota_log(), |account| self.log_of(account))
    }

    /// The size of the context window that the runtime last reported to the status line of
    /// `session`.
    pub fn reported_window(&self, session: &str) -> Option<u64> {
        self.record(session).load::<StatusRecord>(file::STATUS_RECORD)?.figures.window
    }

    /// How near the session of `record` is to each limit that applies to it.
    pub(crate) fn limit_status_of(&self, record: &Record) -> LimitStatus {
        let recorded = record.load::<StatusRecord>(file::STATUS_RECORD);
        let is_on_plan = self.is_on_plan(recorded.as_ref());
        let plan =
            is_on_plan.then(|| self.quota_of(recorded.as_ref()).limits(self.now, &self.ladder));
        self.limit_status_with(recorded.as_ref(), plan.unwrap_or_default())
    }

    /// The state of the plan's windows, if the runtime records them in its own files.
    pub fn recorded_limits(&self) -> Option<Vec<Limit>> {
        Some(limits_of(self.sessions.limit_readings()?, self.now, &self.ladder))
    }

    /// The state of the plan's windows for this login alone.
    pub fn own_plan(&self) -> Vec<Limit> {
        self.recorded_limits().unwrap_or_else(|| self.quota_log().limits(self.now, &self.ladder))
    }

    /// The state of the plan's windows for this login. If nothing is known about this login, it
    /// returns those of another.
    pub fn plan(&self) -> Vec<Limit> {
        if let Some(limits) = self.recorded_limits() {
            return limits;
        }
        let logs = [self.quota_log()].into_iter().chain(QuotaLog::all(&self.state));
        let mut known = logs.map(|log| log.limits(self.now, &self.ladder));
        known.find(|limits| !limits.is_empty()).unwrap_or_default()
    }

    /// The state of the plan's windows and of the limits of `session`. Without a `session`, it uses
    /// the one last seen in `folder` or in a parent of it.
    pub fn limit_status(&self, session: Option<&str>, folder: &std::path::Path) -> LimitStatus {
        let latest = || {
            let all = warden_host::files::list(&self.path("sessions")).ok()?.into_iter();
            let all = all.filter_map(|record| files::read_json(&record.join(file::STATUS_RECORD)));
            let is_here = |recorded: &StatusRecord| {
                recorded.folder.as_ref().is_some_and(|own| folder.starts_with(own))
            };
            all.filter(is_here).max_by_key(|recorded| recorded.at)
        };
        let recorded = session.map_or_else(latest, |id| self.record(id).load(file::STATUS_RECORD));
        let account = recorded.as_ref().and_then(|recorded| recorded.account);
        let own = account.map(|account| self.log_of(account).limits(self.now, &self.ladder));
        self.limit_status_with(recorded.as_ref(), own.unwrap_or_else(|| self.plan()))
    }
}

impl StatusRecord {
    fn new(session: &str, at: Timestamp) -> Self {
        Self {
            session: session.to_owned(),
            folder: None,
            at,
            figures: Figures::default(),
            is_on_plan: false,
            account: None,
            wall: None,
            context: Gauge::new(Axis::Context),
            round: 0,
            spend: Gauge::new(Axis::Spend),
        }
    }
}
