//! What a guarded run goes back to: the last verified state, and the seals that mend it and the mesh.

use std::ops::Range;

use recovery::{Detection, Evidence, Seal, Verdict};

use crate::Domain;
use crate::domain::State;
use crate::mesh::{ARRAYS, Mesh};

#[derive(Clone, Debug)]
pub(crate) struct Backup {
    pub state: State,
    state_seals: [Seal; 3],
    pub mesh_seals: [Seal; ARRAYS],
}

impl Backup {
    pub fn new(domain: &mut Domain, mesh_seals: [Seal; ARRAYS]) -> Self {
        Self {
            state: domain.state.clone(),
            state_seals: domain.state.arrays().map(|words| Seal::of(words)),
            mesh_seals,
        }
    }

    /// The seals are taken of the original, so that they also mend a fault in the copying.
    pub fn save(&mut self, domain: &mut Domain) {
        self.state.copy_from(&domain.state);
        self.state_seals = domain.state.arrays().map(|words| Seal::of(words));
    }

    /// Returns whether all that the next cycle reads is as it was.
    pub fn restore(&mut self, domain: &mut Domain) -> bool {
        let state = self.state.arrays().into_iter().zip(&self.state_seals);
        let mesh = domain.mesh.arrays().into_iter().zip(&self.mesh_seals);
        let is_whole = state.chain(mesh).all(|(words, seal)| seal.mend(words));
        domain.state.copy_from(&self.state);
        domain.clear_vacuum();
        // The digests are older than the seals, and so see a fault that struck between the two.
        is_whole && self.state.damage().is_none()
    }
}

impl Mesh {
    pub fn seals(&mut self) -> [Seal; ARRAYS] {
        self.arrays().map(|words| Seal::of(words))
    }

    pub fn check(&mut self, seals: &[Seal; ARRAYS], window: &Range<u64>) -> Verdict {
        let damage = |((words, sealed), name): ((&mut [u32], &Seal), _)| {
            let region = vec![sealed.damage::<u32>(&Seal::of(words), words.len())?];
            Some(Detection::new(Evidence::Seal, window.clone(), name, region, 1.0, 0.0))
        };
        let mut arrays = self.arrays().into_iter().zip(seals).zip(Self::NAMES);
        arrays.find_map(damage).map_or(Verdict::Clean, Verdict::Corrupt)
    }
}

impl State {
    pub fn arrays(&mut self) -> [&mut [u32]; 3] {
        use bytemuck::cast_slice_mut as words;
        [
            words(&mut self.nodes),
            words(&mut self.material),
            words(std::slice::from_mut(&mut self.clock)),
        ]
    }
}
