//! The functions of an ELF file, as machine code.

use std::ops::Range;
use std::path::{Path, PathBuf};

use addr2line::gimli::{self, UnwindSection};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic};
use object::read::elf::ElfFile64;
use object::{Architecture, Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol};

use crate::Error;

type Elf<'a> = ElfFile64<'a, object::LittleEndian>;

/// Where a file's code is found in a process.
#[derive(Clone)]
pub struct Image {
    /// As `/proc/PID/maps` spells it.
    pub path: PathBuf,
    /// The address of its first segment, as linked.
    pub base: u64,
    /// Whether it is loaded at that address, low in memory.
    pub fixed: bool,
}

pub struct Binary {
    pub image: Image,
    pub digest: u64,
    /// In order of address, and without overlap.
    pub functions: Vec<Function>,
}

pub struct Function {
    /// Demangled, aliases included. Never empty.
    pub names: Vec<String>,
    /// As linked.
    pub start: u64,
    /// With the padding that follows it.
    pub code: Vec<u8>,
}

impl Function {
    /// Its instructions, when its file is loaded `bias` bytes above the linked addresses.
    pub fn instructions(&self, bias: u64) -> Vec<Instruction> {
        decoder(&self.code, self.start + bias).into_iter().collect()
    }

    pub fn range(&self, bias: u64) -> Range<u64> {
        self.start + bias..self.start + bias + self.code.len() as u64
    }
}

fn decoder(code: &[u8], address: u64) -> Decoder<'_> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE)
}

impl Binary {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let unreadable = |cause| Error::Refused(format!("cannot read {}: {cause}", path.display()));
        let bytes = std::fs::read(path).map_err(unreadable)?;
        let elf = Elf::parse(&*bytes).ok().filter(|elf| elf.architecture() == Architecture::X86_64);
        let elf = elf.ok_or_else(|| {
            Error::Refused(format!(
                "{} is not an x86-64 ELF file, so faults cannot be injected into it",
                path.display()
            ))
        })?;
        let image = Image {
            path: path.canonicalize()?,
            base: elf.segments().map(|segment| segment.address()).min().unwrap_or(0) & !0xfff,
            fixed: elf.kind() == ObjectKind::Executable,
        };
        let digest = twox_hash::XxHash3_64::oneshot(&bytes);
        Ok(Self { image, digest, functions: functions(&elf) })
    }
}

fn functions(elf: &Elf) -> Vec<Function> {
    let mut extents: Vec<_> = (elf.symbols().chain(elf.dynamic_symbols()))
        .filter(|symbol| symbol.kind() == object::SymbolKind::Text && symbol.size() > 0)
        .filter_map(|symbol| {
            let name = addr2line::demangle_auto(symbol.name().ok()?.into(), None);
            Some((symbol.address(), symbol.size(), Some(name.into_owned())))
        })
        .collect();
    // A stripped file still says where its functions are, for unwinding.
    extents.extend(unwound(elf).into_iter().flatten().map(|(start, size)| (start, size, None)));
    extents.sort_by_key(|&(start, ..)| start);

    let mut functions: Vec<Function> = Vec::new();
    let mut aliases = extents.chunk_by(|a, b| a.0 == b.0).peekable();
    while let Some(same) = aliases.next() {
        let (start, size, _) = same[0];
        let next = aliases.peek().map_or(u64::MAX, |next| next[0].0);
        let nested = functions.last().is_some_and(|last| last.range(0).contains(&start));
        let Some(code) = padded_code(elf, start, size, next).filter(|_| !nested) else { continue };
        let mut names: Vec<_> = same.iter().filter_map(|(.., name)| name.clone()).collect();
        if names.is_empty() {
            names.push(format!("{start:#x}"));
        }
        functions.push(Function { names, start, code: code.to_vec() });
    }
    functions
}

/// The start and size of all that has an entry in `.eh_frame`.
fn unwound(elf: &Elf) -> Option<Vec<(u64, u64)>> {
    let section = elf.section_by_name(".eh_frame")?;
    let frames = gimli::EhFrame::new(section.data().ok()?, gimli::LittleEndian);
    let bases = gimli::BaseAddresses::default().set_eh_frame(section.address());
    let mut entries = frames.entries(&bases);
    let mut extents = Vec::new();
    while let Some(entry) = entries.next().ok()? {
        if let gimli::CieOrFde::Fde(partial) = entry {
            let frame = partial.parse(gimli::EhFrame::cie_from_offset).ok()?;
            // The entry of a signal's return path starts in the middle of an instruction.
            if !frame.is_signal_trampoline() {
                extents.push((frame.initial_address(), frame.len()));
            }
        }
    }
    Some(extents)
}

/// `size` bytes from `start`, and whatever padding lies between them and `next`.
fn padded_code<'a>(elf: &Elf<'a>, start: u64, size: u64, next: u64) -> Option<&'a [u8]> {
    let section = elf.sections().find(|section| {
        section.kind() == object::SectionKind::Text
            && !section.name().is_ok_and(|name| name.contains("plt"))
            && start.wrapping_sub(section.address()) < section.size()
    })?;
    let code = section.data().ok()?.get((start - section.address()) as usize..)?;
    let padding: usize = decoder(code.get(size as usize..)?, start + size)
        .into_iter()
        .take_while(|i| {
            matches!(i.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) && i.next_ip() <= next
        })
        .map(|i| i.len())
        .sum();
    Some(&code[..size as usize + padding])
}
