//! Settings: declared once, read from layers of files and variables, and edited in place.

mod catalog;
mod layers;
mod shell;
mod toml_file;
mod value;

pub use catalog::{Config, reference};
pub use layers::{Loaded, Shown, load};
pub use toml_file::{reset, set, unset};
pub use value::length;
