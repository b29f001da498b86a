use crate::{Builder, Context, Settings};

fn builder(transports: &str, devices: &str) -> Builder {
    Context::builder().settings(Settings::default()).transports(transports).net_devices(devices)
}

fn transports_of(list: &str) -> Result<Vec<String>, String> {
    let context = builder(list, "lo").build();
    let worker = context.map_err(|error| error.to_string())?.worker().unwrap();
    Ok(worker.address().transports().map(str::to_owned).collect())
}

fn notes(context: &Context) -> Vec<String> {
    assert!(context.settings().notes().iter().all(|note| !note.is_mistake()));
    context.settings().notes().iter().map(ToString::to_string).collect()
}

#[test]
fn transport_lists_mean_what_they_do_in_job_scripts() {
    for (list, expected) in [
        ("", "self shm tcp"),
        ("ALL", "self shm tcp"),
        ("all,cuda", "self shm tcp"),
        ("SM, TCP", "shm tcp"),
        (" \"SM, TCP\"\r\n", "shm tcp"),
        ("'sm', 'tcp',", "shm tcp"),
        ("posix,cma,self", "self shm"),
        ("\\posix", "shm"),
        ("^posix,tcp,ib", "self shm"),
        ("^posix,sysv,tcp,ib", "self"),
        ("^tcp", "self shm"),
        ("^ sm,self", "tcp"),
        ("^sm,^self", "tcp"),
        ("^cma", "self shm tcp"),
        ("^cuda_ipc,gdr_copy", "self shm tcp"),
        ("rc,cuda_copy,sm", "shm"),
        ("rc_x,dc_x,ud_v,ib,ud:aux,rocm_ipc,tcp", "tcp"),
    ] {
        assert_eq!(transports_of(list).unwrap().join(" "), expected, "{list:?}");
    }
}

#[test]
fn a_bad_list_is_told_the_choices_and_the_nearest() {
    let choices = "the choices are self, shm, tcp, rc, ud, dc";
    for (list, nearest) in [("shmm", "shm"), ("tcp,rc_verb", "rc_verbs"), ("^TPC", "tcp")] {
        let error = transports_of(list).unwrap_err();
        assert!(error.starts_with(&format!("UCX_TLS={list:?}")), "{error}");
        assert!(error.ends_with(&format!("(did you mean {nearest:?}?); {choices}")), "{error}");
    }
    assert!(transports_of("rc").unwrap_err().contains("self, shm, tcp"));
    assert!(transports_of("cuda").unwrap_err().contains("no transport"));
    assert!(transports_of("all,shmm").unwrap_err().contains("did you mean"));
    assert!(transports_of("^all").unwrap_err().contains("no transport"));
    assert!(transports_of("sm,^tcp").unwrap_err().contains("^ leaves out all"));

    let error = builder("tcp", "l0").build().unwrap_err().to_string();
    assert!(
        error.starts_with("UCX_NET_DEVICES=") && error.contains("did you mean \"lo\""),
        "{error}"
    );
}

#[test]
fn a_transport_given_as_a_device_and_the_reverse_are_told_where_they_belong() {
    for devices in ["tcp", "lo,SM", "^rc_x"] {
        let error = builder("all", devices).build().unwrap_err().to_string();
        let (problem, choices) = error.split_once("the choices are").expect(&error);
        assert!(problem.contains("is a transport, and belongs in UCX_TLS"), "{error}");
        assert!(choices.split([' ', ',']).any(|choice| choice == "lo"), "{error}");
    }
    for list in ["lo", "sm,mlx5_0:1"] {
        assert!(transports_of(list).unwrap_err().ends_with("devices belong in UCX_NET_DEVICES"));
    }
}

#[test]
fn an_rdma_device_leaves_tcp_without_one() {
    let context = builder("all", "mlx5_0:1").build().unwrap();
    assert!(context.worker().unwrap().address().transports().eq(["self", "shm"]));
    let tcp = context.absent_transports().iter().find(|absence| absence.transport == "tcp");
    assert_eq!(tcp.unwrap().cause, super::NO_INTERFACE);
}

#[test]
fn names_that_get_nothing_are_noted() {
    let context = builder("sm,cuda_copy,tcp", "lo,eth4711").build().unwrap();
    let [device, transport] = &notes(&context)[..] else { panic!("{:?}", notes(&context)) };
    assert!(device.starts_with("UCX_NET_DEVICES: there is no device \"eth4711\""), "{device}");
    assert!(transport.starts_with("UCX_TLS: cuda_copy has no effect"), "{transport}");
    assert!(notes(&builder("^cuda", "lo").build().unwrap()).is_empty());
}

#[test]
fn every_transport_and_device_is_used_or_says_why_not() {
    let context = builder("self,tcp", "LO").build().unwrap();
    let present = context.transports().iter().map(|p| (p.transport, p.devices.join(",")));
    assert_eq!(present.collect::<Vec<_>>(), [("self", String::new()), ("tcp", "lo".into())]);
    let absent = context.absent_transports().iter().map(|a| (a.transport, a.cause));
    assert!(absent.eq(["shm", "rc", "ud", "dc"].map(|name| (name, super::NOT_LISTED))));
    let used = context.devices().into_iter().filter(|device| device.unused.is_none());
    assert!(used.map(|device| device.name).eq(["lo"]));

    let devices = builder("sm", "lo").build().unwrap().devices();
    let why = devices.iter().find(|device| device.name == "lo").unwrap().unused.unwrap();
    assert!(why.to_string().contains("no transport for it"), "{why}");
}
