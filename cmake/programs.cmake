# How meshax's own tests, examples and benchmarks are built. None of this reaches a project that uses meshax.

option(MESHAX_BATCH_BUILD "Shorten a build of all of meshax's own programs, at the cost of rebuilding one" OFF)
mark_as_advanced(MESHAX_BATCH_BUILD)

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(MESHAX_HAS_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 90-real 80 CACHE STRING "The GPUs to compile for")
  endif()
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  enable_language(CUDA)
  # The simulator reads the PTX in an object file.
  add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:--no-compress>)

  # For what is compiled only once: the architecture that the simulator runs, or else the last.
  set(meshax_all_architectures ${CMAKE_CUDA_ARCHITECTURES})
  set(meshax_simulated_architecture ${CMAKE_CUDA_ARCHITECTURES})
  list(FILTER meshax_simulated_architecture INCLUDE REGEX "^80(-virtual)?$")
  set(meshax_one_architecture ${meshax_all_architectures} ${meshax_simulated_architecture})
  list(GET meshax_one_architecture -1 meshax_one_architecture)
  if(MESHAX_BATCH_BUILD)
    # nvcc parses a file again for each. The behavioural suite, which has every kernel of the library, keeps them all.
    set(CMAKE_CUDA_ARCHITECTURES ${meshax_one_architecture})
  endif()
endif()

# Says why no program can be linked to the simulator, or is empty.
if(NOT MESHAX_BUILD_TESTS)
  set(meshax_lacks_simulator "needs MESHAX_BUILD_TESTS to be ON.")
elseif(NOT MESHAX_HAS_NCCL)
  set(meshax_lacks_simulator "${meshax_lacks_nccl}")
elseif(NOT meshax_simulated_architecture)
  set(meshax_lacks_simulator "needs PTX for compute_80. Add 80-virtual to CMAKE_CUDA_ARCHITECTURES.")
else()
  set(meshax_lacks_simulator "")
endif()

if(MESHAX_BATCH_BUILD)
  include(CheckLinkerFlag)
  check_linker_flag(CXX -fuse-ld=gold MESHAX_HAS_GOLD)
  if(MESHAX_HAS_GOLD)
    add_link_options(-fuse-ld=gold)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # g++ then collects its garbage only above 1 GiB.
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:--param=ggc-min-heapsize=1048576>
      $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=--param=ggc-min-heapsize=1048576>)
  endif()
endif()

# Lowers the host code of this folder, and of those below it, to -O1. Kernels stay optimised.
macro(meshax_optimise_lightly)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1> $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-O1>)
  string(REPLACE "-O3" "" CMAKE_CUDA_FLAGS_RELEASE "${CMAKE_CUDA_FLAGS_RELEASE}")
endmacro()

set(meshax_host_warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers)
add_library(meshax_warnings INTERFACE)
target_compile_options(meshax_warnings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${meshax_host_warnings}>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;-Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers>")
if(MESHAX_WARNINGS_AS_ERRORS)
  target_compile_options(meshax_warnings INTERFACE
    $<$<COMPILE_LANGUAGE:CXX>:-Werror>
    "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings;-Xcompiler=-Werror>")
endif()

# The programs use the compiled mode, and link only the parts that they need. tests/package and tests/sanitizers are
# header-only.
foreach(part IN ITEMS base gpu mpi checkpoint)
  if(TARGET meshax_compiled_${part})
    target_link_libraries(meshax_compiled_${part} PRIVATE meshax_warnings)
  endif()
endforeach()

# A program that uses GPUs where it finds some: compiled as CUDA if there is a toolkit, and as C++ otherwise.
function(meshax_add_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE meshax_compiled_base meshax_warnings)
  if(MESHAX_HAS_CUDA)
    set_source_files_properties(${source} PROPERTIES LANGUAGE CUDA)
    target_link_libraries(${name} PRIVATE meshax_compiled_gpu)
  endif()
endfunction()

# Gives a program the simulator in place of the CUDA runtime and NCCL.
function(meshax_link_simulator name)
  set_target_properties(${name} PROPERTIES CUDA_RUNTIME_LIBRARY None LINKER_LANGUAGE CXX CUDA_ARCHITECTURES 80-virtual)
  target_include_directories(${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${MESHAX_NCCL_INCLUDE_DIR})
  target_compile_definitions(${name} PRIVATE MESHAX_LINK_NCCL)
  target_sources(${name} PRIVATE $<TARGET_OBJECTS:meshax_compiled_gpu>)
  target_link_libraries(${name} PRIVATE meshax_sim meshax_compiled_base)
endfunction()

# meshax_add_simulated_program(NAME PROGRAM [WITHOUT library...])
#
# Links PROGRAM's object files a second time, with the simulator and the libraries that PROGRAM has so far. Does nothing
# where there is no simulator.
function(meshax_add_simulated_program name program)
  if(meshax_lacks_simulator)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" WITHOUT)
  get_target_property(libraries ${program} LINK_LIBRARIES)
  list(FILTER libraries EXCLUDE REGEX "^::@") # CMake's marks round what another folder linked
  list(REMOVE_ITEM libraries meshax_compiled_gpu ${arg_WITHOUT})
  add_executable(${name} $<TARGET_OBJECTS:${program}>)
  add_dependencies(${name} ${program})
  target_link_libraries(${name} PRIVATE ${libraries})
  meshax_link_simulator(${name})
endfunction()

# An example from main.cpp that uses MPI and checkpoints where the build has them, and its twin for the simulator.
function(meshax_add_training_example name)
  meshax_add_program(${name} main.cpp)
  target_link_libraries(${name} PRIVATE meshax_example_common)
  if(MESHAX_HAS_MPI)
    target_link_libraries(${name} PRIVATE meshax_compiled_mpi)
    target_compile_definitions(${name} PRIVATE EXAMPLE_HAS_MPI)
  endif()
  if(MESHAX_HAS_CHECKPOINT)
    target_link_libraries(${name} PRIVATE meshax_compiled_checkpoint)
    target_compile_definitions(${name} PRIVATE EXAMPLE_HAS_CHECKPOINT)
  endif()
  meshax_add_simulated_program(${name}_sim ${name})
endfunction()

# meshax_add_sim_test(NAME COMMAND word... [LABELS label...] [ENVIRONMENT setting...])
#
# A test that needs the simulator. Where there is none, it is skipped and says why.
function(meshax_add_sim_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;LABELS;ENVIRONMENT")
  if(meshax_lacks_simulator)
    add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: the simulator ${meshax_lacks_simulator}")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "^skipped")
  else()
    add_test(NAME ${name} COMMAND ${arg_COMMAND})
  endif()
  set_tests_properties(${name} PROPERTIES LABELS "gpu-sim;${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}" TIMEOUT 600)
endfunction()

# Counts heap allocations in the program that links it, for tests and benchmarks.
add_library(meshax_counting_new OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tests/support/counting_new.cpp)
target_include_directories(meshax_counting_new INTERFACE ${PROJECT_SOURCE_DIR}/tests)
target_compile_features(meshax_counting_new PRIVATE cxx_std_20)
target_link_libraries(meshax_counting_new PRIVATE meshax_warnings)
target_link_options(meshax_counting_new INTERFACE LINKER:--wrap=posix_memalign,--wrap=mmap)

# The example programs' flags and text. The package tests link it too.
find_package(CLI11 2.1 CONFIG QUIET)
if(CLI11_FOUND)
  set(meshax_example_common ${PROJECT_SOURCE_DIR}/examples/common)
  add_library(meshax_example_common STATIC ${meshax_example_common}/flags.cpp ${meshax_example_common}/text.cpp)
  target_compile_features(meshax_example_common PRIVATE cxx_std_20)
  target_link_libraries(meshax_example_common PRIVATE CLI11::CLI11 meshax_warnings)
  # It runs once, and optimising CLI11 takes longer than parsing it.
  set_source_files_properties(${meshax_example_common}/flags.cpp PROPERTIES COMPILE_OPTIONS -O0)
else()
  message(STATUS "meshax: the examples embedding_lookup, train_recommender, train_dlrm and reshard_checkpoint are "
    "left out, with the tests that run them; they need CLI11 (Debian: libcli11-dev). scripts/setup installs it.")
endif()

macro(meshax_add_subfolders)
  file(GLOB meshax_lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(meshax_list IN LISTS meshax_lists)
    cmake_path(GET meshax_list PARENT_PATH meshax_folder)
    add_subdirectory(${meshax_folder})
  endforeach()
endmacro()
