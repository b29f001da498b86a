use super::*;
use crate::cargo::{Dependency, Target};

fn package(name: &str, dependencies: &[(&str, Option<&str>)]) -> Package {
    let dependency = |(name, kind): &(&str, Option<&str>)| Dependency {
        name: name.to_string(),
        kind: kind.map(String::from),
    };
    Package {
        name: name.into(),
        manifest_path: PathBuf::new(),
        dependencies: dependencies.iter().map(dependency).collect(),
        targets: Vec::new(),
    }
}

fn problems_of_worker(dependency: &str, kind: Option<&str>) -> Vec<String> {
    let worker = package("ucp-worker", &[(dependency, kind)]);
    forbidden_edges(&[worker, package("uct-shm", &[]), package("ucp-tag", &[])])
}

#[test]
fn a_forbidden_edge_is_caught() {
    for kind in [None, Some("build")] {
        let [problem] = &problems_of_worker("uct-shm", kind)[..] else { panic!("not one problem") };
        assert!(problem.starts_with("ucp-worker must not depend on uct-shm"), "{problem}");
    }
}

#[test]
fn allowed_foreign_and_dev_edges_pass() {
    for (name, kind) in [("ucp-tag", None), ("slab", None), ("uct-shm", Some("dev"))] {
        assert_eq!(problems_of_worker(name, kind), [""; 0]);
    }
}

#[test]
fn an_unknown_crate_is_caught() {
    assert!(forbidden_edges(&[package("ucp-new", &[])])[0].starts_with("ucp-new has no row"));
}

#[test]
fn a_library_needs_a_version_a_readme_and_an_example() {
    let mut library = package("a", &[]);
    let inherited = "[package]\nversion.workspace = true\n[dependencies.b]\nversion = \"1\"";
    assert_eq!(
        missing_parts(&library, inherited, false),
        ["a has no version of its own", "a has no README.md", "a has no example"]
    );
    library.targets.push(Target { kind: vec!["example".into()] });
    assert_eq!(missing_parts(&library, "[package]\nversion = \"0.1.0\"", true), [""; 0]);
}

#[test]
fn only_docs_and_tests_may_name_a_transport() {
    let allowed = "//! uct_shm\n    /// uct-shm\nmod tests {\n    use uct_shm::Shm;\n}\n";
    assert_eq!(transport_named(allowed, &["uct-shm"]), None);
    let source = format!("{allowed}use uct_shm::Shm;");
    assert_eq!(transport_named(&source, &["uct-shm"]), Some((6, "uct-shm")));
}
