//! The table in `docs/settings.md`.

use super::*;

const HEADING: &str = "| Variable | Form | Default | Meaning |\n|---|---|---|---|\n";

#[test]
fn the_manual_has_the_table_of_variables() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/settings.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once(HEADING).expect("the page has lost its table");
    let after = &rest[rest.find("\n\n").unwrap() + 1..];
    let row = |Setting { name, syntax, default, help, .. }| {
        let default = if default.is_empty() { "none".to_owned() } else { format!("`{default}`") };
        format!("| `{name}` | {syntax} | {default} | {help} |\n")
    };
    let rows: String = Settings::default().iter().map(row).collect();
    let due = format!("{before}{HEADING}{rows}{after}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, due).unwrap();
    }
    assert!(page == due, "docs/settings.md is stale; run this test with UPDATE_DOCS=1");
}
