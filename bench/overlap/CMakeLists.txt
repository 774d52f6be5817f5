if(MESHAX_HAS_MPI)
  add_executable(bench_overlap overlap.cpp)
  target_link_libraries(bench_overlap PRIVATE meshax_bench meshax_compiled_mpi)
  target_compile_definitions(bench_overlap PRIVATE TWO_RANKS="${meshax_two_ranks}")
endif()

add_executable(bench_trace trace_cost.cpp)
target_link_libraries(bench_trace PRIVATE meshax_bench)
