//! Checksums of a stencil's series. A prediction reads the same memory as the steps do, so no probe
//! can see a change in it.

use std::ops::Range;
use std::sync::Arc;

use recovery::{Detection, Evidence, Seal};
use stencils::{Series, SeriesTable};

use super::{compute_bounding_box, describe_change};

/// The values per seal. A window checks only the chunks that it reads, so the cost of a run stays
/// linear in its length.
const CHUNK_LEN: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct SeriesChecksums(Arc<[(Series, Checksum)]>);

#[derive(Debug)]
enum Checksum {
    Formula(u64),
    Table(Vec<Seal>),
}

impl SeriesChecksums {
    pub fn new(all_series: &[Series]) -> Self {
        let compute_checksum = |series: &Series| {
            let Some(table) = series.get_table() else {
                return series.hash_formula().map(Checksum::Formula);
            };
            let seals = list_chunks(table, &(0..u64::MAX)).map(|chunk| seal_chunk(table, &chunk));
            Some(Checksum::Table(seals.collect()))
        };
        let checksums = all_series
            .iter()
            .filter_map(|series| Some((series.clone(), compute_checksum(series)?)));
        Self(checksums.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the first change in the memory that `steps` read.
    pub fn find_change(&self, steps: &Range<u64>) -> Option<Detection> {
        let region = self.0.iter().find_map(|(series, checksum)| match checksum {
            Checksum::Formula(hash) => (series.hash_formula() != Some(*hash)).then(Vec::new),
            Checksum::Table(seals) => {
                let table = series.get_table()?;
                list_chunks(table, steps).find_map(|chunk| {
                    let seal = &seals[chunk.start / CHUNK_LEN];
                    let changed = seal.damage::<f64>(&seal_chunk(table, &chunk), chunk.len())?;
                    let column_count = table.get_column_count();
                    let lengths = [chunk.end.div_ceil(column_count), column_count];
                    let indices = chunk.start + changed.start..chunk.start + changed.end;
                    Some(compute_bounding_box(&lengths, indices))
                })
            }
        })?;
        Some(describe_change(Evidence::Seal, steps, "series", region))
    }

    /// Repairs the tables that `steps` read, and returns whether every series is intact there.
    pub fn repair(&self, steps: &Range<u64>) -> bool {
        for (series, checksum) in &*self.0 {
            let (Some(table), Checksum::Table(seals)) = (series.get_table(), checksum) else {
                continue;
            };
            for chunk in list_chunks(table, steps) {
                let mut values = table.read_values(chunk.clone());
                if seals[chunk.start / CHUNK_LEN].mend(&mut values) {
                    table.write_values(chunk.start, &values);
                }
            }
        }
        self.find_change(steps).is_none()
    }
}

/// Returns the indices of each chunk of `table` that `steps` read.
fn list_chunks(
    table: &SeriesTable,
    steps: &Range<u64>,
) -> impl Iterator<Item = Range<usize>> + use<> {
    let len = table.get_indices(&(0..u64::MAX)).end;
    let Range { start, end } = table.get_indices(steps);
    (start - start % CHUNK_LEN..end)
        .step_by(CHUNK_LEN)
        .map(move |start| start..len.min(start + CHUNK_LEN))
}

fn seal_chunk(table: &SeriesTable, chunk: &Range<usize>) -> Seal {
    Seal::of(&table.read_values(chunk.clone()))
}
