//! The rewrite rules on IR that no optimiser has tidied.

use std::path::Path;

use serde_json::json;

use crate::folder::{BINARY, Folder};

/// Runs `name.ll` as it is, and after each form of the pass.
fn assert_unchanged(folder: &Folder, name: &str, others: &str) {
    let plugin = Path::new(BINARY).with_file_name("libfailamp_pass.so");
    let run = |ir| format!("clang-22 -O1 -Xclang -disable-llvm-passes {ir} {others} -w; ./a.out");
    let expected = folder.run(&run(format!("{name}.ll")));
    for form in ["chain", "streams"] {
        folder.run(&format!(
            "FAILAMP_REPORT=report FAILAMP_FORM={form} opt-22 -load-pass-plugin '{}' \
             -passes=failamp {name}.ll -o protected.bc",
            plugin.display()
        ));
        assert_eq!(folder.run(&run("protected.bc".into())), expected, "{form}");
    }
}

#[test]
fn every_mask_works_and_strange_accesses_are_counted_as_skipped() {
    let folder = Folder::new();
    assert_unchanged(&folder, "lanes", "");
    assert_eq!(folder.record("kernel")["protected"], 4 + 4 + 2);
    let skipped =
        json!({"address space": 1, "assembly": 1, "block copy": 1, "unknown operation": 1});
    assert_eq!(folder.record("strange")["skipped"], skipped);
}

/// From `X` to `Y`, in the type `T`, with the flag `F`.
const OPERATIONS: [&str; 6] = [
    "Y = add F T X, %k",
    "Y = sub F T 3, X",
    "Y = mul F T X, %k",
    "Y = mul F T X, %i",
    "Y = or T X, 1",
    "Y.even = shl F T X, 1\n Y = or disjoint T Y.even, 1",
];

/// A loop that reads `table[second(first(i))]` before and after an exit in its middle.
fn case(number: usize, [first, second]: [&str; 2], ty: &str, flag: &str, widen: &str) -> String {
    // Without the flag, bytes overflow. With it, they must not.
    let start = if ty == "i8" && flag.is_empty() { 126 } else { -2 };
    let fill = |operation: &str, x, y| {
        operation.replace('X', x).replace('Y', y).replace('T', ty).replace('F', flag)
    };
    let (first, second) = (fill(first, "%i", "%a"), fill(second, "%a", "%b"));
    let widen =
        if ty == "i64" { "add i64 %b, 0".into() } else { format!("{widen} {ty} %b to i64") };
    format!(
        "define i64 @case{number}(ptr %table, {ty} %k, i64 %early, i64 %late) {{
         entry:
           br label %head
         head:
           %i = phi {ty} [ {start}, %entry ], [ %next, %latch ]
           %trip = phi i64 [ 0, %entry ], [ %trips, %latch ]
           %sum = phi i64 [ 0, %entry ], [ %both, %latch ]
           {first}
           {second}
           %index = {widen}
           %here = getelementptr i64, ptr %table, i64 %index
           %x = load i64, ptr %here
           %one = add i64 %sum, %x
           %stop = icmp eq i64 %trip, %early
           br i1 %stop, label %end, label %latch
         latch:
           %there = getelementptr [2 x i64], ptr %here, {ty} %i, i64 1
           %y = load i64, ptr %there
           %both = xor i64 %one, %y
           %next = add {flag} {ty} %i, %k
           %trips = add i64 %trip, 1
           %done = icmp eq i64 %trip, %late
           br i1 %done, label %end, label %head
         end:
           %result = phi i64 [ %one, %head ], [ %both, %latch ]
           ret i64 %result
         }}\n"
    )
}

/// Calls each case with the strides -1 to 1, and each exit in each of four trips.
const DRIVER: &str = "
#include <stdio.h>
extern unsigned long (*cases[])(unsigned long *, long, long, long), table[2048];
unsigned long table[2048];
int main(void) {
    for (unsigned long i = 0, x = 1; i < 2048; i++) table[i] = x = x * 6364136223846793005 + 1;
    for (int number = 0; cases[number]; number++) {
        unsigned long hash = 0;
        for (int k = -1; k <= 1; k++)
            for (int trip = 0; trip < 4; trip++)
                hash = 31 * hash + cases[number](table + 1024, k, trip, 9) + 3 * cases[number](table + 1024, k, 9, trip);
        printf(\"%d %lx\\n\", number, hash);
    }
}";

#[test]
fn every_pair_of_operations_on_a_counter_gives_the_same_addresses() {
    let kinds = [
        ("i8", "", "sext"),
        ("i8", "", "zext"),
        ("i8", "nsw", "sext"),
        ("i8", "nsw", "zext"),
        ("i64", "", ""),
    ];
    let pairs = OPERATIONS.iter().flat_map(|first| OPERATIONS.map(|second| [*first, second]));
    let all = pairs.flat_map(|pair| kinds.map(|kind| (pair, kind))).enumerate();
    let cases: Vec<_> = all
        .map(|(number, (pair, (ty, flag, widen)))| case(number, pair, ty, flag, widen))
        .collect();
    let pointers: String = (0..cases.len()).map(|number| format!("ptr @case{number}, ")).collect();
    let table = format!("@cases = global [{} x ptr] [{pointers}ptr null]\n", cases.len() + 1);

    let folder = Folder::new();
    folder.write(
        "cases.ll",
        &format!("target triple = \"x86_64-pc-linux-gnu\"\n{table}{}", cases.concat()),
    );
    folder.write("driver.c", DRIVER);
    assert_unchanged(&folder, "cases", "driver.c");
    assert_eq!(folder.record("case179")["protected"], 2);
}
