//! The report for people. All but what was set are comments, so that it can serve as a `ucx.conf`.

use ucx_facade::{LaneUse, Origin, Setting};

use crate::{Host, Report, VERSION};

const WIDTH: usize = 100;

pub(crate) fn render(report: &Report) -> String {
    let mut parts = Vec::new();
    if report.version {
        parts.push(vec![format!("# UCX in Rust {VERSION}")]);
    }
    if let Some(host) = &report.host {
        parts.extend([transports(host), devices(host), lanes(host)]);
    }
    let settings = report.settings.iter().flat_map(|settings| settings.iter());
    if report.help {
        parts.extend(settings.map(with_help));
    } else {
        parts.push(settings.map(assignment).collect());
    }
    parts.push(report.notes.iter().map(|note| format!("# Note: {note}")).collect());
    let parts = parts.iter().filter(|lines| !lines.is_empty());
    parts.map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

fn transports(host: &Host) -> Vec<String> {
    let mut lines = vec!["# Transports".to_owned()];
    for present in &host.present {
        let devices = present.devices.join(", ");
        let on = if devices.is_empty() { "" } else { " on " };
        lines.push(format!("#   {:<5} available{on}{devices}", present.transport));
        lines.extend(present.fallback().map(|fallback| format!("#         but {fallback}")));
    }
    let absent = host.absent.iter();
    lines.extend(absent.map(|a| format!("#   {:<5} missing: {}", a.transport, a.cause.reason())));
    lines
}

fn devices(host: &Host) -> Vec<String> {
    let width = host.devices.iter().map(|device| device.name.len()).max().unwrap_or(0);
    let lines = host.devices.iter().map(|device| {
        let kind = if device.is_rdma { "RDMA port" } else { "interface" };
        let state =
            device.unused.map_or("used".into(), |why| format!("not used: {}", why.reason()));
        format!("#   {:<width$}  {kind}, {state}", device.name)
    });
    ["# Devices".to_owned()].into_iter().chain(lines).collect()
}

fn lanes(host: &Host) -> Vec<String> {
    let lines = host.lanes.iter().map(|lane| {
        let (gigabits, percent) =
            ((lane.bandwidth as f64 / 125e5).round() / 10.0, lane.share * 100.0);
        let usage = match lane.usage {
            LaneUse::Ordered => format!("messages and {percent:.0}% of bulk data"),
            LaneUse::Rail => format!("{percent:.0}% of bulk data"),
            LaneUse::Standby => "stands by".to_owned(),
        };
        format!(
            "#   {:<5} {}, {gigabits} Gb/s: {usage}; {}",
            lane.transport,
            lane.device.as_deref().unwrap_or("-"),
            lane.why
        )
    });
    let title =
        (!host.lanes.is_empty()).then(|| "# Lanes to a host like this one, best first".to_owned());
    title.into_iter().chain(lines).collect()
}

fn assignment(Setting { name, value, origin, .. }: Setting<'_>) -> String {
    let quote = if value.contains(['#', ';']) { "\"" } else { "" };
    let line = format!("{name}={quote}{value}{quote}");
    // Naming a default can change something: a log level asks for a log.
    if *origin == Origin::Default { format!("# {line}") } else { format!("{line}  # {origin}") }
}

fn with_help(setting: Setting<'_>) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in setting.help.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(format!("# {word}")),
        }
    }
    let default = if setting.default.is_empty() { "none" } else { setting.default };
    lines.extend([format!("# Form: {}. Default: {default}.", setting.syntax), assignment(setting)]);
    lines
}
