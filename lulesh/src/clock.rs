//! The time, and the choice of each step.

use bytemuck::{Pod, Zeroable};

/// The time at which the blast is over, which is also the longest step.
const STOP_TIME: f64 = 1e-2;
/// A step grows only by a factor within these.
const GROWTH: (f64, f64) = (1.1, 1.2);

/// The longest steps that sound, and the change of volumes, allow.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Limits {
    pub courant: f64,
    pub hydro: f64,
}

impl Limits {
    /// What a mesh at rest allows.
    pub const NONE: f64 = 1e20;

    pub fn and(self, other: Self) -> Self {
        Self { courant: self.courant.min(other.courant), hydro: self.hydro.min(other.hydro) }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { courant: Self::NONE, hydro: Self::NONE }
    }
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Clock {
    /// The number of cycles taken.
    pub cycle: u64,
    /// The time reached.
    pub time: f64,
    /// The last step.
    pub dt: f64,
    pub(crate) limits: Limits,
}

impl Clock {
    pub(crate) fn new(first_step: f64) -> Self {
        Self { cycle: 0, time: 0.0, dt: first_step, limits: Limits::default() }
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.time >= STOP_TIME
    }

    /// Starts the next cycle.
    pub(crate) fn tick(&mut self) {
        if self.cycle > 0 {
            let Limits { courant, hydro } = self.limits;
            let by_sound = courant / 2.0;
            let allowed = if hydro < by_sound { hydro * 2.0 / 3.0 } else { by_sound };
            self.dt = STOP_TIME.min(match allowed / self.dt {
                ratio if ratio > GROWTH.1 => self.dt * GROWTH.1,
                ratio if (1.0..GROWTH.0).contains(&ratio) => self.dt,
                _ => allowed,
            });
        }
        // Two moderate steps are better than a whole one and a sliver.
        let left = STOP_TIME - self.time;
        let leaves_a_sliver = self.dt < left && left < 4.0 * self.dt / 3.0;
        self.dt = if leaves_a_sliver { 2.0 * self.dt / 3.0 } else { self.dt.min(left) };
        self.time += self.dt;
        self.cycle = self.cycle.wrapping_add(1);
    }

    pub(crate) fn bits(&self) -> [u64; 5] {
        bytemuck::cast(*self)
    }
}
