//! `allot accounts`: what each account may use.

use allot_client::client::pick;
use allot_common::{view::AccountView, wire::client::Request};

use crate::{
    context::{Context, Exit},
    table::table,
};

const GAUGE_WIDTH: usize = 10;

pub(crate) async fn list(cx: &Context) -> Exit {
    let accounts = cx.connect().await?.list(&Request::Accounts, pick!(Accounts)).await?;
    let heading = ["ACCOUNT", "RUNNING", "CORES", "NEXT TASK", "LEVEL", "RATE", "BALANCE"];
    cx.show(&accounts, || table(heading, accounts.iter().flat_map(rows)))
}

/// A row for each of the account's levels. The first also says what it runs.
fn rows(account: &AccountView) -> Vec<[String; 7]> {
    let buckets = account.rate.iter().zip(&account.balance).zip(&account.cap).enumerate();
    let mut levels: Vec<[String; 3]> = buckets
        .map(|(level, ((rate, balance), cap))| [level.to_string(), rate.to_string(), gauge(*balance, *cap)])
        .collect();
    if levels.is_empty() {
        levels.push(["-".into(), "-".into(), "no quota".into()]);
    }
    let next = match account.level {
        Some(level) => format!("level {level}"),
        None if account.free => "free".into(),
        None => "waits".into(),
    };
    let cap = account.max_parallel.map(|cap| format!("/{cap}")).unwrap_or_default();
    let mut lead = [account.name.clone(), format!("{}{cap}", account.running), account.cpus_used.to_string(), next];
    let row = |[level, rate, balance]: [String; 3]| {
        let [name, running, cores, next] = std::mem::take(&mut lead);
        [name, running, cores, next, level, rate, balance]
    };
    levels.into_iter().map(row).collect()
}

/// How full a bucket is, from core-seconds.
fn gauge(balance: f64, cap: f64) -> String {
    let filled = ((balance / cap).clamp(0.0, 1.0) * GAUGE_WIDTH as f64).ceil() as usize;
    let amount = match cap < 3600.0 {
        true => format!("{balance:.0} of {cap:.0} core-seconds"),
        false => format!("{:.1} of {:.1} core-hours", balance / 3600.0, cap / 3600.0),
    };
    format!("[{:.<GAUGE_WIDTH$}] {amount}{}", "#".repeat(filled), if balance < 0.0 { ", in debt" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gauge_shows_credit_debt_and_a_refund_above_the_cap() {
        assert_eq!(gauge(14_400.0, 28_800.0), "[#####.....] 4.0 of 8.0 core-hours");
        assert_eq!(gauge(-3.0, 20.0), "[..........] -3 of 20 core-seconds, in debt");
        assert_eq!(gauge(25.0, 20.0), "[##########] 25 of 20 core-seconds");
        assert_eq!(gauge(0.0, 0.0), "[..........] 0 of 0 core-seconds");
    }
}
