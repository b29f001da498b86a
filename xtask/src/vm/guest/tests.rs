use super::Event::{Exit, Gone, Line};
use super::read_events;

#[test]
fn a_script_ends_whether_or_not_its_last_line_did() {
    let mut events = Vec::new();
    let output = b"exit 1\n\n\x1eexit 0\n\xffcut\x1eexit 137\n";
    read_events(&output[..], |event| events.push(event));
    let line = |text: &str| Line(text.to_owned());
    let expected = [line("exit 1"), line(""), Exit(0), line("\u{fffd}cut"), Exit(137), Gone];
    assert_eq!(events, expected);
}
