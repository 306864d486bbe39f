//! Takes rustc's bitcode out of the inputs of a link, and puts one object in its place.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;
use object::{Object, ObjectSymbol, ReadCache, ReadRef};
use serde_json::{Value, json};

use crate::failure::Failure;

/// The objects and archives of a link, each with the index of the argument that names it.
pub struct LinkInputs(Vec<(usize, PathBuf)>);

/// An object file, alone or as a member of an archive.
struct Member {
    name: String,
    offset: u64,
    size: u64,
}

impl LinkInputs {
    pub fn find(words: &[OsString]) -> Self {
        let texts: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
        let directories: Vec<_> = (texts.iter().enumerate())
            .filter_map(|(index, text)| match text.strip_prefix("-L")? {
                "" => words.get(index + 1).map(PathBuf::from),
                directory => Some(directory.into()),
            })
            .collect();
        let is_static = texts.iter().any(|text| text.starts_with("-static"));
        let extensions = if is_static { &["a"][..] } else { &["so", "a"] };
        let find_library = |name: &str| {
            let paths = directories.iter().flat_map(|directory| {
                extensions
                    .iter()
                    .map(move |extension| directory.join(format!("lib{name}.{extension}")))
            });
            paths.into_iter().find(|path| path.is_file())
        };
        let inputs = texts.iter().enumerate().filter_map(|(index, text)| {
            let path =
                text.strip_prefix("-l").map_or(Some(PathBuf::from(&words[index])), find_library)?;
            let is_input = matches!(path.extension()?.to_str()?, "o" | "a" | "rlib")
                && path.is_file()
                && (index == 0 || words[index - 1] != "-o");
            is_input.then_some((index, path))
        });
        Self(inputs.collect())
    }

    pub fn has_rust_bitcode(&self) -> bool {
        // The linker reports the files that cannot be read.
        self.0
            .iter()
            .filter_map(|(_, path)| open_input(path).ok())
            .any(|(file, members)| members.iter().any(|member| member.is_rust_bitcode(&file)))
    }

    /// Writes the bitcode into `directory`, and returns the plugin's request to compile it. In `words`,
    /// the resulting object and archives of the remaining members replace the files that held it.
    pub fn extract_bitcode(
        &self,
        words: &mut Vec<OsString>,
        directory: &Path,
    ) -> Result<Value, Failure> {
        let mut extraction = Extraction {
            directory,
            bitcode_paths: Vec::new(),
            referenced_symbols: BTreeSet::new(),
        };
        let mut first_replaced = None;
        for (index, path) in &self.0 {
            let remainder = directory.join(format!("{index}.a"));
            let has_bitcode = (extraction.split_input(path, &remainder))
                .map_err(|cause| Failure::other(format!("{}: {cause}", path.display())))?;
            if has_bitcode {
                words[*index] = remainder.into();
                first_replaced.get_or_insert(*index);
            }
        }
        let object_path = directory.join("rust.o");
        words.insert(first_replaced.unwrap_or(0), object_path.clone().into());
        let cpu = words.iter().filter_map(|word| word.to_str()).find_map(|word| {
            word.split(',').find_map(|option| option.strip_prefix("-plugin-opt=mcpu="))
        });
        let saves_temps = words.iter().any(|word| word == "-save-temps");
        Ok(json!({
            "inputs": extraction.bitcode_paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
            "referenced_symbols": extraction.referenced_symbols,
            "cpu": cpu.unwrap_or_default(),
            "object_path": object_path.to_string_lossy(),
            "listing_path": saves_temps.then_some("rust.s"),
        }))
    }
}

struct Extraction<'a> {
    directory: &'a Path,
    bitcode_paths: Vec<PathBuf>,
    /// The undefined symbols of the objects that are not bitcode. rustc lists a crate's exports in one.
    referenced_symbols: BTreeSet<String>,
}

impl Extraction<'_> {
    /// Returns whether the file at `path` holds bitcode. If so, its other members go to `remainder`.
    fn split_input(&mut self, path: &Path, remainder: &Path) -> io::Result<bool> {
        let (file, members) = open_input(path)?;
        let (bitcode, native): (Vec<_>, Vec<_>) =
            members.iter().partition(|member| member.is_rust_bitcode(&file));
        for member in &native {
            if let Ok(object) = object::File::parse(file.range(member.offset, member.size)) {
                let undefined = object.symbols().filter(ObjectSymbol::is_undefined);
                self.referenced_symbols
                    .extend(undefined.filter_map(|symbol| Some(symbol.name().ok()?.into())));
            }
        }
        if bitcode.is_empty() {
            return Ok(false);
        }
        for member in bitcode {
            // Each name is unique within a link, unless the link names one file twice.
            let copy = self.directory.join(&member.name);
            if !self.bitcode_paths.contains(&copy) {
                fs::write(&copy, member.read_bytes(&file)?)?;
                self.bitcode_paths.push(copy);
            }
        }
        // lld needs no symbol table, and the header makes even an archive without members valid.
        fs::write(remainder, b"!<arch>\n")?;
        let mut archive = ar::Builder::new(File::options().write(true).open(remainder)?);
        for member in native {
            archive.append(
                &ar::Header::new(member.name.clone().into(), member.size),
                member.read_bytes(&file)?,
            )?;
        }
        Ok(true)
    }
}

/// The members of an archive, or an object file as its own only member.
fn open_input(path: &Path) -> io::Result<(ReadCache<File>, Vec<Member>)> {
    let create_member = |path: &Path, (offset, size)| Member {
        name: path.file_name().unwrap_or_default().to_string_lossy().into(),
        offset,
        size,
    };
    let file = ReadCache::new(File::open(path)?);
    let members = match ArchiveFile::parse(&file) {
        Ok(archive) if !archive.is_thin() => (archive.members())
            .map(|member| {
                let member = member.map_err(io::Error::other)?;
                Ok(create_member(
                    Path::new(&*String::from_utf8_lossy(member.name())),
                    member.file_range(),
                ))
            })
            .collect::<io::Result<_>>()?,
        _ => vec![create_member(path, (0, path.metadata()?.len()))],
    };
    Ok((file, members))
}

impl Member {
    /// rustc names each codegen unit `*.rcgu.o`. Bitcode of clang and flang is left to lld.
    fn is_rust_bitcode(&self, file: &ReadCache<File>) -> bool {
        self.name.ends_with(".rcgu.o") && file.read_bytes_at(self.offset, 4) == Ok(b"BC\xc0\xde")
    }

    fn read_bytes<'a>(&self, file: &'a ReadCache<File>) -> io::Result<&'a [u8]> {
        (file.read_bytes_at(self.offset, self.size))
            .map_err(|()| io::Error::other(format!("the member {} is truncated", self.name)))
    }
}
