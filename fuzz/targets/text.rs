//! Text files, as fields and as tables of points or of a series.

#![no_main]

use fuzz::Reading;

const SEEDS: [&str; 7] = [
    "0 1\n1 0.5\n0.25 2\n",
    "# a title\n1.5e+00 1 1\n-4 .25 6 ! a remark\n",
    " 3*1.5D+00\n -0.4+001 2.5d-1 6.\n\u{1a}",
    "\u{feff}a,b,c\r\n1.5,1.5,1.5,\r\n,,\r\n−4, 0.25, #N/A,\r\n",
    "sep=;\n1,5;1,234;1,5\n-4;0,25;6\n",
    "\"1,5\",\"1,5\",'1,5'\r\"-4\",\"0,25\",\"6\"\r",
    "% one column\n1\n0\n1\n",
];

libfuzzer_sys::fuzz_target!(init: seed(), |input: &[u8]| check(input));

fn seed() {
    let wide = SEEDS[3].encode_utf16().flat_map(u16::to_le_bytes).collect();
    fuzz::seed("text", Reading::seeds(SEEDS.map(Vec::from).into_iter().chain([wide])));
}

fn check(input: &[u8]) {
    let Some(reading) = Reading::new(input) else { return };
    let words = str::from_utf8(reading.contents).map(str::split_ascii_whitespace);
    let number = |word: &str| word.parse().ok().map(|value| reading.rounded(value));
    let plain: Option<Vec<f64>> = words.ok().and_then(|words| words.map(number).collect());
    for (keys, is_transposed) in [("", false), (", order = 'F'", true)] {
        // A file of nothing but plain numbers has only one meaning.
        if let (Some(values), Some(plain)) = (reading.check("data.txt", keys), &plain) {
            let in_order = if is_transposed { values.reversed_axes() } else { values };
            assert!(in_order.iter().eq(plain), "{in_order} is not {plain:?}");
        }
    }
}
