//! Settings: declared once, read from layers of files and variables, and edited in place.

mod catalog;
mod config;
mod inherited;
mod layers;
mod retired;
mod shell;
mod toml_file;
mod value;

pub use catalog::reference;
pub use config::{Config, OverseerConfig};
pub use inherited::Remark;
pub use layers::{Loaded, Shown, load, load_in};
pub(crate) use toml_file::{line_at, with_values};
pub use toml_file::{reset, set, unset};
pub use value::length;
