//! Finds memory outside the heap that grows although no object owns it.

use super::finding::{Doubt, Finding, levels};
use super::{Rules, Verdict, seconds};
use crate::analysis::holders::{Part, WalkSizes};
use crate::model::{MappingKind, Memory, Naming, Pool};

/// Compilers and allocators take this much as they warm up, and more in the first seconds of a run.
const MIN_BYTES: f64 = (8 << 20) as f64;
const MIN_BYTES_OF_A_SHORT_RUN: f64 = (48 << 20) as f64;
/// A compiler's own memory can rise evenly for a minute, so a small native rise must last so long.
const SMALL_NATIVE_BYTES: f64 = (32 << 20) as f64;
const MIN_SECONDS_OF_A_SMALL_NATIVE_RISE: f64 = 120.0;
/// Collectors and allocators have tables that grow with what they manage, by up to this share of it.
pub(super) const SHARE_OF_TABLES: f64 = 0.15;

/// A pool in which one of the `holders` grows is explained by that.
pub(super) fn findings(
    memory: &Memory,
    sizes: &[WalkSizes],
    holders: &[Finding],
    rules: Rules,
    naming: Naming,
) -> Vec<Finding> {
    let finding = |pool: Pool| {
        memory
            .pool(pool)
            .filter(|_| holders.iter().all(|holder| holder.memory != pool))?;
        let unowned = levels(sizes, Some(Part::Unowned(pool).key()));
        let trend = rules
            .trend(&unowned, memory.total() as f64)
            .filter(|trend| trend.is_even)?;
        let window = &sizes[trend.first..];
        let (first, last) = (window.first()?, window.last()?);
        let rise = |part: Part| last.of(part.key()).bytes - first.of(part.key()).bytes;
        let others = memory.pools.iter().filter(|other| other.pool != pool);
        let of_others: f64 = others.map(|other| rise(Part::Pool(other.pool)).abs()).sum();
        let least = if rules.is_short_run {
            MIN_BYTES_OF_A_SHORT_RUN
        } else {
            MIN_BYTES
        };
        if trend.bytes < least + SHARE_OF_TABLES * of_others {
            return None;
        }
        // What a dead object owns stays until the collector finds that object.
        let doubt = (pool != Pool::Native && last.majors < first.majors + 2)
            .then_some(Doubt::AwaitsCollector);
        let kinds = memory.mappings.iter().map(|&(kind, _)| kind);
        let by_rise = |a: &MappingKind, b: &MappingKind| {
            rise(Part::Mappings(*a)).total_cmp(&rise(Part::Mappings(*b)))
        };
        let is_early = trend.bytes < SMALL_NATIVE_BYTES
            && seconds(last.time_ns.saturating_sub(first.time_ns))
                < MIN_SECONDS_OF_A_SMALL_NATIVE_RISE;
        let is_uncertain = doubt.is_some() || pool == Pool::Native && is_early;
        Some(Finding {
            verdict: if is_uncertain {
                Verdict::Growing
            } else {
                trend.verdict
            },
            doubt,
            memory: pool,
            share_outside: 1.0,
            mappings: kinds.max_by(by_rise).filter(|_| pool == Pool::Native),
            ..Finding::of_trend(trend, window, naming)
        })
    };
    let found = [Pool::Native, Pool::Direct, Pool::External, Pool::Metaspace]
        .into_iter()
        .filter_map(finding);
    found
        .filter(|finding| !rules.is_short_run || finding.verdict == Verdict::Leaking)
        .collect()
}
