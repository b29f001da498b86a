//! One libFuzzer program for all targets. `FUZZ_TARGET` picks one.

#![no_main]
// It compiles parts of other crates, and uses only some of each.
#![allow(dead_code, unused_imports)]

#[path = "../../ucx-facade/tests/messages/forgery/mod.rs"]
mod forgery;
mod parsers;
mod settings;

// Private parsers, and what they need, under the names that they have in their own crates.
#[path = "../../uct-tcp/src/limits.rs"]
mod limits;
#[path = "../../uct-ib-verbs/src/cm/wire.rs"]
mod rdmacm;
#[path = "../../uct-tcp/src/session.rs"]
mod session;
#[path = "../../uct-tcp/src/wire/mod.rs"]
mod wire;

use std::env;
use std::sync::LazyLock;

static TARGET: LazyLock<String> =
    LazyLock::new(|| env::var("FUZZ_TARGET").expect("FUZZ_TARGET names a target"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    match TARGET.as_str() {
        "formats" => _ = forgery::formats(input),
        "parsers" => parsers::check(input),
        "settings" => settings::check(input),
        network => _ = forgery::traffic(network, input).expect("FUZZ_TARGET names no target"),
    }
});
