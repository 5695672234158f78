use std::time::Duration;

use super::FakeRuntime;
use crate::*;

#[async_trait]
impl Brake for FakeRuntime {
    async fn abort(&self, session: &SessionKey) -> Result<()> {
        self.existing(session, |chat| {
            self.answers(chat)?;
            if chat.state.activity == Activity::Running && !chat.ignores_abort {
                chat.add(chat.state.updated_at, EventKind::Interrupted, Activity::Aborted);
            }
            Ok(())
        })
    }

    async fn abort_loses_context(&self, session: &SessionKey) -> Result<bool> {
        self.existing(session, |chat| Ok(chat.abort_loses_context))
    }

    async fn kill(&self, session: &SessionKey, _grace: Duration) -> Result<Option<u32>> {
        self.existing(session, |chat| {
            let Liveness::Alive(pid) = chat.state.process else { return Ok(None) };
            chat.state.process = Liveness::Gone;
            if self.answers(chat).is_ok() {
                chat.state.activity =
                    Activity::Failed(Failure::new(None, "its process was killed"));
            }
            Ok(Some(pid))
        })
    }

    fn refuse(&self, agent: &str, refusal: Option<&Refusal>) -> Result<()> {
        let mut chats = self.chats();
        let own = chats.values_mut().filter(|chat| chat.state.key.agent == agent);
        own.for_each(|chat| chat.refusal = refusal.cloned());
        Ok(())
    }

    fn refused(&self) -> Result<Vec<Refused>> {
        let chats = self.chats();
        let messages = chats.iter().flat_map(|(key, chat)| {
            chat.refused.iter().map(|message| {
                let mut refused = Refused::new(&message.text, key.clone(), "");
                refused.message = message.clone();
                refused
            })
        });
        Ok(messages.collect())
    }

    fn forget(&self, message: &Refused) -> Result<()> {
        self.chat(&message.session, |chat| chat.refused.retain(|kept| kept.text != message.id));
        Ok(())
    }
}
