# Compiles SOURCE. Its two kernels must have the same number of shuffles, and neither may use local memory.

file(MAKE_DIRECTORY shuffles)
execute_process(COMMAND ${COMPILE} -cubin -Xptxas=-v --keep --keep-dir shuffles -o shuffles/shuffles.cubin ${SOURCE}
  RESULT_VARIABLE status OUTPUT_VARIABLE log ERROR_VARIABLE log)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${log}")
endif()

string(REGEX MATCHALL " 0 bytes stack frame, 0 bytes spill stores" clean "${log}")
list(LENGTH clean clean_kernels)
if(NOT clean_kernels EQUAL 2)
  message(FATAL_ERROR "A kernel uses local memory:\n${log}")
endif()

file(STRINGS shuffles/shuffles.ptx lines REGEX "\\.entry|shfl\\.sync")
foreach(line IN LISTS lines)
  if(line MATCHES "\\.entry ([a-z_]+)")
    set(kernel ${CMAKE_MATCH_1})
    set(${kernel} 0)
  elseif(line MATCHES "shfl")
    math(EXPR ${kernel} "${${kernel}} + 1")
  endif()
endforeach()
message(STATUS "shuffles: ${with_axes} with named axes, ${by_hand} by hand")
if(NOT by_hand GREATER 0 OR NOT with_axes EQUAL by_hand)
  message(FATAL_ERROR "The numbers of shuffles differ")
endif()
