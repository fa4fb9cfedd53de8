//! What would keep a job from starting at all, as its submitter is told.

use allot_common::{plan::Plan, units::Span};
use rustc_hash::FxHashMap;

use super::{books::Books, census::Census, surveyor::Surveyor};
use crate::settings::AccountId;

const MAX_WARNINGS: usize = 10;

/// A warning if the account may start nothing now, and one for each group that no present node or pool could ever run.
pub(super) fn warnings(books: &mut Books, surveyor: &Surveyor, plan: &Plan) -> Vec<String> {
    let lack = books.settings.find(&plan.account).and_then(|account| lack_of_quota(books, account));
    let (mut verdicts, mut warnings) =
        (FxHashMap::default(), Vec::from_iter(lack.map(|lack| format!("the job will wait: {lack}"))));
    for spec in
        plan.groups.iter().filter(|group| group.layout.count() > 0 || plan.takes_calls()).map(|group| &group.spec)
    {
        let lack = Census { books }.lack_of_licences(&spec.needs).filter(|_| warnings.len() < MAX_WARNINGS);
        warnings.extend(lack.map(|lack| format!("group {} will wait: {lack}", spec.name)));
        let judge = || {
            books.backlog.is_runnable(&spec.needs, &mut books.fleet) || !surveyor.able(books, &spec.needs).is_empty()
        };
        if *verdicts.entry(&spec.needs).or_insert_with(judge) {
            continue;
        }
        let census = Census { books };
        let (counts, is_empty) = (census.count(&spec.needs, None), census.present().next().is_none());
        warnings.push(match is_empty {
            true => format!("the job will wait: {counts}"),
            false if spec.needs.node_count() > 1 => {
                format!("group {} will wait until more nodes join: {counts}", spec.name)
            }
            false => format!("group {} will wait until a node that fits joins: {counts}", spec.name),
        });
        if is_empty || warnings.len() >= MAX_WARNINGS {
            break;
        }
    }
    warnings
}

/// Why an account may start nothing, if its quota forbids it.
pub(super) fn lack_of_quota(books: &Books, id: AccountId) -> Option<String> {
    let (account, share) = (books.settings.account(id), books.shares.of(id));
    if share.level.is_some() || account.config.free {
        return None;
    }
    let in_credit_ms = account.config.rate.iter().enumerate().filter_map(|(level, rate)| {
        let gain = Some(rate.0 as i64 - share.draws[level]).filter(|gain| *gain > 0)?;
        Some((share.balances[level].min(0).unsigned_abs()).div_ceil(gain as u64))
    });
    let when = match in_credit_ms.min() {
        Some(ms) => format!("it is in credit again in about {}", Span::seconds(ms.div_ceil(1000).max(1))),
        None if account.config.rate.iter().all(|rate| rate.0 == 0) => "the config gives it no rate".into(),
        None => "its running tasks draw all that it gains, so it recovers once some end".into(),
    };
    Some(format!("account {} is out of quota and may not run for free; {when}", account.name))
}
