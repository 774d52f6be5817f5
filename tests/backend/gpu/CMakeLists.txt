# Tests of the GPU backend itself. They need the simulator's controls, so they are no part of the behavioural suite.
if(NOT meshax_lacks_simulator)
  if(MESHAX_HAS_MPI)
    set(from_mpi from_mpi.cpp)
  endif()
  meshax_join_sources(joined gpu_backend.cu
    allocators.cpp departures.cpp device_array.cpp disagreements.cpp failures.cpp fusion_costs.cpp lookup_costs.cpp
    map_costs.cpp mutations.cpp processes.cpp replays.cpp scale.cpp model_budgets.cpp model_sectors.cpp step_budgets.cpp
    streams.cpp strides.cpp unusable_gpus.cpp ${from_mpi})
  meshax_add_test_program(test_gpu_backend ${joined} per_thread_file.cpp)
  target_link_libraries(test_gpu_backend PRIVATE meshax_simulated_gpus $<TARGET_NAME_IF_EXISTS:meshax_compiled_mpi>)
  target_include_directories(test_gpu_backend PRIVATE ${PROJECT_SOURCE_DIR}/bench)
  target_compile_definitions(test_gpu_backend PRIVATE MESHAX_TEST_GPU)
  meshax_link_simulator(test_gpu_backend)
endif()
meshax_add_sim_test(gpu_backend.sim COMMAND test_gpu_backend)
meshax_add_sim_test(gpu_backend.sim.exit ENVIRONMENT MESHAX_TEST_EXIT=1 COMMAND test_gpu_backend [exit])
if(MESHAX_HAS_MPI)
  meshax_add_sim_test(gpu_backend.sim.mpi LABELS mpi ENVIRONMENT ${meshax_mpi_environment}
    COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 ${MPIEXEC_PREFLAGS} $<TARGET_FILE:test_gpu_backend> [mpi])
  set_tests_properties(gpu_backend.sim.mpi PROPERTIES PROCESSORS 3)
endif()

meshax_add_sim_test(nccl_skips.sim COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/nccl_skips.sh $<TARGET_FILE:test_array_sim>)

# Every kernel of the library is executed by some suite. Asking ctest for the check runs the suites first.
set(check python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/check_coverage.py ${PROJECT_SOURCE_DIR}/include/meshax ${meshax_coverage})
if(NOT MESHAX_HAS_CHECKPOINT)
  list(APPEND check --without checkpoint)
endif()
meshax_add_sim_test(kernels.executed.reset
  COMMAND sh -c [[rm -rf "$1" && mkdir "$1"]] reset ${meshax_coverage})
meshax_add_sim_test(kernels.executed COMMAND ${check})
set_tests_properties(kernels.executed.reset PROPERTIES FIXTURES_SETUP no_coverage)
set_tests_properties(kernels.executed PROPERTIES FIXTURES_REQUIRED coverage)
add_test(NAME kernels.executed.control COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/coverage_control.py)
set_tests_properties(kernels.executed.control PROPERTIES LABELS cpu TIMEOUT 60)

# A sample of the planted faults. tests/sim/README.md tells how to try them all.
meshax_add_sim_test(kernels.planted_faults
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/plant-faults --jobs 1 $<TARGET_FILE:test_lookup_sim>
    --cases "a long batch of narrow rows*" --places "(claim_firsts_kernel, bar|count_bins_kernel, (bar|atom.add)|move_rows_kernel, .* 1$)")

add_test(NAME gpu_script.stand_ins COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rehearse_script stand_ins)
set_tests_properties(gpu_script.stand_ins PROPERTIES LABELS cpu TIMEOUT 300)

if(NOT MESHAX_HAS_CUDA)
  return()
endif()

if(MESHAX_HAS_NCCL)
  meshax_add_test_program(nccl_rank nccl_rank.cu)
  target_link_libraries(nccl_rank PRIVATE meshax_compiled_gpu meshax_real_gpus)
  target_compile_definitions(nccl_rank PRIVATE MESHAX_TEST_GPU)
  # The linter has seen rank.hpp in the tests above.
  set_target_properties(nccl_rank PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

add_test(NAME gpu_script.pack COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rehearse_script pack)
set_tests_properties(gpu_script.pack PROPERTIES LABELS gpu-build SKIP_RETURN_CODE 77 TIMEOUT 300)

include(kernel_checks.cmake)
