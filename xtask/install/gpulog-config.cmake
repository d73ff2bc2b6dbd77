# The package gpulog. It finds its files from its own place, so the prefix may be moved.
#
#   gpulog::gpulog   the headers and the shared library
#   gpulog::static   the headers and the static library, for an executable
#   gpulog::headers  the headers alone, for code that makes no Logger

if(TARGET gpulog::gpulog)
  return()
endif()
get_filename_component(_gpulog_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(gpulog::headers INTERFACE IMPORTED)
set_target_properties(gpulog::headers PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_gpulog_prefix}/include"
  INTERFACE_COMPILE_FEATURES cxx_std_17)

add_library(gpulog::gpulog SHARED IMPORTED)
set_target_properties(gpulog::gpulog PROPERTIES
  IMPORTED_LOCATION "${_gpulog_prefix}/lib/@SONAME@"
  IMPORTED_SONAME "@SONAME@"
  INTERFACE_LINK_LIBRARIES gpulog::headers
  INTERFACE_COMPILE_DEFINITIONS GPULOG_LINKED)

add_library(gpulog::static STATIC IMPORTED)
set_target_properties(gpulog::static PROPERTIES
  IMPORTED_LOCATION "${_gpulog_prefix}/lib/libgpulog.a"
  INTERFACE_LINK_LIBRARIES "gpulog::headers;dl;m;pthread;rt"
  INTERFACE_COMPILE_DEFINITIONS GPULOG_LINKED)
set(_gpulog_is_executable "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
set_property(TARGET gpulog::static PROPERTY INTERFACE_LINK_OPTIONS
  "$<${_gpulog_is_executable}:$<HOST_LINK:LINKER:--dynamic-list=${_gpulog_prefix}/lib/gpulog/exports.list>>")

unset(_gpulog_is_executable)
unset(_gpulog_prefix)
