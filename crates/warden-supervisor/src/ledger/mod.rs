//! The ledger of every model call of every runtime. Each call is counted once, and is kept after
//! its transcript is gone.
//!
//! The ledger has its own database file, so that a long first import never delays writes to the
//! journal of a rotation.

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

/// Meters the model calls of all runtimes, and answers queries about what was spent.
pub struct Ledger {
    pub base: Arc<Base>,
    /// The ledger's database. It is opened on first use, because most commands do not need it.
    pub store: OnceLock<Store>,
    /// The prices that the embedding program supplied, which replace the built-in ones.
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
        // Even a dry run writes what it reads to the ledger, because doing so changes no total.
        let access = if self.base.store().is_read_only() { Access::Write } else { Access::Repair };
        let ledger = match self.base.path(FILE) {
            Some(path) => Store::open(&path, SCHEMA, access)?,
            None => Store::in_memory(SCHEMA, false)?,
        };
        Ok(self.store.get_or_init(|| ledger))
    }

    /// The ledger's database, or `None` if it does not exist yet. Unlike `store`, this never
    /// creates it.
    fn existing_store(&self) -> Result<Option<&Store>> {
        let exists = self.base.path(FILE).map_or(self.store.get().is_some(), |file| file.exists());
        exists.then(|| self.store()).transpose()
    }

    pub fn check_integrity(&self) -> Result<()> {
        self.existing_store()?.map_or(Ok(()), Store::check_integrity)
    }
}

/// Hashes `name` to the id that the ledger stores for it.
fn id_of(name: &str) -> i64 {
    warden_core::text::stable_hash(name.as_bytes()).cast_signed()
}
