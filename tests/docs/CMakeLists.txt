find_package(Python3 COMPONENTS Interpreter REQUIRED)

file(GLOB pages CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md ${PROJECT_SOURCE_DIR}/examples/*.md)
add_test(NAME docs.snippets COMMAND Python3::Interpreter scripts/snippets.py --check ${pages}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
add_test(NAME docs.snippets.control COMMAND Python3::Interpreter scripts/snippets.py --check tests/docs/stale.md
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(docs.snippets.control PROPERTIES PASS_REGULAR_EXPRESSION "a block differs from its source")

if(TARGET meshax::checkpoint)
  meshax_join_sources(joined docs.cpp snippets.cpp collections.cpp own_transport.cpp trees.cpp)
  meshax_add_test_program(test_snippets ${joined})
  target_link_libraries(test_snippets PRIVATE meshax_compiled_checkpoint)
  target_compile_options(test_snippets PRIVATE -O0)
  add_test(NAME docs.snippets.run COMMAND test_snippets)
endif()

# It reads the GPU headers only where there is a toolkit.
find_program(MESHAX_CLANG_QUERY NAMES clang-query-19 clang-query)
if(MESHAX_CLANG_QUERY AND TARGET meshax::checkpoint AND TARGET meshax::mpi)
  set(flags -std=c++20 -DOMPI_SKIP_MPICXX -DMESHAX_SEPARATE_COMPILATION)
  set(targets meshax::checkpoint meshax::mpi)
  if(MESHAX_HAS_CUDA)
    list(APPEND flags ${meshax_clang_cuda_flags})
    list(APPEND targets meshax::gpu)
  else()
    list(APPEND flags -DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
  endif()
  if(MESHAX_HAS_NCCL)
    set(absent "^$")
  elseif(MESHAX_HAS_CUDA)
    set(absent "ncclComm_t|gpu_devices")
    list(APPEND flags -DMESHAX_NO_NCCL)
  else()
    set(absent "gpu::")
  endif()
  foreach(target IN LISTS targets)
    list(APPEND flags "-I$<JOIN:$<TARGET_PROPERTY:${target},INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>")
  endforeach()
  add_test(NAME docs.reference COMMAND_EXPAND_LISTS
    COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/reference.py ${MESHAX_CLANG_QUERY}
      ${PROJECT_SOURCE_DIR}/docs/reference.md ${PROJECT_SOURCE_DIR}/include ${absent} ${flags})
endif()

get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES LABELS docs TIMEOUT 300)
