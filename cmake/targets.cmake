# Defines the targets for what dependencies.cmake found, around the headers in meshax_include_dir.
#
# They are imported targets in the source tree too. So every way of using meshax gives the same ones, and a parent
# project can export a library that links them.

if(NOT TARGET meshax::meshax)
  add_library(meshax::meshax INTERFACE IMPORTED ${meshax_scope})
  target_include_directories(meshax::meshax INTERFACE ${meshax_include_dir})
  target_include_directories(meshax::meshax SYSTEM INTERFACE ${MESHAX_CCCL_INCLUDE_DIR} ${MESHAX_HANA_INCLUDE_DIR})
  target_link_libraries(meshax::meshax INTERFACE ${meshax_threads})
  # A feature of a language is an error in a folder that has not enabled it, if another folder has.
  target_compile_features(meshax::meshax INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)
  if(CMAKE_VERSION VERSION_LESS 3.25.2)
    # Older CMake knows no C++20 flag for nvcc, and silently passes none.
    target_compile_options(meshax::meshax INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  else()
    target_compile_features(meshax::meshax INTERFACE $<$<BOOL:$<CUDA_COMPILER_ID>>:cuda_std_20>)
  endif()
endif()

if(MESHAX_HAS_CUDA AND NOT TARGET meshax::gpu)
  add_library(meshax::gpu INTERFACE IMPORTED ${meshax_scope})
  # The runtime that the linking target chose, so that a program never gets two.
  set(meshax_runtime $<UPPER_CASE:$<TARGET_PROPERTY:CUDA_RUNTIME_LIBRARY>>)
  target_link_libraries(meshax::gpu INTERFACE meshax::meshax
    $<$<STREQUAL:${meshax_runtime},SHARED>:CUDA::cudart>
    $<$<OR:$<STREQUAL:${meshax_runtime},STATIC>,$<STREQUAL:${meshax_runtime},>>:CUDA::cudart_static>)
  # The pragma in core/config.hpp, also for functors in headers that come before it.
  target_compile_options(meshax::gpu INTERFACE $<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:--diag-error=20011$<COMMA>20013>)
  if(MESHAX_HAS_NCCL)
    target_include_directories(meshax::gpu SYSTEM INTERFACE ${MESHAX_NCCL_INCLUDE_DIR})
    target_link_libraries(meshax::gpu INTERFACE ${MESHAX_NCCL_LIBRARY})
    target_compile_definitions(meshax::gpu INTERFACE MESHAX_LINK_NCCL)
  else()
    target_compile_definitions(meshax::gpu INTERFACE MESHAX_NO_NCCL)
  endif()
endif()

if(MESHAX_HAS_MPI AND NOT TARGET meshax::mpi)
  add_library(meshax::mpi INTERFACE IMPORTED ${meshax_scope})
  target_link_libraries(meshax::mpi INTERFACE meshax::meshax MPI::MPI_CXX)
endif()

if(MESHAX_HAS_CHECKPOINT AND NOT TARGET meshax::checkpoint)
  add_library(meshax::checkpoint INTERFACE IMPORTED ${meshax_scope})
  target_include_directories(meshax::checkpoint SYSTEM INTERFACE ${MESHAX_JSON_INCLUDE_DIR} ${MESHAX_ZSTD_INCLUDE_DIR})
  target_link_libraries(meshax::checkpoint INTERFACE meshax::meshax ${MESHAX_ZSTD_LIBRARY})
  foreach(codec IN LISTS meshax_codecs)
    target_compile_definitions(meshax::checkpoint INTERFACE MESHAX_LINK_${codec})
    target_include_directories(meshax::checkpoint SYSTEM INTERFACE ${MESHAX_${codec}_INCLUDE_DIR})
    target_link_libraries(meshax::checkpoint INTERFACE ${MESHAX_${codec}_LIBRARY})
  endforeach()
endif()

# The compiled mode: a static library for each part of meshax, built only for a target that links it. The host's
# compiler builds them all, so they serve every GPU architecture. A project without CXX has nvcc drive it.
function(meshax_add_compiled_part part)
  set(library meshax_compiled_${part})
  if(NOT TARGET ${library})
    set(source ${CMAKE_CURRENT_BINARY_DIR}/${library}.cpp)
    if(NOT CMAKE_CXX_COMPILER_LOADED)
      set(source ${CMAKE_CURRENT_BINARY_DIR}/${library}.cu)
    endif()
    set(text "")
    foreach(other IN ITEMS base gpu mpi checkpoint)
      string(COMPARE EQUAL ${other} ${part} wanted)
      string(TOUPPER ${other} macro)
      string(APPEND text "#define MESHAX_COMPILE_${macro} ${wanted}\n")
    endforeach()
    file(CONFIGURE OUTPUT ${source} CONTENT "${text}#include <meshax/implementation.hpp>\n")
    add_library(${library} STATIC EXCLUDE_FROM_ALL ${source})
    set_target_properties(${library} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_definitions(${library} PUBLIC MESHAX_SEPARATE_COMPILATION)
    target_link_libraries(${library} PUBLIC ${ARGN})
  endif()
  target_link_libraries(meshax::compiled INTERFACE ${library})
endfunction()

if(CMAKE_CXX_COMPILER_LOADED OR CMAKE_CUDA_COMPILER_LOADED)
  if(NOT TARGET meshax::compiled)
    add_library(meshax::compiled INTERFACE IMPORTED ${meshax_scope})
  endif()
  meshax_add_compiled_part(base meshax::meshax)
  foreach(component IN ITEMS gpu mpi checkpoint)
    if(TARGET meshax::${component})
      meshax_add_compiled_part(${component} meshax_compiled_base meshax::${component})
    endif()
  endforeach()
endif()
