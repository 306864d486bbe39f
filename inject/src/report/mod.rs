//! The trials as one page, with no script and nothing to fetch.

mod breakdown;
mod chart;

use std::collections::BTreeMap;

use itertools::Itertools;
use maud::{DOCTYPE, Html, html};

use self::breakdown::Breakdown;
use self::chart::{Chart, Tally};
use crate::{Description, Magnitude, Outcome, Results};

/// The most rows in a table of places or of trials.
const ROWS: usize = 20;

impl Results {
    /// A self-contained HTML page: the outcomes in all, and by size, bit, time and place.
    pub fn report(&self) -> String {
        let subject = &self.description.subject;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { "Fault injection: " (subject) }
                    style { (Html::from_already_escaped_const(include_str!("style.css"))) }
                }
                body {
                    h1 { "Fault injection: " (subject) }
                    (self.outcomes())
                    (self.breakdowns())
                    (self.worst_trials())
                    h2 { "Settings" }
                    table {
                        @for (name, value) in self.list_settings() { tr { th { (name) } td.name { (value) } } }
                    }
                }
            }
        };
        page.into_string()
    }

    fn list_settings(&self) -> BTreeMap<String, String> {
        let Description { subject, settings, tolerance, guaranteed_size, .. } = &self.description;
        let mut rows = settings.clone();
        rows.insert("subject".into(), subject.clone());
        rows.insert("seed".into(), self.seed.to_string());
        rows.insert("tolerance".into(), format!("{tolerance:e}"));
        rows.extend(guaranteed_size.map(|size| ("guaranteed size".into(), format!("{size:e}"))));
        rows
    }

    fn outcomes(&self) -> Html {
        html! {
            p {
                (self.trials.len()) " trials. Shares are of those whose fault landed, with exact 95% "
                "intervals (Clopper–Pearson)."
            }
            @if (self.trials.len() as u64) < self.planned {
                p.warning { "This is part of a campaign of " (self.planned) " trials." }
            }
            table {
                tr { th { "Outcome" } th.number { "Trials" } th.number { "Share" } th { "Meaning" } }
                @for outcome in Outcome::ALL {
                    tr {
                        td { (key(outcome)) }
                        td.number { (self.count(outcome)) }
                        td.number { (self.share(outcome)) }
                        td { (self.meaning(outcome)) }
                    }
                }
            }
        }
    }

    fn meaning(&self, outcome: Outcome) -> Html {
        let (tolerance, repaired) = (Magnitude(self.description.tolerance), self.repaired());
        html! {
            @match outcome {
                Outcome::Masked => { "No alarm, and a final error of at most " (tolerance) "." }
                Outcome::Detected => {
                    "An alarm."
                    @if repaired.total > 0 { " " (repaired.count) " were repaired." }
                    @if let Some([_, median, most]) = self.latencies() {
                        " Latency in steps: median " (median) ", at most " (most) "."
                    }
                }
                Outcome::Silent => {
                    "No alarm, and a larger error"
                    @if let Some([_, median, most]) = self.silent_errors() {
                        ": median " (Magnitude(median)) ", at most " (Magnitude(most))
                    }
                    "."
                }
                Outcome::Crashed => "Ended by a signal, a panic or an error.",
                Outcome::Hung => "Passed its limit of time.",
                Outcome::NotLanded => "The fault changed nothing. This share is of all trials.",
            }
        }
    }

    fn breakdowns(&self) -> Html {
        let faults = Breakdown::new(self);
        let (cells, places) = (
            faults.by_cell(),
            [
                ("Array", faults.by_name(|fault| fault.region.as_deref())),
                ("Function", faults.by_name(|fault| fault.function.as_deref())),
                ("Source line", faults.by_name(|fault| fault.line.as_deref())),
                ("Register", faults.by_name(|fault| fault.register.as_deref())),
            ],
        );
        html! {
            @if self.trials.values().any(|trial| trial.faults.len() > 1) {
                p { "Below, each fault counts once, with the outcome of its whole trial." }
            }
            (self.section("Detection against fault size", faults.by_size(self.description.guaranteed_size)))
            (self.section("By bit position", faults.by_bit()))
            (self.section("By time", faults.by_time()))
            h2 { "By place" }
            (self.legend())
            @for (heading, rows) in &places { (places_table(heading, rows)) }
            @for chart in cells { (chart.draw()) }
        }
    }

    fn section(&self, heading: &str, chart: Option<Chart>) -> Html {
        html! { @if let Some(chart) = chart { section { h2 { (heading) } (self.legend()) (chart.draw()) } } }
    }

    fn legend(&self) -> Html {
        let occurs = |&outcome: &Outcome| outcome != Outcome::NotLanded && self.count(outcome) > 0;
        html! { p.legend { @for outcome in Outcome::ALL.into_iter().filter(occurs) { span { (key(outcome)) } " " } } }
    }

    fn worst_trials(&self) -> Html {
        let silent = self.trials.iter().filter(|(_, trial)| trial.outcome == Outcome::Silent);
        let worst = silent.k_smallest_by(ROWS, |(first, a), (second, b)| {
            b.error.unwrap_or(0.0).total_cmp(&a.error.unwrap_or(0.0)).then(first.cmp(second))
        });
        html! {
            @if worst.len() > 0 {
                h2 { "The worst silent trials" }
                p { "Add " code { "--replay" } " and a trial's number to the campaign's command to run it alone." }
                table {
                    tr { th.number { "Trial" } th.number { "Error" } th { "Fault" } }
                    @for (number, trial) in worst {
                        tr {
                            td.number { (number) }
                            td.number { @if let Some(error) = trial.error { (Magnitude(error)) } }
                            td.name { (trial.faults.iter().join("; ")) }
                        }
                    }
                }
            }
        }
    }
}

fn places_table(heading: &str, rows: &[(&str, Tally)]) -> Html {
    html! {
        @if !rows.is_empty() {
            table {
                tr { th { (heading) } th.number { "Faults" } th.number { "Silent" } th width="35%" { "Outcomes" } }
                @for (name, tally) in rows.iter().take(ROWS) {
                    tr {
                        td.name { (name) }
                        td.number { (tally.total()) }
                        td.number { (tally.share(Outcome::Silent)) }
                        td { div.bar {
                            @for (outcome, share) in tally.shares() {
                                div class=(outcome.name()) style={ "flex:" (share.count) }
                                    title={ (share.count) " " (outcome) ", " (share) } {}
                            }
                        } }
                    }
                }
            }
            @if rows.len() > ROWS { p { "The CSV has the other " (rows.len() - ROWS) "." } }
        }
    }
}

fn key(outcome: Outcome) -> Html {
    html! { i class={ "key " (outcome.name()) } {} (outcome) }
}
