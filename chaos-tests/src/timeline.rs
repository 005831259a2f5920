//! A run as one HTML page: each operation at its start and its latency, over the faults.

use std::time::Duration;

use crate::history::{Call, Fault, History, Operation, Outcome};

const PIXELS_PER_SECOND: f64 = 32.0;
const PIXELS_PER_DECADE: f64 = 90.0;
/// From 1 ms to 100 s.
const DECADES: i32 = 5;
const HEIGHT: f64 = PIXELS_PER_DECADE * DECADES as f64;
const MARGIN: f64 = 60.0;
const STYLE: &str = "body{font:14px system-ui;margin:2em}text{font-size:11px;fill:#444}\
    line{stroke:#ddd}rect{fill:#f59e0b;opacity:.15}.write{color:#2563eb}.read{color:#059669}\
    .unknown{color:#9333ea}.broken{color:#dc2626}circle{fill:currentColor;opacity:.7}";

pub fn page(title: &str, history: &History, broken: &[String]) -> String {
    let (title, end) = (escape(title), history.elapsed());
    let verdict = match broken {
        [] => "<p>Every promise was kept.</p>".to_owned(),
        _ => broken.iter().map(|line| format!("<p class=broken>{}</p>", escape(line))).collect(),
    };
    let faults = history.faults().into_iter().map(|fault| band(&fault, end));
    let operations = history.operations().into_iter().map(|operation| dot(&operation));
    let shapes = String::from_iter(faults.chain(axes(end)).chain(operations));
    let (width, height) = (x(end) + MARGIN, HEIGHT + MARGIN);
    format!(
        "<!doctype html><meta charset=utf-8><title>{title}</title><style>{STYLE}</style>\
         <h1>{title}</h1>{verdict}<p><b class=write>● write</b> <b class=read>● read</b> \
         <b class=unknown>● outcome unknown</b> <b class=broken>● inexcusable error</b>. \
         Faults are shaded. Point at a shape for its details.</p>\
         <svg width={width:.0} height={height}>{shapes}</svg>\n"
    )
}

fn x(at: Duration) -> f64 {
    MARGIN + at.as_secs_f64() * PIXELS_PER_SECOND
}

fn y(latency: Duration) -> f64 {
    HEIGHT - (latency.as_secs_f64() * 1e3).max(1.0).log10() * PIXELS_PER_DECADE
}

fn axes(end: Duration) -> impl Iterator<Item = String> {
    let latencies = (0..DECADES as u32).map(move |decade| {
        let latency = Duration::from_millis(10_u64.pow(decade));
        let (y, right) = (y(latency), x(end));
        format!("<line x1={MARGIN} x2={right} y1={y} y2={y} /><text y={y}>{latency:?}</text>")
    });
    let times = (0..=end.as_secs()).step_by(5).map(Duration::from_secs);
    latencies.chain(times.map(|at| format!("<text x={} y={}>{at:?}</text>", x(at), HEIGHT + 20.0)))
}

fn band(fault: &Fault, end: Duration) -> String {
    let (left, right) = (x(fault.began), x(fault.healed.unwrap_or(end)));
    let (width, about) = (right - left, escape(&fault.about));
    format!("<rect x={left:.1} width={width:.1} height={HEIGHT}><title>{about}</title></rect>")
}

fn dot(Operation { space, call, outcome, called, began, took, .. }: &Operation) -> String {
    let class = match (outcome, call) {
        (Outcome::Unknown(_), _) => "unknown",
        (Outcome::Broken(_), _) => "broken",
        (_, Call::Put { .. } | Call::Delete { .. }) => "write",
        _ => "read",
    };
    let about = format!("#{called} {space} {call:?} took {took:.1?}: {outcome:?}");
    let (x, y, about) = (x(*began), y(*took), escape(&about[..about.floor_char_boundary(300)]));
    format!("<circle class={class} cx={x:.1} cy={y:.1} r=3><title>{about}</title></circle>")
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
