//! VTK's XML files, which ParaView and VisIt open. The numbers follow the XML as raw bytes.

use std::borrow::Cow;
use std::io::{self, Write};

use bytemuck::Pod;
use itertools::Itertools;

use crate::{Grid, Precision, Real};

/// One named array of a data set.
#[derive(Clone, Debug)]
pub struct Array<'a> {
    name: &'a str,
    kind: &'static str,
    components: usize,
    bytes: Cow<'a, [u8]>,
}

impl<'a> Array<'a> {
    /// Numbers, with so many `components` to each point or cell.
    pub fn reals<T: Real>(
        name: &'a str,
        components: usize,
        values: impl Into<Cow<'a, [T]>>,
    ) -> Self {
        let kind = if T::PRECISION == Precision::F32 { "Float32" } else { "Float64" };
        Self::new(name, kind, components, values.into())
    }

    /// One whole number for each point or cell.
    pub fn integers(name: &'a str, values: Vec<u32>) -> Self {
        Self::new(name, "UInt32", 1, values.into())
    }

    fn new<T: Pod>(
        name: &'a str,
        kind: &'static str,
        components: usize,
        values: Cow<'a, [T]>,
    ) -> Self {
        let bytes = match values {
            Cow::Borrowed(values) => Cow::Borrowed(bytemuck::cast_slice(values)),
            Cow::Owned(values) => Cow::Owned(bytemuck::cast_slice(&values).to_vec()),
        };
        Self { name, kind, components, bytes }
    }
}

/// An unstructured mesh of hexahedra, and the fields on it.
#[derive(Debug)]
pub struct Hexahedra<'a> {
    /// Three coordinates for each point.
    pub points: Vec<f64>,
    /// The points of each cell: anticlockwise around its bottom, seen from above, then its top.
    pub cells: Vec<[u32; 8]>,
    /// The fields on the points.
    pub point_data: Vec<Array<'a>>,
    /// The fields on the cells.
    pub cell_data: Vec<Array<'a>>,
}

pub(super) fn write_hexahedra(file: &mut impl Write, mesh: Hexahedra<'_>) -> io::Result<()> {
    const HEXAHEDRON: u8 = 12;
    let (points, cells) = (mesh.points.len() / 3, mesh.cells.len());
    let topology = [
        Array::new("connectivity", "UInt32", 1, Cow::Borrowed(&mesh.cells)),
        Array::new("offsets", "Int64", 1, (1..=cells as i64).map(|cell| 8 * cell).collect()),
        Array::new("types", "UInt8", 1, vec![HEXAHEDRON; cells].into()),
    ];
    let sections = [
        ("Points", &[Array::reals("points", 3, &mesh.points)][..]),
        ("Cells", &topology),
        ("PointData", &mesh.point_data),
        ("CellData", &mesh.cell_data),
    ];
    let piece = format!(r#"NumberOfPoints="{points}" NumberOfCells="{cells}""#);
    write(file, ("UnstructuredGrid", ""), &piece, &sections)
}

/// Writes grids of one shape as an image, whose x is their last axis.
pub(super) fn write_image<T: Real>(
    file: &mut impl Write,
    grids: &[(&str, &Grid<T>)],
) -> io::Result<()> {
    let lengths = grids[0].1.shape().to_vec().into_iter().rev().pad_using(3, |_| 1);
    let extent = lengths.map(|length| format!("0 {}", length - 1)).join(" ");
    let arrays = grids.iter().map(|(name, grid)| Array::reals(name, 1, &grid[..])).collect_vec();
    let whole = format!(r#" WholeExtent="{extent}" Origin="0 0 0" Spacing="1 1 1""#);
    write(file, ("ImageData", &whole), &format!(r#"Extent="{extent}""#), &[("PointData", &arrays)])
}

fn write(
    file: &mut impl Write,
    (kind, attributes): (&str, &str),
    piece: &str,
    sections: &[(&str, &[Array<'_>])],
) -> io::Result<()> {
    let order = if cfg!(target_endian = "little") { "LittleEndian" } else { "BigEndian" };
    writeln!(
        file,
        r#"<VTKFile type="{kind}" version="1.0" byte_order="{order}" header_type="UInt64">"#
    )?;
    writeln!(file, "<{kind}{attributes}>\n<Piece {piece}>")?;
    let mut offset = 0;
    for (section, arrays) in sections {
        writeln!(file, "<{section}>")?;
        for Array { name, kind, components, bytes } in *arrays {
            let name = quick_xml::escape::escape(*name);
            writeln!(
                file,
                r#"<DataArray Name="{name}" type="{kind}" NumberOfComponents="{components}" format="appended" offset="{offset}"/>"#
            )?;
            offset += size_of::<u64>() + bytes.len();
        }
        writeln!(file, "</{section}>")?;
    }
    write!(file, "</Piece>\n</{kind}>\n<AppendedData encoding=\"raw\">_")?;
    for Array { bytes, .. } in sections.iter().flat_map(|(_, arrays)| *arrays) {
        file.write_all(&(bytes.len() as u64).to_ne_bytes())?;
        file.write_all(bytes)?;
    }
    writeln!(file, "\n</AppendedData>\n</VTKFile>")
}
