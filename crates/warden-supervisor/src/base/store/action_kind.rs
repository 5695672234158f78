//! The kinds of action that the history records.

/// The kind of action in a history [`Record`](crate::Record).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ActionKind {
    /// A chat's session was replaced.
    Rotate,
    /// A chat was taken back to its previous session.
    Undo,
    /// A running turn was stopped.
    Abort,
    /// A process was ended.
    Kill,
    /// A rotation was abandoned.
    Cancel,
    /// A turn was started, so that an agent carries on.
    Wake,
    /// A chat's model was sent a test call.
    Probe,
    /// A gateway was restarted.
    Restart,
    /// A chat's handoff was saved on request.
    Handoff,
    /// An agent's models were changed.
    ModelSwitch,
    /// An agent was paused.
    Pause,
    /// An agent's pause was ended.
    Resume,
    /// Facts were added to the daily notes.
    Note,
    /// The daily digest of the spending was written.
    Digest,
    /// Old data was deleted.
    Cleanup,
    /// Our copies of a chat, a session or a project were deleted.
    Forget,
    /// Unfinished work was taken over from the bash tool.
    Adopt,
    /// A lesson was added to an agent's memory.
    Lesson,
    /// A draft skill was promoted or rejected.
    Skill,
    /// A person was alerted.
    Alert,
    /// An action that this version does not know, recorded by another program or a later version.
    Other,
}

const NAMES: [(ActionKind, &str); 20] = [
    (ActionKind::Rotate, "rotate"),
    (ActionKind::Undo, "undo"),
    (ActionKind::Abort, "abort"),
    (ActionKind::Kill, "kill"),
    (ActionKind::Cancel, "cancel"),
    (ActionKind::Wake, "wake"),
    (ActionKind::Probe, "probe"),
    (ActionKind::Restart, "restart"),
    (ActionKind::Handoff, "handoff"),
    (ActionKind::ModelSwitch, "model-switch"),
    (ActionKind::Pause, "pause"),
    (ActionKind::Resume, "resume"),
    (ActionKind::Note, "note"),
    (ActionKind::Digest, "digest"),
    (ActionKind::Cleanup, "cleanup"),
    (ActionKind::Forget, "forget"),
    (ActionKind::Adopt, "adopt"),
    (ActionKind::Lesson, "lesson"),
    (ActionKind::Skill, "skill"),
    (ActionKind::Alert, "alert"),
];

impl ActionKind {
    /// The name under which the history stores this action.
    pub fn as_str(self) -> &'static str {
        NAMES.iter().find(|(kind, _)| *kind == self).map_or("other", |(_, name)| name)
    }

    pub(super) fn named(name: &str) -> Self {
        NAMES.iter().find(|(_, known)| *known == name).map_or(Self::Other, |(kind, _)| *kind)
    }
}
