//! Makes the library what programs that were linked to UCX's expect.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libucp.so.0");
    // MPI unloads its components, but our threads and thread-local destructors live on.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
