use super::*;

const HOST: &str = "pid 7 connected\npid 7 connected\npid 7 sent 0 received 0 transports none\n\
                    pid 7 sent 30 received 20 transports self,tcp,shm\n";

fn error(processes: usize, bytes: u64, logs: &[&str]) -> String {
    let transport = Transport { setting: "all", carriers: &["shm", "tcp"] };
    let logs: Vec<String> = logs.iter().map(|log| log.to_string()).collect();
    let outcome = Expected::new(processes, bytes, transport).check(&logs);
    outcome.err().map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn the_workers_of_a_process_count_once_and_its_id_again_on_another_host() {
    assert_eq!(error(2, 100, &[HOST, HOST]), "");
    assert!(error(2, 100, &[&HOST.repeat(2)]).starts_with("1 processes connected"));
}

#[test]
fn each_shortfall_is_named() {
    assert!(error(2, 0, &[HOST, "pid 8 connected\n"]).starts_with("1 processes destroyed"));
    assert!(error(1, 51, &[HOST]).starts_with("the library moved 50 bytes of 51"));
    assert!(error(1, 50, &[&HOST.replace(",shm", "")]).starts_with("it used [\"tcp\"]"));
    assert!(error(1, 50, &[&HOST.replace("self", "ud")]).starts_with("it used"));
    assert!(error(1, 50, &[&HOST.replace("30", "many")]).starts_with("cannot understand"));
}
