//! Durations, times and sizes as people write and read them.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

const DAY: f64 = 86400.0;
/// The spellings of each unit, and its seconds. A year has 365 days, as in Prometheus.
const UNITS: [(&[&str], f64); 9] = [
    (&["ns", "nsec", "nanosecond"], 1e-9),
    (&["us", "µs", "μs", "usec", "microsecond"], 1e-6),
    (&["ms", "msec", "millisecond"], 1e-3),
    (&["s", "sec", "second"], 1.0),
    (&["m", "min", "minute"], 60.0),
    (&["h", "hr", "hour"], 3600.0),
    (&["d", "day"], DAY),
    (&["w", "wk", "week"], 7.0 * DAY),
    (&["y", "yr", "year"], 365.0 * DAY),
];
const LONGEST: Duration = Duration::from_secs(100 * 365 * 86400);
const EXPECTED_TIME: &str = "expected a time such as 10s, 500ms, 2m, 1h30m or 2w";

/// Reads `10s`, `500ms`, `1.5m`, `1h30m` or `2 weeks`; a bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let whole = text.trim();
    let mut rest = whole;
    let mut seconds = 0.0;
    loop {
        let unit_start = rest.find(|character| !is_numeric(character)).unwrap_or(rest.len());
        let (number, tail) = rest.split_at(unit_start);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let scale = if number == whole { 1.0 } else { seconds_in(unit.trim())? };
        seconds += number.parse::<f64>().map_err(|_| EXPECTED_TIME)? * scale;
        rest = tail;
        if rest.is_empty() {
            break;
        }
    }
    let duration = Duration::try_from_secs_f64(seconds).ok().filter(|time| *time <= LONGEST);
    duration.ok_or_else(|| "that is longer than 100 years".into())
}

fn seconds_in(unit: &str) -> Result<f64, &'static str> {
    if unit == "M" {
        return Err("M could be minutes or months; write m for minutes, or days as in 30d");
    }
    let unit = unit.to_lowercase();
    let singular = unit.strip_suffix('s').filter(|word| word.len() > 1 && !word.ends_with('s'));
    if matches!(singular.unwrap_or(&unit), "mo" | "month") {
        return Err("months differ in length; write days, as in 30d");
    }
    let is_named = |name: &&str| *name == unit || Some(*name) == singular;
    let found = UNITS.iter().find(|(names, _)| names.iter().any(is_named));
    found.map(|(_, seconds)| *seconds).ok_or(EXPECTED_TIME)
}

/// Reads a time as [`parse_duration`] does, and refuses zero.
pub fn parse_positive_duration(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text)?;
    if duration.is_zero() { Err("the time must be more than zero".into()) } else { Ok(duration) }
}

/// The spellings of each power of a size, without its `B` or `byte`: the decimal ones, and the
/// binary.
const PREFIXES: [([&str; 2], [&str; 2]); 5] = [
    (["", ""], ["", ""]),
    (["k", "kilo"], ["ki", "kibi"]),
    (["m", "mega"], ["mi", "mebi"]),
    (["g", "giga"], ["gi", "gibi"]),
    (["t", "tera"], ["ti", "tebi"]),
];

/// Reads `256MB`, `1.5 GiB`, `512Mi`, `2 gigabytes` or `4096`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let expected = || "expected a size such as 256MB or 1GiB".to_owned();
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let unit = &text[number.len()..];
    let prefix = ["bytes", "byte", "b"].iter().find_map(|word| unit.strip_suffix(word));
    let prefix = prefix.unwrap_or(unit);
    let scale = (0..).zip(PREFIXES).find_map(|(power, (decimal, binary))| {
        let base: f64 = if binary.contains(&prefix) { 1024.0 } else { 1000.0 };
        (binary.contains(&prefix) || decimal.contains(&prefix)).then(|| base.powi(power))
    });
    let number = number.trim().replace('_', "").parse::<f64>().map_err(|_| expected())?;
    let bytes = number * scale.ok_or_else(expected)?;
    if (0.0..1e18).contains(&bytes) { Ok(bytes as u64) } else { Err(expected()) }
}

/// Formats a time with three significant digits and a unit: `812 ns`, `1.25 ms`, `63.0 s`.
pub fn brief(nanoseconds: u64) -> String {
    if nanoseconds < 1000 {
        return format!("{nanoseconds} ns");
    }
    let (value, unit) = [(1e3, "us"), (1e6, "ms")]
        .map(|(scale, unit)| (nanoseconds as f64 / scale, unit))
        .into_iter()
        .find(|(value, _)| *value < 999.5)
        .unwrap_or((nanoseconds as f64 / 1e9, "s"));
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

/// Formats a value whose unit is given in the plural. A time is formatted as by [`brief`].
pub fn amount(value: u64, unit: &str) -> String {
    match unit {
        "nanoseconds" => brief(value),
        "microseconds" => brief(value.saturating_mul(1000)),
        _ => format!("{value} {unit}"),
    }
}

/// Formats a rate with three digits or more, and from 10,000 on in thousands.
pub fn per_second(rate: f64) -> String {
    match rate {
        ..99.95 => format!("{rate:.1}"),
        ..9999.5 => format!("{rate:.0}"),
        _ => format!("{:.0}k", rate / 1e3),
    }
}

/// Returns the Unix time.
pub fn now_ns() -> u64 {
    Timestamp::now().as_nanosecond() as u64
}

/// Formats a Unix time in the system's zone, to the second and with the zone's name.
pub fn local(time_ns: u64) -> String {
    let time = Timestamp::from_nanosecond(time_ns.into()).unwrap_or_default();
    let zone = TimeZone::system();
    let clock = time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S").to_string();
    format!("{clock} {}", zone.to_offset_info(time).abbreviation())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_usual_spellings() {
        for (text, millis) in [
            ("10s", 10_000),
            ("500ms", 500),
            ("2m", 120_000),
            ("0.5", 500),
            ("1m30s", 90_000),
            ("3 s", 3000),
            ("2w", 14 * 86_400_000),
            ("1y", 365 * 86_400_000),
            ("1w1d1h1m1s1ms", 8 * 86_400_000 + 3_661_001),
            ("1 Hour 30 mins", 5_400_000),
            ("30 days", 30 * 86_400_000),
            ("7D", 7 * 86_400_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in
            ["", "s", "-1", "1x", "1m30", "1..2", "nan", "inf", "1e3", "99999999999999999999h"]
        {
            assert!(parse_duration(text).is_err(), "{text}");
        }
        for text in ["1M", "2 months"] {
            assert!(parse_duration(text).unwrap_err().contains("30d"), "{text}");
        }
    }

    #[test]
    fn sizes_are_decimal_unless_they_say_otherwise() {
        let sizes = ["256MB", "1.5 KiB", "4096", "2g", "-1", "MB", "1 bit"]
            .map(|text| parse_size(text).ok());
        assert_eq!(
            sizes,
            [Some(256_000_000), Some(1536), Some(4096), Some(2_000_000_000), None, None, None]
        );
        let sizes = ["512Mi", "2 Gigabytes", "10_000 bytes"].map(parse_size);
        assert_eq!(sizes, [Ok(512 << 20), Ok(2_000_000_000), Ok(10_000)]);
    }

    #[test]
    fn rounding_moves_to_the_next_unit() {
        let shown = [999, 1000, 12_345, 999_499, 999_500, 63_000_000_000].map(brief);
        assert_eq!(shown, ["999 ns", "1.00 us", "12.3 us", "999 us", "1.00 ms", "63.0 s"]);
    }
}
