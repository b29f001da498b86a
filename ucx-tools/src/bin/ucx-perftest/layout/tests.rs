use super::{Layout, Sizes};

#[test]
fn sizes_take_binary_suffixes_lists_and_counts() {
    let sizes = ["0", "8", "64K", "1m", "5GiB", "16,48", "1K:16,1"]
        .map(|text| text.parse::<Sizes>().unwrap().total());
    assert_eq!(sizes, [0, 8, 64 << 10, 1 << 20, 5 << 30, 64, 16_385]);
}

#[test]
fn bad_sizes_say_what_is_wrong() {
    let error = |text: &str| text.parse::<Sizes>().unwrap_err().to_string();
    for text in ["", "K", "1.5M", "8X", "-1", "８", "8,", "8:0", "8:x"] {
        assert!(error(text).contains("such as"), "{text}");
    }
    assert!(error("99999999999999G").contains("less than 8192G"));
}

#[test]
fn a_stride_spreads_only_an_iov() {
    let layout = |stride| Layout::new("4:2,1".parse().unwrap(), stride, "iov".parse().unwrap());
    assert_eq!(layout(0).unwrap().pieces(true), [0..4, 4..8, 8..9]);
    assert_eq!(layout(10).unwrap().pieces(true), [0..4, 10..14, 20..21]);
    assert_eq!(layout(10).unwrap().pieces(false).pop(), Some(0..9));
    assert!(layout(3).is_err());
}
