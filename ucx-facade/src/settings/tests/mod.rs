mod manual;
mod property;
mod sources;
mod values;

use super::*;

/// The settings from this file and environment alone.
fn gathered(file: &str, environment: &[(&str, &str)]) -> Result<Settings, SetupError> {
    let mut draft = Draft::default();
    draft.add_text(Path::new("ucx.conf"), file, None);
    draft.add_environment(owned(environment), None);
    draft.finish()
}

fn owned(variables: &[(&str, &str)]) -> impl Iterator<Item = (String, String)> {
    variables.iter().map(|&(name, value)| (name.to_owned(), value.to_owned()))
}

fn notes(settings: &Settings) -> Vec<(bool, String)> {
    settings.notes().iter().map(|note| (note.is_mistake(), note.to_string())).collect()
}

fn setting<'a>(settings: &'a Settings, name: &str) -> Setting<'a> {
    settings.iter().find(|setting| setting.name == name).unwrap()
}
