//! Models' list prices, and the cost of a call at those prices.

mod file;
mod names;

use std::collections::{BTreeMap, HashMap};

use file::File;
use jiff::Timestamp;
use names::{is_free, is_self_hosted, name_variants, plain_name, whole_name, without_tag};
use warden_core::Result;
use warden_core::text::is_regional_model;

use crate::{Extras, Tokens};

/// Dollars for a million tokens of each kind, in the order of [`Tokens::to_array`].
type Rates = [f64; 5];

/// What one model costs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price {
    usual: Rates,
    /// The long-prompt rates, with the prompt size above which they apply.
    long: Option<(u64, Rates)>,
    /// Long-prompt rates that the provider has dropped: when it dropped them, the prompt size above
    /// which they applied, and the rates.
    former_long: Option<(Timestamp, (u64, Rates))>,
    /// The multiplier on the rates for a call in fast mode.
    fast: Option<f64>,
    /// Whether fast mode has one rate for prompts of any size, as Anthropic's does.
    is_fast_flat: bool,
    /// The multiplier on the rates for a call that is restricted to one region.
    regional: Option<f64>,
    /// The dollars for one web search.
    web_search: f64,
}

impl Price {
    /// The price that applied at the time `at`, including any long-prompt rates that have since
    /// been dropped.
    #[must_use]
    pub fn at(self, at: Timestamp) -> Self {
        let former = self.former_long.filter(|(until, _)| at < *until).map(|(_, long)| long);
        Self { long: self.long.or(former), ..self }
    }

    /// The dollars for one call.
    pub fn of_call(&self, tokens: &Tokens) -> f64 {
        self.of_call_with(tokens, &Extras::default())
    }

    /// The dollars for one call that has these `extras`.
    pub fn of_call_with(&self, tokens: &Tokens, extras: &Extras) -> f64 {
        let prompt = extras.prompt.unwrap_or(tokens.prompt());
        let fast = self.fast.filter(|_| extras.fast);
        let is_flat = fast.is_some() && self.is_fast_flat;
        let long = self.long.filter(|(above, _)| prompt > *above && !is_flat);
        let factors = [fast, self.regional.filter(|_| extras.regional)];
        let factor: f64 = factors.into_iter().flatten().product();
        dollars(long.map_or(self.usual, |(_, rates)| rates), *tokens) * factor
            + extras.web_searches as f64 * self.web_search
    }

    /// The dollars for the sum of several calls, at the rates for short prompts.
    pub fn of_sum(&self, tokens: &Tokens) -> f64 {
        dollars(self.usual, *tokens)
    }

    /// Whether [`of_sum`](Self::of_sum) can be too low, so that each call has to be priced.
    pub fn depends_on_size(&self) -> bool {
        self.long.is_some()
    }

    /// The price at a regional endpoint, where the regional multiplier applies to every call.
    fn in_one_region(mut self) -> Self {
        let factor = self.regional.take().unwrap_or(1.0);
        let former = self.former_long.iter_mut().map(|(_, long)| long);
        let long = self.long.iter_mut().chain(former).flat_map(|(_, rates)| rates);
        self.usual.iter_mut().chain(long).for_each(|rate| *rate *= factor);
        self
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
    /// The list prices of the models' makers, which are compiled into the program.
    built_in: HashMap<String, Price>,
    /// The prices from the user's files, which take precedence over the built-in ones.
    given: HashMap<String, Price>,
    fallbacks: BTreeMap<String, Price>,
    plans: BTreeMap<String, f64>,
}

impl Prices {
    /// The list prices that were known when this version was made.
    pub fn built_in() -> Self {
        let listed = Self::default().with(include_str!("../prices.json")).unwrap_or_default();
        Self { built_in: listed.given, ..Self::default() }
    }

    /// Returns these prices, overridden by those in `json`, which is the content of a price file.
    pub fn with(mut self, json: &str) -> Result<Self> {
        let file = File::parse(json)?;
        for (model, listed) in &file.models {
            let mut price = file.price(model, listed)?;
            // Keep the built-in fast and regional multipliers unless the file gives its own.
            // Overriding a model's rates should not remove those surcharges.
            if let Some(known) = self.built_in.get(&whole_name(model)) {
                price.fast = price.fast.or(known.fast);
                price.regional = price.regional.or(known.regional);
            }
            self.given.insert(whole_name(model), price);
        }
        for (prefix, listed) in &file.fallback_by_prefix {
            let is_for_all = prefix.eq_ignore_ascii_case("default");
            let start = if is_for_all { String::new() } else { whole_name(prefix) };
            self.fallbacks.insert(start, file.price(prefix, listed)?);
        }
        self.plans.extend(
            file.plans.iter().map(|(provider, plan)| (provider.to_lowercase(), plan.monthly_usd)),
        );
        Ok(self)
    }

    /// The price of `model`, however its provider or date is written. A later version of a known
    /// model does not inherit its price, because versions differ in price.
    pub fn of(&self, model: &str) -> Option<Price> {
        // Try the most specific name first, because the same model can cost more, or nothing, from
        // another provider or with another tag.
        let whole = whole_name(model);
        let bare = whole.rsplit('/').next().unwrap_or_default();
        let plain = plain_name(model);
        let look_up = |models: &HashMap<String, Price>| {
            let find = |name| name_variants(name).find_map(|name| models.get(name).copied());
            let at_its_endpoint = |price: Price| match is_regional_model(model) {
                true => price.in_one_region(),
                false => price,
            };
            let as_written =
                [&whole, without_tag(&whole), bare, without_tag(bare)].into_iter().find_map(find);
            as_written.or_else(|| find(&plain).map(at_its_endpoint))
        };
        let built_in = || match () {
            () if is_free(model) => Some(Price::default()),
            () if is_self_hosted(model) => None,
            () => look_up(&self.built_in),
        };
        let by_prefix = || {
            let fits = |start: &str| whole.starts_with(start) || plain.starts_with(start);
            self.fallbacks.iter().rfind(|(start, _)| fits(start)).map(|(_, price)| *price)
        };
        look_up(&self.given).or_else(built_in).or_else(by_prefix)
    }

    /// The monthly price of each provider's subscription, in dollars.
    pub fn plans(&self) -> &BTreeMap<String, f64> {
        &self.plans
    }

    /// The name of `model` without its provider, date or tag, which all its spellings share.
    pub fn base_name(model: &str) -> String {
        name_variants(&plain_name(model)).last().unwrap_or_default().to_owned()
    }

    /// The provider that makes `model`, judged from its name: `claude`, `openai`, `google` or
    /// `other`.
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
