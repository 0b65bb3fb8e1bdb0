//! The daemon's totals in Prometheus's text format.

use std::io::{self, Write};
use std::iter::once;

use bstr::ByteSlice;
use prometheus::proto::{self, MetricFamily, MetricType};
use prometheus::{Encoder, TextEncoder};

use crate::model::metric::{GroupTotals, Metric, Series, Totals};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// In the prometheus crate's types, a series takes ten times the memory of its text. A batch this
/// small stays in the cache.
const SERIES_AT_ONCE: usize = 64;

/// Writes all of the daemon's metrics. `config_is_current` is false if the last reload was refused.
pub fn write(
    out: &mut dyn Write,
    metrics: &[&Metric],
    totals: &Totals,
    config_is_current: bool,
) -> io::Result<()> {
    let mut text = Vec::new();
    let mut family =
        |name: &str, help: &str, kind, all: &mut dyn Iterator<Item = proto::Metric>| {
            let mut family = [MetricFamily::default()];
            family[0].set_name(name.into());
            family[0].set_help(help.into());
            family[0].set_field_type(kind);
            let mut heading_bytes = 0;
            loop {
                family[0].set_metric(all.take(SERIES_AT_ONCE).collect());
                if family[0].get_metric().is_empty() {
                    return io::Result::Ok(());
                }
                text.clear();
                TextEncoder.encode(&family, &mut text).map_err(io::Error::other)?;
                // Each part begins with the family's two lines, which may come only once.
                out.write_all(&text[heading_bytes..])?;
                heading_bytes = text.lines_with_terminator().take(2).map(<[u8]>::len).sum();
            }
        };
    let groups = || totals.groups.iter().map(|(name, group)| (("group", name.as_str()), group));

    for &Metric { name, help, labels, ref series, .. } in metrics.iter().copied() {
        if let Series::Histogram(bounds_us) = series {
            let mut all =
                groups().filter_map(|(label, group)| histogram(label, group, name, bounds_us));
            family(name, help, MetricType::HISTOGRAM, &mut all)?;
            continue;
        }
        let unit = if name.contains("_seconds") { 1e9 } else { 1.0 };
        let mut all = groups().flat_map(|(label, group)| {
            group.series.get(name).into_iter().flatten().map(move |(key, amount)| {
                let labels = labels.iter().copied().zip(key.labels.iter().map(|value| &**value));
                counter([label].into_iter().chain(labels), *amount as f64 / unit)
            })
        });
        family(name, help, MetricType::COUNTER, &mut all)?;
    }
    let mut threads = groups().map(|(label, group)| gauge([label], group.threads as f64));
    family("tracer_threads", "Threads in the group.", MetricType::GAUGE, &mut threads)?;

    let mut lost =
        totals.lost.iter().map(|(reason, events)| counter([("reason", &**reason)], *events as f64));
    let help = "Events that the other metrics or the incidents lack.";
    family("tracer_lost_events_total", help, MetricType::COUNTER, &mut lost)?;
    let help = "0 while the last reload is refused, or a part of it waits for a restart.";
    let is_current = f64::from(config_is_current);
    let name = "tracer_config_last_reload_successful";
    family(name, help, MetricType::GAUGE, &mut once(gauge([], is_current)))?;
    let version = gauge([("version", env!("CARGO_PKG_VERSION"))], 1.0);
    family("tracer_build_info", "The version of tracer.", MetricType::GAUGE, &mut once(version))
}

fn labelled<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> proto::Metric {
    let pair = |(name, value): (&str, &str)| {
        let mut pair = proto::LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    };
    proto::Metric::from_label(labels.into_iter().map(pair).collect())
}

fn counter<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>, value: f64) -> proto::Metric {
    let mut metric = labelled(labels);
    let mut counter = proto::Counter::default();
    counter.set_value(value);
    metric.set_counter(counter);
    metric
}

fn gauge<const N: usize>(labels: [(&str, &str); N], value: f64) -> proto::Metric {
    let mut metric = labelled(labels);
    let mut gauge = proto::Gauge::default();
    gauge.set_value(value);
    metric.set_gauge(gauge);
    metric
}

fn histogram(
    label: (&str, &str),
    group: &GroupTotals,
    name: &str,
    bounds_us: &[u64],
) -> Option<proto::Metric> {
    let slots: Vec<_> = group.series.get(name)?.values().collect();
    let (sum_ns, counts) = slots.split_last()?;
    let mut histogram = proto::Histogram::default();
    histogram.set_sample_sum(**sum_ns as f64 / 1e9);
    let mut count = 0;
    let mut buckets = Vec::new();
    for (index, in_bucket) in counts.iter().enumerate() {
        count += **in_bucket;
        let Some(bound_us) = bounds_us.get(index) else { break };
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(*bound_us as f64 / 1e6);
        bucket.set_cumulative_count(count);
        buckets.push(bucket);
    }
    histogram.set_bucket(buckets);
    histogram.set_sample_count(count);
    let mut metric = labelled([label]);
    metric.set_histogram(histogram);
    Some(metric)
}
