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

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use warden_burn::Prices;
use warden_core::Result;

pub use self::intake::Metered;
use crate::base::Base;
use crate::base::store::{Access, Schema, Store};

const FILE: &str = "ledger.sqlite";
const SCHEMA: Schema = Schema {
    steps: &[include_str!("001.sql"), include_str!("002.sql")],
    salvage: salvage::salvage,
    takes_bulk: true,
};

/// Meters the model calls of all runtimes, and answers what was spent.
pub struct Ledger {
    pub base: Arc<Base>,
    /// It is opened on first use, because most commands have no use for it.
    pub store: OnceLock<Store>,
    /// The prices that the host program gave, in place of the built-in ones.
    pub prices: Option<Prices>,
}

impl Ledger {
    pub fn prices(&self) -> Cow<'_, Prices> {
        let given = self.prices.as_ref();
        given.map_or_else(|| Cow::Owned(Prices::built_in()), Cow::Borrowed)
    }

    fn store(&self) -> Result<&Store> {
        if let Some(ledger) = self.store.get() {
            return Ok(ledger);
        }
        self.base.path("").map(|folder| warden_host::files::make_private(&folder)).transpose()?;
        // Even a dry run adds what it reads, as that changes no total.
        let access = if self.base.store().is_read_only() { Access::Write } else { Access::Repair };
        let ledger = match self.base.path(FILE) {
            Some(path) => Store::open(&path, SCHEMA, access)?,
            None => Store::in_memory(SCHEMA, false)?,
        };
        Ok(self.store.get_or_init(|| ledger))
    }

    /// The ledger, if looking at it does not create one.
    fn existing_store(&self) -> Result<Option<&Store>> {
        let exists = self.base.path(FILE).map_or(self.store.get().is_some(), |file| file.exists());
        exists.then(|| self.store()).transpose()
    }

    pub fn check_integrity(&self) -> Result<()> {
        self.existing_store()?.map_or(Ok(()), Store::check_integrity)
    }
}

/// The number that stands for `name` in the ledger.
fn id_of(name: &str) -> i64 {
    warden_core::text::stable_hash(name.as_bytes()).cast_signed()
}
