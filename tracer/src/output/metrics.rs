//! The daemon's totals in Prometheus's text format.

use std::io::{self, Write};
use std::iter::once;

use bstr::ByteSlice;
use prometheus::proto::{self, MetricFamily, MetricType};
use prometheus::{Encoder, TextEncoder};

use crate::model::metric::{Metric, Series, SeriesKey, Totals};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// In the prometheus crate's types, a series takes ten times the memory of its text. A batch this
/// small stays in the cache.
const SERIES_AT_ONCE: usize = 64;

/// A metric that is not counted by group, with its values as they are now.
pub struct Family {
    /// That of a counter ends in `_total`.
    pub name: &'static str,
    pub help: &'static str,
    pub samples: Vec<(Vec<(&'static str, String)>, f64)>,
}

/// Writes the groups' metrics, and then the others.
pub fn write(
    out: &mut dyn Write,
    metrics: &[&Metric],
    totals: &Totals,
    others: &[Family],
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
                groups().flat_map(|(label, group)| {
                    let slots = Vec::from_iter(group.series.get(name).into_iter().flatten());
                    let each = slots.chunk_by(|(a, _), (b, _)| a.labels == b.labels);
                    Vec::from_iter(each.map(|slots| {
                        histogram(labels_of(label, labels, slots[0].0), slots, bounds_us)
                    }))
                });
            family(name, help, MetricType::HISTOGRAM, &mut all)?;
            continue;
        }
        let unit = if name.contains("_seconds") { 1e9 } else { 1.0 };
        let mut all = groups().flat_map(|(label, group)| {
            group.series.get(name).into_iter().flatten().map(move |(key, amount)| {
                sample(name, labels_of(label, labels, key), *amount as f64 / unit)
            })
        });
        family(name, help, kind_of(name), &mut all)?;
    }
    let name = "tracer_threads";
    let mut threads = groups().map(|(label, group)| sample(name, [label], group.threads as f64));
    family(name, "Threads in the group.", MetricType::GAUGE, &mut threads)?;
    others.iter().try_for_each(|Family { name, help, samples }| {
        let mut all = samples.iter().map(|(labels, value)| {
            sample(name, labels.iter().map(|(label, text)| (*label, &**text)), *value)
        });
        family(name, help, kind_of(name), &mut all)
    })
}

fn kind_of(name: &str) -> MetricType {
    if name.ends_with("_total") { MetricType::COUNTER } else { MetricType::GAUGE }
}

fn labels_of<'a>(
    group: (&'a str, &'a str),
    names: &'a [&'a str],
    key: &'a SeriesKey,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    once(group).chain(names.iter().copied().zip(key.labels.iter().map(|value| &**value)))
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

fn sample<'a>(
    name: &str,
    labels: impl IntoIterator<Item = (&'a str, &'a str)>,
    value: f64,
) -> proto::Metric {
    let mut metric = labelled(labels);
    if kind_of(name) == MetricType::COUNTER {
        let mut counter = proto::Counter::default();
        counter.set_value(value);
        metric.set_counter(counter);
    } else {
        let mut gauge = proto::Gauge::default();
        gauge.set_value(value);
        metric.set_gauge(gauge);
    }
    metric
}

fn histogram<'a>(
    labels: impl IntoIterator<Item = (&'a str, &'a str)>,
    slots: &[(&SeriesKey, &u64)],
    bounds_us: &[u64],
) -> proto::Metric {
    let mut amounts = vec![0; bounds_us.len() + 2];
    slots.iter().for_each(|(key, amount)| amounts[key.slot] = **amount);
    let mut histogram = proto::Histogram::default();
    let mut count = 0;
    let bucket = |(bound_us, in_bucket): (&u64, &u64)| {
        count += in_bucket;
        let mut bucket = proto::Bucket::default();
        bucket.set_upper_bound(*bound_us as f64 / 1e6);
        bucket.set_cumulative_count(count);
        bucket
    };
    histogram.set_bucket(bounds_us.iter().zip(&amounts).map(bucket).collect());
    histogram.set_sample_count(count + amounts[bounds_us.len()]);
    histogram.set_sample_sum(amounts[bounds_us.len() + 1] as f64 / 1e9);
    let mut metric = labelled(labels);
    metric.set_histogram(histogram);
    metric
}
