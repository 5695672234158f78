//! Loads model prices. The bash tool's prices override the built-in ones, and the user's override
//! both.

use warden_burn::Prices;
use warden_core::{Error, Result};
use warden_host::files;

use crate::Folders;

const REMEDY: &str = r#"Correct the file. In dollars for a million tokens, a valid entry is {"models": {"my-model": {"in": 3, "out": 15}}}"#;

/// Loads the built-in prices, and overrides them with the bash tool's `cost-rates.json` and then
/// the user's `prices.json`.
pub fn load(folders: &Folders) -> Result<Prices> {
    let paths = [folders.bash_home.join("config/cost-rates.json"), folders.prices_file()];
    paths.iter().try_fold(Prices::built_in(), |prices, path| match files::read_written(path)? {
        Some(json) => prices
            .with(&json)
            .map_err(|fault| Error::invalid(path, fault.to_string()).remedy(REMEDY)),
        None => Ok(prices),
    })
}
