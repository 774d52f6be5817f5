# It reads its configurations as the example does, but needs no CLI11.
add_executable(bench_dlrm dlrm.cpp ${PROJECT_SOURCE_DIR}/examples/common/text.cpp)
target_link_libraries(bench_dlrm PRIVATE meshax_bench)
target_compile_definitions(bench_dlrm PRIVATE FBGEMM_PEER="${CMAKE_CURRENT_SOURCE_DIR}/fbgemm_peer.py")

if(MESHAX_BUILD_TESTS)
  add_test(NAME bench_dlrm.checksum COMMAND bench_dlrm ${CMAKE_CURRENT_SOURCE_DIR}/small.cfg 2 --no-peers)
  # The first digits of what fbgemm_peer.py prints.
  set_tests_properties(bench_dlrm.checksum PROPERTIES
    PASS_REGULAR_EXPRESSION "^checksum 2032[.]7[67]" FAIL_REGULAR_EXPRESSION "bench_dlrm: " TIMEOUT 300)
endif()
