use super::size;

#[test]
fn sizes_take_binary_suffixes() {
    let sizes = ["0", "8", "64K", "1m", "5GiB"].map(|text| size(text).unwrap());
    assert_eq!(sizes, [0, 8, 64 << 10, 1 << 20, 5 << 30]);
}

#[test]
fn bad_sizes_say_what_is_wrong() {
    for text in ["", "K", "1.5M", "8X", "-1", "８"] {
        assert!(size(text).unwrap_err().contains("such as"), "{text}");
    }
    assert!(size("16,48").unwrap_err().contains("scatter-gather"));
    assert!(size("99999999999999G").unwrap_err().contains("address space"));
}
