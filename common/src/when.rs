//! Points in time as people give them: a date, a time of day, or a distance from now.

use std::str::FromStr;

use jiff::{
    Timestamp, ToSpan, ZonedDateTime,
    civil::{Date, DateTime, Time},
};
use serde::{Deserialize, Serialize};

use crate::{failure::Failure, refuse, text::excerpt, units::Span};

/// A point in time. Whoever uses it decides whether it looks back or ahead. Its JSON form is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// This many milliseconds from now.
    Away(u64),
    /// This many milliseconds since the Unix epoch.
    At(u64),
    /// A time of day: when it last came, and when it next does.
    Daily(u64, u64),
}

impl When {
    /// As a time that has passed.
    pub fn before(self, now_ms: u64) -> u64 {
        match self {
            Self::Away(ms) => now_ms.saturating_sub(ms),
            Self::At(ms) | Self::Daily(ms, _) => ms,
        }
    }

    /// As a time to come.
    pub fn after(self, now_ms: u64) -> u64 {
        match self {
            Self::Away(ms) => now_ms.saturating_add(ms),
            Self::At(ms) | Self::Daily(_, ms) => ms,
        }
    }

    /// What names no time zone is in that of `now`.
    fn read(text: &str, now: &ZonedDateTime) -> Option<Self> {
        let ms = |moment: Timestamp| moment.as_millisecond().max(0) as u64;
        let local =
            |time: DateTime| time.to_zoned_datetime(now.time_zone().clone()).ok().map(|zoned| ms(zoned.timestamp()));
        let day = |days: i32| now.date().checked_add(days.days()).ok();
        let midnight = |date: Date| local(date.into()).map(Self::At);
        let has_year = text.split_once('-').is_some_and(|(year, _)| year.len() == 4);
        match text {
            "now" => Some(Self::Away(0)),
            "yesterday" => midnight(day(-1)?),
            "today" => midnight(day(0)?),
            "tomorrow" => midnight(day(1)?),
            _ if has_year => text.parse().ok().map(ms).or_else(|| local(text.parse().ok()?)).map(Self::At),
            _ if text.contains(':') && !text.contains('-') => {
                let time = Time::strptime("%H:%M:%S", text).or_else(|_| Time::strptime("%H:%M", text)).ok()?;
                let (on, last) = (|days| local(day(days)?.to_datetime(time)), -i32::from(time > now.time()));
                Some(Self::Daily(on(last)?, on(last + 1)?))
            }
            _ => text.parse().ok().map(|span: Span| Self::Away(span.ms)),
        }
    }
}

impl FromStr for When {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        if is_ambiguous(text.trim()) {
            let text = excerpt(text.trim());
            refuse!(
                "`{text}` is ambiguous: give a duration its unit, as in 90s, 2h or 7d, and write a time as 18:00 and a \
                 date as 2031-05-17"
            );
        }
        match Self::read(text.trim(), &ZonedDateTime::now()) {
            Some(when) => Ok(when),
            None => refuse!(
                "`{}` is not a duration, a date or a time; write 90m, 7d, 18:00, 2031-05-17, 2031-05-17T18:00 or \
                 2031-05-17T18:00:00Z",
                excerpt(text)
            ),
        }
    }
}

/// As durations, `2031` and `1800` would be seconds, and `12-25` days and hours.
fn is_ambiguous(text: &str) -> bool {
    let is_short_number = |part: &str| part.len() <= 2 && part.parse::<u8>().is_ok();
    text.parse::<f64>().is_ok_and(|number| number > 0.0)
        || text.split_once('-').is_some_and(|(first, second)| is_short_number(first) && is_short_number(second))
}

/// The start of a period of usage: a [`When`], or bare seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UsageStart(pub When);

impl FromStr for UsageStart {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        if is_ambiguous(text.trim()) { text.parse().map(|span: Span| When::Away(span.ms)) } else { text.parse() }
            .map(Self)
    }
}

/// The milliseconds from `since` up to `until`. An end that is not given is open.
pub fn period(since: Option<When>, until: Option<When>, now_ms: u64) -> Result<std::ops::Range<u64>, Failure> {
    let period = since.map_or(0, |when| when.before(now_ms))..until.map_or(u64::MAX, |when| when.before(now_ms));
    if since.is_some() && period.is_empty() {
        refuse!("`since` must come before `until`; a duration counts back from now, and a date means its start");
    }
    Ok(period)
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    #[test]
    fn each_form_looks_back_and_ahead() {
        let ms = |text: &str| format!("2031-05-{text}:00Z").parse::<Timestamp>().unwrap().as_millisecond() as u64;
        let now = "2031-05-17T10:00:00Z".parse::<Timestamp>().unwrap().to_zoned_datetime(TimeZone::fixed(offset(2)));
        for (text, back, ahead) in [
            ("90m", "17T08:30", "17T11:30"),
            ("1-12:00", "15T22:00", "18T22:00"),
            ("18:00", "16T16:00", "17T16:00"),
            ("9:30:00", "17T07:30", "18T07:30"),
            ("today", "16T22:00", "16T22:00"),
            ("2031-05-03", "02T22:00", "02T22:00"),
            ("2031-05-03 08:15", "03T06:15", "03T06:15"),
            ("2031-05-03T08:15:00Z", "03T08:15", "03T08:15"),
            ("2031-05-03T08:15-01:00", "03T09:15", "03T09:15"),
        ] {
            let (when, now_ms) = (When::read(text, &now).unwrap(), ms("17T10:00"));
            assert_eq!((when.before(now_ms), when.after(now_ms)), (ms(back), ms(ahead)), "{text}");
        }
        for text in ["", "soon", "2031-05", "2031-02-30", "05/03/2031", "25:00", "-5m"] {
            assert_eq!(When::read(text, &now), None, "{text}");
        }
    }

    #[test]
    fn what_could_be_a_year_a_time_or_a_day_is_no_duration() {
        for text in ["2031", " 1800", "20310517", "18.30", "5", "12-25"] {
            assert!(text.parse::<When>().unwrap_err().message.contains("ambiguous"), "{text}");
        }
        assert_eq!(("0".parse(), "3600".parse()), (Ok(When::Away(0)), Ok(UsageStart(When::Away(3_600_000)))));
    }
}
