# Every folder here with a CMakeLists.txt holds the benchmarks of one feature, and their peers.

add_library(meshax_bench INTERFACE)
target_include_directories(meshax_bench INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(meshax_bench INTERFACE meshax_compiled_base meshax_warnings)
target_compile_options(meshax_bench INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-march=native>)

# How a benchmark starts a peer on two MPI ranks. The variables let Open MPI run in a container.
set(meshax_two_ranks "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2")

# Builds gpu_NAME.cu as bench_gpu_NAME. The same program runs as a test on the simulator, with `rehearsal_ids` ids,
# where it checks its rows and its figures mean nothing.
function(meshax_add_gpu_bench name rehearsal_ids)
  if(MESHAX_HAS_CUDA)
    meshax_add_program(bench_gpu_${name} gpu_${name}.cu)
    target_link_libraries(bench_gpu_${name} PRIVATE meshax_bench)
  endif()
  meshax_add_simulated_program(rehearse_gpu_${name} bench_gpu_${name})
  if(MESHAX_BUILD_TESTS)
    meshax_add_sim_test(bench_gpu_${name}.sim COMMAND rehearse_gpu_${name} ${rehearsal_ids})
  endif()
endfunction()

meshax_add_subfolders()
