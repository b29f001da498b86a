use super::*;
use crate::Context;

fn transports_of(list: &str) -> Result<Vec<String>, String> {
    let context = Context::builder().transports(list).net_devices("lo").build();
    let worker = context.map_err(|error| error.to_string())?.worker().unwrap();
    Ok(worker.address().transports().map(str::to_owned).collect())
}

#[test]
fn transport_lists_mean_what_they_do_in_job_scripts() {
    for (list, expected) in [
        ("", "self shm tcp"),
        ("ALL", "self shm tcp"),
        (" \"SM, TCP\"\r\n", "shm tcp"),
        ("posix,cma,self", "self shm"),
        ("^tcp", "self shm"),
        ("^ sm,self", "tcp"),
        ("^cma", "self shm tcp"),
        ("rc,cuda_copy,sm", "shm"),
    ] {
        assert_eq!(transports_of(list).unwrap().join(" "), expected, "{list:?}");
    }
}

#[test]
fn a_bad_list_is_told_the_choices_and_the_nearest() {
    let error = transports_of("shmm").unwrap_err();
    assert!(
        error.starts_with("UCX_TLS=\"shmm\"") && error.contains("did you mean \"shm\""),
        "{error}"
    );
    assert!(transports_of("rc").unwrap_err().contains("self, shm, tcp"));
    assert!(transports_of("^all").unwrap_err().contains("no transport"));

    let error =
        Context::builder().transports("tcp").net_devices("l0").build().unwrap_err().to_string();
    assert!(
        error.starts_with("UCX_NET_DEVICES=") && error.contains("did you mean \"lo\""),
        "{error}"
    );
}

#[test]
fn an_rdma_device_leaves_tcp_without_one() {
    let context = Context::builder().transports("all").net_devices("mlx5_0:1").build().unwrap();
    assert!(context.worker().unwrap().address().transports().eq(["self", "shm"]));
}

#[test]
fn numbers_and_connection_managers() {
    assert_eq!(
        ["3", "0X7fFf", "Auto"].map(|text| number(text, 0x7fff)),
        [Some(3), Some(0x7fff), None].map(Ok)
    );
    assert!(["16", "-1", "0x", "three"].iter().all(|text| number(text, 15).is_err()));
    assert_eq!(
        ["RDMACM, tcp", "tcp,rdmacm", "*"].map(prefers_rdmacm),
        [true, false, false].map(Ok)
    );
    assert!(prefers_rdmacm("rdma").unwrap_err().contains("did you mean \"rdmacm\""));
    let error = Context::builder().ib_service_level(16).build().unwrap_err().to_string();
    assert!(error.starts_with("UCX_IB_SL=\"16\""), "{error}");
}

#[test]
fn times_and_ports() {
    assert_eq!(time("20"), Ok(Some(Duration::from_secs(20))));
    assert_eq!(time("1.5 M"), Ok(Some(Duration::from_secs(90))));
    assert_eq!(time("500ms"), Ok(Some(Duration::from_millis(500))));
    assert_eq!(time("Inf"), Ok(None));
    assert!(["-1s", "nan", "5 parsecs", "1e99h", "é"].iter().all(|text| time(text).is_err()));
    assert_eq!(ports("5000 - 5100"), Ok(5000..=5100));
    assert_eq!(ports("0"), Ok(0..=0));
    assert!(["9-1", "70000", "a-b", "1-"].iter().all(|text| ports(text).is_err()));
}

#[test]
fn a_variable_is_checked_and_set_by_name() {
    use crate::Variable;

    for variable in Variable::ALL {
        variable.check(variable.default_value()).unwrap();
    }
    let named = |name| Variable::ALL.iter().find(|variable| variable.name() == name).unwrap();
    assert!(named("UCX_IB_SL").check("16").is_err());
    let builder = Context::builder().keepalive(None).set(named("UCX_KEEPALIVE_INTERVAL"), "soon");
    assert!(
        builder.build().unwrap_err().to_string().starts_with("UCX_KEEPALIVE_INTERVAL=\"soon\"")
    );

    let builder = Context::builder().set(named("UCX_TLS"), "self,tcp").net_devices("lo");
    let context = builder.build().unwrap();
    let present = context.transports().iter().map(|p| (p.transport, p.devices.join(",")));
    assert_eq!(present.collect::<Vec<_>>(), [("self", String::new()), ("tcp", "lo".into())]);
}
