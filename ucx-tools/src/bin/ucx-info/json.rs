//! The report for programs.

use serde_json::{Value, json};
use ucx_facade::{PlannedLane, Setting};

use crate::{Host, Report, VERSION};

pub(crate) fn render(report: &Report) -> String {
    let notes: Vec<String> = report.notes.iter().map(ToString::to_string).collect();
    let mut object = json!({ "notes": notes, "errors": report.errors });
    if report.version {
        object["version"] = VERSION.into();
    }
    if let Some(host) = &report.host {
        object["transports"] = transports(host);
        object["devices"] = devices(host);
        object["lanes"] = host.lanes.iter().map(lane).collect();
    }
    if let Some(settings) = &report.settings {
        object["settings"] =
            settings.iter().map(|it| (it.name, setting(it, report.help))).collect();
    }
    format!("{object:#}\n")
}

fn transports(host: &Host) -> Value {
    let present = host.present.iter().map(|it| {
        (
            it.transport,
            json!({ "available": true, "devices": it.devices, "fallback": it.fallback() }),
        )
    });
    let absent = host.absent.iter();
    let absent = absent.map(|it| {
        (it.transport, json!({ "available": false, "reason": it.cause.reason().to_string() }))
    });
    present.chain(absent).collect()
}

fn devices(host: &Host) -> Value {
    let devices = host.devices.iter().map(|device| {
        let (used, reason) =
            (device.unused.is_none(), device.unused.map(|why| why.reason().to_string()));
        (&device.name, json!({ "rdma": device.is_rdma, "used": used, "reason": reason }))
    });
    devices.collect()
}

fn lane(
    PlannedLane { transport, device, bandwidth, usage, share, why, .. }: &PlannedLane,
) -> Value {
    let usage = format!("{usage:?}").to_lowercase();
    json!({ "transport": transport, "device": device, "bandwidth": bandwidth, "use": usage, "share": share, "reason": why })
}

fn setting(Setting { value, origin, default, syntax, help, .. }: Setting<'_>, full: bool) -> Value {
    let mut object = json!({ "value": value, "origin": origin.to_string(), "default": default });
    if full {
        (object["syntax"], object["help"]) = (syntax.into(), help.into());
    }
    object
}
