//! The forms of values.

use std::time::Duration;

use ucp_worker::Config;
use ucp_worker::Threshold::{Auto, Bytes};

use super::list::names_device;
use super::parse::*;
use super::*;

#[test]
fn sizes() {
    for (text, bytes) in [
        ("0", 0),
        ("8192", 8192),
        ("100b", 100),
        ("8k", 8192),
        ("8 KB", 8192),
        ("8KiB", 8192),
        ("1.5M", 3 << 19),
        ("2gb", 2 << 30),
        ("1e3", 1000),
        ("Inf", usize::MAX),
    ] {
        assert_eq!(size(text), Ok(bytes), "{text}");
    }
    for text in ["-2", "k", "8ib", "1.024", "1,024", "8 kilo", "nan", "1e99", "99999999T", "é"] {
        assert!(size(text).unwrap_err().starts_with("expected a size"), "{text}");
    }
    assert!(size("infinity").unwrap_err().ends_with("(did you mean \"inf\"?)"));
}

#[test]
fn thresholds_within_and_between_hosts() {
    for (text, expected) in [
        ("8k", [Bytes(8192); 2]),
        ("intra:auto,inter:auto", [Auto; 2]),
        ("Inter: 1 K", [Auto, Bytes(1024)]),
        ("intra:inf, 16", [Bytes(usize::MAX), Bytes(16)]),
        ("16,intra:auto", [Auto, Bytes(16)]),
    ] {
        assert_eq!(thresholds(text), Ok(expected), "{text}");
    }
    assert!(thresholds("intr:1").unwrap_err().ends_with("the choices are intra, inter"));
    assert!(thresholds("16,384").unwrap_err().contains("without commas"));
}

#[test]
fn numbers_and_connection_managers() {
    assert_eq!(
        ["3", "0X7fFf", "Auto"].map(|text| number::<u16>(text, 0x7fff)),
        [Some(3), Some(0x7fff), None].map(Ok)
    );
    assert!(["16", "-2", "0x", "three"].iter().all(|text| number::<u8>(text, 15).is_err()));
    assert_eq!(number::<u8>("-1", 15), Ok(None));
    assert_eq!(
        ["RDMACM, tcp", "tcp,rdmacm", "*"].map(prefers_rdmacm),
        [true, false, false].map(Ok)
    );
    assert!(prefers_rdmacm("rdma").unwrap_err().contains("did you mean \"rdmacm\""));
    let error = crate::Context::builder().ib_service_level(16).build().unwrap_err().to_string();
    assert!(error.starts_with("UCX_IB_SL=\"16\""), "{error}");
}

#[test]
fn times_and_ports() {
    assert_eq!(time("20"), Ok(Some(Duration::from_secs(20))));
    assert_eq!(time("1.5 M"), Ok(Some(Duration::from_secs(90))));
    assert_eq!(time("500ms"), Ok(Some(Duration::from_millis(500))));
    assert_eq!(time("20000000.00us"), Ok(Some(Duration::from_secs(20))));
    assert_eq!(time("Inf"), Ok(None));
    for text in ["-1s", "nan", "5 parsecs", "1e99h", "1,5s", "é"] {
        assert!(time(text).is_err(), "{text}");
    }
    assert_eq!(period("9ms"), Err("the minimum is 10ms".to_owned()));
    assert_eq!(ports("5000 - 5100"), Ok(5000..=5100));
    assert_eq!(ports("0"), Ok(0..=0));
    assert!(["9-1", "70000", "a-b", "1-"].iter().all(|text| ports(text).is_err()));
}

#[test]
fn a_bad_word_is_told_the_choices_and_the_nearest() {
    for (name, value, ending) in [
        (
            "UCX_LOG_LEVEL",
            "debgu",
            "\"debug\"?); the choices are fatal, error, warn, diag, info, debug, trace",
        ),
        ("UCX_RCACHE_ENABLE", "tyr", "\"try\"?); the choices are yes, no, try"),
        ("UCX_ZCOPY_THRESH", "atuo", "or inf or auto (did you mean \"auto\"?)"),
    ] {
        let error = gathered("", &[(name, value)]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{name}={value:?} (environment): ")), "{error}");
        assert!(error.ends_with(ending), "{error}");
    }
}

#[test]
fn a_device_is_named_alone_by_its_hca_or_in_a_range() {
    for name in ["mlx5_2:1", "MLX5_2:1", "mlx5_2", "mlx5_[0-3]:1", "mlx5_[2-2]", "mlx5_2:[1-2]"] {
        assert!(names_device(name, "mlx5_2:1"), "{name}");
    }
    for name in ["mlx5_2:2", "mlx5_", "mlx5_22:1", "mlx5_[3-9]:1", "mlx5_[0-3]:2", "mlx5_[0-"] {
        assert!(!names_device(name, "mlx5_2:1"), "{name}");
    }
}

#[test]
fn auto_and_an_empty_value_are_the_default_which_is_the_workers_own() {
    let defaults = Settings::default().values;
    for variable in VARIABLES.iter().filter(|variable| variable.syntax != variables::PATH) {
        for value in ["AUTO", "", "''", variable.default] {
            let mut values = gathered("", &[(variable.name, value)]).unwrap().values;
            values.log.is_asked_for = false;
            assert_eq!(values, defaults, "{}={value}", variable.name);
        }
    }
    let mut tuned = Config::default();
    let untuned = format!("{tuned:?}");
    defaults.tune(&mut tuned);
    assert_eq!(format!("{tuned:?}"), untuned);
}

#[test]
fn a_value_beyond_a_limit_is_noted() {
    let name = "UCX_IB_RX_QUEUE_LEN";
    assert_eq!(notes(&gathered("", &[(name, "4095")]).unwrap()), []);
    let notes = notes(&gathered("", &[(name, "8")]).unwrap());
    assert!(matches!(&notes[..], [(false, text)] if text.starts_with(name)), "{notes:?}");
}

#[test]
fn only_some_settings_ask_for_a_log() {
    let asks = |name, value| gathered("", &[(name, value)]).unwrap().values.log.is_asked_for;
    assert!(asks("UCX_LOG_LEVEL", "warn") && asks("UCX_LOG_FILE", "log"));
    assert!(asks("UCX_PROTO_INFO", "*tag*") && asks("UCX_DUMP_AFTER", "1m"));
    assert!(
        !asks("UCX_PROTO_INFO", "n") && !asks("UCX_DUMP_AFTER", "inf") && !asks("UCX_TSL", "sm")
    );
}
