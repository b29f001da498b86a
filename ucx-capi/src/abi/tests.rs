use std::io::Write;
use std::process::{Command, Stdio};

/// What our definitions say, as assertions in C.
#[derive(Default)]
pub(super) struct Claims(Vec<String>);

impl Claims {
    pub(super) fn constant(&mut self, name: &str, value: i128) {
        self.0.push(format!("{name} == {value}"));
    }

    pub(super) fn structure<T>(&mut self, name: &str) {
        self.0.push(format!("sizeof({name}) == {}", size_of::<T>()));
        self.0.push(format!("_Alignof({name}) == {}", align_of::<T>()));
    }

    pub(super) fn field<T>(&mut self, (name, field): (&str, &str), offset: usize) {
        self.0.push(format!("offsetof({name}, {field}) == {offset}"));
        self.0.push(format!("sizeof((({name} *)0)->{field}) == {}", size_of::<T>()));
    }

    fn compile(&self, prefix: &str) -> Result<(), String> {
        let mut compiler = Command::new("cc");
        compiler.args(["-fsyntax-only", "-xc", "-", &format!("-I{prefix}/include")]);
        let mut compiler = compiler.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut source = compiler.stdin.take().unwrap();
        writeln!(source, "#include <ucp/api/ucp.h>\n#include <ucm/api/ucm.h>").unwrap();
        for claim in &self.0 {
            writeln!(source, "_Static_assert({claim}, \"{claim}\");").unwrap();
        }
        drop(source);
        let output = compiler.wait_with_output().unwrap();
        if output.status.success() {
            Ok(())
        } else {
            Err(String::from_utf8(output.stderr).unwrap())
        }
    }
}

#[test]
#[ignore = "needs a C compiler, and UCX's headers under UCX_DIR"]
fn every_size_offset_and_constant_is_that_of_the_real_headers_and_of_ours() {
    use super::{context, endpoint, memory, request, status, worker};

    let mut claims = Claims::default();
    let parts = [
        context::claim,
        endpoint::claim,
        memory::claim,
        request::claim,
        status::claim,
        worker::claim,
    ];
    parts.iter().for_each(|claim| claim(&mut claims));
    let real = std::env::var("UCX_DIR").expect("UCX_DIR names an installation of UCX 1.22");
    for prefix in [&real, env!("CARGO_MANIFEST_DIR")] {
        claims.compile(prefix).unwrap_or_else(|errors| panic!("{errors}"));
    }

    claims.structure::<u8>("ucp_params_t");
    assert!(claims.compile(&real).unwrap_err().contains("sizeof(ucp_params_t) == 1"));
}
