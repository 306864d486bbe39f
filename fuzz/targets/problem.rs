//! Whole problem files, through to their arrays.

#![no_main]

use stencils::catalogue;

/// What the catalogue does not show: data files, and walls of a field's own.
const WITH_FILES: &str = r#"shape = [3, 2]
steps = 3
precision = "f32"
[[field]]
name = "c"
initial = { file = "table.txt", order = "F" }
boundary = ["periodic", ["mirror", "odd"]]
[[field]]
name = "u"
initial = { file = "table.txt" }
previous = "u - c[1,-1]"
update = 'prev.u + c[0,1]*u[-1,0] + sin(n)*c'
[[source]]
field = "u"
at = { file = "table.txt" }
series = { file = "column.txt" }
scale = "c[-1,0] \u002b i"
"#;
const FILES: [(&str, &[u8]); 2] =
    [("table.txt", b"0 1\n1.5 0\n2 0.25\n"), ("column.txt", b"1\n0\n-1\n")];

libfuzzer_sys::fuzz_target!(
    init: fuzz::seed("problem", catalogue::entries().map(|entry| entry.text).chain([WITH_FILES])),
    |input: &[u8]| {
        fuzz::check_problem(&String::from_utf8_lossy(input), &FILES);
    }
);
