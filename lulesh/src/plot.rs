//! The mesh and its fields as a file for ParaView.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use quick_xml::escape::escape;
use stencils::output::{self, Array, Hexahedra, OutputError};

use crate::{Domain, Run};

/// Our corners in VTK's order.
const ANTICLOCKWISE: [usize; 8] = [0, 1, 3, 2, 4, 5, 7, 6];

/// A bound on the memory that [`Domain::plot`] allocates. It copies 48 bytes for each node and 93 for
/// each element, and holds one array of 24 bytes for each node twice.
pub const PLOT_BYTES_PER_NODE: u64 = 48 + 93 + 24;

/// The files that [`Domain::plot`] writes for `path` on all of `rank_count` ranks.
pub fn list_plot_paths(path: &Path, rank_count: usize) -> Vec<PathBuf> {
    if rank_count == 1 {
        return vec![path.into()];
    }
    (0..rank_count).map(|rank| piece(path, rank)).chain([path.with_extension("pvtu")]).collect()
}

impl Run {
    /// Writes the files of [`Domain::plot`], unless the state has changed since the last window passed.
    pub fn plot(&self, path: &Path) -> Result<(), OutputError> {
        self.domain.write_plot(path, || self.is_state_intact())
    }
}

impl Domain {
    /// Writes a `.vtu` file with the `velocity`, the [element fields](Self::element_fields) and
    /// each element's `region`, from 1.
    ///
    /// Over ranks, `u.vtu` stands for a piece `u.RANK.vtu` from each, and `u.pvtu` which lists them.
    pub fn plot(&self, path: &Path) -> Result<(), OutputError> {
        self.write_plot(path, || true)
    }

    fn write_plot(&self, path: &Path, is_intact: impl FnOnce() -> bool) -> Result<(), OutputError> {
        if self.ranks() == 1 {
            return output::write_hexahedra(path, || self.build_mesh(), is_intact);
        }
        output::write_hexahedra(&piece(path, self.rank()), || self.build_mesh(), is_intact)?;
        if self.rank() == 0 {
            output::write_text(&path.with_extension("pvtu"), &self.list_of_pieces(path))?;
        }
        Ok(())
    }

    fn list_of_pieces(&self, path: &Path) -> String {
        let array = |name: &str, kind: &str, components: usize| {
            format!(
                r#"<PDataArray Name="{name}" type="{kind}" NumberOfComponents="{components}"/>"#
            )
        };
        let [points, velocity] = ["points", "velocity"].map(|name| array(name, "Float64", 3));
        let fields = self.element_fields().map(|(name, _)| array(name, "Float64", 1));
        let fields = fields.chain([array("region", "UInt32", 1)]).join("\n");
        let name = Path::new(path.file_name().unwrap_or_default());
        let source =
            |rank| format!(r#"<Piece Source="{}"/>"#, escape(piece(name, rank).to_string_lossy()));
        let pieces = (0..self.ranks()).map(source).join("\n");
        format!(
            r#"<VTKFile type="PUnstructuredGrid" version="1.0">
<PUnstructuredGrid GhostLevel="0">
<PPoints>{points}</PPoints>
<PPointData>{velocity}</PPointData>
<PCellData>
{fields}
</PCellData>
{pieces}
</PUnstructuredGrid>
</VTKFile>
"#
        )
    }

    fn build_mesh(&self) -> Hexahedra<'static> {
        let cell = |element| {
            let corners = self.part.corners(element);
            ANTICLOCKWISE.map(|corner| corners[corner])
        };
        let fields =
            self.element_fields().map(|(name, values)| Array::reals(name, 1, values.to_vec()));
        let regions = self.sedov.element_regions(self.rank()).map(|region| region + 1).collect();
        let velocities: Vec<_> = self.velocities().iter().copied().collect();
        Hexahedra {
            points: self.positions().iter().copied().collect(),
            cells: (0..self.sedov.elements()).map(cell).collect(),
            point_data: vec![Array::reals("velocity", 3, velocities)],
            cell_data: fields.chain([Array::integers("region", regions)]).collect(),
        }
    }
}

fn piece(path: &Path, rank: usize) -> PathBuf {
    path.with_extension(format!("{rank}.vtu"))
}
