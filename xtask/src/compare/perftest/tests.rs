use super::parse;

const HEADER: &str =
    "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr";

#[test]
fn the_last_row_counts_whatever_surrounds_it() {
    let rows = "5,1,1,1,1,1,1,1\n1000,0.030,0.031,0.029,250.00,262.30,32768000,34379541";
    let output = format!("+---+\n| Test: a, b |\n{HEADER}\n{rows}\n[17.2] UCX WARN x, y\n");
    assert_eq!(parse(&output, 8).unwrap(), 34_379_541.0);
}

#[test]
fn a_slow_rate_comes_from_the_bandwidth_of_a_padded_row() {
    let output = format!("{HEADER}\n  48,1,1,1,5792.00,5792.00,90,90\n");
    assert_eq!(parse(&output, 64 << 20).unwrap(), 90.5);
}

#[test]
fn output_without_a_measurement_is_an_error() {
    let error = |output: &str| parse(output, 8).unwrap_err().to_string();
    assert!(error("UCX ERROR").contains("no CSV header"));
    assert!(error(HEADER).contains("no CSV row"));
    assert!(error(&format!("{HEADER}\n10,0.03")).contains("overall_mr"));
    assert!(error(&format!("{HEADER}\n10,0.03,0,0,inf,inf,inf,inf")).contains("no measurement"));
}
