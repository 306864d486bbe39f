//! Random C programs without undefined behaviour, which print a hash after each of their functions.

use rand::prelude::*;

const FUNCTIONS: usize = 24;

/// Counters stay below 64 and nest three deep, and their factors are at most 9, so an index stays
/// within 2048 of the middle.
const PRELUDE: &str = "
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
struct inner { uint8_t tag; uint32_t parts[3]; };
struct outer { uint16_t id; struct inner sides[2]; };
struct arrays { uint8_t *b[2]; uint16_t *h[2]; uint32_t *w[2]; uint64_t *q[2]; double *d[2]; struct outer *s[2]; };
static volatile uint64_t seen;
__attribute__((noinline)) void note(uint64_t sum) { seen = seen * 3 + sum; if (sum == 1234567) puts(\"rare\"); }
";

const MAIN: &str = "
#define EACH(DO) DO(b) DO(h) DO(w) DO(q) DO(d) DO(s)
#define MAKE(x) for (int k = 0; k < 2; k++) { \\
    uint8_t *bytes = (void *)(all.x[k] = malloc(4096 * sizeof **all.x)); \\
    for (size_t i = 0; i < 4096 * sizeof **all.x; i++) bytes[i] = (hash = hash * 6364136223846793005 + 1) >> 56; }
#define HASH(x) for (int k = 0; k < 2; k++) \\
    for (size_t i = 0; i < 4096 * sizeof **all.x; i++) hash = hash * 31 + ((uint8_t *)all.x[k])[i];
int main(void) {
    struct arrays all;
    uint64_t hash = 1;
    EACH(MAKE)
    for (int i = 0; i < 8192; i++) all.d[i % 2][i / 2] = i;
    for (size_t f = 0; f < sizeof functions / sizeof *functions; f++) {
        for (int n = 0; n < 50; n = 2 * n + 1) hash += functions[f](&all, n, n % 19 - 9);
        EACH(HASH)
        printf(\"%zu %llx\\n\", f, (unsigned long long)(hash + seen));
    }
}
";

pub fn program(seed: u64) -> String {
    let mut writer = Writer { random: StdRng::seed_from_u64(seed), depth: 0, labels: 0 };
    let functions: String = (0..FUNCTIONS).map(|number| writer.function(number)).collect();
    let names: String = (0..FUNCTIONS).map(|number| format!("kernel{number}, ")).collect();
    let table =
        format!("uint64_t (*volatile functions[])(struct arrays *, int, int) = {{{names}}};");
    [PRELUDE, &functions, &table, MAIN].concat()
}

struct Writer {
    random: StdRng,
    /// The number of counters in scope: `i0`, `i1` and so on.
    depth: usize,
    labels: usize,
}

impl Writer {
    fn pick<'a>(&mut self, options: &[&'a str]) -> &'a str {
        options.choose(&mut self.random).unwrap()
    }

    fn function(&mut self, number: usize) -> String {
        let bases = ["b", "h", "w", "q", "d", "s"]
            .map(|x| format!("__auto_type {x}0 = all->{x}[0]; __auto_type {x}1 = all->{x}[1];\n"));
        let (bases, body) = (bases.concat(), self.a_loop() + &self.block());
        format!(
            "uint64_t kernel{number}(struct arrays *all, int n, int stride) {{\n\
             {bases}uint64_t sum = 0;\n{body}end: return sum;\n}}\n"
        )
    }

    fn block(&mut self) -> String {
        (0..self.random.random_range(1..=3)).map(|_| self.statement()).collect()
    }

    fn statement(&mut self) -> String {
        match self.random.random_range(0..20) {
            0..5 if self.depth < 3 => self.a_loop(),
            5 => format!(
                "if ({} & 1) {{\n{}}} else {{\n{}}}\n",
                self.value(),
                self.block(),
                self.block()
            ),
            6 if self.depth > 0 => {
                let leave = self.pick(&["break", "continue", "goto end", "note(sum)"]);
                format!("if ({} % 13 == 0) {leave};\n", self.value())
            }
            7 => {
                let x = self.pick(&["b", "w", "d", "s"]);
                format!("{{ __auto_type t = {x}0; {x}0 = {x}1; {x}1 = t; }}\n")
            }
            8 => self.cycle_with_two_entries(),
            9..13 => format!("sum += {};\n", self.value()),
            _ => format!("{} = (uint16_t)({} + {});\n", self.place(), self.value(), self.value()),
        }
    }

    fn cycle_with_two_entries(&mut self) -> String {
        self.labels += 1;
        let (label, first, second) = (self.labels, self.value(), self.place());
        format!(
            "{{ int left = n % 4; if (sum & 2) goto into{label};\n\
             do {{ sum += {first}; into{label}: {second} = (uint8_t)sum; }} while (left--); }}\n"
        )
    }

    fn a_loop(&mut self) -> String {
        let (i, step) =
            (format!("i{}", self.depth), self.pick(&["1", "1", "1", "2", "3", "(1 + n % 3)"]));
        let ty = self.pick(&["int", "long", "unsigned", "size_t", "short", "uint8_t"]);
        let end = if self.depth == 0 { "n" } else { self.pick(&["n", "i0", "4", "n / 2"]) };
        let head = match self.random.random_range(0..4) {
            0 => format!("for ({ty} {i} = {end}; {i} >= {step}; {i} -= {step}) {{"),
            1 => format!(
                "for (uint32_t *first = all->w[0], *p = first; p < first + {end}; p += {step}) {{ \
                 long {i} = p - first; sum ^= *p;"
            ),
            _ => format!("for ({ty} {i} = 0; {i} < {end}; {i} += {step}) {{"),
        };
        self.depth += 1;
        let body = self.block();
        self.depth -= 1;
        format!("{head}\n{body}}}\n")
    }

    fn index(&mut self) -> String {
        let mut index = format!("{}", 2048 + self.random.random_range(-40..40));
        for counter in 0..self.depth {
            let factor = self.pick(&["0", "1", "1", "1", "-1", "2", "-3", "9", "stride"]);
            index += &format!(" + i{counter} * {factor}");
        }
        // With unsigned counters the sum wraps on its way, and in any type it ends up positive.
        let index =
            format!("({})({index})", self.pick(&["int", "unsigned", "uint16_t", "int", "int"]));
        if self.random.random_ratio(1, 6) { format!("{index} + b0[{index}]") } else { index }
    }

    fn place(&mut self) -> String {
        let x = self.pick(&["b", "h", "w", "q", "d", "s"]);
        let base = match self.random.random_range(0..10) {
            0 => format!("(sum & 4 ? {x}0 : {x}1)"),
            1 => format!("all->{x}[sum & 1]"),
            other => format!("{x}{}", other % 2),
        };
        let fields = [".id", ".sides[1].tag", ".sides[n & 1].parts[sum % 3]"];
        format!("{base}[{}]{}", self.index(), if x == "s" { self.pick(&fields) } else { "" })
    }

    fn value(&mut self) -> String {
        format!("(uint64_t){}", self.place())
    }
}
