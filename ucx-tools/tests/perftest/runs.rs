//! Runs that succeed.

use crate::Tool;

const TESTS: [&str; 4] = ["tag_lat", "tag_bw", "tag_sync_lat", "tag_sync_bw"];
const CSV_HEADER: &str =
    "iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr";

/// The one row of a run under `-v -f`.
fn csv(tool: Tool) -> Vec<f64> {
    let output = tool.succeeds();
    let [CSV_HEADER, row] = output.lines().collect::<Vec<_>>()[..] else { panic!("{output}") };
    row.split(',').map(|cell| cell.parse().unwrap()).collect()
}

#[test]
fn every_test_passes_its_check_in_every_mode() {
    for (transport, mode) in [("shm", "--local"), ("tcp", "--local"), ("all", "-l")] {
        let groups = [
            (&TESTS[..], &["0", "13", "20K", "300001"][..]),
            (&["ucp_am_lat", "ucp_am_bw", "ucp_put_bw", "ucp_get"], &["0", "13", "300001"]),
            (&["ucp_put_lat", "stream_lat", "stream_bw"], &["1", "300001"]),
            (&["ucp_add", "ucp_fadd", "ucp_swap", "ucp_cswap"], &["4", "8"]),
        ];
        for (test, sizes) in
            groups.iter().flat_map(|(tests, sizes)| tests.iter().map(move |test| (test, sizes)))
        {
            for size in *sizes {
                let args = format!("{mode} -t {test} -s {size} -n 40 --check -v -f");
                assert_eq!(csv(Tool::start(transport, &args))[0], 40.0, "{transport} {args}");
            }
        }
    }
}

#[test]
fn iovs_threads_and_sleeping_pass_their_check() {
    let flags = [
        "-s 16,0,4K:70 -D iov,iov --check",
        "-s 100:9 -i 128 -D contig,iov",
        "-T 2 --check",
        "-M multi -E sleep -m host --check",
    ];
    for (transport, mode) in [("shm", "--local"), ("tcp", "--local"), ("all", "-l")] {
        for (test, flags) in ["tag_lat", "ucp_am_bw", "stream_bw", "ucp_get"]
            .iter()
            .flat_map(|test| flags.map(|flags| (test, flags)))
        {
            let args = format!("{mode} -t {test} {flags} -n 40 -v -f");
            assert_eq!(csv(Tool::start(transport, &args))[0], 40.0, "{transport} {args}");
        }
    }
}

#[test]
fn the_columns_agree_with_each_other() {
    for test in TESTS {
        let row = csv(Tool::start("shm", &format!("--local -t {test} -s 1M -n 20 -O 3 -v -f")));
        let [_, median, _, micros, _, mib, _, rate] = row[..] else { panic!("{row:?}") };
        assert!(median > 0.0 && median <= micros * 20.0, "{row:?}");
        assert!((1e6 / micros - rate).abs() <= 1.0 + rate / 100.0, "{row:?}");
        assert!((mib - rate).abs() <= 1.0, "{row:?}");
    }
}

#[test]
fn a_server_takes_the_test_from_its_client() {
    let (server, port) = Tool::server("tcp");
    let client = Tool::start("all", &format!("127.0.0.1 -p {port} -t tag_bw -s 2K -O 5 -n 77"));
    let results = client.succeeds();
    let last: Vec<&str> = results.lines().last().unwrap().split_whitespace().collect();
    assert_eq!((&last[..2], last.len()), (&["Final:", "77"][..], 9));
    let description = server.succeeds();
    for part in ["tag match bandwidth", "Transport:    tcp", "size: 2048", "size:  5"] {
        assert!(description.contains(part), "{description}");
    }
}

#[test]
fn library_buffers_carry_every_kind_of_operation() {
    for transport in ["shm", "tcp"] {
        for test in ["tag_lat", "tag_bw", "ucp_am_bw", "stream_bw", "ucp_put_bw", "ucp_get"] {
            let args = format!("--local -t {test} -s 300001 -n 20 --library-buffers -v -f");
            assert_eq!(csv(Tool::start(transport, &args))[0], 20.0, "{transport} {args}");
        }
    }
}

#[test]
fn library_buffers_are_shared_memory_on_both_sides() {
    const SIZE: usize = 37 << 20;
    // A side maps its peer's buffer too, but may not write to that.
    let has_shared_buffer = |tool: &Tool| {
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", tool.0.id())).unwrap();
        maps.lines().filter_map(|line| line.split_once(" rw-s ")).any(|(range, _)| {
            let (start, end) = range.split_once('-').unwrap();
            let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).unwrap());
            (SIZE..SIZE + (4 << 20)).contains(&(end - start))
        })
    };
    for (flag, shared) in [("", false), ("--library-buffers", true)] {
        let (server, port) = Tool::server("shm");
        let args = format!("127.0.0.1 -p {port} -t tag_bw -s {SIZE} -n 0 {flag}");
        let mut client = Tool::start("shm", &args);
        assert_eq!(client.line_with("Buffers:").contains("library"), shared);
        assert_eq!([&server, &client].map(has_shared_buffer), [shared; 2], "{args}");
    }
}

#[test]
fn a_long_run_prints_as_it_goes() {
    let line = Tool::start("all", "-l -t tag_lat -n 0").line_with("[thread 0]");
    assert_eq!(line.split_whitespace().count(), 10, "{line}");
}

#[test]
fn the_sweep_covers_all_sizes_even_on_one_cpu() {
    let cpu = rustix::thread::sched_getcpu();
    let output = Tool::start("all", &format!("--local -n 2 -c {cpu}")).succeeds();
    for part in ["over shm", &format!("sharing CPU {cpu}"), " 8 B ", " 64 KiB ", " 64 MiB "] {
        assert!(output.contains(part), "{output}");
    }
}
