cmake_minimum_required(VERSION 3.18)
project(density CXX)

find_package(gpulog REQUIRED)

# With no nvcc, the same source runs on the CPU.
include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
else()
  set_source_files_properties(density.cu PROPERTIES LANGUAGE CXX COMPILE_OPTIONS -xc++)
endif()

add_executable(density density.cu)
target_link_libraries(density PRIVATE gpulog::gpulog)
