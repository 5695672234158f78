//! Having a model summarise a session. No failure here stops a rotation.

use serde::{Deserialize, Serialize};
use warden_core::{Answer, Error, ErrorKind, Model, Question, Result, async_trait};
use warden_extract::redact;
use warden_memory::{Handoff, Summarising, Summary};

use crate::Supervisor;
use crate::chat::Chat;
use crate::reading::Tracked;

/// What came of asking a model about a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Summarised {
    /// There is no model, no allowance left, or nothing to tell.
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
struct ChatsModel<'a>(&'a Chat);

#[async_trait]
impl Model for ChatsModel<'_> {
    async fn ask(&self, question: &Question) -> Result<Answer> {
        let (chat, deadline) = (self.0, self.0.supervisor.settings().summary_timeout);
        let control =
            chat.runtime.control().ok_or_else(|| Error::unsupported("ask a chat's model"))?;
        control.ask_model(chat.key(), question, deadline).await
    }
}

impl Chat {
    /// Whether a model may be there to summarise this chat. It blocks.
    pub fn may_get_a_summary(&self) -> bool {
        self.supervisor.has_model() || self.may_ask_its_own_model()
    }

    fn may_ask_its_own_model(&self) -> bool {
        self.supervisor.0.parts.asks_chats_models && self.layout().is_ok_and(|layout| layout.hooked)
    }

    /// Asks about the conversation in `sources`, which is that of `session`. The chat's own model
    /// comes first, and then the supervisor's.
    pub async fn summarise(
        &self,
        session: &str,
        handoff: &Handoff,
        sources: &[Tracked],
    ) -> Summarised {
        let (supervisor, known) = (&self.supervisor, sources.to_vec());
        let look =
            self.off_thread(move |chat| (chat.provider(&known), chat.may_ask_its_own_model()));
        let ((provider, asks_own), own) = (look.await, ChatsModel(self));
        let plan_is_spent = supervisor.plan_is_spent();
        let own_is_on_plan = provider.as_deref() == Some("anthropic");
        let mut models: Vec<&dyn Model> = Vec::new();
        models
            .extend((asks_own && !(plan_is_spent && own_is_on_plan)).then_some(&own as &dyn Model));
        let other = supervisor.0.parts.model.as_deref();
        models.extend(other.filter(|model| !plan_is_spent && model.may_read(provider.as_deref())));
        if models.is_empty() {
            let why = match plan_is_spent {
                true => "the plan's quota is nearly used up",
                false => "it did not run on the provider of `claude`, and summary_model is not set",
            };
            other.inspect(|_| tracing::warn!("SUMMARY skipped {self}: {why}"));
            return Summarised::Skipped;
        }

        let (handoff, sources) = (handoff.clone(), sources.to_vec());
        let summarising = self.off_thread(move |chat| {
            let bytes = chat.supervisor.summary_input_bytes();
            let mut observed = Summarising::observer(bytes);
            chat.read_whole(&sources, &mut observed, |_| {})?;
            Ok(Summarising::new(&handoff, observed, bytes))
        });
        let summarised = supervisor.summarise(&self.to_string(), &models, summarising.await).await;
        if let (Summarised::Made(summary), Some(hooked)) = (&summarised, &supervisor.0.parts.hooked)
            && let Err(error) = hooked.keep_summary(&self.id.runtime, session, summary)
        {
            tracing::warn!("SUMMARY not kept {self}: {error}");
        }
        summarised
    }

    /// The provider that all of these `sources` last ran on, if there is one. It blocks.
    pub fn provider(&self, sources: &[Tracked]) -> Option<String> {
        let history = self.runtime.history()?;
        let mut each = sources.iter().filter_map(|known| history.provider(&known.source));
        each.next().filter(|first| each.all(|other| other == *first))
    }
}

impl Supervisor {
    pub(crate) fn summary_input_bytes(&self) -> usize {
        self.settings().summary_input_bytes.try_into().unwrap_or(usize::MAX)
    }

    /// Tries the `models` in turn, until one gives a summary of `subject`.
    pub(crate) async fn summarise(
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
                let cap = self.settings().summary_daily_cap;
                tracing::warn!(
                    "SUMMARY skipped {subject}: the cap of {cap} model calls a day is used up"
                );
                return Ok(None);
            };
            if !summarising.answer(&answer) {
                return Err(Error::new(ErrorKind::Refused, "the model's answer is no summary"));
            }
        }
        Ok(summarising.finish())
    }
}
