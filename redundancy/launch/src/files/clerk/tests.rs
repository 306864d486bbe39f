use super::*;
use crate::files::Digest;

const PERFORM: Ruling = Ruling::Perform { again: false };
const DONE: Ruling = Ruling::Done { code: 0, source: OsString::new() };

fn proposal(kind: Kind, path: &str, bytes: u128) -> Proposal {
    let digest = Digest { bytes, ..Digest::default() };
    Proposal { kind, path: path.into(), source: OsString::new(), digest, probe: None }
}

fn hear(clerk: &mut Clerk, replica: usize, plea: Plea) -> Vec<(usize, Ruling)> {
    clerk.hear(replica, plea, Instant::now());
    std::mem::take(&mut clerk.rulings)
}

fn write(clerk: &mut Clerk, replica: usize, bytes: u128) -> Vec<(usize, Ruling)> {
    hear(clerk, replica, Plea::Propose(proposal(Kind::Write, "/f", bytes)))
}

#[test]
fn a_change_waits_for_all_and_is_made_by_one_of_the_majority() {
    let mut clerk = Clerk::new(3);
    assert_eq!([write(&mut clerk, 1, 7), write(&mut clerk, 2, 7)], [[], []]);
    assert!(clerk.is_holding_up(0) && !clerk.is_holding_up(1));
    assert_eq!(write(&mut clerk, 0, 8), [(1, PERFORM)]);
    assert_eq!(hear(&mut clerk, 1, Plea::Performed(0)), [(1, DONE), (2, DONE), (0, DONE)]);
    assert_eq!(clerk.findings, [Finding::Outvoted { replica: 0, about: "the file /f".into() }]);
}

#[test]
fn a_sibling_takes_over_from_a_performer_that_is_lost() {
    let mut clerk = Clerk::new(2);
    assert_eq!([write(&mut clerk, 0, 7), write(&mut clerk, 1, 7)].concat(), [(0, PERFORM)]);
    clerk.lose(0, Instant::now());
    assert_eq!(clerk.rulings, [(1, Ruling::Perform { again: true })]);
}

/// Both propose, and replica 1 finds the probe of `first`.
fn survey(clerk: &mut Clerk, kind: Kind, first: usize) -> Vec<(usize, Ruling)> {
    for (replica, probe) in ["/a", "/b"].into_iter().enumerate() {
        let probed = Proposal { probe: Some(probe.into()), ..proposal(kind, "/f", 7) };
        hear(clerk, replica, Plea::Propose(probed));
    }
    hear(clerk, 1, Plea::Sees(first))
}

#[test]
fn a_change_is_made_once_on_each_disk() {
    assert_eq!(survey(&mut Clerk::new(2), Kind::Write, 0), [(0, PERFORM)]);
    assert_eq!(survey(&mut Clerk::new(2), Kind::Write, 1), [(0, PERFORM), (1, PERFORM)]);
}

#[test]
fn a_file_that_is_emptied_on_the_own_disk_of_a_replica_that_dies_is_reported() {
    for (first, stale) in [(0, None), (1, Some(Finding::Stale { replica: 0, path: "/f".into() }))] {
        let mut clerk = Clerk::new(2);
        for (performer, _) in survey(&mut clerk, Kind::Open, first) {
            hear(&mut clerk, performer, Plea::Performed(0));
        }
        clerk.bury(0, Instant::now());
        let probed = Proposal { probe: Some("/b".into()), ..proposal(Kind::Write, "/f", 7) };
        hear(&mut clerk, 1, Plea::Propose(probed));
        hear(&mut clerk, 1, Plea::Performed(0));
        clerk.conclude();
        assert_eq!(clerk.findings, Vec::from_iter(stale));
    }
}

#[test]
fn a_late_sibling_makes_the_change_again_only_on_a_disk_of_its_own() {
    for (first, ruling) in [(1, DONE), (0, PERFORM)] {
        let mut clerk = Clerk::new(2);
        let make = Proposal { probe: Some("/p".into()), ..proposal(Kind::MakeFolder, "/d", 0) };
        hear(&mut clerk, 0, Plea::Propose(make.clone()));
        clerk.advance(Instant::now() + 2 * FOLDER_PATIENCE);
        hear(&mut clerk, 0, Plea::Performed(0));
        hear(&mut clerk, 1, Plea::Propose(make));
        assert_eq!(hear(&mut clerk, 0, Plea::Sees(first)), [(1, ruling)]);
    }
}

#[test]
fn a_folder_is_made_without_a_late_sibling_who_then_hears_the_same() {
    let mut clerk = Clerk::new(2);
    let make = || Plea::Propose(proposal(Kind::MakeFolder, "/d", 0));
    assert_eq!(hear(&mut clerk, 0, make()), []);
    clerk.advance(Instant::now() + 2 * FOLDER_PATIENCE);
    assert_eq!(hear(&mut clerk, 0, Plea::Performed(0)), [(0, PERFORM), (0, DONE)]);
    assert_eq!(hear(&mut clerk, 1, make()), [(1, DONE)]);
}

#[test]
fn a_file_that_only_one_of_two_writes_is_a_difference() {
    let mut clerk = Clerk::new(2);
    hear(&mut clerk, 1, Plea::Flushed(0));
    assert_eq!(write(&mut clerk, 0, 7), [(0, PERFORM)]);
    hear(&mut clerk, 0, Plea::Performed(0));
    hear(&mut clerk, 0, Plea::Flushed(0));
    clerk.conclude();
    assert!(matches!(clerk.findings[..], [Finding::Split { .. }]));
}

#[test]
fn a_replica_that_has_missed_a_change_never_writes_its_stale_files() {
    let mut clerk = Clerk::new(2);
    clerk.bury(0, Instant::now());
    write(&mut clerk, 1, 7);
    hear(&mut clerk, 1, Plea::Performed(0));
    clerk.bury(1, Instant::now());
    assert_eq!(clerk.heir(Some(0)), Some(1));
    clerk.lose(1, Instant::now());
    assert_eq!(clerk.heir(None), None);
}
