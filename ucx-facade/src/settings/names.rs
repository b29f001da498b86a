//! Classifying variable names: ours, C UCX's, or misspelt.

use std::sync::LazyLock;

use super::variables::VARIABLES;

/// The variables of UCX 1.22, and some of earlier versions. Each paragraph is a line of prefixes, and then
/// the endings that any of them may have. `*` is every ending.
const FOREIGN: &str = include_str!("foreign.txt");

static FAMILIES: LazyLock<Vec<(Vec<&str>, Vec<&str>)>> = LazyLock::new(|| {
    let words = |text: &'static str| text.split_whitespace().collect();
    let families = FOREIGN.split("\n\n").filter_map(|paragraph| paragraph.split_once('\n'));
    families.map(|(prefixes, endings)| (words(prefixes), words(endings))).collect()
});

/// What a variable's name turns out to be.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Ours(&'static str),
    /// One of [`VARIABLES_ONLY`].
    VariableOnly,
    /// Only C UCX has it. One of ours may do the same.
    Foreign(Option<&'static str>),
    /// Unknown to both. It holds the nearest known name, if one is close.
    Unknown(Option<String>),
}

/// What only the environment can give.
const VARIABLES_ONLY: [&str; 3] = ["UCX_CONFIG_DIR", "UCX_JOB_TIMEOUT", "UCX_JOB_TOKEN"];

pub(super) fn meaning(name: &str) -> Meaning {
    let name = name.trim().to_ascii_uppercase();
    // UCX had a cache for each memory domain before it had one for all.
    let renamed = name.strip_prefix("UCX_IB_RCACHE_").map(|rest| format!("UCX_RCACHE_{rest}"));
    let renamed = renamed.or(match &*name {
        "UCX_MAX_RNDV_LANES" => Some("UCX_MAX_RNDV_RAILS".into()),
        "UCX_RC_VERBS_MAX_NUM_EPS" | "UCX_RC_MLX5_MAX_NUM_EPS" => Some("UCX_RC_MAX_NUM_EPS".into()),
        _ => None,
    });
    if let Some(ours) = ours(renamed.as_ref().unwrap_or(&name)) {
        return Meaning::Ours(ours);
    }
    if VARIABLES_ONLY.contains(&&*name) {
        return Meaning::VariableOnly;
    }
    let mut families = FAMILIES.iter().flat_map(|(prefixes, endings)| {
        prefixes.iter().filter_map(|prefix| Some((name.strip_prefix(prefix)?, &endings[..])))
    });
    match families.find(|(ending, endings)| endings.contains(ending) || *endings == ["*"]) {
        // All our RDMA transports share their ports, and so the addressing.
        Some((ending, _)) => Meaning::Foreign(ours(&format!("UCX_IB_{ending}"))),
        None => Meaning::Unknown(nearest_setting(&name)),
    }
}

fn ours(name: &str) -> Option<&'static str> {
    VARIABLES.iter().map(|variable| variable.name).find(|known| *known == name)
}

fn nearest_setting(name: &str) -> Option<String> {
    let ending = name.strip_prefix("UCX_").unwrap_or(name);
    let ours = VARIABLES.iter().map(|variable| variable.name).chain(VARIABLES_ONLY);
    let ours = ours.map(|known| {
        let known = &known["UCX_".len()..];
        // `UCX_RNDV_THRESHOLD` or `UCX_KEEPALIVE`.
        let is_cut = ending.len().min(known.len()) >= 8
            && (ending.starts_with(known) || known.starts_with(ending));
        (distance(ending, known).or(is_cut.then_some(3)), "UCX_", known)
    });
    let foreign = FAMILIES.iter().flat_map(|(prefixes, endings)| {
        let fitting = prefixes.iter().filter_map(|p| Some((*p, name.strip_prefix(p)?)));
        fitting.flat_map(move |(prefix, ending)| {
            endings.iter().map(move |known| (distance(ending, known), prefix, *known))
        })
    });
    let near = ours.chain(foreign).filter(|candidate| candidate.0.is_some());
    near.min_by_key(|candidate| candidate.0).map(|(_, prefix, ending)| format!("{prefix}{ending}"))
}

/// How many letters differ, if so few that one name was meant for the other.
fn distance(name: &str, known: &str) -> Option<usize> {
    let most = if known.len() <= 5 { 1 } else { 2 };
    let may_be_near = name.len().abs_diff(known.len()) <= most;
    may_be_near.then(|| strsim::osa_distance(name, known)).filter(|&distance| distance <= most)
}

pub(super) fn no_such_setting(name: &str, nearest: Option<&str>) -> String {
    let choices: Vec<&str> = VARIABLES.iter().map(|variable| variable.name).collect();
    no_such("setting", name, nearest, &choices)
}

/// The one of `choices` that `name` is closest to, if any is close.
pub(crate) fn nearest<'a>(name: &str, choices: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let near = choices.iter().filter(|choice| name.len().abs_diff(choice.len()) <= 2);
    let near = near.map(|choice| (strsim::osa_distance(&name, &choice.to_lowercase()), *choice));
    near.filter(|(distance, choice)| *distance <= 2 && *distance < choice.len())
        .min_by_key(|candidate| candidate.0)
        .map(|candidate| candidate.1)
}

/// Says that `name` is not one of `choices`, and which of them it is close to.
pub(crate) fn unknown(what: &str, name: &str, choices: &[&str]) -> String {
    no_such(what, name, nearest(name, choices), choices)
}

pub(crate) fn no_such(what: &str, name: &str, nearest: Option<&str>, choices: &[&str]) -> String {
    let hint = nearest.map(|choice| format!(" (did you mean {choice:?}?)")).unwrap_or_default();
    let choices = if choices.is_empty() { "none".to_owned() } else { choices.join(", ") };
    format!("there is no {what} {name:?}{hint}; the choices are {choices}")
}
