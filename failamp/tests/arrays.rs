//! The array types against plain indexing. `tests/addresses.rs` of the facade strikes their machine code.

use std::array::from_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};

use failamp::{Addressing, Chain, Plain};
use ndarray::{Array, Array3, ArrayViewMut3, Axis, s};

fn numbered() -> Array3<u32> {
    Array::from_iter(0..5 * 6 * 9).into_shape_with_order((5, 6, 9)).unwrap()
}

/// Contiguous, reversed, strided and transposed.
fn layout(array: &mut Array3<u32>, which: usize) -> ArrayViewMut3<'_, u32> {
    match which {
        0 => array.view_mut(),
        1 => array.slice_mut(s![..;-1, 1.., ..;-1]),
        2 => array.slice_mut(s![..;2, ..;-2, 1..;2]),
        _ => array.view_mut().reversed_axes(),
    }
}

#[test]
fn cells_and_blocks_are_those_of_plain_indexing_in_every_layout() {
    for which in 0..4 {
        let (mut array, mut copy) = (numbered(), Array3::zeros((5, 6, 9)));
        let (array, mut copy) = (layout(&mut array, which), layout(&mut copy, which));
        Chain::checked(|chain| {
            let (view, any) = (chain.view(&array), chain.view(array.view().into_dyn()));
            let mut target = chain.view_mut(&mut copy);
            for ((i, j, k), &value) in array.indexed_iter() {
                assert_eq!((view.get([i, j, k]), any.get(&[i, j, k][..])), (value, value));
                if k + 3 <= array.dim().2 {
                    let block = view.block::<3>([i, j, k]);
                    assert_eq!(block, from_fn(|step| array[[i, j, k + step]]));
                    target.set_block([i, j, k], block);
                }
            }
            let around = view.neighbourhood::<2, _>([1, 1, 1], [[-1, 0, 0], [0, 1, -1]]);
            assert_eq!(around, [view.block([0, 1, 1]), view.block([1, 2, 0])]);
        })
        .unwrap();
        assert_eq!(copy, array);
    }
}

#[test]
fn no_call_reaches_outside_its_array() {
    let (mut array, mut list) = (numbered(), [1, 2, 3]);
    // Its rows end within the memory of a larger array, where a read would not crash.
    let mut part = array.slice_mut(s![1..4, 1..4, 1..5]);
    let is_refused = |call: &mut dyn FnMut(&Chain)| {
        catch_unwind(AssertUnwindSafe(|| Chain::checked(call))).is_err()
    };
    assert!(!is_refused(&mut |chain| _ = chain.view(&part).block::<4>([2, 2, 0])));
    assert!(is_refused(&mut |chain| _ = chain.view(&part).block::<4>([2, 2, 1])));
    assert!(is_refused(&mut |chain| _ = chain.view(&part).block::<2>([3, 0, 0])));
    assert!(is_refused(&mut |chain| _ = chain.view(&part).block::<2>([0, 0, usize::MAX])));
    assert!(is_refused(
        &mut |chain| _ = chain.view(&part).neighbourhood::<1, _>([0, 0, 0], [[0, -1, 0]])
    ));
    assert!(is_refused(&mut |chain| chain.view_mut(&mut part).set_block([0, 0, 3], [0, 0])));
    assert!(is_refused(&mut |chain| _ = chain.view(&list).gather([0, -1])));
    assert!(is_refused(&mut |chain| chain.view_mut(&mut list).scatter([3], [0], |a, b| a + b)));
    assert!(is_refused(&mut |chain| _ = chain.reader(&list).next_block::<4>()));
    assert!(is_refused(&mut |chain| chain.writer(&mut list).put_block([0; 4])));
}

#[test]
fn gather_and_scatter_follow_an_index_array() {
    let (indices, values, mut sums) = ([2_u16, 0, 2, 1], [10, 20, 30], [0; 3]);
    Chain::checked(|chain| {
        let indices = chain.view(&indices).block::<4>(0);
        chain
            .view_mut(&mut sums)
            .scatter(indices, chain.view(&values).gather(indices), |a, b| a + b);
    })
    .unwrap();
    assert_eq!(sums, [10, 20, 60]);
}

#[test]
fn cursors_may_stop_early_and_be_used_within_each_other() {
    let (from, mut to) = ([1, 2, 3, 4, 5], [0; 6]);
    Chain::checked(|chain| {
        let (mut from, mut to) = (chain.reader(&from), chain.writer(&mut to));
        to.put_block(from.next_block::<2>());
        to.with_next(1, |to| to[0] = from.next_block::<1>()[0] + chain.load(&40));
    })
    .unwrap();
    assert_eq!(to, [1, 2, 43, 0, 0, 0]);
}

#[test]
fn parts_in_lockstep_may_overlap_and_stay_behind() {
    fn shift_down<A: Addressing>() -> [i32; 7] {
        let mut values = [0, 1, 2, 3, 4, 5, 6];
        let shifted = A::checked(|addressing| {
            let mut parts = addressing.lockstep(&mut values, [0, 1, 2], 5);
            parts.for_each(2, |blocks| {
                let next = blocks.with(1, |block| block.to_vec());
                blocks.with(0, |block| block.copy_from_slice(&next));
            });
            parts.for_each(1, |blocks| blocks.with(2, |block| block[0] *= 10));
        });
        assert_eq!(shifted, Ok(()));
        values
    }
    assert_eq!([shift_down::<Plain>(), shift_down::<Chain>()], [[1, 2, 30, 4, 4, 5, 6]; 2]);
}

#[test]
#[should_panic = "parts within the array"]
fn part_that_ends_past_its_array_is_refused() {
    Plain.lockstep(&mut [0; 4], [0, 2], 3);
}

#[test]
#[should_panic = "a block is lent once"]
fn block_cannot_be_taken_twice() {
    Plain.lockstep(&mut [0; 4], [0], 4).for_each(2, |blocks| {
        blocks.with(0, |_| ());
        blocks.with(0, |_| ());
    });
}

#[test]
fn cursor_that_escapes_its_check_fails_it() {
    assert!(Chain::checked(|chain| std::mem::forget(chain.reader(&[1, 2]))).is_err());
}

#[test]
fn parts_of_an_array_are_checked_on_many_threads() {
    let (old, mut new) = (numbered(), Array3::zeros((5, 6, 9)));
    let parts: Vec<_> = new.axis_iter_mut(Axis(1)).enumerate().collect();
    Chain::par_checked(parts, |chain, (j, part)| {
        let (old, mut part) = (chain.view(&old), chain.view_mut(part));
        (0..5).for_each(|i| part.set_block([i, 0], old.block::<9>([i, j, 0])));
    })
    .unwrap();
    assert_eq!(new, old);
    let leak = |chain: &Chain, part| {
        if part == 3 {
            std::mem::forget(chain.reader(&[1]));
        }
    };
    assert!(Chain::par_checked(0..5, leak).is_err());
}
