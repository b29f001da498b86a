use super::*;

#[test]
fn an_answer_needs_our_header_and_a_whole_record() {
    let mut data = answer(&[7; 64]);
    assert_eq!(read_answer(&data[..71]), Err(STRANGER));
    data.resize(136, 0);
    assert_eq!(read_answer(&data), Ok([7; 64]));
    data[7] += 1;
    assert_eq!(read_answer(&data), Err(OTHER_VERSION));
    assert_eq!(read_answer(&[0; 136]), Err(STRANGER));
    assert_eq!(read_answer(&[]), Err(STRANGER));
}

#[test]
fn a_refusal_tells_who_refused() {
    assert_eq!(read_refusal(1, &[0; 136]), NOBODY);
    assert_eq!(read_refusal(2, &[0; 136]), REFUSED);
    assert_eq!(read_refusal(2, &HEADER), REFUSED);
    assert_eq!(read_refusal(2, b"ucx-rcm\x02"), OTHER_VERSION);
    assert_eq!(read_refusal(2, b"go away"), STRANGER);
}
