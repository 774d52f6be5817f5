set(flags "-std=c++20 -O3 -DNDEBUG '-I${PROJECT_SOURCE_DIR}/include'")
foreach(folder IN ITEMS ${MESHAX_CCCL_INCLUDE_DIR} ${MESHAX_HANA_INCLUDE_DIR} ${MESHAX_NCCL_INCLUDE_DIR})
  if(EXISTS ${folder} AND NOT folder IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
    string(APPEND flags " -isystem '${folder}'")
  endif()
endforeach()

add_executable(bench_compile_time compile_time.cpp)
target_link_libraries(bench_compile_time PRIVATE meshax_bench)
target_compile_definitions(bench_compile_time PRIVATE
  SOURCE_ROOT="${PROJECT_SOURCE_DIR}" OUTPUT_FILE="${CMAKE_CURRENT_BINARY_DIR}/program"
  "HOST_COMMAND=\"'${CMAKE_CXX_COMPILER}' ${flags} -pthread -DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP\"")
if(MESHAX_HAS_CUDA)
  target_compile_definitions(bench_compile_time PRIVATE
    "NVCC_COMMAND=\"'${CMAKE_CUDA_COMPILER}' ${flags} -arch=sm_90 -x cu\"")
endif()

# What the benchmark times must be a program that works.
if(MESHAX_BUILD_TESTS)
  add_executable(small_vmap small_vmap.cpp)
  target_link_libraries(small_vmap PRIVATE meshax::meshax meshax_warnings)
  add_test(NAME bench_compile_time.small_vmap COMMAND small_vmap)
  set_tests_properties(bench_compile_time.small_vmap PROPERTIES LABELS cpu TIMEOUT 60)
endif()
