//! The prices that apply: ours, then the bash tool's, then the user's.

use warden_burn::Prices;
use warden_core::{Error, Result};
use warden_host::files;

use crate::Folders;

const REMEDY: &str = r#"Correct the file. In dollars for a million tokens, a right one is {"models": {"my-model": {"in": 3, "out": 15}}}"#;

/// The built-in prices, with those of the user's files over them.
pub fn load(folders: &Folders) -> Result<Prices> {
    let paths = [folders.bash_home.join("config/cost-rates.json"), folders.prices_file()];
    paths.iter().try_fold(Prices::built_in(), |prices, path| match files::read_written(path)? {
        Some(json) => prices
            .with(&json)
            .map_err(|fault| Error::invalid(path, fault.to_string()).remedy(REMEDY)),
        None => Ok(prices),
    })
}
