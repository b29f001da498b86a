use super::*;

const MAPS: &[u8] = b"\
1000-3000 rw-p 00000000 00:00 0                          [heap]
3000-4000 r--p 00000000 00:00 0 
4000-5000 rw-p 00000000 fe:01 77                         /data/\xff name
5000-6000 rw-s 00000000 00:01 0                          /SYSV00000000 (deleted)
6000-7000 rw-p 00000000 00:00 0 
8000-9000 rw-p 00000000 00:00 0 
";

#[test]
fn the_text_yields_whole_mappings_that_are_private_anonymous_and_gapless() {
    let extent = |start, end| by_text(MAPS, Span::between(start, end).unwrap()).unwrap();
    assert_eq!(extent(0x1800, 0x1801), Span::between(0x1000, 0x3000));
    assert_eq!(extent(0x2fff, 0x3001), Span::between(0x1000, 0x4000));
    assert_eq!(extent(0x8000, 0x9000), Span::between(0x8000, 0x9000));
    let refused =
        [(0xfff, 0x1001), (0x3000, 0x4001), (0x5000, 0x5001), (0x6000, 0x8001), (0x8000, 0x9001)];
    for (start, end) in refused {
        assert_eq!(extent(start, end), None, "{start:#x}..{end:#x}");
    }
}

#[test]
fn text_in_another_format_is_an_error() {
    let error = by_text(&b"1000 rw-p\n"[..], Span::new(0x1000, 1).unwrap()).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::InvalidData);
}

#[test]
fn the_query_and_the_text_agree_about_this_process() {
    let (heap, stack) = (vec![1u8; 100], [1u8; 100]);
    let cases = [
        (Span::of(&heap), true),
        (Span::of(&stack), true),
        (Span::of(MAPS), false),
        (Span::new(1, 1), false),
    ];
    for (span, expected) in cases {
        let span = span.unwrap();
        let text = by_text(BufReader::new(File::open("/proc/self/maps").unwrap()), span);
        assert_eq!(text.unwrap().is_some(), expected, "{span}");
        assert_eq!(private_anonymous(span).unwrap().is_some(), expected, "{span}");
    }
}
