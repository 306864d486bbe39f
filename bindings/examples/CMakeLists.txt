# cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(heat C Fortran)
find_package(stencilguard 0.1 REQUIRED COMPONENTS fortran)

add_executable(heat_c heat.c)
target_link_libraries(heat_c stencilguard::stencilguard)

add_executable(heat_static heat.c)
target_link_libraries(heat_static stencilguard::static)

add_executable(heat_fortran heat.f90)
target_link_libraries(heat_fortran stencilguard::fortran)
