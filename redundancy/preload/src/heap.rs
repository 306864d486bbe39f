//! New memory is cleared, so that replicas agree on the bytes that a program sends without ever
//! having written them: padding, and the unused ends of buffers.

use libc::size_t;

use crate::c::*;

/// From this size on, the C library maps fresh pages. They are zero, and better left untouched.
const FRESH: size_t = 32 << 20;

/// Clears a block from the offset `start` to its end.
unsafe fn clear(block: Out, start: size_t) -> Out {
    let end = libc::malloc_usable_size(block);
    if (start..FRESH).contains(&end) && !block.is_null() {
        block.byte_add(start).write_bytes(0, end - start);
    }
    block
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(size: size_t) -> Out {
    libc::calloc(1, size)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(old: Out, size: size_t) -> Out {
    let kept = libc::malloc_usable_size(old);
    clear(next!("realloc", libc::realloc(old, size)), kept)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(block: *mut Out, alignment: size_t, size: size_t) -> Int {
    let code = next!("posix_memalign", libc::posix_memalign(block, alignment, size));
    if code == 0 {
        clear(*block, 0);
    }
    code
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aligned_alloc(alignment: size_t, size: size_t) -> Out {
    clear(next!("aligned_alloc", libc::aligned_alloc(alignment, size)), 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memalign(alignment: size_t, size: size_t) -> Out {
    clear(next!("memalign", libc::memalign(alignment, size)), 0)
}
