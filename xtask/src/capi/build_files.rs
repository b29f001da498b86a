//! What pkg-config and CMake read, under the names that UCX has for them.

use std::path::Path;

const CMAKE_CONFIG: &str = r#"get_filename_component(ucx_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(UCX_LIBRARIES "${ucx_prefix}/lib")
set(UCX_INCLUDE_DIRS "${ucx_prefix}/include")
foreach(ucx_name ucp ucs uct)
  if(NOT TARGET ucx::${ucx_name})
    add_library(ucx::${ucx_name} SHARED IMPORTED)
    set_target_properties(ucx::${ucx_name} PROPERTIES
      IMPORTED_LOCATION "${UCX_LIBRARIES}/lib${ucx_name}.so" INTERFACE_INCLUDE_DIRECTORIES "${UCX_INCLUDE_DIRS}")
  endif()
endforeach()
# libucp has some of the functions that UCX has in libucs.
set_target_properties(ucx::ucs PROPERTIES INTERFACE_LINK_LIBRARIES ucx::ucp)
"#;

const CMAKE_VERSION: &str = r#"set(PACKAGE_VERSION 1.22.0)
if(NOT PACKAGE_FIND_VERSION VERSION_GREATER PACKAGE_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_FIND_VERSION VERSION_EQUAL PACKAGE_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"#;

/// Each file's path within `lib`, and its text.
pub(super) fn all(prefix: &Path) -> Vec<(String, String)> {
    let package = |(name, libraries)| {
        let text = format!(
            "prefix={}\nlibdir=${{prefix}}/lib\nincludedir=${{prefix}}/include\n\n\
             Name: {name}\nDescription: The C interface of UCX, implemented in Rust\nVersion: 1.22.0\n\
             Cflags: -I${{includedir}}\nLibs: -L${{libdir}} {libraries}\n",
            prefix.display()
        );
        (format!("pkgconfig/{name}.pc"), text)
    };
    let packages = [
        ("ucx", "-lucp -luct -lucs"),
        ("ucx-ucs", "-lucs -lucp"),
        ("ucx-uct", "-luct -lucs -lucp"),
    ]
    .map(package);
    let cmake = [("ucx-config", CMAKE_CONFIG), ("ucx-config-version", CMAKE_VERSION)];
    packages
        .into_iter()
        .chain(cmake.map(|(name, text)| (format!("cmake/ucx/{name}.cmake"), text.to_owned())))
        .collect()
}
