# scripts/setup --all installs two versions of dlpack.h: 1.x from a Python package, and Debian's 0.6.
file(GLOB packaged ${PROJECT_SOURCE_DIR}/.deps/venv/lib/*/site-packages/tvm_ffi/3rdparty/dlpack/include)
find_path(MESHAX_DLPACK_INCLUDE_DIR dlpack/dlpack.h HINTS ${packaged} DOC "The folder that holds dlpack/dlpack.h")
find_path(MESHAX_SYSTEM_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
set(versioned "")
if(MESHAX_DLPACK_INCLUDE_DIR)
  file(STRINGS ${MESHAX_DLPACK_INCLUDE_DIR}/dlpack/dlpack.h versioned REGEX "define DLPACK_MAJOR_VERSION")
endif()

set(sources containers.cpp graphs.cpp own_captures.cpp)
if(versioned)
  list(APPEND sources dlpack_in.cpp dlpack_out.cpp drops.cpp)
else()
  message(STATUS "meshax: no dlpack.h 1.x, so DLPack is not tested; run scripts/setup --all")
endif()
meshax_add_suite(interop SOURCES ${sources} LABELS interop ONE_PROCESS)
# Thrust's CUDA system is slow to parse.
target_compile_definitions(test_interop PRIVATE THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP)
# g++ 12 raises this warning falsely in CUB's scan, system header or not.
foreach(target IN ITEMS test_interop_gpu test_joined_gpu)
  if(TARGET ${target})
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wno-maybe-uninitialized>)
  endif()
endforeach()
if(NOT versioned)
  return()
endif()

# CCCL checks the preconditions of the mdspans that foreign strides become.
meshax_add_test_program(test_dlpack_asserting dlpack_in.cpp)
target_link_libraries(test_dlpack_asserting PRIVATE meshax_compiled_base)
target_compile_definitions(test_dlpack_asserting PRIVATE CCCL_ENABLE_ASSERTIONS)
set_target_properties(test_dlpack_asserting PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_test(NAME dlpack_asserting COMMAND test_dlpack_asserting)
set_tests_properties(dlpack_asserting PROPERTIES LABELS "cpu;interop" TIMEOUT 300)

# A library that NumPy and JAX exchange tensors with.
function(add_dlpack_peer name)
  add_library(${name} MODULE peer.cpp)
  target_link_libraries(${name} PRIVATE meshax_compiled_base meshax_warnings)
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name}
    COMMAND ${PROJECT_SOURCE_DIR}/.deps/venv/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/peer.py $<TARGET_FILE:${name}>)
  set_tests_properties(${name} PROPERTIES LABELS "cpu;interop" TIMEOUT 300)
endfunction()

add_dlpack_peer(dlpack_peer)
if(MESHAX_SYSTEM_DLPACK_INCLUDE_DIR)
  add_dlpack_peer(dlpack_peer_system_header)
  target_include_directories(dlpack_peer_system_header SYSTEM PRIVATE ${MESHAX_SYSTEM_DLPACK_INCLUDE_DIR})
  set_target_properties(dlpack_peer_system_header PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()

foreach(target IN ITEMS test_interop test_interop_gpu test_dlpack_asserting dlpack_peer)
  if(TARGET ${target})
    target_include_directories(${target} SYSTEM PRIVATE ${MESHAX_DLPACK_INCLUDE_DIR})
  endif()
endforeach()

# The peer is the control for these mistakes.
add_test(NAME compile.dlpack.host COMMAND_EXPAND_LISTS
  COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -DMISTAKES
    "-I$<JOIN:$<TARGET_PROPERTY:dlpack_peer,INCLUDE_DIRECTORIES>,;-I>" ${CMAKE_CURRENT_SOURCE_DIR}/peer.cpp)
set(messages "DLPack has no type for this element" "cannot say that memory is read-only" "pass it with std::move")
foreach(order IN ITEMS "0;1;2" "0;2;1" "1;0;2" "1;2;0" "2;0;1" "2;1;0")
  list(GET messages ${order} ordered)
  list(JOIN ordered ".*" pattern)
  set_property(TEST compile.dlpack.host APPEND PROPERTY PASS_REGULAR_EXPRESSION "${pattern}")
endforeach()
set_tests_properties(compile.dlpack.host PROPERTIES LABELS compile-fail TIMEOUT 600)
