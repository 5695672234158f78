//! Every model call of every runtime, counted once and kept after its transcript is gone.
//!
//! It has a file of its own, so that a long first reading never holds up a rotation's journal.

mod call;
mod intake;
mod own_calls;
mod pruning;
mod query;
mod reader;
mod remainders;
mod replay;
mod salvage;
mod writing;

pub use intake::{Metered, Progress};
use warden_core::Result;

use crate::Supervisor;
use crate::store::{Access, Schema, Store};

const FILE: &str = "ledger.sqlite";
const SCHEMA: Schema = Schema {
    steps: &[include_str!("001.sql"), include_str!("002.sql")],
    salvage: salvage::salvage,
    takes_bulk: true,
};

/// The store is opened on first use, because most commands have no use for it.
pub type Ledger = std::sync::OnceLock<Store>;

impl Supervisor {
    fn ledger(&self) -> Result<&Store> {
        if let Some(ledger) = self.0.ledger.get() {
            return Ok(ledger);
        }
        self.path("").map(|folder| warden_host::files::make_private(&folder)).transpose()?;
        // Even a dry run adds what it reads, as that changes no total.
        let access = if self.store().is_read_only() { Access::Write } else { Access::Mend };
        let ledger = match self.path(FILE) {
            Some(path) => Store::open(&path, SCHEMA, access)?,
            None => Store::in_memory(SCHEMA, false)?,
        };
        Ok(self.0.ledger.get_or_init(|| ledger))
    }

    /// The ledger, if looking at it does not create one.
    fn existing_ledger(&self) -> Result<Option<&Store>> {
        let exists = self.path(FILE).map_or(self.0.ledger.get().is_some(), |file| file.exists());
        exists.then(|| self.ledger()).transpose()
    }

    pub(crate) fn check_ledger(&self) -> Result<()> {
        self.existing_ledger()?.map_or(Ok(()), Store::check_integrity)
    }
}

/// The number that stands for `name` in the ledger.
fn id_of(name: &str) -> i64 {
    warden_core::text::stable_hash(name.as_bytes()).cast_signed()
}
