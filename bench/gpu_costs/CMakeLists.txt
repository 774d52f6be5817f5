if(meshax_lacks_simulator)
  message(STATUS "meshax: bench_gpu_costs is left out; the simulator ${meshax_lacks_simulator}")
  return()
endif()

add_executable(bench_gpu_costs gpu_costs.cu)
target_link_libraries(bench_gpu_costs PRIVATE meshax_bench)
meshax_link_simulator(bench_gpu_costs)
