//! Connects the learning loop to its files, to GBrain, and to Discord, where draft skills are
//! posted as cards with buttons for review.

use std::sync::Arc;

use warden_core::{Error, ErrorKind, Result, async_trait};
use warden_host::{Lock, blocking};
use warden_learn::{Cards, Learning, Library, Scheduled, Task};
use warden_services::{Click, DiscordBot, GBrain};
use warden_supervisor::{Builder, Supervisor};

use super::App;

/// The most button clicks that can be queued, and the most that are answered at once.
const MAX_PENDING_CLICKS: usize = 32;

/// Posts review cards through session-warden's own Discord bot. The string is the channel's id.
struct BotCards(DiscordBot, String);

#[async_trait]
impl Cards for BotCards {
    async fn post(&self, text: &str, buttons: &[(&str, String)]) -> Result<()> {
        self.0.post_card(&self.1, text, buttons).await
    }
}

/// Posts review cards through the Discord account of the first gateway that supports cards.
struct GatewayCards(App);

#[async_trait]
impl Cards for GatewayCards {
    async fn post(&self, text: &str, buttons: &[(&str, String)]) -> Result<()> {
        let app = &self.0;
        let config = &app.settings.config.knowledge;
        for runtime in app.runtimes() {
            let Some(gateway) = runtime.gateway() else { continue };
            match gateway.post_card(&config.card_account, &config.card_channel, text, buttons).await
            {
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                posted => return posted,
            }
        }
        Err(Error::new(
            ErrorKind::NotFound,
            "harvest_discord_account is set, and no OpenClaw was found",
        ))
    }
}

impl App {
    /// Builds the learning loop from the settings, with its file paths and, if one is set up, a way
    /// to post review cards to Discord.
    pub fn learning(&self) -> Learning {
        let config = &self.settings.config.knowledge;
        let folders = &self.folders;
        let usual_tasks =
            || Some(folders.list("scorecard-tasks.jsonl")).filter(|path| path.exists());
        let through_gateway = (self.has_cards() && !config.card_account.is_empty())
            .then(|| Arc::new(GatewayCards(self.clone())) as _);
        let own_bot =
            self.own_bot().map(|bot| Arc::new(BotCards(bot, config.card_channel.clone())) as _);
        Learning {
            settings: self.settings.config.learn.clone(),
            state: folders.state.clone(),
            prompts: folders.config.join("prompts"),
            roster: self.settings.roster_file(folders),
            tasks: self.path(&config.tasks).or_else(usual_tasks),
            cards: through_gateway.or(own_bot),
        }
    }

    /// The client for the GBrain knowledge store, if that is enabled and installed and the app is
    /// not offline.
    pub fn gbrain(&self) -> Option<GBrain> {
        let config = &self.settings.config.knowledge;
        let mut gbrain = GBrain::find(&self.env).filter(|_| config.gbrain && !self.is_offline)?;
        gbrain.deadline = config.gbrain_timeout;
        gbrain.ingest_deadline = config.gbrain_ingest.then_some(config.gbrain_ingest_timeout);
        Some(gbrain)
    }

    /// Adds the knowledge stores and the learning loop's jobs to `builder`. The local library is
    /// added before GBrain, because the jobs read from the first store.
    pub(super) fn with_learning(&self, builder: Builder) -> Builder {
        let builder = builder.knowledge(Library::new(&self.folders.state));
        let builder = self.gbrain().into_iter().fold(builder, Builder::knowledge);
        Task::ALL
            .into_iter()
            .fold(builder, |builder, task| builder.job(Scheduled(self.learning(), task)))
    }

    fn has_cards(&self) -> bool {
        let config = &self.settings.config.knowledge;
        config.posts_cards && !config.card_channel.is_empty()
    }

    /// The client for session-warden's own Discord bot, if review cards are posted through that bot
    /// and not through a gateway.
    pub fn own_bot(&self) -> Option<DiscordBot> {
        let config = &self.settings.config;
        let alerts = &self.settings.config.alerts;
        let is_set = self.has_cards()
            && config.knowledge.card_account.is_empty()
            && !alerts.discord_bot_token.is_empty();
        is_set.then(|| DiscordBot::new(&alerts.discord_api_url, &alerts.discord_bot_token))
    }

    /// Answers button clicks on the review cards that `bot` has posted. If another process is doing
    /// so already, it waits to take over. It returns only on a permanent error.
    pub async fn serve_clicks(&self, bot: DiscordBot, supervisor: &Supervisor) -> Error {
        let _alone = loop {
            match Lock::try_take(&self.folders.state.join("locks/discord-bot")) {
                Ok(Some(lock)) => break lock,
                Ok(None) => tokio::time::sleep(std::time::Duration::from_secs(5)).await,
                Err(error) => return error,
            }
        };
        let (sender, mut clicks) = tokio::sync::mpsc::channel::<Click>(MAX_PENDING_CLICKS);
        let answers = async {
            let mut tasks = tokio::task::JoinSet::new();
            while let Some(click) = clicks.recv().await {
                while tasks.try_join_next().is_some() {}
                if Learning::owns_button(&click.button) && tasks.len() < MAX_PENDING_CLICKS {
                    let answered = answer(bot.clone(), self.learning(), supervisor.clone(), click);
                    tasks.spawn(async {
                        answered.await.unwrap_or_else(|fault| tracing::error!("ERROR {fault}"))
                    });
                }
            }
        };
        tokio::join!(bot.listen(sender, |fault| tracing::warn!("DISCORD {fault}")), answers).0
    }
}

/// Carries out one button click on a review card, and replies in Discord.
async fn answer(
    bot: DiscordBot,
    learning: Learning,
    supervisor: Supervisor,
    click: Click,
) -> Result<()> {
    bot.acknowledge(&click).await?;
    let user = click.user.clone();
    let button = click.button.clone();
    let reaction = blocking(move || learning.click(&supervisor, &user, &button)).await;
    for text in &reaction.texts {
        match reaction.settled {
            true => bot.settle(&click, text).await?,
            false => bot.whisper(&click, text).await?,
        }
    }
    Ok(())
}
