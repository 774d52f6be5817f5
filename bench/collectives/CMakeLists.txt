add_executable(bench_collectives collectives.cpp)
target_link_libraries(bench_collectives PRIVATE meshax_bench)
target_compile_definitions(bench_collectives PRIVATE JAX_PEER="${CMAKE_CURRENT_SOURCE_DIR}/jax_peer.py")
if(MESHAX_HAS_MPI)
  target_link_libraries(bench_collectives PRIVATE meshax_compiled_mpi)
  string(REGEX REPLACE "2$" "8" eight_ranks "${meshax_two_ranks}")
  target_compile_definitions(bench_collectives PRIVATE
    "COLLECTIVES_ON_TWO_RANKS=\"${meshax_two_ranks} '$<TARGET_FILE:bench_collectives>'\""
    "COLLECTIVES_ON_EIGHT_RANKS=\"${eight_ranks} '$<TARGET_FILE:bench_collectives>'\"")
endif()

add_executable(bench_many_threads many_threads.cpp)
target_link_libraries(bench_many_threads PRIVATE meshax_bench)
