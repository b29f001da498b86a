use super::*;

#[test]
fn only_an_executable_built_as_a_test_is_a_test_binary() {
    let packages = [Package {
        name: "tools".into(),
        manifest_path: "/src/Cargo.toml".into(),
        dependencies: Vec::new(),
        targets: Vec::new(),
    }];
    let parse = |test: bool, executable: &str| {
        let message = format!(
            r#"{{"manifest_path": "/src/Cargo.toml", "target": {{"name": "info"}},
                "profile": {{"test": {test}}}, "executable": {executable}}}"#
        );
        test_binary(&message, &packages)
    };
    let binary = parse(true, r#""/info-1f""#).unwrap();
    assert_eq!((&*binary.package, &*binary.target), ("tools", "info"));
    assert_eq!((binary.folder, binary.executable), ("/src".into(), "/info-1f".into()));
    assert!(parse(false, r#""/info""#).is_none());
    assert!(parse(true, "null").is_none());
}
