//! Response files (`@FILE`), in the GNU syntax that clang reads and rustc writes.

use std::ffi::OsString;

/// Deeper nesting is taken for a cycle, and left for the compiler to report.
const MAX_DEPTH: u32 = 16;

/// Replaces each `@FILE` by the arguments in that file. Keeps it if the file is not readable UTF-8.
pub fn expand_arguments(arguments: &[OsString]) -> Vec<OsString> {
    arguments.iter().flat_map(|argument| expand_argument(argument.clone(), MAX_DEPTH)).collect()
}

fn expand_argument(argument: OsString, depth: u32) -> Vec<OsString> {
    if depth > 0
        && let Some(path) = argument.to_str().and_then(|text| text.strip_prefix('@'))
        && let Ok(text) = std::fs::read_to_string(path)
    {
        let arguments = split_arguments(text.trim_start_matches('\u{feff}')).into_iter();
        return arguments
            .flat_map(|argument| expand_argument(argument.into(), depth - 1))
            .collect();
    }
    vec![argument]
}

/// Unlike in a shell, a backslash also escapes within single quotes, and `#` starts no comment.
fn split_arguments(text: &str) -> Vec<String> {
    let mut arguments = Vec::new();
    let mut current: Option<String> = None;
    let mut open_quote = None;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        if open_quote.is_none() && character.is_ascii_whitespace() {
            arguments.extend(current.take());
            continue;
        }
        let argument = current.get_or_insert_default();
        match character {
            '\\' => argument.push(characters.next().unwrap_or('\\')),
            '"' | '\'' if open_quote.is_none() => open_quote = Some(character),
            _ if open_quote == Some(character) => open_quote = None,
            _ => argument.push(character),
        }
    }
    arguments.extend(current);
    arguments
}

/// The content of a response file that holds `arguments`.
pub fn format_arguments(arguments: &[OsString]) -> Vec<u8> {
    let mut content = Vec::new();
    for argument in arguments {
        content.push(b'"');
        for &byte in argument.as_encoded_bytes() {
            if matches!(byte, b'"' | b'\\') {
                content.push(b'\\');
            }
            content.push(byte);
        }
        content.extend(b"\"\n");
    }
    content
}
