//! Values as people write them. An error says what would be right.

use std::ops::RangeInclusive;
use std::time::Duration;

use ucp_worker::Threshold;
use ucs_log::LevelFilter;

use super::names::{nearest, unknown};

pub(super) type Parsed<T> = Result<T, String>;

/// Word processors and web pages make the curly ones.
pub(super) const QUOTES: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];
const YES: [&str; 5] = ["y", "yes", "on", "true", "1"];
const NO: [&str; 5] = ["n", "no", "off", "false", "0"];
const SECOND: u128 = 1_000_000_000;

/// The text without the white space and quotes around it.
pub(super) fn unquoted(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || QUOTES.contains(&c))
}

/// The parts between commas and spaces.
pub(super) fn items(text: &str) -> impl Iterator<Item = &str> {
    let items = text.split(|c: char| c == ',' || c.is_whitespace()).map(unquoted);
    items.filter(|item| !item.is_empty())
}

/// A number and its unit, as a whole number of the smallest. `scale` says how many of those a unit is.
fn quantity(text: &str, scale: impl Fn(&str) -> Option<u128>) -> Option<u128> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let (number, scale) = (number.trim(), scale(unit)?);
    if let Ok(whole) = number.parse::<u128>() {
        return whole.checked_mul(scale);
    }
    let number = number.parse::<f64>().ok().filter(|number| *number >= 0.0)?;
    // `1.024` may be meant as 1,024, and there is no part of a byte.
    let is_sensible = scale > 1 || number.fract() == 0.0;
    is_sensible.then_some((number * scale as f64).round() as u128)
}

/// A size in bytes, where `k` is 1,024. `inf` and -1 are `usize::MAX`.
pub(super) fn size(text: &str) -> Parsed<usize> {
    let text = text.to_lowercase();
    let scale = |unit: &str| {
        let prefix = unit.strip_suffix("ib").filter(|prefix| !prefix.is_empty());
        let prefix = prefix.or(unit.strip_suffix('b')).unwrap_or(unit);
        Some(1 << (10 * ["", "k", "m", "g", "t"].iter().position(|&known| known == prefix)?))
    };
    let size = quantity(&text, scale).and_then(|bytes| bytes.try_into().ok());
    size.or((text == "inf" || text == "-1").then_some(usize::MAX))
        .ok_or_else(|| expected("a size such as 4096, 8K, 1.5M or 2G, or inf or auto", &text))
}

/// A time, in seconds if it has no unit. `inf` is `None`.
pub(super) fn time(text: &str) -> Parsed<Option<Duration>> {
    let text = text.to_lowercase();
    let scale = |unit: &str| match unit {
        "ns" => Some(1),
        "us" | "µs" | "μs" => Some(1000),
        "ms" => Some(1_000_000),
        "" | "s" | "sec" => Some(SECOND),
        "m" | "min" => Some(60 * SECOND),
        "h" => Some(3600 * SECOND),
        _ => None,
    };
    let duration = |nanos: u128| {
        Some(Duration::new((nanos / SECOND).try_into().ok()?, (nanos % SECOND) as u32))
    };
    let time = quantity(&text, scale).and_then(duration).map(Some);
    time.or((text == "inf").then_some(None))
        .ok_or_else(|| expected("a time such as 20s, 500ms, 50us or 2m, or inf or auto", &text))
}

/// A time for a timer that repeats, which must not be so short that it spins.
pub(super) fn period(text: &str) -> Parsed<Option<Duration>> {
    match time(text)? {
        Some(time) if time < Duration::from_millis(10) => Err("the minimum is 10ms".to_owned()),
        time => Ok(time),
    }
}

fn expected(what: &str, text: &str) -> String {
    let word = nearest(text, &["inf", "auto"]).or(text.starts_with("inf").then_some("inf"));
    let hint = word.filter(|word| what.contains(word));
    let hint = hint.map(|word| format!(" (did you mean {word:?}?)")).unwrap_or_default();
    format!("expected {what}{hint}")
}

pub(super) fn size_or_auto(text: &str) -> Parsed<Option<usize>> {
    if text.eq_ignore_ascii_case("auto") { Ok(None) } else { size(text).map(Some) }
}

pub(super) fn threshold(text: &str) -> Parsed<Threshold> {
    Ok(size_or_auto(text)?.map_or(Threshold::Auto, Threshold::Bytes))
}

/// The thresholds within a host and between hosts, from a list such as `intra:8K,inter:auto`. A value
/// with no key stands for the keys that are not there.
pub(super) fn thresholds(text: &str) -> Parsed<[Threshold; 2]> {
    let [mut intra, mut inter, mut rest] = [None; 3];
    for item in text.split(',').map(unquoted).filter(|item| !item.is_empty()) {
        let (key, value) = item.split_once(':').unwrap_or(("", item));
        let slot = match &*key.trim().to_lowercase() {
            "intra" => &mut intra,
            "inter" => &mut inter,
            "" => &mut rest,
            _ => return Err(unknown("key", key.trim(), &["intra", "inter"])),
        };
        if slot.replace(threshold(unquoted(value))?).is_some() {
            return Err("expected one size without commas, or intra:SIZE,inter:SIZE".to_owned());
        }
    }
    Ok([intra, inter].map(|threshold| threshold.or(rest).unwrap_or_default()))
}

/// A port, or a range such as `5000-5100`.
pub(super) fn ports(text: &str) -> Parsed<RangeInclusive<u16>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a port or a rising range of ports, such as 5000-5100".to_owned()),
    }
}

/// A decimal or hexadecimal number up to `max`. `auto` and -1 are `None`.
pub(super) fn number<T: TryFrom<u64>>(text: &str, max: u64) -> Parsed<Option<T>> {
    let text = text.to_lowercase();
    let number = text.strip_prefix("0x").map_or(text.parse(), |hex| u64::from_str_radix(hex, 16));
    let number = number.ok().filter(|&number| number <= max).and_then(|n| n.try_into().ok());
    let number = number.map(Some).or((text == "auto" || text == "-1").then_some(None));
    number.ok_or_else(|| expected(&format!("a number from 0 to {max}, or auto"), &text))
}

/// A number of things. `inf` and -1 are `usize::MAX`.
pub(super) fn count(text: &str) -> Parsed<usize> {
    let text = text.to_lowercase();
    let count = text.strip_prefix("0x").map_or(text.parse(), |hex| usize::from_str_radix(hex, 16));
    let count = count.ok().or((text == "inf" || text == "-1").then_some(usize::MAX));
    count.ok_or_else(|| expected("a whole number, inf or auto", &text))
}

/// Yes or no, or `None` for the word `neither`.
pub(super) fn switch(text: &str, neither: &str) -> Parsed<Option<bool>> {
    match &*text.to_lowercase() {
        word if YES.contains(&word) => Ok(Some(true)),
        word if NO.contains(&word) => Ok(Some(false)),
        word if word == neither => Ok(None),
        _ => Err(unknown("choice", text, &["yes", "no", neither])),
    }
}

/// Whether devices do atomics. `guess` is `None`.
pub(super) fn atomic_mode(text: &str) -> Parsed<Option<bool>> {
    match &*text.to_lowercase() {
        "device" => Ok(Some(true)),
        "cpu" => Ok(Some(false)),
        "guess" => Ok(None),
        _ => Err(unknown("mode", text, &["cpu", "device", "guess"])),
    }
}

/// `default` is `None`. C UCX also has 512, which our handshakes do not fit.
pub(super) fn path_mtu(text: &str) -> Parsed<Option<u16>> {
    match size(text) {
        Ok(bytes @ (512 | 1024 | 2048 | 4096)) => Ok(Some(bytes.max(1024) as u16)),
        _ if text.eq_ignore_ascii_case("default") => Ok(None),
        _ => Err(unknown("MTU", text, &["default", "1024", "2048", "4096"])),
    }
}

/// C UCX can also be told which of its tables to print. We have one, so any such choice is a yes.
pub(super) fn proto_info(text: &str) -> Parsed<Option<bool>> {
    let selects = text.eq_ignore_ascii_case("used") || text.contains('*');
    if selects { Ok(Some(true)) } else { switch(text, "auto") }
}

pub(super) fn level(text: &str) -> Parsed<LevelFilter> {
    const CHOICES: [&str; 7] = ["fatal", "error", "warn", "diag", "info", "debug", "trace"];
    Ok(match &*text.to_lowercase() {
        "fatal" => LevelFilter::OFF,
        "error" => LevelFilter::ERROR,
        "warn" | "warning" => LevelFilter::WARN,
        "diag" | "info" => LevelFilter::INFO,
        "debug" => LevelFilter::DEBUG,
        "trace" | "req" | "data" | "async" | "func" | "poll" => LevelFilter::TRACE,
        _ => return Err(unknown("level", text, &CHOICES)),
    })
}

/// Whether a list of connection managers has `rdmacm` before `tcp`. `sockcm` is C UCX's old name for that.
pub(super) fn prefers_rdmacm(text: &str) -> Parsed<bool> {
    const CHOICES: [&str; 2] = ["tcp", "rdmacm"];
    let text = text.to_lowercase();
    match items(&text).find(|name| !CHOICES.contains(name) && !["sockcm", "*"].contains(name)) {
        Some(name) => Err(unknown("connection manager", name, &CHOICES)),
        None => Ok(items(&text).next() == Some("rdmacm")),
    }
}

pub(super) fn path(text: &str) -> Parsed<Option<String>> {
    if text.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        return Err("expected a path in UTF-8".to_owned());
    }
    Ok((!text.is_empty()).then(|| text.to_owned()))
}
