//! Works out which account's quota a session spends.
//!
//! Sessions that share one runtime folder can use different accounts, through a token or after a
//! `/login`, and no payload names the account. Each account's windows reset at different times, so
//! we identify an account by its reset times.

use warden_burn::quota::{Limit, SAME_WINDOW, Sample};
use warden_core::Timestamp;
use warden_core::time::apart;
use warden_supervisor::QuotaLog;

use crate::Guard;

const MOST_ACCOUNTS: usize = 8;

impl Guard {
    /// The quota log of the account with this index in the runtime's folder.
    pub(crate) fn log_of(&self, account: usize) -> QuotaLog {
        let home: std::path::PathBuf = self.sessions.home().components().collect();
        let number = if account == 0 { String::new() } else { format!(" {account}") };
        QuotaLog::new(&self.state, &format!("{}{number}", home.display()))
    }

    /// The limits of each account seen in the runtime's folder, in the order of the accounts'
    /// indexes.
    fn accounts(&self) -> Vec<Vec<Limit>> {
        let logs =
            (0..MOST_ACCOUNTS).map(|account| self.log_of(account)).take_while(QuotaLog::exists);
        logs.map(|log| log.limits(self.now, &self.ladder)).collect()
    }

    /// The index of the account whose reset times match `samples`, or an index for a new account if
    /// none matches. Returns `None` if no sample's window is still open.
    pub(crate) fn account_with(&self, samples: &[Sample]) -> Option<usize> {
        let open: Vec<_> = samples.iter().filter(|sample| sample.resets_at > self.now).collect();
        open.first()?;
        let accounts = self.accounts();
        let fits = |limit: &Limit| {
            let mut same_axis = open.iter().filter(|sample| sample.axis == limit.axis);
            // After a refused call, `resets_at` is the time that the refusal stated, while `round`
            // still holds the window's own reset time.
            let resets = [limit.resets_at, Timestamp::from_second(limit.round).ok()];
            same_axis.all(|sample| {
                resets.iter().flatten().any(|at| apart(*at, sample.resets_at) <= SAME_WINDOW)
            })
        };
        let known =
            accounts.iter().position(|limits| !limits.is_empty() && limits.iter().all(fits));
        let unused = || accounts.iter().position(Vec::is_empty);
        Some(known.or_else(unused).unwrap_or(accounts.len().min(MOST_ACCOUNTS - 1)))
    }

    /// The quota log of the account that `samples` belong to.
    pub fn quota_log_for(&self, samples: &[Sample]) -> QuotaLog {
        self.log_of(self.account_with(samples).unwrap_or(0))
    }

    /// The quota log of the login in the runtime's folder. If several accounts are in use, it is
    /// the log of the account with the most quota left, so that a session which may be using that
    /// account is not stopped.
    pub fn quota_log(&self) -> QuotaLog {
        if !self.log_of(1).exists() {
            return self.log_of(0);
        }
        let pressure = |limits: &[Limit]| {
            limits.iter().map(|limit| (limit.forecast.mode, limit.forecast.used as u64)).max()
        };
        let accounts = self.accounts().into_iter().enumerate();
        let roomiest =
            accounts.filter_map(|(account, limits)| Some((pressure(&limits)?, account))).min();
        self.log_of(roomiest.map_or(0, |(_, account)| account))
    }
}
