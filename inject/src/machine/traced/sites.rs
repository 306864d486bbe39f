//! The instructions that can be struck, and the draw among them.

use std::collections::BTreeMap;

use iced_x86::InstructionInfoFactory;
use rand::RngExt;

use super::assembler::is_movable;
use super::binary::Function;
use super::operand::{Operand, operands};
use super::processes::ProcessKey;
use super::source::{Frame, Source};
use crate::machine::Program;
use crate::{Error, Stream};

/// The instructions that a program's settings allow, whether they run or not.
#[derive(Default)]
pub struct Candidates {
    /// The indices of those that hold one.
    pub functions: Vec<usize>,
    /// As linked, and in order.
    pub addresses: Vec<u64>,
    /// The functions that would hold one, if they could be moved.
    pub left_out: Vec<String>,
}

/// An instruction that can be struck, and that runs.
pub struct Site {
    pub address: u64,
    /// The index of its function.
    pub function: usize,
    pub executions: u64,
    /// The part of `executions` in each process.
    pub process_executions: BTreeMap<ProcessKey, u64>,
    pub operands: Vec<Operand>,
    pub instruction: String,
    pub frame: Frame,
}

impl Site {
    /// Converts an execution that is counted over all processes into one counted within its process.
    pub fn locate_execution(&self, mut execution: u64) -> (ProcessKey, u64) {
        for (&process, &count) in &self.process_executions {
            if execution <= count {
                return (process, execution);
            }
            execution -= count;
        }
        unreachable!("the execution is at most the sum of the counts")
    }
}

/// The operands that have a bit which may flip.
fn eligible(
    program: &Program,
    instruction: &iced_x86::Instruction,
    factory: &mut InstructionInfoFactory,
) -> Vec<Operand> {
    let mut operands = operands(program.model, instruction, factory);
    operands.retain(|operand| operand.width > *program.bits.start());
    operands
}

impl Candidates {
    pub fn find(
        program: &Program,
        functions: &[Function],
        source: &mut Source,
    ) -> Result<Self, Error> {
        let (mut found, mut factory) = (Self::default(), InstructionInfoFactory::new());
        for (index, function) in functions.iter().enumerate() {
            let instructions = function.instructions(0);
            let all =
                instructions.iter().filter(|i| !eligible(program, i, &mut factory).is_empty());
            let addresses = source.select(function, all.map(|i| i.ip()).collect());
            if addresses.is_empty() {
                continue;
            }
            if is_movable(&instructions) {
                found.addresses.extend(addresses);
                found.functions.push(index);
            } else {
                found.left_out.push(function.names[0].clone());
            }
        }
        source.refuse_unknown()?;
        Ok(found)
    }

    /// Those that ran, given how often each did.
    pub fn executed(
        &self,
        counts: &BTreeMap<ProcessKey, Vec<u64>>,
        program: &Program,
        functions: &[Function],
        source: &Source,
    ) -> Vec<Site> {
        let mut ran = (self.addresses.iter().enumerate())
            .filter(|&(index, _)| counts.values().any(|counts| counts[index] > 0))
            .peekable();
        let (mut sites, mut factory) = (Vec::new(), InstructionInfoFactory::new());
        for &index in &self.functions {
            let function = &functions[index];
            for instruction in function.instructions(0) {
                if let Some((site_index, &address)) =
                    ran.next_if(|site| *site.1 == instruction.ip())
                {
                    let process_executions: BTreeMap<_, _> = counts
                        .iter()
                        .map(|(&process, counts)| (process, counts[site_index]))
                        .collect();
                    sites.push(Site {
                        address,
                        function: index,
                        executions: process_executions.values().sum(),
                        process_executions,
                        operands: eligible(program, &instruction, &mut factory),
                        instruction: instruction.to_string(),
                        frame: source.frame(function, address),
                    });
                }
            }
        }
        sites
    }
}

/// A site and one of its executions, from 1, with all executions of all sites equally likely.
///
/// Each site draws a waiting time, exponential with its count as the rate, and the shortest wins.
/// Where counts vary a little from run to run, as threads make them, few trials change their site.
pub fn draw<'a>(sites: &'a [Site], stream: &mut Stream) -> (&'a Site, u64) {
    let (key, share): (u64, f64) = stream.random();
    let wait = |site: &Site| {
        let hash = twox_hash::XxHash3_64::oneshot(bytemuck::bytes_of(&[key, site.address]));
        -((hash as f64 + 1.0) / 2f64.powi(64)).ln() / site.executions as f64
    };
    let waits = sites.iter().map(|site| (wait(site), site));
    let (_, site) = waits.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a site");
    (site, site.executions.min(1 + (share * site.executions as f64) as u64))
}
