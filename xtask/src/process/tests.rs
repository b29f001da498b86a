use super::*;

#[test]
fn a_late_process_ends_with_its_descendants_and_shows_its_output() {
    let mut command = Command::new("sh");
    command.args(["-c", "setsid sleep 100 & echo $!; wait"]);
    let process = Process::start(&mut command).unwrap().within(Duration::from_secs(1));
    let error = process.finish().unwrap_err().to_string();
    let grandchild: u32 = error.split_once("more than 1s:").unwrap().1.trim().parse().unwrap();
    // A zombie has no command line either.
    assert!(fs::read(format!("/proc/{grandchild}/cmdline")).unwrap_or_default().is_empty());
}
