//! Opening the libraries.

use std::error::Error;
use std::sync::OnceLock;

use libloading::Library;

use crate::{Ibverbs, Mlx5, Rdmacm};

/// Turns the declarations of C functions into a struct of pointers to them.
macro_rules! table {
    ($table:ident: $(pub fn $name:ident($($arg:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)*) => {
        /// The functions of one library.
        #[derive(Debug)]
        #[non_exhaustive]
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($arg: $type),*) $(-> $result)?,)*
        }

        impl $table {
            pub(crate) fn find(library: &libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: each type is the one in the function's header.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name))?,)* }) }
            }
        }
    };
}
pub(crate) use table;

/// Why a library cannot be used, and which package has it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Absent(String);

impl Absent {
    /// The same text as `Display` gives.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// libibverbs.
///
/// # Errors
/// If the library, or a function that it must have, is missing.
pub fn ibverbs() -> Result<&'static Ibverbs, &'static Absent> {
    static TABLE: OnceLock<Result<Ibverbs, Absent>> = OnceLock::new();
    let packages = "libibverbs1 and ibverbs-providers (Debian) or libibverbs (Fedora)";
    TABLE.get_or_init(|| open("libibverbs.so.1", packages, Ibverbs::find)).as_ref()
}

/// Has libibverbs keep registered pages from children, unless the kernel copies them at a `fork`. It must be called
/// before anything is registered, and returns an error number.
pub fn protect_fork() -> libc::c_int {
    const UNNEEDED: libc::c_int = 2;
    // SAFETY: the initialisers only fill in their own tables, and both functions have this type. The first is there
    // from version 35 on.
    unsafe {
        let Ok(library) = Library::new("libibverbs.so.1") else { return libc::ENOENT };
        let call = |name: &str| {
            library
                .get::<unsafe extern "C" fn() -> libc::c_int>(name)
                .ok()
                .map(|function| function())
        };
        if call("ibv_is_fork_initialized") == Some(UNNEEDED) {
            0
        } else {
            call("ibv_fork_init").unwrap_or(libc::ENOSYS)
        }
    }
}

/// librdmacm.
///
/// # Errors
/// If the library, or a function that it must have, is missing.
pub fn rdmacm() -> Result<&'static Rdmacm, &'static Absent> {
    static TABLE: OnceLock<Result<Rdmacm, Absent>> = OnceLock::new();
    let packages = "librdmacm1 (Debian) or librdmacm (Fedora)";
    TABLE.get_or_init(|| open("librdmacm.so.1", packages, Rdmacm::find)).as_ref()
}

/// libmlx5.
///
/// # Errors
/// If the library, or a function that it must have, is missing.
pub fn mlx5() -> Result<&'static Mlx5, &'static Absent> {
    static TABLE: OnceLock<Result<Mlx5, Absent>> = OnceLock::new();
    let packages = "ibverbs-providers (Debian) or libibverbs (Fedora)";
    TABLE.get_or_init(|| open("libmlx5.so.1", packages, Mlx5::find)).as_ref()
}

fn open<T>(
    file: &str,
    packages: &str,
    find: fn(&Library) -> Result<T, libloading::Error>,
) -> Result<T, Absent> {
    let absent = |problem: &str, error: libloading::Error| {
        // The loader's own words are in the source.
        let why = error.source().map_or_else(|| error.to_string(), ToString::to_string);
        Absent(format!("{file} {problem} ({why}); install {packages}, version 32 or later"))
    };
    // SAFETY: the initialisers of these libraries only fill in their own tables.
    let library =
        unsafe { Library::new(file) }.map_err(|error| absent("cannot be opened", error))?;
    let table = find(&library).map_err(|error| absent("lacks a function", error));
    // The table points into it. And a provider that has registered with libibverbs cannot be unloaded.
    std::mem::forget(library);
    table
}

#[cfg(test)]
mod tests;
