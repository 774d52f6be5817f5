# Only the light header, optimised as users are told to.
meshax_add_test_program(test_lanes lanes.cpp)
target_link_libraries(test_lanes PRIVATE meshax::meshax meshax_counting_new)
target_compile_options(test_lanes PRIVATE -O2 -march=native -fno-math-errno)
add_test(NAME lanes COMMAND test_lanes)
set_tests_properties(lanes PROPERTIES LABELS cpu TIMEOUT 600)

meshax_add_test_program(test_random_lanes random.cpp)
target_link_libraries(test_random_lanes PRIVATE meshax::meshax)
target_compile_options(test_random_lanes PRIVATE -O3 -march=native -fno-math-errno -fno-trapping-math)
add_test(NAME lanes.random COMMAND test_random_lanes)
set_tests_properties(lanes.random PROPERTIES LABELS cpu TIMEOUT 600)

# The same CPU code in a file that nvcc compiles. It needs no GPU.
if(MESHAX_HAS_CUDA)
  meshax_join_sources(joined lanes.cu lanes.cpp)
  meshax_add_test_program(test_lanes_nvcc ${joined})
  target_link_libraries(test_lanes_nvcc PRIVATE meshax::gpu meshax_counting_new)
  target_compile_options(test_lanes_nvcc PRIVATE -Xcompiler=-march=native)
  set_target_properties(test_lanes_nvcc PROPERTIES
    CUDA_ARCHITECTURES ${meshax_one_architecture} EXPORT_COMPILE_COMMANDS OFF)
  add_test(NAME lanes.nvcc COMMAND test_lanes_nvcc)
  set_tests_properties(lanes.nvcc PROPERTIES LABELS cpu TIMEOUT 600)
endif()

# One source, compiled for two instruction sets and linked in both orders.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  foreach(kind without_avx with_avx2)
    add_library(maps_${kind} OBJECT mixed_maps.cpp)
    target_link_libraries(maps_${kind} PRIVATE meshax_compiled_base meshax_warnings)
    target_compile_definitions(maps_${kind} PRIVATE MISTAKES=mistakes_${kind})
  endforeach()
  target_compile_options(maps_without_avx PRIVATE -O0 -mno-avx -DREGISTER_BYTES=16)
  target_compile_options(maps_with_avx2 PRIVATE -O0 -mavx2 -mno-avx512f -DREGISTER_BYTES=32)
  set_target_properties(maps_with_avx2 PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

  set(objects $<TARGET_OBJECTS:maps_without_avx> $<TARGET_OBJECTS:maps_with_avx2>)
  foreach(order narrow_first wide_first)
    add_executable(test_mixed_${order} mixed_main.cpp ${objects})
    target_link_libraries(test_mixed_${order} PRIVATE meshax_compiled_base meshax_warnings)
    add_test(NAME lanes.mixed.${order} COMMAND test_mixed_${order})
    set_tests_properties(lanes.mixed.${order} PROPERTIES LABELS cpu SKIP_RETURN_CODE 77 TIMEOUT 600)
    list(REVERSE objects)
  endforeach()

  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  add_test(NAME lanes.mixed.shared_code COMMAND Python3::Interpreter -B
    ${CMAKE_CURRENT_SOURCE_DIR}/check_shared_code.py ${CMAKE_NM} ${CMAKE_READELF} ${objects})
  set_tests_properties(lanes.mixed.shared_code PROPERTIES LABELS cpu TIMEOUT 600)
endif()
