use super::*;
use crate::scratch::Scratch;

#[test]
fn the_means_and_the_chart_cover_the_rounds_of_one_placement() {
    let round =
        |probe, ours| Round { probes: [probe; 2], ours, default: 1e6, tuned: 2e6, mark: Some(3e6) };
    let results = [
        (cases()[0], vec![round(70.0, 8e6), round(300.0, 1e6)]),
        (cases()[1], vec![round(70.0, 2e6)]),
    ];
    let points = summaries(&results, Placement::Shared);
    let [default, tuned] = geometric_means(&points).unwrap();
    assert!((default - 4.0).abs() < 1e-9 && (tuned - 2.0).abs() < 1e-9);
    assert_eq!(summaries(&results, Placement::Separate).len(), 1);

    let folder = Scratch::new(&std::env::temp_dir()).unwrap();
    chart::draw(&folder.path().join("chart.svg"), "shm", &points).unwrap();
    let chart = std::fs::read_to_string(folder.path().join("chart.svg")).unwrap();
    assert!(
        ["tag_lat", "UCX, tuned", "No library", "16 B"].iter().all(|text| chart.contains(text))
    );
}
