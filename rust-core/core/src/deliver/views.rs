//! What follows when a materialized view throws.

use super::Sink;
use crate::server::{Failure, Host, Insert, Table, Verdict};

pub(super) enum Remedy {
    /// The table drops the resend, and its only view is the one that got nothing.
    Resend,
    /// The table has the rows, and a resend would double them somewhere or fail in the same way.
    CountAsMissed,
    /// The table keeps no rows, so the view's failure is its own. Other views may have their rows already.
    Blame { verdict: Verdict, has_other_views: bool },
}

pub(super) fn remedy(host: &Host, table: &Table, insert: &Insert, failure: &Failure) -> Remedy {
    let local = table.distributed.as_ref().and_then(|distributed| distributed.local_description.as_ref());
    let description = local.unwrap_or(&table.description);
    let is_only_view = description.views.len() == 1 && failure.views().len() == 1;
    let (cause, has_other_views) = (failure.cause(), !is_only_view);
    let is_about_rows = matches!(cause, Verdict::Rows | Verdict::Partitions);
    if description.engine == "Null" {
        return Remedy::Blame { verdict: if is_about_rows { cause } else { Verdict::Unknown }, has_other_views };
    }
    let reaches_views =
        host.facts().is_ok_and(|facts| facts.is_on("deduplicate_blocks_in_dependent_materialized_views"));
    if insert.deduplicates && reaches_views && is_only_view && local.is_none() && !is_about_rows {
        Remedy::Resend
    } else {
        Remedy::CountAsMissed
    }
}

pub(super) fn count_as_missed(sink: &Sink, insert: &Insert, failure: &Failure) {
    let view = failure.views().last().map_or_else(|| "a view".into(), |view| view.escape_debug().to_string());
    let line = format!("{} has {} rows that {view} missed: {}", insert.table, insert.rows, failure.summary);
    sink.reporter.at_intervals("view", &line);
    sink.metrics().record_error(&line);
    sink.metrics().view_missed_rows.add(insert.rows);
    sink.metrics().rows.add(insert.rows);
}
