//! Amounts, durations, sizes and times, as people write and read them.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use crate::{document::scalar, failure::Failure, refuse, text::excerpt};

/// Thousandths of a core or of a GPU. JSON shows whole units.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Milli(pub u64);

impl Milli {
    /// One core, or one GPU.
    pub const ONE: Self = Self(1000);

    /// That many whole units.
    pub const fn whole(units: u64) -> Self {
        Self(units * 1000)
    }

    /// The amount in whole units.
    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl FromStr for Milli {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        match text.trim().parse::<f64>() {
            Ok(units) if units == 0.0 || (0.001..=1e6).contains(&units) => Ok(Self((units * 1000.0).round() as u64)),
            _ => refuse!("`{}` is not a number from 0.001 to 1000000, such as 4 or 0.5", excerpt(text)),
        }
    }
}

impl fmt::Display for Milli {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_f64().fmt(f)
    }
}

impl Serialize for Milli {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            serializer.serialize_u64(self.0)
        } else if self.0.is_multiple_of(1000) {
            serializer.serialize_u64(self.0 / 1000)
        } else {
            serializer.serialize_f64(self.as_f64())
        }
    }
}

impl<'de> Deserialize<'de> for Milli {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() { scalar(deserializer) } else { u64::deserialize(deserializer).map(Self) }
    }
}

/// A duration as people write it: `90s`, `5m`, `1h30m`, `01:30:00`, `2-12:00:00` or bare seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    /// Its length in milliseconds.
    pub ms: u64,
}

impl Span {
    /// A hundred years: longer than anything real, and short enough to add to any time.
    pub const FOREVER: Self = Self::seconds(100 * 365 * 86_400);

    /// That many seconds.
    pub const fn seconds(seconds: u64) -> Self {
        Self { ms: seconds * 1000 }
    }

    /// The same length as a standard duration.
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.ms)
    }
}

impl FromStr for Span {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let duration = match text.trim() {
            "forever" => Some(Self::FOREVER.duration()),
            text => match text.parse::<f64>() {
                Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
                // To humantime `5M` is five months, which nobody means.
                Err(_) => clock_seconds(text)?
                    .map(Duration::from_secs)
                    .or_else(|| humantime::parse_duration(&text.to_lowercase()).ok()),
            },
        };
        match duration.filter(|duration| *duration <= Self::FOREVER.duration()) {
            Some(duration) => Ok(Self { ms: duration.as_micros().div_ceil(1000) as u64 }),
            None => refuse!(
                "`{}` is not a duration; write 90s, 5m, 1h30m, 01:30:00, 2-00:00:00 or bare seconds",
                excerpt(text)
            ),
        }
    }
}

/// Reads `H:M:S`, and after days `D-H`, `D-H:M` or `D-H:M:S`, as Slurm does. Any other text gives `None`.
fn clock_seconds(text: &str) -> Result<Option<u64>, Failure> {
    let (days, clock) = text.split_once('-').map_or((None, text), |(days, clock)| (Some(days), clock));
    let fields = [days.unwrap_or("0")].into_iter().chain(clock.split(':')).take(5);
    let Ok(fields) = fields.map(str::parse).collect::<Result<Vec<u32>, _>>() else { return Ok(None) };
    let seconds = fields.iter().zip([86_400, 3600, 60, 1]).map(|(field, unit)| u64::from(*field) * unit).sum();
    match (days, &fields[1..]) {
        (None, [first, second]) => refuse!(
            "`{}` is ambiguous: write {first}h{second}m for hours and minutes, or {first}m{second}s for minutes and seconds",
            excerpt(text)
        ),
        (Some(_), [_] | [_, _]) | (_, [_, _, _]) => Ok(Some(seconds)),
        _ => Ok(None),
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::FOREVER { f.write_str("forever") } else { humantime::format_duration(self.duration()).fmt(f) }
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer)
    }
}

/// A size as people write it: `512M`, `4GiB` or bare bytes. A bare `K`, `M`, `G` or `T` is binary.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size {
    /// The size in bytes.
    pub bytes: u64,
}

impl FromStr for Size {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let mut spelled = text.trim().to_uppercase();
        if spelled.ends_with(['K', 'M', 'G', 'T', 'P']) {
            spelled.push_str("iB");
        }
        match spelled.parse::<bytesize::ByteSize>() {
            Ok(size) if size.0 <= 1 << 56 => Ok(Self { bytes: size.0 }),
            _ => refuse!("`{}` is not a size; write 512M, 4GiB or bare bytes", excerpt(text)),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&bytesize::ByteSize(self.bytes).to_string().replace(".0 ", " "))
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(self.bytes)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer)
    }
}

/// A moment. JSON shows it as RFC 3339 with milliseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    /// Milliseconds since the Unix epoch.
    pub ms: u64,
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", jiff::Timestamp::from_millisecond(self.ms as i64).unwrap_or(jiff::Timestamp::MAX))
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { serializer.serialize_u64(self.ms) }
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return u64::deserialize(deserializer).map(|ms| Self { ms });
        }
        let moment: jiff::Timestamp = String::deserialize(deserializer)?.parse().map_err(D::Error::custom)?;
        Ok(Self { ms: moment.as_millisecond().max(0) as u64 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for (text, ms) in
            [("90s", 90_000), ("5M", 300_000), ("1h30m", 5_400_000), ("0.1", 100), ("1.5s", 1500), ("0", 0)]
        {
            assert_eq!(text.parse(), Ok(Span { ms }), "{text}");
        }
        for text in ["", "-1", "NaN", "1e30", "5 parsecs"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn durations_as_slurm_writes_them() {
        let cases =
            [("01:30:00", "90m"), ("100:0:5", "100h5s"), ("2-00:00:00", "2d"), ("1-12", "36h"), ("1-0:30", "24h30m")];
        for (text, same) in cases {
            assert_eq!(text.parse::<Span>().unwrap(), same.parse().unwrap(), "{text}");
        }
        assert!("01:30".parse::<Span>().unwrap_err().message.contains("ambiguous: write 1h30m"));
        for text in ["1:2:3:4", "1-2:3:4:5", "1-", "-1:00:00", "1::", "1-2-3", "99999999-00"] {
            assert!(text.parse::<Span>().unwrap_err().message.contains("not a duration"), "{text}");
        }
    }

    #[test]
    fn a_bare_size_letter_is_binary() {
        for (text, bytes) in [("512M", 512 << 20), ("4GiB", 4 << 30), ("1.5k", 1536), ("1GB", 1_000_000_000), ("7", 7)]
        {
            assert_eq!(text.parse(), Ok(Size { bytes }), "{text}");
        }
        assert!("-1G".parse::<Size>().is_err());
    }

    #[test]
    fn json_shows_whole_units_and_milliseconds() {
        let json = serde_json::json!([Milli(4000), Milli(250), Moment { ms: 1000 }]);
        assert_eq!(json.to_string(), r#"[4,0.25,"1970-01-01T00:00:01.000Z"]"#);
    }
}
