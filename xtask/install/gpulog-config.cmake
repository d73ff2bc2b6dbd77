# The package gpulog. It finds its files from its own place, so the prefix may be moved.
#
#   gpulog::gpulog   the headers and the library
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

unset(_gpulog_prefix)
