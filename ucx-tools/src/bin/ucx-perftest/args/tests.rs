use clap::Parser;

use super::Args;
use crate::plan::Plan;

fn plan(flags: &str) -> Result<Plan, String> {
    let args = Args::try_parse_from(["ucx-perftest"].into_iter().chain(flags.split(' ')))
        .map_err(|error| error.to_string())?;
    args.refuse_what_is_missing().and_then(|()| args.plan()).map_err(|error| error.to_string())
}

#[test]
fn a_plan_crosses_the_control_socket_whole() {
    let plan =
        plan("-t tag_bw -s 16,1K:3 -i 2K -D iov,iov -T 2 -M multi -E sleep -m host").unwrap();
    assert_eq!((plan.size, plan.to_string().parse::<Plan>().unwrap()), (3088, plan));
}

#[test]
fn what_only_ucx_has_is_named() {
    for (flags, words) in
        [("-U", "UCX's flag -U"), ("-x rc", "UCX's flag -x"), ("-m cuda", "only host memory")]
    {
        assert!(plan(&format!("-t tag_lat {flags}")).unwrap_err().contains(words), "{flags}");
    }
}
