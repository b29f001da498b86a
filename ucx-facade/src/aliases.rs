//! The names that job scripts have for transports.

use crate::settings::list::List;

/// Our transports, each with its other names.
pub(crate) const TRANSPORTS: [(&str, &[&str]); 6] = [
    ("self", &[]),
    ("shm", &["sm", "mm"]),
    ("tcp", &[]),
    ("rc", &["ib", "rc_v", "rc_verbs", "rc_x", "rc_mlx5"]),
    ("ud", &["ib", "ud_v", "ud_verbs", "ud_x", "ud_mlx5"]),
    ("dc", &["dc_x", "dc_mlx5"]),
];
/// Names for single mechanisms of C UCX's shared memory. Listing one asks for ours, but leaving one
/// out does not leave ours out: that takes both of the first two.
const SHM_PARTS: [&str; 5] = ["posix", "sysv", "cma", "knem", "xpmem"];
/// The first words of the names of C UCX's transports for GPUs, and for networks that we do not have.
const FOREIGN: [&str; 9] = ["cuda", "gdr", "rocm", "ze", "gaudi", "srd", "gga", "ugni", "cm"];
/// The same, where the first word is ours. The last two only set connections up.
const FOREIGN_WHOLE: [&str; 3] = ["rc_gda", "rdmacm", "sockcm"];

/// Whether the list asks for our transport. DC has not run on hardware, so only if it is named.
pub(crate) fn allows(list: &List, ours: &str) -> bool {
    let names_it = |name: &str| means(name, ours, !list.excludes);
    match ours {
        "dc" => !list.excludes && list.names.iter().any(|name| names_it(name)),
        "shm"
            if list.excludes
                && SHM_PARTS[..2].iter().all(|part| {
                    list.names
                        .iter()
                        .any(|name| name.trim_start_matches('\\').eq_ignore_ascii_case(part))
                }) =>
        {
            false
        }
        _ => list.allows(names_it),
    }
}

/// Whether `name` in a list means the transport `ours`. A backslash in front turns C UCX's aliases off.
pub(crate) fn means(name: &str, ours: &str, parts_count: bool) -> bool {
    let name = name.strip_prefix('\\').unwrap_or(name);
    let among = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    let mut aliases = TRANSPORTS.iter().filter(|(transport, _)| *transport == ours);
    among(&[ours])
        || aliases.any(|(_, names)| among(names))
        || ours == "shm" && parts_count && among(&SHM_PARTS)
}

/// Whether it is a name for any of our transports, built in or not.
pub(crate) fn is_ours(name: &str) -> bool {
    TRANSPORTS.iter().any(|(ours, _)| means(name, ours, true))
}

/// Whether it means something to C UCX alone. With `:aux`, a transport only sets others up.
pub(crate) fn is_foreign(name: &str) -> bool {
    let name = name.strip_prefix('\\').unwrap_or(name).to_ascii_lowercase();
    let family = name.split(['_', ':']).next().unwrap_or_default();
    FOREIGN.contains(&family)
        || FOREIGN_WHOLE.contains(&&*name)
        || name.strip_suffix(":aux").is_some_and(is_ours)
}

/// Every name for one of ours, the main ones first, and the usual ones for GPUs.
pub(crate) fn spellings() -> impl Iterator<Item = &'static str> {
    let aliases = TRANSPORTS.iter().flat_map(|(_, names)| names.iter().copied());
    TRANSPORTS.iter().map(|(name, _)| *name).chain(aliases).chain(SHM_PARTS).chain(["cuda", "rocm"])
}
