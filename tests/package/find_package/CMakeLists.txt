# [project]
cmake_minimum_required(VERSION 3.25)
project(lookup LANGUAGES CXX CUDA)

find_package(meshax 0.1 REQUIRED COMPONENTS gpu)

add_executable(lookup main.cu)
target_link_libraries(lookup PRIVATE meshax::gpu)
set_target_properties(lookup PROPERTIES CUDA_ARCHITECTURES 75)
# [project]

foreach(variant IN ITEMS RIGHT HOST_FUNCTOR_ON_GPU DEVICE_FUNCTOR_ON_CPU HOST_CALL_BEFORE_MESHAX)
  add_executable(${variant} EXCLUDE_FROM_ALL functors.cu)
  target_link_libraries(${variant} PRIVATE meshax::gpu)
  target_compile_definitions(${variant} PRIVATE ${variant})
endforeach()
