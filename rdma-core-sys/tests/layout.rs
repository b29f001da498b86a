//! Has a C compiler compare the bindings with the system's headers.
//!
//! The generated source names what to compare, so nothing can be left out. A Rust program is made from
//! it that prints a C assertion for each constant, size and offset.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

const TYPES: &str = include_str!("../src/generated/types.rs");

/// Later headers add to the ends of these. Only the libraries allocate them, or they fill in a prefix.
const GROWING: [&str; 8] = [
    "ibv_cq_ex",
    "ibv_cq_init_attr_ex",
    "ibv_port_attr",
    "ibv_qp_ex",
    "ibv_qp_init_attr_ex",
    "mlx5dv_qp_ex",
    "mlx5dv_qp_init_attr",
    "rdma_cm_event",
];

/// The name and type of each field of a struct or union.
fn fields(name: &str) -> Vec<(&'static str, &'static str)> {
    let starts = [format!("pub struct {name} {{"), format!("pub union {name} {{")];
    let body = TYPES.lines().skip_while(|line| !starts.iter().any(|start| start == line)).skip(1);
    let body = body.take_while(|&line| line != "}");
    let fields = body.filter_map(|line| line.strip_prefix("    pub ")?.split_once(':'));
    fields.map(|(field, of)| (field, of.trim().trim_end_matches(','))).collect()
}

/// The Rust and C paths of all fields under `name`, through the types that have no name in C.
fn paths(name: &str, rust: &str, c: &str, found: &mut Vec<(String, String)>) {
    for (field, of) in fields(name) {
        let anonymous = field.starts_with("__bindgen_anon");
        if of.contains("__bindgen_ty") {
            let c = if anonymous { c.to_owned() } else { format!("{c}{field}.") };
            paths(of, &format!("{rust}{field}."), &c, found);
        } else if !["_bindgen_opaque_blob", "_address"].contains(&field) {
            // A keyword of Rust has gained an underscore.
            let in_c = field.trim_end_matches('_');
            found.push((format!("{rust}{field}"), format!("{c}{in_c}")));
        }
    }
}

/// Pairs of a C expression with a comparison, and the Rust expression for its right side.
fn comparisons() -> Vec<(String, String)> {
    let mut all = Vec::new();
    for line in TYPES.lines() {
        let ["pub", keyword, name, ..] = line.split([' ', ':']).collect::<Vec<_>>()[..] else {
            continue;
        };
        if keyword == "const" {
            all.push((format!("{name} =="), name.to_owned()));
        }
        if !["struct", "union"].contains(&keyword) || name.contains("__bindgen") {
            continue;
        }
        let mut found = Vec::new();
        paths(name, "", "", &mut found);
        let size = format!("sizeof({keyword} {name})");
        // This one grows at its front, so its fields are found from its end.
        let from_end = name == "verbs_context";
        if !found.is_empty() {
            let relation = if from_end || GROWING.contains(&name) { ">=" } else { "==" };
            all.push((format!("{size} {relation}"), format!("size_of::<{name}>()")));
        }
        for (rust, c) in found {
            let (ours, theirs) =
                (format!("offset_of!({name}, {rust})"), format!("offsetof({keyword} {name}, {c})"));
            all.push(match from_end {
                true => (format!("{size} - {theirs} =="), format!("size_of::<{name}>() - {ours}")),
                false => (format!("{theirs} =="), ours),
            });
            let field_size = format!("size(|all: &{name}| unsafe {{ &all.{rust} }})");
            all.push((format!("sizeof((({keyword} {name} *)0)->{c}) =="), field_size));
        }
    }
    all
}

/// A program that prints the assertions. It has its own `libc`, with the sizes of the real one.
fn printer(comparisons: &[(String, String)]) -> String {
    let mut source = String::from("#![allow(warnings)]\nmod libc {\npub use std::ffi::*;\n");
    let locks = [
        (
            "pthread_mutex_t",
            size_of::<libc::pthread_mutex_t>(),
            align_of::<libc::pthread_mutex_t>(),
        ),
        ("pthread_cond_t", size_of::<libc::pthread_cond_t>(), align_of::<libc::pthread_cond_t>()),
    ];
    for (name, size, align) in locks {
        let attributes = format!("#[derive(Clone, Copy)] #[repr(C, align({align}))]");
        writeln!(source, "{attributes} pub struct {name}([u8; {size}]);").unwrap();
    }
    writeln!(source, "}}\n{TYPES}\nuse std::mem::offset_of;").unwrap();
    source += "fn size<T, F>(_: fn(&T) -> &F) -> usize { size_of::<F>() }\nfn main() {\n";
    for (c, rust) in comparisons {
        writeln!(source, r#"println!("_Static_assert({c} {{}}, \"{c}\");", {rust});"#).unwrap();
    }
    source + "}\n"
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs a C compiler and the headers of libibverbs-dev and librdmacm-dev"]
fn constants_sizes_and_offsets_are_those_of_the_headers() {
    let comparisons = comparisons();
    for expected in ["IBV_QP_STATE ==", "offsetof(struct ibv_send_wr, wr.atomic.swap) =="] {
        assert!(comparisons.iter().any(|(c, _)| c == expected), "{expected} is not compared");
    }
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("rdma-core-layout");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("print.rs"), printer(&comparisons)).unwrap();
    let tool = |variable, default: &str| {
        let mut command = Command::new(env::var_os(variable).unwrap_or_else(|| default.into()));
        command.current_dir(&folder);
        command
    };
    run(tool("RUSTC", "rustc").args(["--edition", "2024", "print.rs"]));
    let assertions = run(&mut Command::new(folder.join("print")));
    assert_eq!(assertions.lines().count(), comparisons.len());

    let header = concat!(env!("CARGO_MANIFEST_DIR"), "/bindings.h");
    let program = format!("#include <stddef.h>\n#include \"{header}\"\n{assertions}");
    fs::write(folder.join("check.c"), program).unwrap();
    run(tool("CC", "cc").args(["-c", "check.c"]));
}
