//! Lists of transports and of devices.

use super::parse;

/// Names to use, or to leave out. Leaving out nothing is `all`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct List {
    pub(crate) excludes: bool,
    /// Whether `all` stood among the names, as in `all,dc`.
    pub(crate) has_all: bool,
    pub(crate) names: Vec<String>,
}

impl Default for List {
    fn default() -> Self {
        Self { excludes: true, has_all: false, names: Vec::new() }
    }
}

impl List {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let excludes = text.starts_with('^');
        if !excludes && text.contains('^') {
            return Err("^ leaves out all that a list names, so it must come first".to_owned());
        }
        let names = parse::items(text).map(|name| parse::unquoted(name.trim_start_matches('^')));
        let mut names: Vec<String> =
            names.filter(|name| !name.is_empty()).map(str::to_owned).collect();
        let has_all = names.extract_if(.., |name| name.eq_ignore_ascii_case("all")).count() > 0;
        Ok(match (excludes, has_all) {
            (true, true) => Self { excludes: false, has_all: false, names: Vec::new() },
            _ if names.is_empty() => Self::default(),
            _ => Self { excludes, has_all, names },
        })
    }

    pub(crate) fn is_all(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the list allows the thing that `names_it` recognises.
    pub(crate) fn allows(&self, names_it: impl Fn(&str) -> bool) -> bool {
        self.has_all || self.names.iter().any(|name| names_it(name)) != self.excludes
    }

    pub(crate) fn allows_device(&self, device: &str) -> bool {
        self.allows(|name| names_device(name, device))
    }
}

/// Whether `name` in a list means `device`. It may have a range, as in `mlx5_[0-3]:1`, and without
/// a port it means all ports of an HCA.
pub(crate) fn names_device(name: &str, device: &str) -> bool {
    let (name, device) = (name.to_ascii_lowercase(), device.to_ascii_lowercase());
    let hca = device.split_once(':').map_or(&*device, |(hca, _)| hca);
    [&*device, hca].iter().any(|device| name == *device || in_range(&name, device) == Some(true))
}

fn in_range(name: &str, device: &str) -> Option<bool> {
    let (prefix, rest) = name.split_once('[')?;
    let (range, suffix) = rest.split_once(']')?;
    let (first, last) = range.split_once('-')?;
    let number: u64 = device.strip_prefix(prefix)?.strip_suffix(suffix)?.parse().ok()?;
    Some((first.parse().ok()?..=last.parse().ok()?).contains(&number))
}
