//! `cargo xtask bindings`: writes `rdma-core-sys/src/generated` from the system's headers.
//!
//! It runs the `bindgen` program, so that no build of ours needs libclang.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

const INSTALL: &str = "on Debian: apt-get install bindgen libibverbs-dev librdmacm-dev";
const BANNER: &str =
    "// Written by `cargo xtask bindings` from rdma-core's headers. Do not edit.\n\n";

/// For each library, the name of its table and the functions that we call.
const LIBRARIES: [(&str, &str); 3] = [
    (
        "Ibverbs",
        "ibv_(get|free)_device_list ibv_(open|close)_device ibv_query_(device|port|pkey) \
         _ibv_query_gid_ex ibv_(get|ack)_async_event ibv_(de)?alloc_pd ibv_(de)?reg_mr \
         ibv_(create|destroy)_(ah|comp_channel|cq|srq|qp) ibv_get_cq_event ibv_ack_cq_events \
         ibv_modify_qp ibv_qp_to_qp_ex",
    ),
    (
        "Rdmacm",
        "rdma_(create|destroy)_(event_channel|id) rdma_(get|ack)_cm_event rdma_bind_addr \
         rdma_listen rdma_resolve_(addr|route) rdma_(connect|accept|reject)",
    ),
    ("Mlx5", "mlx5dv_is_supported mlx5dv_create_qp mlx5dv_qp_ex_from_ibv_qp_ex"),
];

/// Types that no function above leads to: those of the inline verbs, and sets of flags.
const TYPES: &str = "verbs_context ibv_(access|send)_flags ibv_qp_(init_)?attr_mask ibv_gid_type \
    ibv_device_cap_flags ibv_qp_create_send_ops_flags ibv_create_cq_(wc|attr)_flags \
    ibv_cq_init_attr_mask ib_uverbs_query_port_flags mlx5dv_qp_init_attr_mask";
const CONSTANTS: &str = "IBV_LINK_LAYER_.*";

/// Types whose insides we never touch.
const OPAQUE: &str = "ibv_(dm|wq|xrcd|flow|counter|rwq|ops_wr|values|sa_path|rx_hash).* \
    ibv_(alloc_dm|modify_cq|qp_open|qp_rate_limit)_attr ibv_(srq_init|device)_attr_ex \
    ibv_query_device_ex_input ibv_wc_tm_info _ibv_device_ops mlx5dv_(mkey|mr|sig|crypto).*";
/// The size of these differs between targets, so they come from `libc`.
const FROM_LIBC: &str = "_*pthread_.* __atomic_wide_counter.*";

/// Writes the types, and a table of functions for each library.
pub(crate) fn run() -> Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../rdma-core-sys");
    let mut types = bindgen(&root, "types,vars");
    for (_, functions) in LIBRARIES {
        repeat(&mut types, "--allowlist-function", functions);
    }
    repeat(&mut types, "--allowlist-type", TYPES);
    repeat(&mut types, "--allowlist-var", CONSTANTS);
    repeat(&mut types, "--opaque-type", OPAQUE);
    repeat(&mut types, "--blocklist-type", FROM_LIBC);
    let imports = "use libc::{pthread_cond_t, pthread_mutex_t};\n\n";
    write(&root, "types", &format!("{imports}{}", without_functions(&output(types)?)))?;

    for (table, functions) in LIBRARIES {
        let mut command = bindgen(&root, "functions");
        repeat(&mut command, "--allowlist-function", functions);
        write(&root, &table.to_lowercase(), &as_table(table, &output(command)?))?;
    }
    Ok(())
}

fn bindgen(root: &Path, what: &str) -> Command {
    let mut command = Command::new("bindgen");
    // The types that a function takes are followed only if functions are generated too.
    command.arg(root.join("bindings.h")).args(["--generate", &format!("functions,{what}")]);
    command.args(["--no-layout-tests", "--no-doc-comments", "--no-derive-debug"]);
    command.args(["--no-prepend-enum-name", "--size_t-is-usize", "--disable-header-comment"]);
    command.args(["--ctypes-prefix", "libc"]);
    command.current_dir(root).stderr(Stdio::inherit());
    command
}

fn repeat(command: &mut Command, option: &str, patterns: &str) {
    command.args(patterns.split_whitespace().flat_map(|pattern| [option, pattern]));
}

fn output(mut command: Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run bindgen; {INSTALL}"))?;
    ensure!(output.status.success(), "bindgen failed; {INSTALL}");
    Ok(String::from_utf8(output.stdout)?.replace("::std::option::", ""))
}

/// Drops the `extern` blocks, which would have the linker look for the libraries.
fn without_functions(source: &str) -> String {
    let mut inside = false;
    let lines = source.split_inclusive('\n').filter(|line| {
        let skip = inside || opens_block(line);
        inside = skip && *line != "}\n";
        !skip
    });
    lines.collect()
}

/// Hands the declarations in `extern` blocks to the macro that looks them up at run time.
fn as_table(table: &str, source: &str) -> String {
    let lines = source.trim_start().split_inclusive('\n');
    let declarations: String = lines.filter(|line| !opens_block(line) && *line != "}\n").collect();
    format!("use super::types::*;\n\ncrate::load::table! {{\n    {table}:\n{declarations}}}\n")
}

fn opens_block(line: &str) -> bool {
    line.ends_with("extern \"C\" {\n")
}

fn write(root: &Path, module: &str, source: &str) -> Result<()> {
    let file = root.join(format!("src/generated/{module}.rs"));
    fs::write(&file, format!("{BANNER}{source}"))
        .with_context(|| format!("cannot write {}", file.display()))?;
    let status = Command::new("rustfmt").args(["--edition", "2024"]).arg(&file).status();
    ensure!(status.context("cannot run rustfmt")?.success(), "rustfmt failed on {module}.rs");
    Ok(())
}
