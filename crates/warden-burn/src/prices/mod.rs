//! List prices, in the format of the bash tool's `cost-rates.json` with fields added.

mod names;

use std::collections::{BTreeMap, HashMap};

use names::{plain_name, whole_name, with_shorter};
use serde::Deserialize;
use serde::de::IgnoredAny;
use warden_core::{Error, ErrorKind, Result};

use crate::Tokens;

/// Dollars for a million tokens of each sort, in the order of [`Tokens::to_array`].
type Rates = [f64; 5];

/// What one model costs.
#[derive(Clone, Debug, PartialEq)]
pub struct Price {
    usual: Rates,
    /// The size of prompt above which other rates apply.
    long: Option<(u64, Rates)>,
}

impl Price {
    /// The dollars for one call.
    pub fn of_call(&self, tokens: &Tokens) -> f64 {
        let long = self.long.filter(|(above, _)| tokens.prompt() > *above);
        dollars(long.map_or(self.usual, |(_, rates)| rates), *tokens)
    }

    /// The dollars for the sum of several calls, at the rates for short prompts.
    pub fn of_sum(&self, tokens: &Tokens) -> f64 {
        dollars(self.usual, *tokens)
    }

    /// Whether [`of_sum`](Self::of_sum) can be too low, so that each call has to be priced.
    pub fn depends_on_size(&self) -> bool {
        self.long.is_some()
    }
}

fn dollars(rates: Rates, mut tokens: Tokens) -> f64 {
    tokens.cache_write = tokens.cache_write.saturating_sub(tokens.cache_write_1h);
    tokens.to_array().into_iter().zip(rates).map(|(count, rate)| count as f64 * rate).sum::<f64>()
        / 1e6
}

/// The prices of models, and of subscriptions.
#[derive(Clone, Debug, Default)]
pub struct Prices {
    models: HashMap<String, Price>,
    fallbacks: BTreeMap<String, Price>,
    plans: BTreeMap<String, f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct File {
    #[serde(rename = "comment")]
    _comment: serde_json::Value,
    plans: BTreeMap<String, Plan>,
    providers: BTreeMap<String, Factors>,
    models: BTreeMap<String, Listed>,
    fallback_by_prefix: BTreeMap<String, Listed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    monthly_usd: f64,
}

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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Listed {
    #[serde(rename = "in")]
    input: f64,
    out: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    cache_write_1h: Option<f64>,
    long: Option<Box<Listed>>,
    above: Option<u64>,
}

impl File {
    fn price(&self, model: &str, listed: &Listed) -> Result<Price> {
        let provider = Prices::provider_of(model);
        let factors = self.providers.iter().find(|(name, _)| name.eq_ignore_ascii_case(provider));
        let factors = factors.map(|(_, factors)| *factors).unwrap_or_default();
        let rates = |listed: &Listed| {
            let is_claude = provider == "claude";
            let write_factor =
                factors.cache_write_factor.unwrap_or(if is_claude { 1.25 } else { 1.0 });
            let write = listed.cache_write.unwrap_or(listed.input * write_factor);
            let hour =
                listed.cache_write_1h.unwrap_or(if is_claude { listed.input * 2.0 } else { write });
            let read = listed
                .cache_read
                .unwrap_or(listed.input * factors.cache_read_factor.unwrap_or(0.1));
            let rates = [listed.input, listed.out, write, hour, read];
            rates
                .iter()
                .all(|rate| (0.0..1e9).contains(rate))
                .then_some(rates)
                .ok_or("a price is negative or absurd")
        };
        let long = listed
            .long
            .as_ref()
            .map(|long| Ok((long.above.ok_or("`long` lacks `above`")?, rates(long)?)));
        let price = rates(listed).and_then(|usual| Ok(Price { usual, long: long.transpose()? }));
        price.map_err(|cause: &str| Error::new(ErrorKind::Invalid, format!("{model}: {cause}")))
    }
}

impl Prices {
    /// The list prices that were known when this version was made.
    pub fn built_in() -> Self {
        Self::default().with(include_str!("../prices.json")).unwrap_or_default()
    }

    /// These prices, overridden by those in the file `json`.
    pub fn with(mut self, json: &str) -> Result<Self> {
        let unreadable =
            |error| Error::new(ErrorKind::Invalid, format!("it is no list of prices: {error}"));
        let file: File = serde_json::from_str(json).map_err(unreadable)?;
        for (model, listed) in &file.models {
            self.models.insert(whole_name(model), file.price(model, listed)?);
        }
        for (prefix, listed) in &file.fallback_by_prefix {
            let start = if prefix.eq_ignore_ascii_case("default") {
                String::new()
            } else {
                whole_name(prefix)
            };
            self.fallbacks.insert(start, file.price(prefix, listed)?);
        }
        self.plans.extend(
            file.plans.iter().map(|(provider, plan)| (provider.to_lowercase(), plan.monthly_usd)),
        );
        Ok(self)
    }

    /// The price of `model`, however its provider or date is written. A later version of a known
    /// model is not known, because versions differ in price.
    pub fn of(&self, model: &str) -> Option<&Price> {
        // The same model can cost more, or nothing, from another provider or with another tag.
        let (whole, name) = (whole_name(model), plain_name(model));
        let untagged = whole.split(['[', ':']).next().unwrap_or_default();
        let bare = whole.rsplit('/').next().unwrap_or_default();
        let mut shorter =
            [&*whole, untagged, bare].into_iter().flat_map(with_shorter).chain(with_shorter(&name));
        let by_prefix = || {
            self.fallbacks
                .iter()
                .rfind(|(start, _)| whole.starts_with(*start) || name.starts_with(*start))
                .map(|(_, price)| price)
        };
        shorter.find_map(|name| self.models.get(name)).or_else(by_prefix)
    }

    /// The dollars a month of each provider's subscription.
    pub fn plans(&self) -> &BTreeMap<String, f64> {
        &self.plans
    }

    /// `claude`, `openai`, `google` or `other`.
    pub fn provider_of(model: &str) -> &'static str {
        let name = plain_name(model);
        let starts = [
            ("claude", "claude"),
            ("gpt", "openai"),
            ("o1", "openai"),
            ("o3", "openai"),
            ("o4", "openai"),
            ("gemini", "google"),
        ];
        starts
            .into_iter()
            .find(|(start, _)| name.starts_with(start))
            .map_or("other", |(_, provider)| provider)
    }
}

#[cfg(test)]
mod tests;
