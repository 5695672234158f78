//! The types of setting values, and how each is parsed from text and written back.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use warden_burn::wall::Mode;
use warden_core::ValueType;

use super::Config;

/// The longest duration that a setting accepts, in seconds.
const LONGEST: u64 = 366 * 86_400;

/// A setting's type, with an accessor for the field of `Config` that stores its value.
#[derive(Clone)]
pub enum Field {
    Count(fn(&mut Config) -> &mut u64, RangeInclusive<u64>),
    /// An amount of dollars, stored in cents.
    Dollars(fn(&mut Config) -> &mut u64),
    /// An hour of the day, or none.
    Hour(fn(&mut Config) -> &mut Option<u8>),
    /// A mode of the ladder, or none.
    Mode(fn(&mut Config) -> &mut Option<Mode>),
    /// A duration, with the smallest value allowed.
    Seconds(fn(&mut Config) -> &mut Duration, Duration),
    Switch(fn(&mut Config) -> &mut bool),
    Text(fn(&mut Config) -> &mut String),
    /// The name of a model, or `none`.
    Model(fn(&mut Config) -> &mut String),
    /// A port or an address to listen on, or nothing.
    Address(fn(&mut Config) -> &mut String),
    Secret(fn(&mut Config) -> &mut String),
    Choice(fn(&mut Config) -> &mut String, &'static [&'static str]),
    Words(fn(&mut Config) -> &mut Vec<String>),
    /// A list of paths, separated by colons or commas. Unlike `Words`, an item can contain spaces.
    Paths(fn(&mut Config) -> &mut Vec<String>),
    /// A setting that a kind of runtime declares. Its value is stored in `Config::kinds` under its
    /// key.
    OfKind(&'static str, ValueType),
}

impl Field {
    /// Whether a variable with the value `text` sets this field. An empty variable counts as unset,
    /// except for an `Hour`, which it turns off.
    pub fn is_given_by(&self, text: &str) -> bool {
        !text.is_empty() || matches!(self, Self::Hour(_))
    }

    /// Parses `text` and stores it in the field. The error describes the value that was expected.
    pub fn set(&self, config: &mut Config, text: &str) -> Result<(), String> {
        let word = text.trim().to_lowercase();
        let text = text.trim();
        match self {
            Self::Count(field, range) => {
                let count = number(&word, &[("k", 1000), ("m", 1_000_000)])
                    .filter(|count| range.contains(count));
                *field(config) = count.ok_or_else(|| match *range.end() {
                    u64::MAX => {
                        format!("a whole number of {} or more, such as 500 or 150k", range.start())
                    }
                    end => format!("a whole number from {} to {end}", range.start()),
                })?;
            }
            Self::Dollars(field) => {
                *field(config) = cents(&word).ok_or("an amount of dollars, such as 20 or 2.50")?;
            }
            Self::Hour(field) if matches!(word.as_str(), "" | "off" | "false") => {
                *field(config) = None
            }
            Self::Hour(field) => {
                let hour = word.parse().ok().filter(|hour| *hour < 24);
                *field(config) = Some(hour.ok_or("an hour from 0 to 23, or off")?);
            }
            Self::Mode(field)
                if matches!(word.as_str(), "off" | "false" | "never" | "hard_stopped") =>
            {
                *field(config) = None
            }
            Self::Mode(field) => {
                let modes = [Mode::Watch, Mode::Prepare, Mode::Land, Mode::Emergency];
                let mode =
                    modes.into_iter().find(|mode| mode.to_string().eq_ignore_ascii_case(&word));
                *field(config) = Some(mode.ok_or("WATCH, PREPARE, LAND, EMERGENCY or off")?);
            }
            Self::Seconds(field, least) => *field(config) = seconds(&word, *least)?,
            Self::Switch(field) => *field(config) = switch(&word)?,
            Self::Choice(_, choices) if !choices.contains(&word.as_str()) => {
                return Err(choices.join(" or "));
            }
            Self::Choice(field, _) => *field(config) = word,
            Self::Model(field)
                if matches!(word.as_str(), "" | "none" | "off" | "no" | "false" | "0") =>
            {
                *field(config) = "none".into()
            }
            Self::Text(field) | Self::Secret(field) | Self::Model(field) => {
                *field(config) = text.to_owned()
            }
            Self::Address(_) if !text.is_empty() && address(text).is_none() => {
                return Err("a port such as 9477, or an address such as 0.0.0.0:9477".into());
            }
            Self::Address(field) => *field(config) = text.to_owned(),
            Self::Words(field) => *field(config) = list(text, ' '),
            Self::Paths(field) => *field(config) = list(text, ':'),
            Self::OfKind(key, value_type) => {
                let values = &mut config.kinds;
                match value_type {
                    ValueType::Words => _ = values.lists.insert(key, list(text, ' ')),
                    ValueType::Paths => _ = values.lists.insert(key, list(text, ':')),
                    ValueType::Switch => _ = values.switches.insert(key, switch(&word)?),
                    ValueType::Seconds => {
                        _ = values.durations.insert(key, seconds(&word, Duration::ZERO)?)
                    }
                    _ => _ = values.texts.insert(key, text.to_owned()),
                }
            }
        }
        Ok(())
    }

    /// The field's value, as it is written to `config.toml`.
    pub fn toml(&self, config: &mut Config) -> toml_edit::Value {
        match self {
            Self::Count(field, _) => i64::try_from(*field(config)).unwrap_or(i64::MAX).into(),
            Self::Dollars(field) => (*field(config) as f64 / 100.0).into(),
            Self::Hour(field) => field(config).map_or("off".into(), |hour| i64::from(hour).into()),
            Self::Mode(field) => field(config).map_or("off".into(), |mode| mode.to_string().into()),
            Self::Seconds(field, _) => {
                i64::try_from(field(config).as_secs()).unwrap_or(i64::MAX).into()
            }
            Self::Switch(field) => (*field(config)).into(),
            Self::Text(field)
            | Self::Secret(field)
            | Self::Model(field)
            | Self::Address(field)
            | Self::Choice(field, _) => field(config).as_str().into(),
            Self::Words(field) | Self::Paths(field) => field(config).iter().collect(),
            Self::OfKind(key, value_type) => match value_type {
                ValueType::Words | ValueType::Paths => config.kinds.list(key).iter().collect(),
                ValueType::Switch => config.kinds.is_on(key).into(),
                ValueType::Seconds => config.kinds.duration(key).as_secs().cast_signed().into(),
                _ => config.kinds.text(key).unwrap_or_default().into(),
            },
        }
    }

    /// The field's value for display, with a secret hidden.
    pub fn show(&self, config: &mut Config) -> String {
        let text = text_of(&self.toml(config)).unwrap_or_default();
        if matches!(self, Self::Secret(_)) && !text.is_empty() { "(hidden)".into() } else { text }
    }
}

/// Converts a TOML value to the text that an environment variable would hold. Returns `None` for a
/// date or a table.
pub fn text_of(value: &toml_edit::Value) -> Option<String> {
    use toml_edit::Value;
    match value {
        Value::String(text) => Some(text.value().clone()),
        Value::Integer(number) => Some(number.value().to_string()),
        Value::Float(number) => Some(number.value().to_string()),
        Value::Boolean(switch) => Some(switch.value().to_string()),
        Value::Array(list) => {
            Some(list.iter().map(text_of).collect::<Option<Vec<_>>>()?.join(", "))
        }
        Value::Datetime(_) | Value::InlineTable(_) => None,
    }
}

fn switch(word: &str) -> Result<bool, String> {
    match word {
        "1" | "true" | "yes" | "on" => Ok(true),
        "0" | "false" | "no" | "off" => Ok(false),
        _ => Err("true or false".into()),
    }
}

fn seconds(word: &str, least: Duration) -> Result<Duration, String> {
    let least = least.as_secs();
    let length = length(word).filter(|length| (least..=LONGEST).contains(&length.as_secs()));
    length.ok_or_else(|| format!("a time from {least} seconds to a year, such as 90, 10m or 2h"))
}

fn list(text: &str, separator: char) -> Vec<String> {
    let items = text.split([separator, ',']).map(str::trim);
    items.filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

/// Parses an amount of dollars with at most two decimals into cents.
fn cents(text: &str) -> Option<u64> {
    let (dollars, decimals) =
        text.trim_start_matches('$').split_once('.').unwrap_or((text.trim_start_matches('$'), ""));
    let is_plain = decimals.len() <= 2 && decimals.bytes().all(|digit| digit.is_ascii_digit());
    let cents = format!("{decimals:0<2}").parse().ok().filter(|_| is_plain)?;
    number(dollars, &[])
        .filter(|dollars| *dollars <= 1_000_000_000)?
        .checked_mul(100)?
        .checked_add(cents)
}

/// Parses a duration: a number of seconds, or a number with a unit, such as `10m` or `2h`.
pub fn length(text: &str) -> Option<Duration> {
    let units = [("s", 1), ("min", 60), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800)];
    number(&text.trim().to_lowercase(), &units).map(Duration::from_secs)
}

/// Parses a whole number, which may have its digits in groups of three and may end in one of the
/// `units`.
fn number(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let unit =
        units.iter().find_map(|(name, size)| Some((text.strip_suffix(name)?.trim_end(), *size)));
    let (digits, size) = unit.unwrap_or((text, 1));
    let groups: Vec<_> = digits.split([',', '_']).collect();
    // Reject groups that do not have three digits, because many people write one and a half as
    // `1,5`.
    let well_grouped = groups.iter().skip(1).all(|group| group.len() == 3);
    groups.concat().parse::<u64>().ok().filter(|_| well_grouped)?.checked_mul(size)
}

/// Parses a socket address. A port by itself means that port on loopback.
pub fn address(text: &str) -> Option<SocketAddr> {
    let port = text.trim_start_matches("localhost").trim_start_matches(':').parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse()).ok()
}
