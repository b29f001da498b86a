use super::*;

#[test]
fn bash_runs_the_same_command() {
    let awkward = "it's \"$HOME\" `a`\n\\ *";
    let mut command = Command::new("sh");
    command.args(["-c", r#"printf '%s|' "$PWD" "$NAME" "$@""#, "sh", awkward, ""]);
    command.current_dir("/proc").env("NAME", awkward);
    let output = Command::new("bash").args(["-c", &script(&command).unwrap()]).output();
    let output = String::from_utf8(output.unwrap().stdout).unwrap();
    assert_eq!(output, format!("/proc|{awkward}|{awkward}||"));
}
