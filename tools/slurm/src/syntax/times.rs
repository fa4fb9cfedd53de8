//! Durations and points in time.

use jiff::{
    Timestamp, ToSpan,
    civil::{Date, DateTime, Time},
    tz::TimeZone,
};

use crate::program::variable;

pub(crate) fn now_ms() -> u64 {
    Timestamp::now().as_millisecond() as u64
}

/// The milliseconds of a time limit, which is rounded up to minutes. The inner `None` is no limit.
pub(crate) fn limit(text: &str) -> Option<Option<u64>> {
    let text = text.trim();
    if ["infinite", "unlimited", "-1"].contains(&&*text.to_ascii_lowercase()) {
        return Some(None);
    }
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
    let parts = clock.split(':').map(number).collect::<Option<Vec<_>>>()?;
    let units: &[u64] = if days.is_some() || parts.len() == 3 { &[3600, 60, 1] } else { &[60, 1] };
    let seconds = days.map_or(Some(0), number)? * 86_400 + parts.iter().zip(units).map(|(a, b)| a * b).sum::<u64>();
    (parts.len() <= 3).then(|| Some(seconds.div_ceil(60) * 60_000).filter(|ms| *ms > 0))
}

/// A point in time, in milliseconds. A time of day that has passed is tomorrow's, if it looks `ahead`.
pub(crate) fn moment(text: &str, ahead: bool) -> Option<u64> {
    let (text, zone, now) = (text.trim().to_ascii_lowercase(), TimeZone::system(), now_ms());
    let ms = |time: DateTime| Some(zone.to_timestamp(time).ok()?.as_millisecond().max(0) as u64);
    let today = zone.to_datetime(Timestamp::now()).date();
    let day = |days: i32| today.checked_add(days.days()).ok();
    if let Some(offset) = text.strip_prefix("now") {
        let (count, unit) = offset.split_at(offset.find(char::is_alphabetic).unwrap_or(offset.len()));
        let units = [("seconds", 1), ("minutes", 60), ("hours", 3600), ("days", 86_400), ("weeks", 604_800)];
        let (_, seconds) = units.into_iter().find(|(name, _)| name.starts_with(unit))?;
        let count: i32 = if offset.is_empty() { 0 } else { count.trim().parse().ok()? };
        return Some(now.saturating_add_signed(i64::from(count) * seconds * 1000));
    }
    let date = |text: &str| match text {
        "today" => day(0),
        "tomorrow" => day(1),
        _ => ["%Y-%m-%d", "%m/%d/%y", "%m.%d.%y", "%m%d%y"]
            .iter()
            .find_map(|form| Date::strptime(form, text).ok())
            .or_else(|| {
                let dated = format!("{text} {}", today.year());
                ["%m/%d %Y", "%m.%d %Y", "%m%d %Y"].iter().find_map(|form| Date::strptime(form, &dated).ok())
            }),
    };
    let time = |text: &str| {
        let named = [("midnight", 0), ("noon", 12), ("elevenses", 11), ("fika", 15), ("teatime", 16)];
        let hour =
            named.into_iter().find(|(name, _)| *name == text).and_then(|(_, hour)| Time::new(hour, 0, 0, 0).ok());
        let text = text.replace(' ', "");
        hour.or_else(|| {
            ["%H:%M:%S", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%I%p"]
                .iter()
                .find_map(|form| Time::strptime(form, &text).ok())
        })
    };
    if let Some(time) = time(&text) {
        let on = |days| ms(day(days)?.to_datetime(time));
        return on(i32::from(ahead && on(0)? < now));
    }
    let (date, time) = match date(&text) {
        Some(date) => (date, Time::midnight()),
        None => text.rsplit_once(['t', '-', ' ']).and_then(|(day, clock)| date(day).zip(time(clock)))?,
    };
    ms(date.to_datetime(time))
}

pub(crate) fn formatted(ms: u64, form: &str) -> String {
    let time = TimeZone::system().to_datetime(Timestamp::from_millisecond(ms as i64).unwrap_or(Timestamp::MAX));
    match form {
        "%s" => (ms / 1000).to_string(),
        _ => jiff::fmt::strtime::format(form, time).unwrap_or_else(|_| format!("{time:.0}")),
    }
}

/// A point in time as listings show it, or a word if there is none.
pub(crate) fn stamp(ms: Option<u64>, otherwise: &str) -> String {
    let form = variable("SLURM_TIME_FORMAT").filter(|form| form.contains('%'));
    ms.map_or(otherwise.into(), |ms| formatted(ms, form.as_deref().unwrap_or("%Y-%m-%dT%H:%M:%S")))
}

/// The line above a long listing.
pub(crate) fn dateline() -> String {
    formatted(now_ms(), "%a %b %d %H:%M:%S %Y\n")
}

/// `00:05:00` or `1-02:00:00`.
pub(crate) fn long(seconds: u64) -> String {
    let days = if seconds >= 86_400 { format!("{}-", seconds / 86_400) } else { String::new() };
    format!("{days}{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60)
}

/// `5:00`, `2:00:00` or `1-02:00:00`.
pub(crate) fn short(seconds: u64) -> String {
    match seconds {
        ..3600 => format!("{}:{:02}", seconds / 60, seconds % 60),
        3600..86_400 => format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60),
        _ => long(seconds),
    }
}

/// Processor time, which has milliseconds while it is under an hour.
pub(crate) fn processor(seconds: f64) -> String {
    let ms = (seconds * 1000.0) as u64;
    if ms == 0 || ms >= 3_600_000 {
        return long(ms / 1000);
    }
    format!("{:02}:{:02}.{:03}", ms / 60_000, ms / 1000 % 60, ms % 1000)
}
