# Each .cpp file here is a program that compiles: the control. A line
#
#   #ifdef FAIL_SOMETHING  // both: text
#
# adds a mistake, with which the compiler's first error must match `text`. If that starts with "meshax:", the whole
# output must also fit in 50 lines. "host" or "nvcc" for "both" names one compiler.
# meshax is a system include, as it is once installed, because that hides some of nvcc's diagnostics.

set(includes -DMESHAX_SEPARATE_COMPILATION -isystem ${PROJECT_SOURCE_DIR}/include)
foreach(folder IN ITEMS ${MESHAX_CCCL_INCLUDE_DIR} ${MESHAX_HANA_INCLUDE_DIR} ${MESHAX_NCCL_INCLUDE_DIR})
  if(EXISTS ${folder} AND NOT folder IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    list(APPEND includes -isystem ${folder})
  endif()
endforeach()

set(compilers host)
set(host_command ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only ${includes})

# The host's failing cases share a precompiled header. The controls do without, and so check their own includes.
set(precompiled ${CMAKE_CURRENT_BINARY_DIR}/precompiled.hpp)
file(CONFIGURE OUTPUT ${precompiled} CONTENT "#include <meshax/meshax.hpp>\n")
add_test(NAME compile.precompiled_header
  COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 ${includes} -x c++-header ${precompiled} -o ${precompiled}.gch)
set_tests_properties(compile.precompiled_header PROPERTIES LABELS compile-fail FIXTURES_SETUP precompiled TIMEOUT 600)

if(MESHAX_HAS_CUDA)
  list(APPEND compilers nvcc)
  set(nvcc_command ${CMAKE_CUDA_COMPILER} -std=c++20 -arch=sm_75 --extended-lambda -x cu -cuda -o /dev/null ${includes})
endif()

function(add_compile_test name compiler source expected)
  set(command ${${compiler}_command} ${ARGN} ${source})
  set(fixtures "")
  if(compiler STREQUAL "host" AND NOT expected STREQUAL "")
    list(APPEND command -include ${precompiled})
    set(fixtures precompiled)
  endif()
  add_test(NAME compile.${name}.${compiler}
    COMMAND ${CMAKE_COMMAND} "-DCOMMAND=${command}" "-DEXPECTED=${expected}" -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
  set_tests_properties(compile.${name}.${compiler} PROPERTIES
    LABELS compile-fail FIXTURES_REQUIRED "${fixtures}" TIMEOUT 600)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
foreach(source IN LISTS sources)
  cmake_path(GET source STEM stem)
  file(STRINGS ${source} cases REGEX "^#ifdef FAIL_")
  foreach(compiler IN LISTS compilers)
    if(cases MATCHES "// (both|${compiler}):")
      add_compile_test(${stem}.control ${compiler} ${source} "")
    endif()
    foreach(case IN LISTS cases)
      if(NOT case MATCHES "^#ifdef FAIL_([A-Z_0-9]+) +// (both|host|nvcc): (.+)$")
        message(FATAL_ERROR "${source}: cannot read the line \"${case}\"")
      elseif(CMAKE_MATCH_2 STREQUAL "both" OR CMAKE_MATCH_2 STREQUAL compiler)
        string(TOLOWER ${CMAKE_MATCH_1} name)
        add_compile_test(${stem}.${name} ${compiler} ${source} "${CMAKE_MATCH_3}" -DFAIL_${CMAKE_MATCH_1})
      endif()
    endforeach()
  endforeach()
endforeach()

# Never built. It tells clang-tidy how to compile the controls.
add_library(compile_fail_controls OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(compile_fail_controls PRIVATE meshax_compiled_base meshax_warnings)

if(MESHAX_HAS_CUDA)
  add_library(relaxed_constexpr OBJECT relaxed_constexpr.cu)
  target_compile_options(relaxed_constexpr PRIVATE --expt-relaxed-constexpr -Xcompiler=-O0)
  target_link_libraries(relaxed_constexpr PRIVATE meshax::gpu meshax_warnings $<TARGET_NAME_IF_EXISTS:meshax::mpi>
    $<TARGET_NAME_IF_EXISTS:meshax::checkpoint>)
  target_compile_definitions(relaxed_constexpr PRIVATE
    $<$<BOOL:${MESHAX_HAS_MPI}>:WITH_MPI> $<$<BOOL:${MESHAX_HAS_CHECKPOINT}>:WITH_CHECKPOINTS>)

  meshax_add_program(device_functor_at_run_time device_functor_at_run_time.cu)
  add_test(NAME device_functor_at_run_time COMMAND device_functor_at_run_time)
  add_test(NAME device_functor_at_run_time.kernel COMMAND device_functor_at_run_time kernel)
  set_tests_properties(device_functor_at_run_time device_functor_at_run_time.kernel PROPERTIES
    LABELS cpu PASS_REGULAR_EXPRESSION "meshax: the program exited inside a function.*MESHAX_HOST_DEVICE")
endif()
