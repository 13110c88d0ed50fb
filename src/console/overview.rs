//! The overview page, with bar charts of runs, failures and latency.

use axum::routing::get;
use serde_json::{Value, json};

use super::result::milliseconds;
use super::visit::{Routes, Shown, Visit};
use crate::model::{Status, Tally};
use crate::runs::{Overview, Period};

/// The time spans that can be shown, as (name, number of bars, seconds per bar).
const SPANS: [(&str, usize, i64); 4] =
    [("hour", 60, 60), ("day", 48, 1800), ("week", 42, 4 * 3600), ("month", 30, 86400)];
const HEIGHT: f64 = 100.0;

pub fn routes() -> Routes {
    Routes::new().route("/w/{workspace}/overview", get(show))
}

async fn show(visit: Visit) -> Shown {
    let (span, count, seconds) =
        SPANS.into_iter().find(|(name, ..)| visit.query("span") == Some(name)).unwrap_or(SPANS[1]);
    let Overview { periods, whole } = visit.service.runs.overview(&visit.admin, count, seconds).await?;
    let latency = |period: &Period| [95, 50].map(|percent| period.percentile_ms(percent).unwrap_or(0));
    let row = |period: &Period| {
        let [slow, median] = latency(period).map(milliseconds);
        json!({"start": period.start, "runs": period.runs, "failures": period.failures, "median": median, "slow": slow})
    };
    let failures = visit.service.insights.failures(&visit.admin, whole.start).await?;
    let breakdown = |label: &str, tallies: &[Tally], filter: fn(&str) -> &'static str| {
        let rows = tallies.iter().map(|Tally { name, runs }| {
            let mut query = url::form_urlencoded::Serializer::new(String::new());
            query
                .extend_pairs(name.as_deref().map(|name| (filter(name), name)))
                .append_pair("since", &whole.start.to_string());
            json!({"name": name, "runs": runs, "query": query.finish()})
        });
        json!({"label": label, "rows": Vec::from_iter(rows)})
    };
    let values = json!({
        "has_failures": !failures.by_cause.is_empty(), "is_partial": failures.is_partial,
        "breakdowns": [
            breakdown("cause", &failures.by_cause, |name| if name.parse::<Status>().is_ok() { "status" } else { "search" }),
            breakdown("agent", &failures.by_agent, |_| "agent"),
            breakdown("environment", &failures.by_environment, |_| "environment"),
        ],
        "warm": (100 * failures.started_warm).checked_div(failures.started).map(|percent| format!("{percent}%")),
        "span": span, "spans": SPANS.map(|(name, ..)| json!({"name": name, "is_current": name == span})),
        "whole": row(&whole), "rows": periods.iter().filter(|period| period.runs > 0).map(row).collect::<Vec<_>>(),
        "charts": [
            chart("runs", ["Runs", "Failures"], &periods, |period| [period.runs, period.failures], |count| count.to_string()),
            chart("latency", ["95th percentile", "Median"], &periods, latency, milliseconds),
        ],
    });
    Ok(visit.page("overview", "Overview", values).await)
}

/// `pair` gives a period's two values. The bar for the second is drawn over the bar for the first.
fn chart(
    name: &str,
    series: [&str; 2],
    periods: &[Period],
    pair: impl Fn(&Period) -> [u64; 2],
    label: fn(u64) -> String,
) -> Value {
    let highest = periods.iter().map(|period| pair(period)[0]).max().unwrap_or(0).max(2);
    let decade = 10u64.pow(highest.ilog10());
    let top = [1, 2, 4, 6, 8, 10].into_iter().map(|step| step * decade).find(|&top| top >= highest).unwrap_or(highest);
    let bars = periods.iter().enumerate().filter(|(_, period)| period.runs > 0).map(|(place, period)| {
        let [whole, part] = pair(period).map(|value| {
            let height = if value == 0 { 0.0 } else { (value as f64 / top as f64 * HEIGHT).max(1.0) };
            json!({"y": HEIGHT - height, "height": height, "label": label(value)})
        });
        json!({"x": place as f64 + 0.12, "start": period.start.to_string(), "whole": whole, "part": part})
    });
    json!({
        "name": name, "whole_name": series[0], "part_name": series[1], "width": periods.len(), "bars": bars.collect::<Vec<_>>(),
        "ticks": [label(top), label(top / 2), "0"], "times": [periods[0].start, periods[periods.len() / 2].start],
    })
}
