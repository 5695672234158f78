//! Asks a model to summarise a session. No failure here stops a rotation.

mod asking;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use warden_core::{Answer, Error, ErrorKind, Event, Model, Question, Result, async_trait};
use warden_extract::{redact, redact_event};
use warden_memory::{Ending, Handoff, Observed, Summarising, Summary};

use crate::base::{Base, Chat};
use crate::handoffs::Handoffs;
use crate::reader::{Reader, Tracked};

/// The outcome of asking a model to summarise a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Summarised {
    /// No summary was attempted: there is no model, the cap or quota is used up, or there is
    /// nothing to summarise.
    Skipped,
    Failed,
    Made(Box<Summary>),
}

impl Summarised {
    pub fn add_to(&self, handoff: &mut Handoff) {
        match self {
            Self::Skipped => {}
            Self::Failed => handoff.summary_failed = true,
            Self::Made(summary) => handoff.compose(summary),
        }
    }
}

/// The model that a chat runs on, reached through its runtime.
struct ChatsModel<'a> {
    chat: &'a Chat,
    deadline: Duration,
}

#[async_trait]
impl Model for ChatsModel<'_> {
    async fn ask(&self, question: &Question) -> Result<Answer> {
        let Self { chat, deadline } = *self;
        let control =
            chat.runtime.control().ok_or_else(|| Error::unsupported("ask a chat's model"))?;
        control.ask_model(chat.key(), question, deadline).await
    }
}

/// Makes our own model calls, most of which are summaries.
#[derive(Clone)]
pub struct Summarizer {
    pub base: Arc<Base>,
    pub reader: Arc<Reader>,
    pub handoffs: Arc<Handoffs>,
    pub model: Option<Arc<dyn Model>>,
    /// Whether a chat's own model is asked first for its summaries.
    pub asks_chats_models: bool,
    /// Limits how many model calls run at once, not counting those of jobs.
    pub model_calls: Arc<Semaphore>,
    /// Limits jobs to one model call at a time. Jobs have their own limit so that no rotation waits
    /// for a job's call.
    pub job_calls: Arc<Semaphore>,
}

impl Summarizer {
    /// Builds the handoff of an in-memory conversation that began with the handoff `previous`.
    /// Secrets are masked. If there is a model, its summary is added and counts toward the daily
    /// cap.
    pub async fn handoff_from_events(
        &self,
        events: impl IntoIterator<Item = Event>,
        previous: Option<&Handoff>,
    ) -> Handoff {
        let bytes = self.summary_input_bytes();
        let mut observed = Observed::default();
        let mut whole = Summarising::observer(bytes);
        for mut event in events {
            redact_event(&mut event);
            observed.add(&event);
            whole.add(&event);
        }
        let ending = observed.unfinished().map_or(Ending::Finished, Ending::CutOff);
        let mut handoff = Handoff::build(&observed, previous, ending);
        if let Some(model) = self.model.as_deref().filter(|_| !self.plan_is_spent()) {
            let summarising = Summarising::new(&handoff, whole, bytes);
            self.summarise_with("in memory", &[model], Ok(summarising)).await.add_to(&mut handoff);
        }
        handoff
    }

    /// Whether a model might be available to summarise this chat. It blocks.
    pub fn may_get_a_summary(&self, chat: &Chat) -> bool {
        self.has_model() || self.may_ask_its_own_model(chat)
    }

    fn may_ask_its_own_model(&self, chat: &Chat) -> bool {
        self.asks_chats_models && chat.layout().is_ok_and(|layout| layout.hooked)
    }

    /// Summarises the conversation of `session`, which is read from `sources`. The chat's own model
    /// is tried first, and then the supervisor's.
    pub async fn summarise(
        &self,
        chat: &Chat,
        session: &str,
        handoff: &Handoff,
        sources: &[Tracked],
    ) -> Summarised {
        let known = sources.to_vec();
        let look = chat.off_thread(self, move |this, chat| {
            (this.reader.provider(chat, &known), this.may_ask_its_own_model(chat))
        });
        let (provider, asks_own) = look.await;
        let own = ChatsModel { chat, deadline: self.base.settings().summary_timeout };
        let plan_is_spent = self.plan_is_spent();
        let own_is_on_plan = provider.as_deref() == Some("anthropic");
        let mut models: Vec<&dyn Model> = Vec::new();
        models
            .extend((asks_own && !(plan_is_spent && own_is_on_plan)).then_some(&own as &dyn Model));
        let other = self.model.as_deref();
        models.extend(other.filter(|model| !plan_is_spent && model.may_read(provider.as_deref())));
        if models.is_empty() {
            let why = match plan_is_spent {
                true => "the plan's quota is nearly used up",
                false => "it did not run on the provider of `claude`, and summary_model is not set",
            };
            other.inspect(|_| tracing::warn!("SUMMARY skipped {chat}: {why}"));
            return Summarised::Skipped;
        }

        let handoff = handoff.clone();
        let sources = sources.to_vec();
        let summarising = chat.off_thread(self, move |this, chat| {
            let bytes = this.summary_input_bytes();
            let mut observed = Summarising::observer(bytes);
            this.reader.read_whole(chat, &sources, &mut observed, |_| {})?;
            Ok(Summarising::new(&handoff, observed, bytes))
        });
        let summarised = self.summarise_with(&chat.to_string(), &models, summarising.await).await;
        if let Summarised::Made(summary) = &summarised
            && let Err(error) = self.handoffs.keep_summary(chat, session, summary)
        {
            tracing::warn!("SUMMARY not kept {chat}: {error}");
        }
        summarised
    }

    fn summary_input_bytes(&self) -> usize {
        self.base.settings().summary_input_bytes.try_into().unwrap_or(usize::MAX)
    }

    /// Tries the `models` in turn, until one gives a summary of `subject`.
    async fn summarise_with(
        &self,
        subject: &str,
        models: &[&dyn Model],
        summarising: Result<Summarising>,
    ) -> Summarised {
        let mut outcome = Summarised::Skipped;
        for model in models {
            match async { self.summary_by(*model, subject, summarising.clone()?).await }.await {
                Ok(summary) => {
                    return summary.map_or(outcome, |made| Summarised::Made(made.into()));
                }
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    tracing::info!("SUMMARY skipped {subject}: {}", redact(&error.to_string()));
                }
                Err(error) => {
                    tracing::warn!("SUMMARY failed {subject}: {}", redact(&error.to_string()));
                    outcome = Summarised::Failed;
                }
            }
        }
        outcome
    }

    async fn summary_by(
        &self,
        model: &dyn Model,
        subject: &str,
        mut summarising: Summarising,
    ) -> Result<Option<Summary>> {
        while let Some(question) = summarising.question() {
            let Some(answer) = self.ask_of(model, subject, &question).await? else {
                let cap = self.base.settings().summary_daily_cap;
                tracing::warn!(
                    "SUMMARY skipped {subject}: the cap of {cap} model calls a day is used up"
                );
                return Ok(None);
            };
            if !summarising.answer(&answer) {
                return Err(Error::new(ErrorKind::Refused, "the model's answer is not a summary"));
            }
        }
        Ok(summarising.finish())
    }
}
