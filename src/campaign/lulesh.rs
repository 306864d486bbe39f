//! Faults in the arrays of the mini-app, between its kernels.

use inject::{
    Description, Due, Experiment, InProcess, Injector, Progress, Region, Setup, Simulation, Target,
    distance,
};
use lulesh::{Domain, Field, Guard, Kernel, Lifetime, Pause, Run, Sedov, Values, require_memory};
use ndarray::{ArrayViewD, aview_mut1};
use recovery::Recovery;

use super::description::encode_lulesh_run;
use super::{Error, campaign_bytes, peak, progress};

/// The experiment of putting faults into the Sedov blast.
///
/// Each strikes after a kernel at which its array is live. The guard promises to find any changed
/// value, so by default only a result with the clean run's values counts as masked.
///
/// # Errors
/// If the blast cannot be set up, or lacks a target of `setup`.
pub fn on_lulesh(sedov: Sedov, guard: Guard, setup: Setup) -> Result<impl Experiment, Error> {
    let run = Run::new(sedov, guard)?;
    let bytes = campaign_bytes(sedov.bytes(guard), &setup);
    require_memory("the campaign", bytes, 1, "choose a smaller size or fewer threads")?;
    Ok(InProcess::new(Blast(run), setup)?)
}

#[derive(Clone)]
struct Blast(Run);

fn fields(domain: &Domain, target: Target) -> impl Iterator<Item = Field> {
    domain.fields().filter(move |field| match target {
        Target::State => field.lifetime() != Lifetime::Constant,
        Target::Coefficients => field.lifetime() == Lifetime::Constant,
        Target::Saved => field.lifetime() == Lifetime::State,
        Target::Tables => false,
    })
}

fn strike(injector: &mut Injector, due: Due, pause: &mut Pause<'_>) {
    let field = fields(pause.domain, due.target).nth(due.array).expect("a region");
    let kernel = match field.lifetime() {
        Lifetime::Scratch => field.last_live_after(),
        _ => Kernel::ALL[due.phase(Kernel::ALL.len())],
    };
    let values = match due.target {
        _ if kernel != pause.after => None,
        Target::Saved => pause.saved_mut(field),
        _ => Some(pause.domain.values_mut(field)),
    };
    match values {
        Some(Values::Reals(values)) => {
            let scale = peak(values.view().into_dyn());
            injector.strike(due, values.into_dyn(), scale);
        }
        Some(Values::Words(words)) => {
            injector.strike::<f32>(
                due,
                aview_mut1(bytemuck::cast_slice_mut(words)).into_dyn(),
                None,
            );
        }
        None => {}
    }
}

pub(super) fn results(domain: &Domain) -> impl Iterator<Item = ArrayViewD<'_, f64>> {
    let elements = domain.element_fields().map(|(_, values)| values.into_dyn());
    elements.chain([domain.positions().into_dyn(), domain.velocities().into_dyn()])
}

impl Simulation for Blast {
    fn description(&self) -> Description {
        let sedov @ Sedov { size, max_cycles, .. } = self.0.domain().sedov();
        let settings = [
            ("size", format!("{size}³ elements, at most {max_cycles} cycles")),
            ("guard", self.0.guard().to_string()),
        ];
        Description {
            subject: "lulesh".into(),
            settings: settings.map(|(name, value)| (name.into(), value)).into(),
            identity: encode_lulesh_run(sedov, self.0.guard()).with("kind", "lulesh"),
            ..Description::default()
        }
    }

    fn regions(&self) -> Vec<Region> {
        let domain = self.0.domain();
        let held = |&target: &Target| target != Target::Saved || self.0.guard() != Guard::Off;
        // A clone holds all the arrays, which are counted with the first.
        let mut bytes = domain.sedov().bytes(self.0.guard()) as usize;
        let fields = Target::ALL
            .into_iter()
            .filter(held)
            .flat_map(|t| fields(domain, t).map(move |f| (t, f)));
        let region = |(target, field): (Target, Field)| Region {
            name: format!("{}{}", if target == Target::Saved { "saved " } else { "" }, field.name),
            target,
            words: domain.count(field),
            cloned_bytes: std::mem::take(&mut bytes),
        };
        fields.map(region).collect()
    }

    fn advance(&mut self, injector: &mut Injector) -> Result<Progress, String> {
        let known = self.0.report().detections.len();
        let between = |mut pause: Pause<'_>| {
            for due in injector.due(pause.cycle.saturating_sub(1)..pause.cycle) {
                strike(injector, due, &mut pause);
            }
        };
        self.0.advance(&Recovery::default(), between).map_err(|error| error.to_string())?;
        let report = self.0.report();
        let last = if self.0.is_over() { report.steps } else { u64::MAX };
        Ok(Progress { alarm: report.detections.len() > known, ..progress(report, last) })
    }

    fn error(&self, clean: &Self) -> f64 {
        let pairs = results(self.0.domain()).zip(results(clean.0.domain()));
        pairs
            .map(|(own, clean)| distance(own, clean.view(), peak(clean.view())))
            .fold(0.0, f64::max)
    }

    fn final_error_bound(&self, clean: &Self) -> Option<f64> {
        self.0.domain().goes_on_like(clean.0.domain()).then_some(0.0)
    }
}
