//! The ledger's record of one model call, its packed form, and how two reports of a call are
//! merged.

use serde::{Deserialize, Serialize};
use warden_burn::{Extras, Tokens};
use warden_core::Timestamp;

const QUARTER_MILLIS: i64 = 900_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub id: i64,
    pub payer: i64,
    pub model: i64,
    pub at: i64,
    /// How many calls this entry represents. It can be more than one for the increase of a counter,
    /// or for a sum of old calls.
    pub count: u64,
    pub tokens: Tokens,
    pub role: Role,
    pub extras: Extras,
}

/// The part that a call plays in its session. If two reports of one call differ only in this, the
/// variant that is listed later wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    /// A subagent's call, or a sum of calls.
    Other,
    /// A call of the main thread. The size of its prompt is the size of the session's context.
    Main,
    /// A call outside the conversation, such as one for a compaction.
    Aside,
    /// The part of a session's total that its recorded calls do not account for.
    Remainder,
}

/// The stored form of a call, without the fields that are in its row's key: the id, the offset in
/// milliseconds into the quarter hour, the count, the tokens and the details.
#[derive(Serialize, Deserialize)]
struct Packed([u8; 8], u32, u64, [u64; 5], Details);

/// A packed call's role and extras. `Other` and `Main` take one byte, and are encoded as version 1
/// of the ledger wrote `false` and `true`.
#[derive(Serialize, Deserialize)]
enum Details {
    Other,
    Main,
    Full(Role, Extras),
}

/// The key of a row in the `spend` table: the quarter hour, the payer and the model.
pub type RowKey = (i64, i64, i64);

/// The number of the quarter hour that contains `millis`, counted from the Unix epoch.
pub fn quarter_of(millis: i64) -> i64 {
    millis.div_euclid(QUARTER_MILLIS)
}

pub fn start_of(quarter: i64) -> Timestamp {
    Timestamp::from_millisecond(quarter.saturating_mul(QUARTER_MILLIS)).unwrap_or_default()
}

impl Call {
    pub fn row_key(&self) -> RowKey {
        (quarter_of(self.at), self.payer, self.model)
    }

    /// Merges two reports of the same call, keeping the one with the larger counts and the earlier
    /// of the two times. The order of the reports does not affect the result.
    #[must_use]
    pub fn merged(self, other: Self) -> Self {
        let size = |call: &Self| {
            (call.tokens.total(), call.tokens, call.extras, call.role, call.payer, call.model)
        };
        Self { at: self.at.min(other.at), ..std::cmp::max_by_key(self, other, size) }
    }

    pub fn has_extras(&self) -> bool {
        self.extras != Extras::default()
    }

    pub fn pack(&self, bytes: Vec<u8>) -> Vec<u8> {
        let offset = self.at.rem_euclid(QUARTER_MILLIS) as u32;
        let details = match self.role {
            Role::Other if !self.has_extras() => Details::Other,
            Role::Main if !self.has_extras() => Details::Main,
            role => Details::Full(role, self.extras),
        };
        let packed =
            Packed(self.id.to_le_bytes(), offset, self.count, self.tokens.to_array(), details);
        // Writing numbers to a vector cannot fail.
        postcard::to_extend(&packed, bytes).unwrap_or_default()
    }

    pub fn unpack((quarter, payer, model): RowKey, mut bytes: &[u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (Packed(id, offset, count, tokens, details), rest) =
                postcard::take_from_bytes(bytes).ok()?;
            bytes = rest;
            let (role, extras) = match details {
                Details::Other => (Role::Other, Extras::default()),
                Details::Main => (Role::Main, Extras::default()),
                Details::Full(role, extras) => (role, extras),
            };
            let at = quarter.saturating_mul(QUARTER_MILLIS).saturating_add(offset.into());
            Some(Self {
                id: i64::from_le_bytes(id),
                payer,
                model,
                at,
                count,
                tokens: tokens.into(),
                role,
                extras,
            })
        })
    }
}

/// The totals that a row of the `spend` table stores for its calls.
#[derive(Default)]
pub struct Sums {
    pub last_at: i64,
    pub context: Option<u64>,
    pub count: u64,
    pub tokens: Tokens,
}

impl Sums {
    pub fn of(calls: &[Call]) -> Self {
        let latest_own = calls
            .iter()
            .filter(|call| call.role == Role::Main)
            .max_by_key(|call| (call.at, call.id));
        let mut sums = Self {
            last_at: i64::MIN,
            context: latest_own.map(|call| call.extras.prompt.unwrap_or(call.tokens.prompt())),
            ..Self::default()
        };
        for call in calls {
            sums.last_at = sums.last_at.max(call.at);
            sums.count = sums.count.saturating_add(call.count);
            sums.tokens += call.tokens;
        }
        sums
    }
}
