# Defines stencilguard::stencilguard (shared), stencilguard::static and stencilguard::fortran.

get_filename_component(_sg_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET stencilguard::stencilguard)
  add_library(stencilguard::stencilguard SHARED IMPORTED)
  set_target_properties(stencilguard::stencilguard PROPERTIES
    IMPORTED_LOCATION "${_sg_prefix}/lib/libstencilguard.so.@INTERFACE@"
    IMPORTED_SONAME "libstencilguard.so.@INTERFACE@"
    INTERFACE_INCLUDE_DIRECTORIES "${_sg_prefix}/include")

  add_library(stencilguard::static STATIC IMPORTED)
  set_target_properties(stencilguard::static PROPERTIES
    IMPORTED_LOCATION "${_sg_prefix}/lib/libstencilguard.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_sg_prefix}/include"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m")

  if(EXISTS "${_sg_prefix}/lib/libstencilguard_fortran.a")
    add_library(stencilguard::fortran STATIC IMPORTED)
    set_target_properties(stencilguard::fortran PROPERTIES
      IMPORTED_LOCATION "${_sg_prefix}/lib/libstencilguard_fortran.a"
      INTERFACE_INCLUDE_DIRECTORIES "${_sg_prefix}/include/stencilguard"
      INTERFACE_LINK_LIBRARIES stencilguard::stencilguard)
  endif()
endif()

foreach(_sg_component IN LISTS stencilguard_FIND_COMPONENTS)
  if(TARGET stencilguard::${_sg_component})
    set(stencilguard_${_sg_component}_FOUND TRUE)
  elseif(stencilguard_FIND_REQUIRED_${_sg_component})
    set(stencilguard_FOUND FALSE)
    set(stencilguard_NOT_FOUND_MESSAGE
      "${_sg_prefix} has no `${_sg_component}`; for `fortran`, run scripts/install with FC set")
  endif()
endforeach()
unset(_sg_component)
unset(_sg_prefix)
