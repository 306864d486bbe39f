//! The memory of a run by name, for output and for putting faults into it.

use ndarray::{ArrayView1, ArrayView2, ArrayViewMut1, ArrayViewMut2, Axis, aview_mut2, aview2, s};

use crate::domain::State;
use crate::finding::Array;
use crate::mesh::Mesh;
use crate::{Domain, Kernel};

/// The columns of each array, under LULESH's names. One without a name is padding.
const COLUMNS: [(Array, &[&str]); 6] = [
    (Array::Material, &["e", "p", "q", "ss", "v", "mass"]),
    (Array::Nodes, &["x", "y", "z", "", "xd", "yd", "zd"]),
    (Array::Clock, &["", "time", "dt", "dtcourant", "dthydro"]),
    (Array::Forces, &["fx", "fy", "fz"]),
    (Array::Strains, &["vnew", "vdov", "arealg", "", "jump_xi", "jump_eta", "jump_zeta"]),
    (Array::Rates, &["delv_xi", "delv_eta", "delv_zeta"]),
];

/// How long the values of a [`Field`] live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// From one cycle to the next.
    State,
    /// From the kernel that writes them to the next.
    Scratch,
    /// Through the whole run.
    Constant,
}

/// One named array of a [`Domain`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    /// LULESH's name, where it has one.
    pub name: &'static str,
    place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Column(Array, usize),
    Mesh(usize),
}

/// The values of a [`Field`], for writing.
#[derive(Debug)]
pub enum Values<'a> {
    /// Numbers.
    Reals(ArrayViewMut1<'a, f64>),
    /// The 32-bit words of an array of the mesh.
    Words(&'a mut [u32]),
}

impl Field {
    fn all() -> impl Iterator<Item = Self> {
        let columns = COLUMNS.into_iter().flat_map(|(array, names)| {
            let field = move |(column, &name)| Self { name, place: Place::Column(array, column) };
            names.iter().enumerate().map(field)
        });
        let constant = |(array, name)| Self { name, place: Place::Mesh(array) };
        let constants = Mesh::NAMES.into_iter().enumerate().map(constant);
        columns.filter(|field| !field.name.is_empty()).chain(constants)
    }

    /// The width of its [values](Values).
    pub fn bits(&self) -> u32 {
        if self.lifetime() == Lifetime::Constant { u32::BITS } else { u64::BITS }
    }

    /// How long its values live.
    pub fn lifetime(&self) -> Lifetime {
        match self.place {
            Place::Column(Array::Material | Array::Nodes | Array::Clock, _) => Lifetime::State,
            Place::Column(..) => Lifetime::Scratch,
            Place::Mesh(_) => Lifetime::Constant,
        }
    }

    /// The last kernel of a cycle after which its values will still be read.
    pub fn last_live_after(&self) -> Kernel {
        match self.place {
            Place::Column(Array::Forces, _) => Kernel::Forces,
            Place::Column(Array::Strains | Array::Rates, _) => Kernel::Kinematics,
            _ => Kernel::Material,
        }
    }
}

impl Domain {
    /// Every array that a kernel reads, starting with the energy.
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        Field::all().filter(|&field| self.count(field) > 0)
    }

    /// The one called `name`.
    pub fn field(&self, name: &str) -> Option<Field> {
        self.fields().find(|field| field.name == name)
    }

    /// The number of values in `field`. Over ranks, the last of the rates are ghosts.
    pub fn count(&self, field: Field) -> usize {
        match field.place {
            Place::Mesh(array) => self.mesh_words[array],
            Place::Column(Array::Clock, _) => 1,
            Place::Column(Array::Nodes, _) => self.sedov.nodes(),
            Place::Column(Array::Forces, _) => self.forces.len(),
            Place::Column(Array::Rates, _) if self.ranks() > 1 => self.rates.len(),
            Place::Column(..) => self.sedov.elements(),
        }
    }

    /// The values of `field`. A guard takes any change to them for a fault.
    pub fn values_mut(&mut self, field: Field) -> Values<'_> {
        let count = self.count(field);
        let (records, column) = match field.place {
            Place::Mesh(array) => {
                return Values::Words(self.mesh.arrays().into_iter().nth(array).expect("an array"));
            }
            Place::Column(Array::Forces, column) => (aview_mut2(&mut self.forces), column),
            Place::Column(Array::Strains, column) => {
                (aview_mut2(&mut self.strains[..count]), column)
            }
            Place::Column(Array::Rates, column) => (aview_mut2(&mut self.rates[..count]), column),
            Place::Column(array, column) => (self.state.records_mut(array, count), column),
        };
        Values::Reals(records.index_axis_move(Axis(1), column))
    }

    /// The position of each node.
    pub fn positions(&self) -> ArrayView2<'_, f64> {
        aview2(&self.state.nodes).slice_move(s![.., ..3])
    }

    /// The velocity of each node.
    pub fn velocities(&self) -> ArrayView2<'_, f64> {
        aview2(&self.state.nodes).slice_move(s![.., 4..7])
    }

    /// For each element: the energy `e`, the pressure `p`, the viscosity `q`, the sound speed `ss`,
    /// the relative volume `v`, and the `mass`.
    pub fn element_fields(&self) -> impl Iterator<Item = (&'static str, ArrayView1<'_, f64>)> {
        let records = aview2(&self.state.material[..self.sedov.elements()]);
        let column = move |(column, &name)| (name, records.index_axis_move(Axis(1), column));
        COLUMNS[0].1.iter().enumerate().map(column)
    }
}

impl State {
    /// The values of `field`, if it is part of the state.
    pub(crate) fn values_mut(&mut self, field: Field, elements: usize) -> Option<Values<'_>> {
        let Place::Column(array, column) = field.place else { return None };
        (field.lifetime() == Lifetime::State).then(|| {
            Values::Reals(self.records_mut(array, elements).index_axis_move(Axis(1), column))
        })
    }

    fn records_mut(&mut self, array: Array, elements: usize) -> ArrayViewMut2<'_, f64> {
        match array {
            Array::Nodes => aview_mut2(&mut self.nodes),
            Array::Material => aview_mut2(&mut self.material[..elements]),
            _ => aview_mut2(bytemuck::cast_slice_mut::<_, [f64; 5]>(std::slice::from_mut(
                &mut self.clock,
            ))),
        }
    }
}
