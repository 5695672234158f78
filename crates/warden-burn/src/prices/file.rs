//! A file of prices, in the format of the bash tool's `cost-rates.json` with fields added.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use warden_core::{Error, ErrorKind, Result};

use super::{Price, Prices, Rates};

/// The dollars for one web search by a Claude model. Anthropic charges $10 for a thousand, whatever
/// the model.
const CLAUDE_WEB_SEARCH: f64 = 0.01;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct File {
    #[serde(rename = "comment")]
    _comment: IgnoredAny,
    pub plans: BTreeMap<String, Plan>,
    providers: BTreeMap<String, Factors>,
    pub models: BTreeMap<String, Listed>,
    pub fallback_by_prefix: BTreeMap<String, Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub monthly_usd: f64,
}

/// A provider's cache prices, as multiples of a model's input price.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Factors {
    #[serde(rename = "billed")]
    _billed: IgnoredAny,
    #[serde(rename = "comment")]
    _comment: IgnoredAny,
    cache_read_factor: Option<f64>,
    cache_write_factor: Option<f64>,
}

/// One model's entry in the file. Its rates are dollars for a million tokens.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Listed {
    #[serde(rename = "in")]
    input: f64,
    out: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    cache_write_1h: Option<f64>,
    long: Option<Box<Listed>>,
    above: Option<u64>,
    until: Option<jiff::Timestamp>,
    fast: Option<f64>,
    regional: Option<f64>,
}

impl File {
    pub fn parse(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| {
            Error::new(ErrorKind::Invalid, format!("it is not a list of prices: {error}"))
        })
    }

    /// Converts the entry for `model` to a `Price`. Fails if a figure is out of range, or if `long`
    /// lacks its threshold.
    pub fn price(&self, model: &str, listed: &Listed) -> Result<Price> {
        let fault = |cause| Error::new(ErrorKind::Invalid, format!("{model}: {cause}"));
        let provider = Prices::provider_of(model);
        let long = match listed.long.as_deref() {
            Some(long @ Listed { above: Some(above), .. }) => {
                Some((*above, self.rates(provider, long)))
            }
            Some(_) => return Err(fault("`long` lacks `above`")),
            None => None,
        };
        let usual = self.rates(provider, listed);
        let Listed { fast, regional, .. } = *listed;
        let rates = usual.into_iter().chain(long.into_iter().flat_map(|(_, rates)| rates));
        if !rates.chain(fast).chain(regional).all(|figure| (0.0..1e9).contains(&figure)) {
            return Err(fault("a price is negative or absurd"));
        }
        let web_search = if provider == "claude" { CLAUDE_WEB_SEARCH } else { 0.0 };
        let former_long = listed.long.as_ref().and_then(|long| long.until).zip(long);
        let long = long.filter(|_| former_long.is_none());
        let is_fast_flat = provider == "claude";
        Ok(Price { usual, long, former_long, fast, is_fast_flat, regional, web_search })
    }

    /// The rates of an entry. Cache rates that it leaves out are derived from its input rate.
    fn rates(&self, provider: &str, listed: &Listed) -> Rates {
        let factors = self.providers.iter().find(|(name, _)| name.eq_ignore_ascii_case(provider));
        let factors = factors.map(|(_, factors)| *factors).unwrap_or_default();
        let is_claude = provider == "claude";
        let write_factor = factors.cache_write_factor.unwrap_or(if is_claude { 1.25 } else { 1.0 });
        let write = listed.cache_write.unwrap_or(listed.input * write_factor);
        let hour =
            listed.cache_write_1h.unwrap_or(if is_claude { listed.input * 2.0 } else { write });
        let read =
            listed.cache_read.unwrap_or(listed.input * factors.cache_read_factor.unwrap_or(0.1));
        [listed.input, listed.out, write, hour, read]
    }
}
