//! `plan --picture`: the probes in space and time, and the bits that they certify.

use std::error::Error;
use std::ops::Range;
use std::path::Path;

use fpdetect::{Plan, ProbeLattice};
use plotters::coord::Shift;
use plotters::prelude::*;
use stencils::{Real, output};

use crate::failure::Failure;

const SIZE: (u32, u32) = (1040, 520);
/// How many probes the picture shows along an axis, from the wall on.
const PROBES_SHOWN: usize = 5;
const MOST_CELLS_SHOWN: usize = 160;
const INK: RGBColor = RGBColor(25, 25, 35);
/// By bits above the guarantee. Below it are the holes.
const SHADES: [(i32, RGBColor); 5] = [
    (12, RGBColor(107, 174, 214)),
    (6, RGBColor(166, 206, 232)),
    (0, RGBColor(218, 234, 247)),
    (-12, RGBColor(253, 190, 133)),
    (i32::MIN, RGBColor(230, 85, 13)),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), Box<dyn Error>>;

/// Refuses a picture that cannot be drawn, before the planning.
pub fn check(path: &Path, is_guarded: bool) -> Result<(), Failure> {
    match path.extension() {
        _ if !is_guarded => Err(Failure::bad_input("with --guard off there are no probes to draw")),
        Some(extension) if extension.eq_ignore_ascii_case("svg") => {
            output::check_path(path).map_err(Failure::bad_input)
        }
        _ => Err(Failure::bad_input(format!(
            "{}: the picture is SVG\nhelp: end the name in .svg",
            path.display()
        ))),
    }
}

pub fn draw<T: Real>(plan: &Plan<T>, name: &str, path: &Path) -> Result<(), Failure> {
    if !plan.has_map() {
        return Err(Failure::bad_input(
            "the holes of this plan move at every step, and are not drawn\nhelp: a diffusion with constant weights has a picture",
        ));
    }
    let mut svg = String::new();
    Picture::new(plan)
        .draw(SVGBackend::with_string(&mut svg, SIZE).into_drawing_area(), name)
        .map_err(Failure::other)?;
    output::write_text(path, &svg).map_err(Failure::other)
}

struct Picture<'a, T> {
    plan: &'a Plan<T>,
    lattices: Vec<ProbeLattice>,
    /// The cells shown along each axis, and a cell of the probe through which both views cut.
    shown: Vec<usize>,
    through: Vec<usize>,
}

impl<'a, T: Real> Picture<'a, T> {
    fn new(plan: &'a Plan<T>) -> Self {
        let lattices = plan.lattices();
        let ProbeLattice { cells, spacing, widths, .. } = &lattices[lattices.len() - 1];
        let lengths = plan.shape().to_vec();
        let shown = (0..lengths.len())
            .map(|a| lengths[a].min((PROBES_SHOWN * spacing[a]).max(3 * widths[a])));
        let shown: Vec<_> = shown.collect();
        let middle = |(teeth, shown): (&Vec<Range<usize>>, &usize)| {
            teeth.iter().rfind(|tooth| tooth.start <= shown / 2).unwrap_or(&teeth[0]).start
        };
        Self { plan, through: cells.iter().zip(&shown).map(middle).collect(), shown, lattices }
    }

    fn draw(&self, page: Area<'_>, name: &str) -> Drawn {
        page.fill(&WHITE)?;
        let title = format!("{name}: {}", self.plan.guarantee());
        let page = page.margin(10, 0, 10, 10).titled(&title, ("sans-serif", 20))?;
        let (views, legend) = page.split_vertically(SIZE.1 - 80);
        if self.shown.len() == 1 {
            self.draw_space_time(&views)?;
        } else {
            let (left, right) = views.split_horizontally(SIZE.0 - 450);
            self.draw_space_time(&left)?;
            self.draw_map(&right)?;
        }
        self.draw_legend(&legend)?;
        Ok(page.present()?)
    }

    fn draw_space_time(&self, area: &Area<'_>) -> Drawn {
        let (cells, steps) = (self.shown[0], self.plan.window() as usize);
        let mut chart =
            chart(area, "One window, along a line of probes", ("i", cells), ("step", steps))?;
        chart.draw_series(self.shades(cells, steps, |i, step| {
            self.plan.certified_bits(step as u64 + 1, &self.cell(i, None))
        }))?;
        for lattice in &self.lattices {
            for watch in &lattice.watches {
                let (opens, closes) = (watch.start as f64, watch.end as f64);
                for tooth in lattice.cells[0].iter().take_while(|tooth| tooth.start < cells) {
                    let (first, end) = (tooth.start as f64, tooth.end.min(cells) as f64);
                    let width = lattice.widths[0] as f64;
                    if tooth.contains(&self.through[0]) {
                        let foot = |i: f64| (i.clamp(0.0, cells as f64), opens);
                        let cone = vec![
                            foot(first - width),
                            (first, closes),
                            (end, closes),
                            foot(end + width),
                        ];
                        chart.draw_series([PathElement::new(cone, INK)])?;
                    }
                    chart.draw_series([Circle::new(
                        (first.midpoint(end), closes),
                        3,
                        INK.filled(),
                    )])?;
                }
            }
        }
        Ok(())
    }

    fn draw_map(&self, area: &Area<'_>) -> Drawn {
        let (rows, columns) = (self.shown[0], self.shown[self.shown.len() - 1]);
        // Late enough for holes to have opened, and early enough for the cones to have a width.
        let lead = (self.plan.lookahead() / 16).min(self.plan.window() - 1);
        let title = format!("Certified bits, {lead} steps before its end");
        let mut chart =
            chart(area, &title, ("i", rows), (["j", "k"][self.shown.len() - 2], columns))?;
        chart.draw_series(self.shades(rows, columns, |i, last| {
            self.plan.certified_bits(self.plan.window() - lead, &self.cell(i, Some(last)))
        }))?;
        for lattice in &self.lattices {
            let within = |axis: usize| {
                let teeth = lattice.cells[axis]
                    .iter()
                    .take_while(move |tooth| tooth.start < self.shown[axis]);
                teeth.map(move |tooth| (tooth.start as f64, tooth.end.min(self.shown[axis]) as f64))
            };
            let style = if lattice.points { INK.filled() } else { INK.into() };
            let boxes = within(0)
                .flat_map(|i| within(self.shown.len() - 1).map(move |j| [(i.0, j.0), (i.1, j.1)]));
            chart.draw_series(boxes.map(|corners| Rectangle::new(corners, style)))?;
        }
        Ok(())
    }

    fn draw_legend(&self, area: &Area<'_>) -> Drawn {
        let bits = self.plan.guarantee().bits;
        for (index, (above, colour)) in SHADES.into_iter().enumerate() {
            let label = match above {
                i32::MIN => "hole: fewer or none".into(),
                _ if above < 0 => format!("hole: {}+ bits", bits + above),
                _ => format!("{}+ bits", bits + above),
            };
            let x = 50 + 135 * index as i32;
            area.draw(&Rectangle::new([(x, 12), (x + 16, 28)], colour.filled()))?;
            area.draw(&Text::new(label, (x + 22, 14), ("sans-serif", 16)))?;
        }
        Ok(area.draw(&Text::new(
            "dots: probes; lines: one probe's cone",
            (760, 14),
            ("sans-serif", 16),
        ))?)
    }

    /// The cell on the cut with this index on the first axis, and perhaps on the last.
    fn cell(&self, first: usize, last: Option<usize>) -> Vec<usize> {
        let mut cell = self.through.clone();
        cell[self.through.len() - 1] = last.unwrap_or(cell[self.through.len() - 1]);
        cell[0] = first;
        cell
    }

    /// One rectangle for each stretch of a column that has one shade.
    fn shades(
        &self,
        width: usize,
        height: usize,
        bits: impl Fn(usize, usize) -> Option<i32>,
    ) -> Vec<Rectangle<(f64, f64)>> {
        let guaranteed = self.plan.guarantee().bits;
        let shade = |x, y| {
            let above = bits(x, y).map_or(i32::MIN, |bits| bits - guaranteed);
            SHADES.iter().find(|(least, _)| above >= *least).map_or(INK, |shade| shade.1)
        };
        let [x_stride, y_stride] =
            [width.div_ceil(2 * MOST_CELLS_SHOWN), height.div_ceil(4 * MOST_CELLS_SHOWN)];
        let mut rectangles = Vec::new();
        for x in (0..width).step_by(x_stride) {
            let column: Vec<_> = (0..height).step_by(y_stride).map(|y| (y, shade(x, y))).collect();
            for stretch in column.chunk_by(|a, b| a.1 == b.1) {
                let ((bottom, colour), top) = (stretch[0], stretch[stretch.len() - 1].0 + y_stride);
                let corners = [(x, bottom), (width.min(x + x_stride), height.min(top))];
                rectangles.push(Rectangle::new(
                    corners.map(|(x, y)| (x as f64, y as f64)),
                    colour.filled(),
                ));
            }
        }
        rectangles
    }
}

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;
type Axis = plotters::coord::types::RangedCoordf64;

fn chart<'a, 'b>(
    area: &'a Area<'b>,
    title: &str,
    x: (&str, usize),
    y: (&str, usize),
) -> Result<Chart<'a, 'b>, Box<dyn Error>> {
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 17))
        .margin(10)
        .x_label_area_size(40)
        .y_label_area_size(50)
        .build_cartesian_2d(0.0..x.1 as f64, 0.0..y.1 as f64)?;
    let whole = |value: &f64| format!("{value}");
    let mut axes = chart.configure_mesh();
    axes.disable_mesh().x_desc(x.0).y_desc(y.0).label_style(("sans-serif", 15));
    axes.x_label_formatter(&whole).y_label_formatter(&whole).draw()?;
    Ok(chart)
}
