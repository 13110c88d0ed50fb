//! The metrics that Prometheus reads from `/metrics`.

use std::time::Duration;

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::model::{Name, RunSummary, ServiceStatus};

type Counters<const LABELS: usize> = Family<[(&'static str, String); LABELS], Counter>;

pub struct Metrics {
    runs: Counters<2>,
    requests: Counters<2>,
    skipped_events: Counters<1>,
    run_seconds: Histogram,
    wait_seconds: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        let from_1_ms_to_17_minutes = || Histogram::new(exponential_buckets(0.001, 4.0, 11));
        Self {
            runs: Counters::default(),
            requests: Counters::default(),
            skipped_events: Counters::default(),
            run_seconds: from_1_ms_to_17_minutes(),
            wait_seconds: from_1_ms_to_17_minutes(),
        }
    }
}

impl Metrics {
    pub fn count_skipped_event(&self, workspace: &Name) {
        self.skipped_events.get_or_create(&[("workspace", workspace.to_string())]).inc();
    }

    pub fn count_run(&self, run: &RunSummary, waited: Duration) {
        self.runs.get_or_create(&[("workspace", run.workspace.to_string()), ("status", run.status.to_string())]).inc();
        self.run_seconds.observe(run.duration_ms as f64 / 1000.0);
        self.wait_seconds.observe(waited.as_secs_f64());
    }

    /// `route` must be a pattern such as `/v1/runs/{id}`, so that callers cannot create labels.
    pub fn count_request(&self, route: &str, status: u16) {
        self.requests.get_or_create(&[("route", route.to_owned()), ("status", status.to_string())]).inc();
    }

    /// In the OpenMetrics text format.
    pub fn to_text(&self, status: &ServiceStatus) -> String {
        let mut registry = Registry::with_prefix("hotbed");
        registry.register("runs", "Runs that have ended", self.runs.clone());
        registry.register("requests", "HTTP requests that have been answered", self.requests.clone());
        let skipped = "hotbed's own events that did not reach an action or an async hook";
        registry.register("skipped_events", skipped, self.skipped_events.clone());
        let dropped = ConstCounter::new(crate::log::dropped_lines());
        registry.register("dropped_log_lines", "Lines that the log could not take", dropped);
        registry.register("run_seconds", "The code's own time", self.run_seconds.clone());
        registry.register("wait_seconds", "From a run's acceptance until it has a sandbox", self.wait_seconds.clone());
        for (name, help, count) in [
            ("live_runs", "Runs that are queued or running", status.live_runs),
            ("queued_runs", "Runs that have no slot yet", status.queued_runs),
            ("idle_sandboxes", "Warm sandboxes", status.idle_sandboxes),
            ("sessions", "Awake sessions", status.sessions),
        ] {
            registry.register(name, help, ConstGauge::new(count as i64));
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}
