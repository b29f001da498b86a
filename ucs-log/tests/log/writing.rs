//! Without a subscriber.

use std::fs::{self, File};
use std::{env, process};

use ucs_log::{LevelFilter, Output, REPORT_TARGET, debug, error, info, trace, warn};

use crate::{Events, alone};

/// Each line from its level on.
fn endings(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| Some(line.split_once("] UCX ")?.1)).collect()
}

#[test]
fn warnings_and_errors_go_to_standard_error_by_default() {
    let output = alone(|| {
        error!("{}", process::id());
        warn!("a \u{1b}[2Jpeer");
        info!("not this");
        assert!(!ucs_log::is_pending() && !ucs_log::has_subscriber());
    });
    let Some((_, errors)) = output else { return };
    let [first, " WARN a \\u{1b}[2Jpeer"] = endings(&errors)[..] else { panic!("{errors}") };
    let pid = first.strip_prefix("ERROR ").unwrap();
    let (time, rest) = errors[1..].split_once("] ").unwrap();
    assert!(time.parse::<f64>().unwrap() > 1e9);
    assert!(rest.starts_with(&format!("[{}:{pid}] UCX ", ucs_log::host_name())), "{errors}");
}

#[test]
fn reports_have_a_level_of_their_own() {
    let output = alone(|| {
        ucs_log::set_output(Output::Stdout).unwrap();
        ucs_log::set_levels(LevelFilter::OFF, LevelFilter::INFO);
        error!("no");
        info!(target: REPORT_TARGET, "a report");
        ucs_log::set_levels(LevelFilter::TRACE, LevelFilter::INFO);
        debug!(target: REPORT_TARGET, "no");
        trace!("a detail");
    });
    let Some((out, _)) = output else { return };
    assert_eq!(endings(&out), [" INFO a report", "TRACE a detail"]);
}

#[test]
fn a_new_file_replaces_the_old_one_and_leaks_no_descriptor() {
    alone(|| {
        let mut descriptors = Vec::new();
        let paths = ["a", "b"].map(|name| {
            let path = env::temp_dir().join(format!("ucs-log-{}-{name}", process::id()));
            ucs_log::set_output(Output::File(File::create(&path).unwrap())).unwrap();
            warn!("{name}");
            descriptors.push(fs::read_dir("/proc/self/fd").unwrap().count());
            path
        });
        for (path, expected) in paths.iter().zip([" WARN a", " WARN b"]) {
            let text = fs::read_to_string(path).unwrap();
            fs::remove_file(path).unwrap();
            assert_eq!(endings(&text), [expected]);
        }
        assert_eq!(descriptors[0], descriptors[1]);
    });
}

#[test]
fn a_subscriber_that_is_installed_later_takes_over() {
    let output = alone(|| {
        let log = |when| warn!("{when}");
        log("before");
        let events = Events::of_global(|_| ());
        log("after");
        ucs_log::deliver();
        assert_eq!(events.take_messages(), ["after"]);
    });
    let Some((_, errors)) = output else { return };
    assert_eq!(endings(&errors), [" WARN before"]);
}
