//! Builds the notifiers, the Discord history reader and the doctor from the settings.

use std::time::Duration;

use warden_core::time::between;
use warden_core::{Alert, Notifier};
use warden_host::files;
use warden_ops::doctor::Doctor;
use warden_services::{
    Desktop, Discord, DiscordHistory, Heartbeat, Listener, Telegram, Voice, Webhook,
};

use super::App;

/// The value of a setting, or `None` if it is empty.
fn given(setting: &str) -> Option<&str> {
    Some(setting).filter(|text| !text.is_empty())
}

fn boxed(notifier: impl Notifier + 'static) -> Box<dyn Notifier> {
    Box::new(notifier)
}

impl App {
    /// A notifier for each alert destination that is configured.
    pub fn notifiers(&self) -> Vec<Box<dyn Notifier>> {
        let alerts = &self.settings.config.alerts;
        let telegram = given(&alerts.telegram_bot_token).zip(given(&alerts.telegram_chat_id));
        let bot = given(&alerts.discord_bot_token).zip(given(&alerts.discord_channel_id));
        let bot = bot.map(|(token, channel)| Discord::bot(&alerts.discord_api_url, token, channel));
        let webhook = match alerts.webhook_format.as_str() {
            "json" => Webhook::json,
            "ntfy" => Webhook::ntfy,
            _ => Webhook::by_host,
        };
        let burn_only = || Desktop::new(&self.env).only(&["burn", "cache", "warn", "budget"]);
        let desktop = alerts.desktop.then(|| Desktop::new(&self.env));
        [
            telegram
                .map(|(token, chat)| boxed(Telegram::new(&alerts.telegram_api_url, token, chat))),
            given(&alerts.discord_webhook_url).map(Discord::webhook).or(bot).map(boxed),
            given(&alerts.webhook_url).map(webhook).map(boxed),
            desktop
                .or((cfg!(target_os = "macos") && alerts.desktop_for_burn).then(burn_only))
                .map(boxed),
            alerts.voice.then(|| boxed(Voice::new(&self.env))),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// Builds the reader of a chat's recent Discord messages, unless the app is offline or the
    /// backlog is turned off. It prefers the gateway's bot token to session-warden's own, because
    /// the gateway's bot is sure to be in the channel.
    pub(super) fn discord_history(&self) -> Option<DiscordHistory> {
        let config = &self.settings.config;
        let app = self.clone();
        let own = given(&config.alerts.discord_bot_token).map(str::to_owned);
        let history = DiscordHistory::new(&config.alerts.discord_api_url, move |runtime, route| {
            let found = app.runtime(runtime)?;
            let access = found.gateway()?.discord_access(route)?;
            let mut listener = Listener::new(access.token.as_ref().or(own.as_ref())?);
            listener.is_the_agent = access.token.is_some();
            listener.needs_mention = access.needs_mention;
            listener.senders = access.senders;
            Some(listener)
        });
        (!self.is_offline && !config.supervisor.backlog_age.is_zero()).then_some(history)
    }

    /// Builds the `Doctor` that checks this installation.
    pub fn doctor(&self) -> Doctor {
        let url = given(&self.settings.config.alerts.heartbeat_url).filter(|_| !self.is_dry());
        Doctor::new(self.setup(), self.guards(), url.map(Heartbeat::new).map(boxed))
    }

    /// Sends an alert straight to the notifiers, for when the store is broken and so the outbox
    /// cannot be used. At most one such alert is sent per hour.
    pub async fn alert_without_store(&self, text: &str) {
        let marker = self.folders.state.join("last-direct-alert");
        let now = self.now();
        let last = files::read_text(&marker).ok().flatten().and_then(|text| text.parse().ok());
        if last.is_some_and(|last| last <= now && between(last, now) < Duration::from_secs(3600)) {
            return;
        }
        // Writing the marker fails on a full disk. Send anyway: too many alerts are better than
        // none.
        let _ = files::write(&marker, now.to_string().as_bytes());
        for notifier in self.notifiers() {
            let sent =
                notifier.notify(&Alert::new("doctor", None, warden_extract::redact(text))).await;
            sent.unwrap_or_else(|error| self.warn(&error.to_string()));
        }
    }
}
