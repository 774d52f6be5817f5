function(meshax_include_lines result)
  set(text "")
  foreach(source IN LISTS ARGN)
    string(APPEND text "#include \"${CMAKE_CURRENT_SOURCE_DIR}/${source}\"  // NOLINT(bugprone-suspicious-include)\n")
  endforeach()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

# Writes one file that includes all of `sources`, so that the library's headers are parsed once. Returns its path.
function(meshax_join_sources result name)
  meshax_include_lines(text ${ARGN})
  file(CONFIGURE OUTPUT ${name} CONTENT "${text}")
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/${name} PARENT_SCOPE)
endfunction()

function(meshax_add_test_program target)
  add_executable(${target} ${ARGN})
  target_link_libraries(${target} PRIVATE meshax_catch_main meshax_warnings)
endfunction()

if(MESHAX_HAS_MPI)
  add_library(meshax_test_processes OBJECT ${CMAKE_CURRENT_LIST_DIR}/processes.cpp)
  target_link_libraries(meshax_test_processes PUBLIC meshax_compiled_mpi PRIVATE meshax_catch_main meshax_warnings)
  target_compile_definitions(meshax_test_processes INTERFACE MESHAX_TEST_MPI)
endif()

# A program on GPU devices links one of these, and gpus.hpp says what they differ in.
add_library(meshax_real_gpus STATIC ${CMAKE_CURRENT_LIST_DIR}/real_gpus.cpp)
target_link_libraries(meshax_real_gpus PRIVATE meshax_catch_main meshax_warnings)
if(NOT meshax_lacks_simulator)
  add_library(meshax_simulated_gpus STATIC ${CMAKE_CURRENT_LIST_DIR}/simulated_gpus.cpp)
  target_link_libraries(meshax_simulated_gpus PRIVATE meshax_catch_main meshax_sim meshax_warnings)
endif()

# The simulator notes here which kernels the suites have executed.
set(meshax_coverage ${PROJECT_BINARY_DIR}/kernel_coverage)

# What lets Open MPI start more processes than cores, as root, and keeps them to shared memory. Others ignore it.
set(meshax_mpi_environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=0
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo)

# meshax_add_mpi_test(NAME PROCESSES TARGET [argument...])
function(meshax_add_mpi_test name processes target)
  add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${processes} ${MPIEXEC_PREFLAGS}
    $<TARGET_FILE:${target}> ${ARGN})
  set_tests_properties(${name} PROPERTIES
    LABELS mpi ENVIRONMENT "MESHAX_TEST_LINK=mpi;${meshax_mpi_environment}" PROCESSORS ${processes} TIMEOUT 600)
endfunction()

# Runs a CPU test program under mpirun too, as NAME.mpi.1 to NAME.mpi.4. processes.hpp tells how to write its cases.
function(meshax_test_under_mpi name target)
  if(MESHAX_HAS_MPI)
    target_link_libraries(${target} PRIVATE meshax_test_processes)
    foreach(processes RANGE 1 4)
      meshax_add_mpi_test(${name}.mpi.${processes} ${processes} ${target})
      set_property(TEST ${name}.mpi.${processes} APPEND PROPERTY LABELS ${ARGN})
    endforeach()
  endif()
endfunction()

# In a batch build, each kind of device has one object file for all suites, so the library is compiled once for it.
# joined_suites.hpp tells how a program still runs only its own suite.
set(meshax_joined_suites "")
if(MESHAX_BATCH_BUILD)
  if(MESHAX_HAS_CUDA)
    add_library(test_joined_gpu OBJECT ${CMAKE_CURRENT_BINARY_DIR}/joined.cu)
    set(architectures ${meshax_all_architectures})
    if(meshax_simulated_architecture AND "90-real" IN_LIST architectures)
      # Making PTX takes far longer than assembling it, and no header of ours differs by architecture.
      list(REMOVE_ITEM architectures 90-real)
      target_compile_options(test_joined_gpu PRIVATE --generate-code=arch=compute_80,code=sm_90)
    endif()
    set_target_properties(test_joined_gpu PROPERTIES CUDA_ARCHITECTURES "${architectures}")
    list(APPEND meshax_joined_suites test_joined_gpu)
  endif()
  add_library(test_joined OBJECT ${CMAKE_CURRENT_BINARY_DIR}/joined.cpp)
  list(APPEND meshax_joined_suites test_joined)
  set_property(TARGET test_joined PROPERTY MESHAX_TEXT "#include \"support/joined_suites.hpp\"\n")
endif()

# `kind` is empty or _gpu.
function(meshax_add_suite_program name kind extension)
  if(MESHAX_BATCH_BUILD)
    file(CONFIGURE OUTPUT ${name}_name.cpp CONTENT "namespace test { extern const char* const own_suite = \"${name}\"; }\n")
    meshax_add_test_program(test_${name}${kind} ${CMAKE_CURRENT_BINARY_DIR}/${name}_name.cpp)
    set_target_properties(test_${name}${kind} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    set_property(TARGET test_joined${kind} APPEND PROPERTY MESHAX_PROGRAMS test_${name}${kind})
  else()
    meshax_join_sources(joined ${name}.${extension} ${ARGN})
    meshax_add_test_program(test_${name}${kind} ${joined})
  endif()
endfunction()

# Call it after the last suite. The joined object gets what any of its programs was given, except compiler options.
function(meshax_finish_suites)
  foreach(joined IN LISTS meshax_joined_suites)
    get_target_property(text test_joined MESHAX_TEXT)
    get_target_property(source ${joined} SOURCES)
    file(CONFIGURE OUTPUT ${source} CONTENT "${text}")
    get_target_property(programs ${joined} MESHAX_PROGRAMS)
    foreach(property LINK_LIBRARIES INCLUDE_DIRECTORIES COMPILE_DEFINITIONS)
      set(all "")
      foreach(program IN LISTS programs)
        get_property(values TARGET ${program} PROPERTY ${property})
        list(APPEND all ${values})
      endforeach()
      list(FILTER all EXCLUDE REGEX "^::@") # CMake's marks round what another folder linked
      list(REMOVE_DUPLICATES all)
      set(all_${property} ${all})
    endforeach()
    set_property(TARGET ${joined} ${programs} PROPERTY LINK_LIBRARIES ${all_LINK_LIBRARIES})
    target_include_directories(${joined} SYSTEM PRIVATE ${all_INCLUDE_DIRECTORIES})
    target_compile_definitions(${joined} PRIVATE ${all_COMPILE_DEFINITIONS})
    foreach(program IN LISTS programs)
      target_link_libraries(${program} PRIVATE ${joined})
    endforeach()
  endforeach()

  get_property(suites GLOBAL PROPERTY MESHAX_SIMULATED_SUITES)
  foreach(name IN LISTS suites)
    meshax_add_simulated_program(test_${name}_sim test_${name}_gpu WITHOUT meshax_real_gpus test_joined_gpu)
    target_link_libraries(test_${name}_sim PRIVATE meshax_simulated_gpus)
    if(MESHAX_BATCH_BUILD)
      target_sources(test_${name}_sim PRIVATE $<TARGET_OBJECTS:test_joined_gpu>)
    endif()
  endforeach()
endfunction()

# meshax_add_suite(NAME SOURCES file... [LABELS label...] [ONE_PROCESS])
#
# A part of the behavioural suite. It becomes test_NAME on CPU devices and test_NAME_gpu on real GPUs, whose object is
# linked to the simulator as test_NAME_sim. The last two run once with NCCL between the devices and once with copies.
# The first also runs under mpirun, unless ONE_PROCESS is given.
function(meshax_add_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "ONE_PROCESS" "" "SOURCES;LABELS")
  if(MESHAX_BATCH_BUILD)
    meshax_include_lines(text ${arg_SOURCES})
    set(text "#define MESHAX_SUITE \"${name}\"\n${text}#undef MESHAX_SUITE\n")
    set_property(TARGET test_joined APPEND_STRING PROPERTY MESHAX_TEXT "${text}")
  endif()

  meshax_add_suite_program(${name} "" cpp ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE meshax_compiled_base)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES LABELS "cpu;${arg_LABELS}" TIMEOUT 600)
  if(NOT arg_ONE_PROCESS)
    meshax_test_under_mpi(${name} test_${name} ${arg_LABELS})
  endif()

  if(MESHAX_HAS_CUDA)
    meshax_add_suite_program(${name} _gpu cu ${arg_SOURCES})
    target_link_libraries(test_${name}_gpu PRIVATE meshax_compiled_gpu meshax_real_gpus)
    target_compile_definitions(test_${name}_gpu PRIVATE MESHAX_TEST_GPU)
  endif()
  if(NOT meshax_lacks_simulator)
    set_property(GLOBAL APPEND PROPERTY MESHAX_SIMULATED_SUITES ${name})
  endif()

  foreach(link nccl copies)
    meshax_add_sim_test(${name}.sim.${link} COMMAND test_${name}_sim LABELS ${arg_LABELS}
      ENVIRONMENT MESHAX_TEST_LINK=${link} MESHAX_SIM_COVERAGE=${meshax_coverage})
    set_tests_properties(${name}.sim.${link} PROPERTIES FIXTURES_REQUIRED no_coverage FIXTURES_SETUP coverage)
    if(MESHAX_HAS_CUDA)
      add_test(NAME ${name}.gpu.${link} COMMAND test_${name}_gpu)
      set_tests_properties(${name}.gpu.${link} PROPERTIES
        LABELS "gpu;${arg_LABELS}" ENVIRONMENT MESHAX_TEST_LINK=${link} SKIP_RETURN_CODE 77 TIMEOUT 600)
    endif()
  endforeach()
endfunction()
