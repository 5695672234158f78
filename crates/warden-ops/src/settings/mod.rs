//! Settings: declared once, read from layers of files and variables, and edited in place.

mod catalog;
mod config;
mod layers;
mod shell;
mod toml_file;
mod value;

pub use catalog::reference;
pub use config::Config;
pub use layers::{Loaded, Shown, load};
pub use toml_file::{reset, set, unset};
pub use value::length;
