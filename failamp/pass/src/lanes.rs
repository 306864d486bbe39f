//! Turns gathers and scatters into one access per lane, which is then protected like any other.

use crate::llvm::{Builder, Function, Value};

pub fn split_gathers(function: Function) {
    let instructions = function.instructions();
    let mut frame = None;
    for &call in &instructions {
        let Some(name) = call.callee().map(|callee| callee.value().name()) else { continue };
        let (pointers, mask, data, gathers) = match call.operands()[..] {
            [at, mask, rest, _] if name.starts_with("llvm.masked.gather.") => {
                (at, mask, rest, true)
            }
            [data, at, mask, _] if name.starts_with("llvm.masked.scatter.") => {
                (at, mask, data, false)
            }
            _ => continue,
        };
        let (Some(lanes), Some(0)) = (pointers.lanes(), pointers.address_space()) else { continue };
        let first = *frame.get_or_insert_with(|| Builder::before(instructions[0]).slot_for(data));
        let (here, idle) = (Builder::before(call), Builder::before(first).slot_for(data));
        // A lane that is masked off goes to a slot of the frame, so no branch is needed.
        let pointer = |lane| here.select(here.lane(mask, lane), here.lane(pointers, lane), idle);
        if gathers {
            call.erase(Some(gather(&here, lanes, pointer, mask, data)));
        } else {
            (0..lanes).for_each(|lane| here.store(here.lane(data, lane), pointer(lane)));
            call.erase(None);
        }
    }
}

fn gather(
    here: &Builder,
    lanes: u32,
    pointer: impl Fn(u32) -> Value,
    mask: Value,
    rest: Value,
) -> Value {
    let loaded = (0..lanes).fold(rest, |vector, lane| {
        here.with_lane(vector, lane, here.load(here.lane(rest, lane), pointer(lane)))
    });
    here.select(mask, loaded, rest)
}
