//! Names, files, and which source wins.

use super::*;
use crate::Context;

const CLEAN: &str = "UCX_TLS=sm,tcp\nUCX_RNDV_THRESH=intra:8K\nUCX_USAGE_LOG=/tmp/it's#1\n";

#[test]
fn a_file_means_the_same_however_it_was_written() {
    let clean = gathered(CLEAN, &[]).unwrap().values;
    assert_eq!(clean.usage_log.as_deref(), Some("/tmp/it's#1"));
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(unit).collect::<Vec<u8>>()
    };
    let texts = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{}", CLEAN.trim_end()),
        CLEAN.replace('=', "=\"").replace('\n', "\"\n"),
        CLEAN.replace('=', "=“").replace('\n', "”\n"),
        CLEAN.replace('=', "\t=\u{a0} ").replace("UCX", "  ucx").replace(',', " , "),
        CLEAN.replace('=', ": "),
        CLEAN.replace("UCX", "export UCX"),
        CLEAN.replace('\n', " # it's a \"comment\n\n; UCX_TLS=self\n#UCX_TLS=self\n"),
        CLEAN.replace("sm,tcp", "'sm,tcp'# a comment"),
        CLEAN.replace('\n', " ; a comment\n[a section]\n"),
        format!("UCX_TLS=replaced\n{CLEAN}"),
    ];
    let latin1 = [b"# caf\xe9\n", CLEAN.as_bytes()].concat();
    let encoded = [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), latin1];
    for text in texts.into_iter().chain(encoded.map(|bytes| file::decode(&bytes))) {
        let settings = gathered(&text, &[]).unwrap();
        assert_eq!((&settings.values, notes(&settings)), (&clean, vec![]), "{text:?}");
    }
}

#[test]
fn a_section_for_one_kind_of_machine_is_skipped() {
    let file = "[Big]\nCPU model=Grace\nUCX_TLS=rc\nUCX_DISTANCE_BW=auto\n[Any]\nUCX_IB_SL=2\n";
    let settings = gathered(file, &[]).unwrap();
    assert!(settings.values.transports.is_all() && settings.values.rdma.service_level == Some(2));
    let notes = notes(&settings);
    assert!(
        matches!(&notes[..], [(false, text)] if text.starts_with("UCX_TLS (ucx.conf:3) is skipped"))
    );
}

#[test]
fn what_is_wrong_in_a_file_has_its_line() {
    let error = gathered("\r\n\r\nUCX_LINGER=soon\r\n", &[]).unwrap_err().to_string();
    assert!(error.starts_with("UCX_LINGER=\"soon\" (ucx.conf:3): expected a time"), "{error}");
    for (line, problem) in [
        ("UCX_TLS tcp", "expected NAME=value"),
        ("[open", "expected NAME=value"),
        ("TLS=tcp", "there is no setting \"TLS\" (did you mean \"UCX_TLS\"?)"),
        ("UCX_NOTHING_LIKE_IT=1", "there is no setting \"UCX_NOTHING_LIKE_IT\"; the choices"),
    ] {
        let notes = notes(&gathered(&format!("\n{line}"), &[]).unwrap());
        let start = format!("ucx.conf:2: {problem}");
        assert!(matches!(&notes[..], [(true, text)] if text.starts_with(&start)), "{notes:?}");
    }
}

#[test]
fn a_misspelt_name_is_told_the_choices_and_the_nearest() {
    for (name, nearest) in [
        ("UCX_TSL", "UCX_TLS"),
        ("ucx_net_device", "UCX_NET_DEVICES"),
        ("UCX_RNDV_THRESHOLD", "UCX_RNDV_THRESH"),
        ("UCX_KEEPALIVE", "UCX_KEEPALIVE_INTERVAL"),
        ("UCX_IB_GID_IDX", "UCX_IB_GID_INDEX"),
        ("UCX_RC_MLX5_TIMEOUTT", "UCX_RC_MLX5_TIMEOUT"),
    ] {
        let hint =
            format!("{name:?} (did you mean {nearest:?}?); the choices are UCX_TLS, UCX_NET");
        let notes = notes(&gathered("", &[(name, "1")]).unwrap());
        assert!(matches!(&notes[..], [(true, text)] if text.contains(&hint)), "{notes:?}");
        let error = Context::builder().set(name, 1).build().unwrap_err();
        assert!(matches!(error, SetupError::Name { .. }) && error.to_string().contains(&hint));
    }
}

#[test]
fn what_only_c_ucx_or_other_software_has_is_noted_once_and_is_no_mistake() {
    for (name, ending) in [
        ("UCX_RNDV_SCHEME", "has no effect in this library"),
        ("UCX_MEMTYPE_CACHE", "has no effect in this library"),
        ("UCX_DC_MLX5_NUM_DCI", "has no effect in this library"),
        ("UCX_CUDA_IPC_CACHE", "has no effect in this library"),
        ("UCX_RC_MLX5_SL", "has no effect in this library; use UCX_IB_SL"),
    ] {
        let mut settings = gathered(&format!("{name}=1\n{name}=2"), &[(name, "3")]).unwrap();
        assert_eq!(notes(&settings), [(false, format!("{name} (environment) {ending}"))]);
        settings.set(name, "4").unwrap();
        assert_eq!((settings.notes().len(), settings.values), (1, Settings::default().values));
    }
    let others = ["UCX_DIR", "UCX_HOME", "UCX_ROOT", "UCX_VERSION", "UCX_LIB", "UCX_PY_LOG_LEVEL"];
    let settings = gathered("", &others.map(|name| (name, "x"))).unwrap();
    assert!(settings.notes().iter().map(Note::is_mistake).eq([false; 6]));
    assert_eq!(
        notes(&gathered("", &[("PATH", "x"), ("OMPI_UCX_TSL", "x"), ("é", "")]).unwrap()),
        []
    );
}

#[test]
fn the_builder_comes_before_the_environment_and_that_before_a_file() {
    let file = "UCX_LINGER=1\nUCX_SPIN=bad\nUCX_KEEPALIVE_INTERVAL=bad\nUCX_TLS=tcp";
    let environment = [("UCX_SPIN", "2"), ("UCX_KEEPALIVE_INTERVAL", "2"), ("UCX_TLS", "")];
    let builder = Context::builder().settings(gathered(file, &environment).unwrap());
    let context = builder.net_devices("lo").set("UCX_KEEPALIVE_INTERVAL", "soon").keepalive(None);
    let context = context.build().unwrap();
    for (name, value, origin) in [
        ("UCX_LINGER", "1", Origin::File("ucx.conf".into(), 1)),
        ("UCX_SPIN", "2", Origin::Environment),
        ("UCX_KEEPALIVE_INTERVAL", "inf", Origin::Program),
        ("UCX_TLS", "all", Origin::Default),
    ] {
        let found = setting(context.settings(), name);
        assert_eq!((found.value, found.origin), (value, &origin), "{name}");
    }
    let builder = Context::builder().keepalive(None).set("UCX_KEEPALIVE_INTERVAL", "soon");
    let error = builder.build().unwrap_err().to_string();
    assert!(error.starts_with("UCX_KEEPALIVE_INTERVAL=\"soon\" (program)"), "{error}");
}

#[test]
fn a_prefix_wins_and_then_the_usual_spelling() {
    let variables =
        [("MPI_UCX_TLS", "self"), ("UCX_TLS", "sm"), ("ucx_tls", "tcp"), ("OTHER_UCX_TLS", "rc")];
    for (prefix, skipped, expected) in [(Some("MPI"), 0, "self"), (None, 0, "sm"), (None, 2, "tcp")]
    {
        let mut draft = Draft::default();
        draft.add_environment(owned(&variables[skipped..]), prefix);
        assert_eq!(draft.get("UCX_TLS").unwrap().0, expected);
    }
}

#[test]
fn a_named_file_that_cannot_be_read_is_an_error() {
    let add = |path: &str| Draft::default().add_named_file(Path::new(path), None);
    add("/nonexistent/ucx.conf").unwrap();
    for (path, cause) in [("/", "directory"), ("/dev/zero", "1 MiB"), ("/proc/self/auxv", "UTF-8")]
    {
        let error = add(path).unwrap_err().to_string();
        assert!(error.contains(path) && error.contains(cause), "{error}");
    }
}

#[test]
fn a_refused_value_changes_nothing() {
    let mut settings = Settings::default();
    settings.set("UCX_IB_SL", "3").unwrap();
    settings.set("UCX_IB_SL", "16").unwrap_err();
    assert_eq!(setting(&settings, "UCX_IB_SL").value, "3");
}
