//! Prometheus metrics. No label value is derived from a request.

use std::{collections::BTreeSet, fmt, sync::Arc};

use chrono::{Days, NaiveTime};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeGaugeValue, EncodeMetric, NoLabelSet, text},
    metrics::MetricType,
    registry::Registry,
};
use strum::VariantArray;

use super::{app::App, counters::Counters, requirements::DataRequirement};
use crate::{
    admission::response::{Decision, Reason},
    kubernetes::watches::Watches,
    ledger::entry::LedgerEntry,
    policy::Policy,
    report::{
        ReportQuery,
        debt::Debt,
        scan::{NamespaceRow, Scan},
    },
};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn render_metrics(app: Arc<App>) -> String {
    let mut registry = Registry::with_prefix("polexc");
    let mut exposition = String::new();
    registry.register_collector(Box::new(AppCollector(app)));
    text::encode(&mut exposition, &registry).expect("writing to a string cannot fail");
    exposition
}

struct AppCollector(Arc<App>);

impl fmt::Debug for AppCollector {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Scrape")
    }
}

impl Collector for AppCollector {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut writer = MetricWriter(encoder);
        writer.write_review_metrics(&self.0.counters)?;
        writer.write_health_metrics(&self.0)?;
        let Some(policy) = self.0.get_policy() else {
            return Ok(());
        };
        writer.write_ledger_metrics(&policy)?;
        writer.write_scan_metrics(&self.0)?;
        writer.write_debt_metrics(&self.0)
    }
}

struct MetricWriter<'a>(DescriptorEncoder<'a>);

impl MetricWriter<'_> {
    fn write_gauge(
        &mut self,
        name: &str,
        help: &str,
        value: Option<impl EncodeGaugeValue>,
    ) -> fmt::Result {
        let Some(value) = value else { return Ok(()) };
        self.0
            .encode_descriptor(name, help, None, MetricType::Gauge)?
            .encode_gauge(&value)
    }

    fn write_gauge_family<'v, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'static str, &'v str); N], impl EncodeGaugeValue)>,
    ) -> fmt::Result {
        let mut family = self
            .0
            .encode_descriptor(name, help, None, MetricType::Gauge)?;
        series.into_iter().try_for_each(|(labels, value)| {
            // Prometheus treats an empty label value as an absent label.
            let labels: Vec<_> = labels
                .into_iter()
                .filter(|(_, value)| !value.is_empty())
                .collect();
            family.encode_family(&labels)?.encode_gauge(&value)
        })
    }

    fn write_review_metrics(&mut self, counters: &Counters) -> fmt::Result {
        let mut family =
            self.0
                .encode_descriptor("reviews", "Admission reviews.", None, MetricType::Counter)?;
        for decision in Decision::VARIANTS {
            let counts = Reason::VARIANTS
                .iter()
                .map(|reason| (reason, counters.get_review_count(*decision, *reason)));
            for (reason, count) in counts.filter(|(_, count)| *count > 0) {
                let labels: [(_, &str); 2] =
                    [("decision", decision.into()), ("reason", reason.into())];
                family
                    .encode_family(&labels)?
                    .encode_counter::<NoLabelSet, _, f64>(&count, None)?;
            }
        }
        let help = "The time from a review's request headers to its response.";
        counters.review_seconds.encode(self.0.encode_descriptor(
            "review_duration_seconds",
            help,
            None,
            MetricType::Histogram,
        )?)
    }

    fn write_health_metrics(&mut self, app: &App) -> fmt::Result {
        let state = app.policy_state.load();
        let is_valid = state.policy.is_some() && state.load_error.is_none();
        self.write_gauge(
            "ledger_valid",
            "Whether the current ledger and scope are valid.",
            Some(u32::from(is_valid)),
        )?;
        self.write_gauge(
            "leader",
            "Whether this replica is the leader.",
            Some(u32::from(app.is_leader())),
        )?;
        let is_sync_enabled = app.is_sync_enabled();
        let last_sync = is_sync_enabled.then(|| app.counters.get_last_sync());
        self.write_gauge(
            "last_sync_timestamp_seconds",
            "When this replica last saw every label equal to the ledger.",
            last_sync,
        )?;
        let contested = is_sync_enabled.then(|| app.counters.get_contested_count());
        self.write_gauge(
            "contested_namespaces",
            "Namespaces whose labels another controller keeps reverting.",
            contested,
        )?;
        self.write_gauge(
            "certificate_expiry_timestamp_seconds",
            "When the serving certificate expires.",
            app.identity.get_expiry(),
        )?;
        let task_count = tokio::runtime::Handle::current()
            .metrics()
            .num_alive_tasks();
        self.write_gauge(
            "tasks",
            "Tasks that serve requests, about one for each connection.",
            Some(task_count),
        )?;
        let watches = app
            .watches
            .iter()
            .flat_map(Watches::iter_health)
            .chain(&app.config_map_watch);
        let ages = watches.map(|watch| {
            (
                [("resource", &*watch.resource)],
                watch
                    .get_lag()
                    .unwrap_or(app.started_at.elapsed())
                    .as_secs(),
            )
        });
        self.write_gauge_family(
            "watch_age_seconds",
            "The maximum lag of each resource's cache behind the cluster.",
            ages,
        )
    }

    fn write_ledger_metrics(&mut self, policy: &Policy) -> fmt::Result {
        let Some(ledger) = policy.ledger() else {
            return Ok(());
        };
        self.write_gauge_family(
            "ledger_info",
            "The ledger in force, by the prefix of its SHA-256.",
            [([("hash", &*ledger.hash)], 1)],
        )?;
        let get_expiry_timestamp = |entry: &LedgerEntry| {
            (entry.expires + Days::new(1))
                .and_time(NaiveTime::MIN)
                .and_utc()
                .timestamp()
        };
        let entries = policy.iter_cluster_entries();
        let entries: Vec<_> = entries
            .map(|entry| (entry, entry.namespace_selector.to_string()))
            .collect();
        let series = entries.iter().map(|(entry, selector)| {
            let labels = [
                ("namespace", &**selector),
                ("workload", entry.workload.as_str()),
                ("owner", &entry.owner),
                ("ticket", &entry.ticket),
                ("team", policy.find_entry_team(entry).unwrap_or_default()),
            ];
            (labels, get_expiry_timestamp(entry))
        });
        self.write_gauge_family(
            "exception_expiry_timestamp_seconds",
            "The first instant at which a line is expired.",
            series,
        )
    }

    /// Omitted when the corresponding report would return 503, because a partial cache would yield misleadingly low
    /// values.
    fn write_scan_metrics(&mut self, app: &App) -> fmt::Result {
        let Ok(policy) = app.require_policy(&[DataRequirement::Workloads]) else {
            return Ok(());
        };
        let index = app.store.get_index(&policy);
        let scan = Scan::new(&policy, &index, &ReportQuery::default()).map_err(|_| fmt::Error)?;
        fn build_labels<'a>(row: &NamespaceRow<'a>) -> [(&'static str, &'a str); 2] {
            [
                ("namespace", row.namespace),
                ("team", row.team.unwrap_or_default()),
            ]
        }
        let violations = scan.namespaces.iter().flat_map(|row| {
            let [namespace, team] = build_labels(row);
            [("exempt", row.exempt), ("unmanaged", row.unmanaged)]
                .map(|(status, count)| ([namespace, ("status", status), team], count))
        });
        self.write_gauge_family("violations", "Workloads with a floating image.", violations)?;

        let now = app.options.clock.now().instant;
        let mut mixed = Vec::new();
        let mut thawed = Vec::new();
        for row in &scan.namespaces {
            let workloads: BTreeSet<_> = row
                .found
                .mixed_images
                .iter()
                .map(|mixed| mixed.workload.to_string())
                .collect();
            mixed.extend(workloads.into_iter().map(|workload| (row, workload, 1)));
            thawed.extend(row.iter_active_thaws(now).map(|(workload, thaw)| {
                (
                    row,
                    workload
                        .as_ref()
                        .map(ToString::to_string)
                        .unwrap_or_default(),
                    thaw.until.timestamp(),
                )
            }));
        }
        for (name, help, workloads) in [
            (
                "mixed_workload",
                "1 for a workload whose Pods run different builds of one image.",
                mixed,
            ),
            (
                "thaw_end_timestamp_seconds",
                "When the thaw of a workload ends or, with no workload label, that of a namespace.",
                thawed,
            ),
        ] {
            let series = workloads.iter().map(|(row, workload, value)| {
                let [namespace, team] = build_labels(row);
                ([namespace, ("workload", workload.as_str()), team], *value)
            });
            self.write_gauge_family(name, help, series)?;
        }
        Ok(())
    }

    fn write_debt_metrics(&mut self, app: &App) -> fmt::Result {
        let Ok(policy) = app.require_policy(&[DataRequirement::Ledger, DataRequirement::Workloads])
        else {
            return Ok(());
        };
        let index = app.store.get_index(&policy);
        let Ok(debt) = Debt::evaluate_gate(
            &policy,
            &index,
            &ReportQuery::from_date(app.options.clock.today()),
        ) else {
            return Ok(());
        };
        let states = [
            ("expired", debt.expired),
            ("due", debt.due),
            ("ok", debt.lines.len() - debt.expired - debt.due),
        ];
        self.write_gauge_family(
            "exceptions",
            "Ledger lines.",
            states.map(|(state, count)| ([("state", state)], count)),
        )?;
        self.write_gauge(
            "debt",
            "Exceptions plus unmanaged violations.",
            Some(debt.debt),
        )?;
        self.write_gauge("debt_limit", "The debt limit.", debt.limit)?;
        let teams = debt.teams.iter();
        self.write_gauge_family(
            "team_debt",
            "A team's share of the debt.",
            teams.clone().map(|row| ([("team", row.team)], row.debt)),
        )?;
        self.write_gauge_family(
            "team_debt_limit",
            "A team's debt limit.",
            teams.filter_map(|row| Some(([("team", row.team)], row.limit?))),
        )
    }
}
