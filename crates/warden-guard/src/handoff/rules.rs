//! The rules in a project's handoffs. They apply on all of the project's branches and in all of its
//! work trees.

use std::path::Path;

use warden_core::Result;
use warden_memory::{Handoff, Item};
use warden_supervisor::{PinFile, RuleChange};

use super::{Place, folder_name};
use crate::Guard;

impl Guard {
    pub(super) fn pins_of(&self, place: &Place) -> PinFile {
        let name = folder_name(place.repository.as_ref().unwrap_or(&place.root), "");
        PinFile(self.state.join("rules").join(format!("{name}.json")))
    }

    /// The rules that the next handoff in `folder` would have, the newest first.
    pub fn rules(&self, folder: &Path) -> Result<Vec<Item>> {
        let last = self.session_at(folder).and_then(|session| self.handoff_of(&session, false));
        let mut handoff: Handoff = last.unwrap_or_default();
        handoff.apply(&self.pins_of(&self.place_of(folder)).load()?);
        Ok(handoff.rules().into_iter().cloned().collect())
    }

    /// Applies `change` to the rules of the project in `folder`, and returns the rule that was
    /// added or dropped.
    pub fn change_rules(&self, folder: &Path, change: &RuleChange) -> Result<Item> {
        self.pins_of(&self.place_of(folder)).change(change, &self.rules(folder)?, self.now)
    }
}
