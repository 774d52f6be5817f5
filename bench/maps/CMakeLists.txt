add_library(map_bench INTERFACE)
target_link_libraries(map_bench INTERFACE meshax_bench)
target_compile_definitions(map_bench INTERFACE MESHAX_JAX_MAPS="${CMAKE_CURRENT_SOURCE_DIR}/jax_maps.py")
target_compile_options(map_bench INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math;-Wno-psabi>")

foreach(loops scalar_loops omp_simd_loops)
  add_library(${loops} OBJECT loops.cpp)
  target_link_libraries(${loops} PRIVATE map_bench)
  target_compile_definitions(${loops} PRIVATE LOOPS=${loops})
endforeach()
target_compile_options(scalar_loops PRIVATE -fno-tree-vectorize -Wno-unknown-pragmas)
target_compile_options(omp_simd_loops PRIVATE -fopenmp-simd)

add_executable(bench_maps maps.cpp)
target_link_libraries(bench_maps PRIVATE map_bench scalar_loops omp_simd_loops meshax_counting_new)

add_executable(bench_xmap xmap.cpp)
target_link_libraries(bench_xmap PRIVATE map_bench)

meshax_add_gpu_bench(maps 2048)
if(MESHAX_HAS_CUDA)
  target_link_libraries(bench_gpu_maps PRIVATE map_bench)
endif()
