"""A case as a loop nest with one parallel loop, on arrays with ghost cells and huge pages."""

import math

from cases import PEER_SHARE, Case


def program(case: Case) -> str:
    """Prints the points per second."""
    sides = [length + 2 * case.radius for length in case.shape]
    strides = [math.prod(sides[axis + 1 :]) for axis in range(len(sides))]
    indices = "ijk"[: len(sides)]
    real, suffix = ("double", "") if case.precision == "f64" else ("float", "f")

    def total(array: str) -> str:
        return case.laplacian(
            lambda o: f"{array}[x + {sum(map(math.prod, zip(o, strides, strict=True)))}]", suffix
        )

    update = {
        "heat": f"v[x] = {total('u')};",
        "wave": f"v[x] = 2 * u[x] - v[x] + c[x] * ({total('u')});",
        "coupled": f"v[x] = {total('u')} + 0.05 * (c[x] - u[x]);"
        f"d[x] = {total('c')} + 0.05 * (u[x] - c[x]);",
    }
    is_coupled = case.kind == "coupled"
    cell = " + ".join(f"{i} * {stride}" for i, stride in zip(indices, strides, strict=True))
    loops = "".join(
        f"for (long {i} = R; {i} < {n} + R; {i}++) "
        for i, n in zip(indices, case.shape, strict=True)
    )
    wraps = "".join(map("wrap(u, {}, {});".format, case.shape, strides)) if case.periodic else ""
    middle = sum(side // 2 * stride for side, stride in zip(sides, strides, strict=True))
    pattern = f"x == {middle}" if case.spike else "1 + x % 7"
    c = "NULL" if case.kind == "heat" else "array(2, 0.01)"
    d = "array(3, 0.01)" if is_coupled else "NULL"
    return f"""
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
enum {{ R = {case.radius}, CELLS = {math.prod(sides)}, STEPS = {case.steps // PEER_SHARE} }};
typedef {real} real;
static real *array(int index, real value) {{
    size_t bytes = ((CELLS * sizeof value >> 21) + 2) << 21;
    real *values = aligned_alloc(1 << 21, bytes);
    madvise(values, bytes, MADV_HUGEPAGE);
    values += 272 * index;
    for (long x = 0; x < CELLS; x++) values[x] = value * ({pattern});
    return values;
}}
static inline void wrap(real *u, long length, long stride) {{
    for (long start = 0; start < CELLS; start += (length + 2 * R) * stride)
        for (long x = start; x < start + R * stride; x++) {{
            u[x] = u[x + length * stride];
            u[x + (length + R) * stride] = u[x + R * stride];
        }}
}}
static void step(real *restrict v, const real *restrict u,
                 real *restrict d, const real *restrict c) {{
#ifdef THREADS
    #pragma omp parallel for
#endif
    {loops}{{
        long x = {cell};
        {update[case.kind]}
    }}
}}
int main(void) {{
    real *u = array(0, 1), *v = array(1, 1), *w;
    real *c = {c}, *d = {d};
    double start = omp_get_wtime();
    for (int n = 0; n < STEPS; n++) {{
        {wraps}
        step(v, u, d, c);
        w = u, u = v, v = w;
        {"w = c, c = d, d = w;" if is_coupled else ""}
    }}
    double seconds = omp_get_wtime() - start;
    printf("%g %g\\n", {case.cells}.0 * STEPS / seconds, (double)u[CELLS / 2]);
}}
"""
