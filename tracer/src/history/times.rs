//! Points in time as people type them.

use std::ops::Range;

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::model::units::{local, parse_duration};

const EXPECTED: &str = "expected a time such as -10m, 14:05, 2026-12-25 14:05, \
                        2026-12-25T14:05:00Z, or Unix seconds";
const USUAL_WINDOW_NS: u64 = 300_000_000_000;
/// A smaller number is more likely a mistake than a second before September 2001.
const LEAST_UNIX_SECONDS: f64 = 1e9;

/// Returns the Unix time that a text stands for now. A time of day alone is the last that there has
/// been in `zone`.
fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Result<u64, String> {
    let text = text.trim();
    let ago = text.strip_prefix("now-").or(text.strip_prefix('-')).or(text.strip_suffix(" ago"));
    let time = if text.eq_ignore_ascii_case("now") {
        Some(now)
    } else if let Some(duration) = ago {
        now.checked_sub(parse_duration(duration)?).ok()
    } else if let Ok(seconds) = text.parse::<f64>() {
        let time = std::time::Duration::try_from_secs_f64(seconds).ok();
        time.filter(|_| seconds >= LEAST_UNIX_SECONDS)
            .and_then(|time| Timestamp::UNIX_EPOCH.checked_add(time).ok())
    } else if let Ok(time) = text.parse::<Timestamp>() {
        Some(time)
    } else if let Ok(time) = text.parse::<DateTime>() {
        zone.to_timestamp(time).ok()
    } else {
        last_at(text, now, zone)
    };
    let ns = time.and_then(|time| u64::try_from(time.as_nanosecond()).ok());
    ns.filter(|ns| *ns < 1 << 62).ok_or_else(|| EXPECTED.into())
}

fn last_at(text: &str, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let (hour, rest) = text.split_once(':')?;
    let time: Time = format!("{hour:0>2}:{rest}").parse().ok()?;
    let today = zone.to_datetime(now).date();
    let on = |date: jiff::civil::Date| zone.to_timestamp(date.to_datetime(time)).ok();
    on(today).filter(|time| *time <= now).or_else(|| on(today.checked_sub(1.day()).ok()?))
}

/// Returns the window between two such texts. It ends now unless it is told otherwise, and begins
/// five minutes before its end. `names` are what messages call the two.
pub fn window(
    from: Option<&str>,
    to: Option<&str>,
    names: [&str; 2],
) -> Result<Range<u64>, String> {
    let now = Timestamp::now();
    let end = read(to.unwrap_or("now"), now, names[1])?;
    let start =
        from.map_or(Ok(end.saturating_sub(USUAL_WINDOW_NS)), |from| read(from, now, names[0]))?;
    if start >= end {
        let [start, end] = [start, end].map(local);
        return Err(format!(
            "{} is {start} and {} is {end}; the first must be earlier",
            names[0], names[1]
        ));
    }
    Ok(start..end)
}

/// Returns the window that is as long as another, and begins at the time that a text stands for.
pub fn window_like(other: &Range<u64>, start: &str, name: &str) -> Result<Range<u64>, String> {
    let start = at(start, name)?;
    Ok(start..start + (other.end - other.start))
}

/// Returns the Unix time that a text stands for. `name` is what a message calls it.
pub fn at(text: &str, name: &str) -> Result<u64, String> {
    read(text, Timestamp::now(), name)
}

fn read(text: &str, now: Timestamp, name: &str) -> Result<u64, String> {
    parse(text, now, &TimeZone::system())
        .map_err(|hint| format!("{name} cannot be {text:?}: {hint}"))
}

#[test]
fn each_way_to_give_a_time_is_read() {
    let now: Timestamp = "2026-12-25T10:00:00Z".parse().unwrap();
    let zone = TimeZone::fixed(jiff::tz::offset(2));
    let unix = format!("{}.5", now.as_second() - 7);
    let seconds_ago =
        |text| parse(text, now, &zone).map(|ns| now.as_second() - (ns / 1_000_000_000) as i64);
    for (text, seconds) in [
        ("now", 0),
        ("-10m", 600),
        ("now-1h30m", 5400),
        ("2 hours ago", 7200),
        ("11:55", 300),
        ("9:00:30", 10_770),
        ("12:05", 86_100),
        ("2026-12-25 11:00", 3600),
        ("2026-12-25T09:59:00Z", 60),
        ("2026-12-25T10:59:00+01:00", 60),
        (&unix, 7),
    ] {
        assert_eq!(seconds_ago(text), Ok(seconds), "{text}");
    }
    for text in ["", "10", "10m", "25:00", "yesterday", "1e30", "NaN", "-90y", "1798192800000"] {
        assert!(seconds_ago(text).is_err(), "{text}");
    }
}
