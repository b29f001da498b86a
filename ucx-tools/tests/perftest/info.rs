//! `ucx-info`, and through it where a process finds its settings.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::Tool;

/// A home, a `UCX_CONFIG_DIR` and a working folder, all empty.
struct Site(PathBuf);

impl Site {
    fn new(name: &str) -> Self {
        let name = format!("ucx-info-{name}-{}", std::process::id());
        let root = std::env::temp_dir().join(name);
        ["home", "config", "work"].iter().for_each(|it| fs::create_dir_all(root.join(it)).unwrap());
        Self(root.canonicalize().unwrap())
    }

    fn write(&self, folder: &str, text: &str) -> String {
        let path = self.0.join(folder).join("ucx.conf");
        fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    fn start(&self, args: &str, variables: &[(&str, &str)]) -> Tool {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ucx-info"));
        command.args(args.split_whitespace()).current_dir(self.0.join("work")).env_clear();
        command.env("HOME", self.0.join("home")).env("UCX_CONFIG_DIR", self.0.join("config"));
        command.env("UCX_NET_DEVICES", "lo").envs(variables.iter().copied());
        Tool(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn json(&self, args: &str, variables: &[(&str, &str)]) -> Value {
        self.start(&format!("{args} --json"), variables).succeeds().parse().unwrap()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

#[test]
fn each_flag_shows_its_part() {
    let site = Site::new("flags");
    let version = format!("# UCX in Rust {}\n", env!("CARGO_PKG_VERSION"));
    let parts =
        [&*version, "# Transports\n", "\nUCX_NET_DEVICES=lo  # environment\n", "# Form: time."];
    for (args, expected, keys) in [
        ("-v", [true, false, false, false], "errors notes version"),
        ("-d", [false, true, false, false], "devices errors lanes notes transports"),
        ("-c", [false, false, true, false], "errors notes settings"),
        ("-vf", [true, false, true, true], "errors notes settings version"),
        ("", [true, true, true, false], "devices errors lanes notes settings transports version"),
    ] {
        let text = site.start(args, &[]).succeeds();
        assert_eq!(parts.map(|part| text.contains(part)), expected, "{args}: {text}");
        let json = site.json(args, &[]);
        assert!(json.as_object().unwrap().keys().eq(keys.split(' ')), "{args}: {json}");
        assert_eq!(json["settings"]["UCX_TLS"]["help"].is_string(), expected[3]);
    }
}

#[test]
fn each_missing_transport_has_its_reason_and_fix() {
    let site = Site::new("devices");
    let variables = [("UCX_TLS", "SM, TCP, rc"), ("SYSFS_PATH", "/nonexistent")];
    let text = site.start("-d", &variables).succeeds();
    for line in [
        "#   tcp   available on lo\n",
        "#   self  missing: UCX_TLS leaves it out\n",
        "#   rc    missing: the kernel has no RDMA support loaded; load the card's driver",
        "  interface, used\n",
    ] {
        assert!(text.contains(line), "{line:?} is not in: {text}");
    }
    let json = site.json("-d", &variables);
    let transports = &json["transports"];
    assert_eq!(transports["tcp"], json!({"available": true, "devices": ["lo"], "fallback": null}));
    assert_eq!(transports["ud"], json!({"available": false, "reason": "UCX_TLS leaves it out"}));
    assert_eq!(json["devices"]["lo"], json!({"rdma": false, "used": true, "reason": null}));
}

#[test]
fn a_bad_setting_fails_whatever_is_shown() {
    let site = Site::new("bad");
    for (name, value, cause) in [
        ("UCX_TLS", "shmm", "(did you mean \"shm\"?); the choices are self, shm, tcp"),
        ("UCX_TSL", "tcp", "(did you mean \"UCX_TLS\"?); the choices are UCX_TLS, UCX_NET_DEVICES"),
        ("UCX_NET_DEVICES", "tcp", "is a transport, and belongs in UCX_TLS"),
        ("UCX_RNDV_THRESH", "8Q", "expected a size"),
        ("UCX_LOG_FILE", "missing/log", "missing/log cannot be written"),
    ] {
        site.start("-v", &[(name, value)]).fails_with(cause);
        let (code, output, errors) = site.start("--json", &[(name, value)]).end();
        assert_eq!((code, errors.lines().count()), (Some(1), 1), "{errors}");
        assert!(output.parse::<Value>().unwrap()["errors"][0].as_str().unwrap().contains(cause));
    }
    let harmless = [("UCX_RNDV_SCHEME", "am"), ("UCX_TLS", "cuda,sm"), ("UCX_HOME", "/opt")];
    assert_eq!(site.json("-c", &harmless)["notes"].as_array().unwrap().len(), 3);
}

#[test]
fn files_are_found_and_nearer_ones_win() {
    let site = Site::new("files");
    let names = ["UCX_LINGER", "UCX_SPIN", "UCX_IB_SL"];
    let paths = [("home", 0), ("config", 1)].map(|(folder, first)| {
        let lines: String =
            names[first..].iter().map(|name| format!("{name}={first}\r\n")).collect();
        site.write(folder, &format!("\u{feff}[{folder}]\r\n{lines}"))
    });
    let settings = &site.json("-c", &[("UCX_IB_SL", "2")])["settings"];
    let origins = paths.iter().map(|path| format!("{path}:2")).chain(["environment".to_owned()]);
    for (value, (name, origin)) in names.into_iter().zip(origins).enumerate() {
        let setting = &settings[name];
        assert_eq!(
            (&setting["value"], &setting["origin"]),
            (&json!(value.to_string()), &json!(origin))
        );
    }
}

#[test]
fn a_file_in_the_working_folder_is_read_only_if_ucx_config_dir_names_it() {
    let site = Site::new("working");
    let path = site.write("work", "UCX_LOG_FILE=redirected\n");
    let log = site.0.join("work/redirected");
    for variables in [&[][..], &[("HOME", "")], &[("HOME", ".")], &[("UCX_CONFIG_DIR", "")]] {
        let json = site.json("-c", variables);
        assert_eq!(json["settings"]["UCX_LOG_FILE"]["origin"], "default", "{variables:?}");
        assert!(!log.exists(), "{variables:?}");
        let note = json["notes"][0].as_str().unwrap();
        assert!(note.starts_with(&format!("{path} is not read: only libucp")), "{note}");
    }
    assert_eq!(site.json("-c", &[("UCX_CONFIG_DIR", ".")])["notes"], json!([]));
    assert!(log.exists());
}

#[test]
fn what_it_prints_is_a_file_that_means_the_same() {
    let site = Site::new("again");
    let variables =
        [("UCX_TLS", "^ tcp, dc"), ("UCX_USAGE_LOG", "a #1"), ("UCX_RNDV_THRESH", "intra:1k")];
    let values = |json: Value| -> Vec<Value> {
        json["settings"].as_object().unwrap().values().map(|it| it["value"].clone()).collect()
    };
    let before = values(site.json("-c", &variables));
    site.write("config", &site.start("-vdf", &variables).succeeds());
    assert_eq!(values(site.json("-c", &[])), before);
}

#[test]
fn the_log_has_the_level_and_the_file_that_are_set() {
    let site = Site::new("log");
    let note = "UCX_RNDV_SCHEME (environment) has no effect";
    let run = |level, file| {
        let variables =
            [("UCX_RNDV_SCHEME", "am"), ("UCX_LOG_LEVEL", level), ("UCX_LOG_FILE", file)];
        let tool = site.start("-v", &variables);
        (tool.0.id(), tool.end().2)
    };
    assert_eq!(run("warn", "").1, "");
    assert!(run("INFO", "").1.contains(note));

    let (pid, errors) = run("diag", "%h.%p.log");
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let log = fs::read_to_string(site.0.join(format!("work/{}.{pid}.log", host.trim()))).unwrap();
    assert!(errors.is_empty() && log.contains(note), "{errors}{log}");
}

/// `ucx-perftest` has no subscriber, like most programs.
#[test]
fn a_program_with_no_log_still_warns_of_a_misspelt_name() {
    let site = Site::new("warns");
    for (warn, expected) in [("y", 1), ("n", 0)] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ucx-perftest"));
        command.args("-l -t tag_bw -n 10".split(' ')).current_dir(&site.0).env_clear();
        command.envs([
            ("UCX_NET_DEVICES", "lo"),
            ("UCX_TSL", "tcp"),
            ("UCX_WARN_UNUSED_ENV_VARS", warn),
        ]);
        let output = command.output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{errors}");
        assert_eq!(errors.matches("did you mean \"UCX_TLS\"").count(), expected, "{errors}");
    }
}
