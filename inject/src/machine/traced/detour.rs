//! Counts instructions at nearly full speed, by running copies of functions with counters in them.
//!
//! The old code is filled with one byte that is an invalid opcode. So whatever enters it (a return,
//! a function pointer, a jump table, an exception) traps, and is sent to the same place in the copy.
//! No entry has to be known in advance. To spare the next trap, that one byte then becomes the opcode
//! of a jump. Its displacement is the four bytes of filler that follow, so they still trap, and it
//! leads to a mirror of the old code, where a second jump leads to the copy.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use iced_x86::{FlowControl, Instruction};
use itertools::Itertools;

use super::assembler::{self, Assembler, COUNT_LENGTH, JUMP, JUMP_LENGTH, Stops};
use super::binary::{Function, Image};
use super::task::Task;
use crate::Error;

/// Opcodes that 64-bit mode lacks. As a displacement the first leads 0.3 GiB down, which is free
/// below a position-independent file, and the second 1.5 GiB up, past the data of a fixed one.
const FILLER_DOWN: u8 = 0xea;
const FILLER_UP: u8 = 0x61;
const PAGE: u64 = 4096;

/// What to count, by addresses as linked.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    /// Every execution of these sites, which are in order.
    Count(&'a [u64]),
    /// A countdown at each of these sites. A thread that stops at one skips the later countdowns of
    /// the same site, so those must expire earlier.
    Stop(&'a [u64]),
}

pub struct Detour {
    filler: u8,
    /// The old code of each function.
    ranges: Vec<Range<u64>>,
    /// Each old address that can be entered, and its new one. In order.
    places: Vec<(u64, u64)>,
    /// Each counted site, and whether it is the first of its basic block. Only the first has code
    /// that counts. The counter of another is for entries into the middle of the block.
    sites: Vec<(u64, bool)>,
    counters: u64,
    /// Room for code that counts such an entry, for each of `places`.
    side_doors: u64,
    /// The breakpoints of each countdown.
    pub stops: Vec<Stops>,
}

impl Detour {
    /// Puts `functions`, which are in order and movable, on a detour in the process of `task`.
    pub fn install(
        task: Task,
        image: &Image,
        bias: u64,
        functions: &[&Function],
        goal: Goal,
    ) -> Result<Self, Error> {
        let mut detour = Self {
            filler: if image.fixed { FILLER_UP } else { FILLER_DOWN },
            ranges: functions.iter().map(|function| function.range(bias)).collect(),
            places: Vec::new(),
            sites: Vec::new(),
            counters: 0,
            side_doors: 0,
            stops: Vec::new(),
        };
        let start = detour.mirror(detour.ranges[0].start) / PAGE * PAGE;
        detour.counters =
            detour.mirror(detour.ranges[functions.len() - 1].end).next_multiple_of(PAGE);
        let (Goal::Count(sites) | Goal::Stop(sites)) = goal;
        if let Goal::Stop(_) = goal {
            detour.stops = vec![Stops::default(); sites.len()];
        }
        let counters = sites.len() as u64;
        // A store to a page of running code would flush the pipeline.
        let mut copy = Assembler::new((detour.counters + 8 * counters).next_multiple_of(PAGE));
        for function in functions {
            detour.copy(function, bias, goal, &mut copy)?;
        }
        copy.link(|old| detour.place(old).filter(|_| detour.skipped(old).is_none()).map(|p| p.1));
        detour.side_doors = copy.here();
        let doors = if detour.sites.is_empty() { 0 } else { detour.places.len() };

        task.map(start, detour.side_door(doors) - start).map_err(no_room)?;
        let memory = task.memory()?;
        memory.write_all_at(&copy.code, copy.start)?;
        for (function, range) in functions.iter().zip(&detour.ranges) {
            memory.write_all_at(&vec![detour.filler; function.code.len()], range.start)?;
        }
        for entry in
            functions.iter().flat_map(|function| find_known_entries(&function.instructions(bias)))
        {
            detour.link_entry(&memory, entry)?;
        }
        Ok(detour)
    }

    /// Makes the countdown with this index stop the process of `task` at `execution`, counted from 1.
    pub fn start_countdown(&self, task: Task, index: usize, execution: u64) -> io::Result<()> {
        task.memory()?.write_all_at(&execution.to_le_bytes(), self.counter(index))
    }

    fn copy(
        &mut self,
        function: &Function,
        bias: u64,
        goal: Goal,
        copy: &mut Assembler,
    ) -> Result<(), Error> {
        let (instructions, range) = (function.instructions(bias), function.range(bias));
        let targets: HashSet<_> = instructions.iter().filter_map(assembler::target).collect();
        let mut in_counted_block = false;
        for (instruction, back) in instructions.iter().zip(return_addresses(&instructions)) {
            let old = instruction.ip();
            let emit = |copy: &mut Assembler| match back {
                Some(address) => copy.call(instruction, address),
                None => {
                    let bytes = &function.code[(old - range.start) as usize..];
                    copy.moved(instruction, &bytes[..instruction.len()])
                }
            };
            self.places.push((old, copy.here()));
            in_counted_block &= !targets.contains(&old);
            match goal {
                Goal::Stop(sites) => {
                    let mut jumps = Vec::new();
                    for index in sites.iter().positions(|site| site + bias == old) {
                        let (stops, jump) = copy.count_down(self.counter(index), emit)?;
                        self.stops[index] = stops;
                        jumps.push(jump);
                    }
                    emit(copy)?;
                    jumps.into_iter().for_each(|jump| copy.aim(jump, copy.here()));
                }
                Goal::Count(sites) if sites.get(self.sites.len()) == Some(&(old - bias)) => {
                    if !in_counted_block {
                        copy.count(self.counter(self.sites.len()));
                    }
                    self.sites.push((old, !in_counted_block));
                    in_counted_block = true;
                    emit(copy)?;
                }
                Goal::Count(_) => emit(copy)?,
            }
            in_counted_block &= instruction.flow_control() == FlowControl::Next;
            let early = back.filter(|&address| address < instruction.next_ip());
            self.places.extend(early.map(|address| (address, copy.here())));
        }
        copy.jump(range.end);
        Ok(())
    }

    /// Where a jump at `old` leads, if its displacement is filler.
    fn mirror(&self, old: u64) -> u64 {
        (old + JUMP_LENGTH).wrapping_add_signed(i32::from_le_bytes([self.filler; 4]).into())
    }

    fn counter(&self, site: usize) -> u64 {
        self.counters + 8 * site as u64
    }

    fn side_door(&self, place: usize) -> u64 {
        self.side_doors + (COUNT_LENGTH + JUMP_LENGTH) * place as u64
    }

    /// The index of `old` among the places, and its new address.
    fn place(&self, old: u64) -> Option<(usize, u64)> {
        let index = self.places.binary_search_by_key(&old, |place| place.0).ok()?;
        Some((index, self.places[index].1))
    }

    /// The site that would go uncounted if the copy were entered at `old`.
    fn skipped(&self, old: u64) -> Option<usize> {
        let next = self.sites.partition_point(|site| site.0 < old);
        self.sites.get(next).is_some_and(|&(_, first)| !first).then_some(next)
    }

    /// If `task` trapped on entering old code, sends it on, and returns the index of the function.
    ///
    /// It keeps no state but the task's memory, and so serves forked processes too. Other threads
    /// may be running: all that they can see change is one byte, which is written last.
    pub fn enter(&self, task: Task) -> io::Result<Option<usize>> {
        let old = task.registers()?.rip;
        let Some(new) = self.link_entry(&task.memory()?, old)? else { return Ok(None) };
        task.jump(new)?;
        Ok(Some(self.find_function(old)))
    }

    fn find_function(&self, old: u64) -> usize {
        self.ranges.partition_point(|range| range.end <= old)
    }

    /// Returns the address at which to continue from `old`, and writes a jump to it if there is room.
    fn link_entry(&self, memory: &File, old: u64) -> io::Result<Option<u64>> {
        let Some((place, mut new)) = self.place(old) else { return Ok(None) };
        if let Some(site) = self.skipped(old) {
            let mut door = Assembler::new(self.side_door(place));
            door.count(self.counter(site));
            door.jump(new);
            memory.write_all_at(&door.code, door.start)?;
            new = door.start;
        }
        let range = &self.ranges[self.find_function(old)];
        if old + JUMP_LENGTH <= range.end {
            let from = range.start.max(old + 1 - JUMP_LENGTH);
            let mut around = vec![0; (old + JUMP_LENGTH - from) as usize];
            memory.read_exact_at(&mut around, from)?;
            if !around.contains(&JUMP) {
                let mut second = Assembler::new(self.mirror(old));
                second.jump(new);
                memory.write_all_at(&second.code, second.start)?;
                memory.write_all_at(&[JUMP], old)?;
            }
        }
        Ok(Some(new))
    }

    /// How often each site has been executed so far.
    pub fn counts(&self, task: Task) -> io::Result<Vec<u64>> {
        let mut counts = vec![0u64; self.sites.len()];
        task.memory()?.read_exact_at(bytemuck::cast_slice_mut(&mut counts), self.counters)?;
        for (index, _) in self.sites.iter().enumerate().filter(|(_, site)| !site.1) {
            counts[index] += counts[index - 1];
        }
        Ok(counts)
    }
}

fn no_room(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::AlreadyExists => assembler::too_large(),
        _ => cause.into(),
    }
}

/// The entries of a function that get their jump in advance, because a trap while SIGILL is blocked
/// resets the program's handler of it. It omits those whose jump may take the room of a busier entry:
/// the start of a cramped function, and the returns in a function with a jump table.
fn find_known_entries(function: &[Instruction]) -> Vec<u64> {
    let has_jump_table = function.iter().any(Instruction::is_jmp_near_indirect);
    let returns = return_addresses(function).into_iter().flatten().filter(|_| !has_jump_table);
    let start = (!is_cramped(function)).then(|| function[0].ip());
    start.into_iter().chain(returns).collect()
}

/// Whether a function ends, or is returned to, less than a jump from its start.
pub fn is_cramped(function: &[Instruction]) -> bool {
    let returns = return_addresses(function).into_iter().flatten();
    let mut entries = returns.chain(function.last().map(Instruction::next_ip));
    entries.next().is_some_and(|entry| entry < function[0].ip() + JUMP_LENGTH)
}

/// For each call among `instructions`, the old address to which its copy returns.
///
/// Two entries less than a jump apart cannot both have one, and the other would trap every time. So
/// an address moves back into its call where that makes room. An unwinder looks up the byte before
/// a return address, and finds the same call.
fn return_addresses(instructions: &[Instruction]) -> Vec<Option<u64>> {
    let mut next_entry = instructions.last().map_or(0, Instruction::next_ip);
    let mut addresses = vec![None; instructions.len()];
    for (instruction, address) in instructions.iter().zip(&mut addresses).rev() {
        if assembler::leaves(instruction) {
            next_entry = instruction.next_ip();
        } else if assembler::is_call(instruction) {
            let roomy = next_entry.saturating_sub(JUMP_LENGTH);
            next_entry = roomy.clamp(instruction.ip() + 1, instruction.next_ip());
            *address = Some(next_entry);
        }
    }
    addresses
}
