use super::*;

#[test]
fn a_missing_library_is_named_with_the_reason_and_its_package() {
    let absent = open("libucx-absent.so.1", "its-package", Mlx5::find).unwrap_err().to_string();
    for part in ["libucx-absent.so.1 cannot be opened", "No such file", "install its-package"] {
        assert!(absent.contains(part), "{absent}");
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn a_missing_function_is_named() {
    let absent = open("libc.so.6", "its-package", Mlx5::find).unwrap_err().to_string();
    assert!(absent.contains("lacks a function") && absent.contains("mlx5dv_"), "{absent}");
}
