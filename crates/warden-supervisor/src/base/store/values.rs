//! Values that SQLite has no type for.

use rusqlite::ToSql;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Sql;

/// Converts a count to `i64`, saturating, because SQLite has no unsigned integers.
pub fn whole(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

/// A value that is stored as JSON text.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, parameter: Assign<'_>) -> Sql {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .to_sql(parameter)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let text = value.as_str()?;
        // Prefer a syntax error to a type error. Text that is not JSON at all means that the store
        // is damaged, but the parser may first report it as a value of the wrong type.
        let cause = |error| serde_json::from_str::<IgnoredAny>(text).err().unwrap_or(error);
        serde_json::from_str(text).map(Self).map_err(|error| FromSqlError::other(cause(error)))
    }
}
